import json
from datetime import UTC, datetime

from tallystick.cli.common import queried, show, warn
from tallystick.cli.options import command, flag, fleet_filter, format_option, given, option
from tallystick.ledger.errors import UsageError


@command()
@fleet_filter
@format_option()
@flag("--answered", help="list unused approvals and your last answers, with how to correct each")
@option("--reviewer", metavar="NAME", help="whose answers (default: your user name)")
def main(fleet: str | None, form: str, answered: bool, reviewer: str | None) -> None:
    if answered:
        _show_answers(fleet, form, reviewer)
    elif reviewer:
        raise UsageError("--reviewer goes with --answered; what waits is the same for everyone")
    else:
        _show_waiting(fleet, form)


def _show_answers(fleet: str | None, form: str, reviewer: str | None) -> None:
    from tallystick.queries.answers import answered
    from tallystick.render.inbox import answer_lines, correcting_command
    from tallystick.render.tables import plain
    from tallystick.streams.client.envelope import user_name

    now = datetime.now(UTC)
    with queried(fleet, by_fleet=True) as database:
        answers = answered(database, fleet, reviewer or user_name())
        for answer in answers:
            answer["correct"] = correcting_command(answer, given("--ledger"), reviewer)
            del answer["run"]  # It would give a canary away.
        if form == "json":
            print(json.dumps(plain(answers), indent=2))
        else:
            blocks = ["\n".join(answer_lines(answer, now)) for answer in answers]
            show("\n\n".join(blocks) or "No approval is unused, and you have given no answer.")


def _show_waiting(fleet: str | None, form: str) -> None:
    from tallystick.queries.inbox import out_of_minutes, waiting
    from tallystick.render.inbox import answering_commands, item_lines, minutes_spent
    from tallystick.render.tables import plain

    now = datetime.now(UTC)
    with queried(fleet, by_fleet=True) as database:
        items = waiting(database, fleet)
        for item in items:
            item["choices"] = answering_commands(item, given("--ledger"))
        if form == "json":
            print(json.dumps(plain(items), indent=2))
        else:
            blocks = ["\n".join(item_lines(item, now)) for item in items]
            where = " in the fleets that can be read" * bool(database.damaged and not fleet)
            show("\n\n".join(blocks) or f"Nothing waits for a person{where}.")
        warn(*map(minutes_spent, out_of_minutes(database, fleet)))
