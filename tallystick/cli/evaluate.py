from tallystick.cli.common import queried, show_as
from tallystick.cli.options import command, format_option, option, share


@command()
@option("--fleet", help="only this fleet (default: all together)")
@option("--review-budget", type=share, default=0.2, help="the share of runs that you can review")
@format_option()
def main(fleet: str | None, review_budget: float, form: str) -> None:
    from tallystick.queries.evaluation import evaluate
    from tallystick.render.evaluation import print_evaluation

    with queried(fleet) as database:
        result = evaluate(database, fleet, review_budget)
    show_as(form, result, print_evaluation)
