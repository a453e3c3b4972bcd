from tallystick.cli.common import queried, show_as, show_page
from tallystick.cli.options import (
    command,
    fleet_filter,
    format_option,
    option,
    present,
    when_option,
)


@command(epilog="With --since, the figures stand beside those of the period before.")
@fleet_filter
@when_option("--since", about="from this moment on")
@when_option("--until", about="up to, but not including, this moment")
@option("--by", metavar="agent|model|tag", help="compare groups of runs; tag:NAME takes one tag")
@format_option("html")
def main(
    fleet: str | None, since: int | None, until: int | None, by: str | None, form: str
) -> None:
    from tallystick.queries.period import Grouping, Period
    from tallystick.queries.summary import MOST_FLEETS, summary_figures
    from tallystick.render.report import build_report
    from tallystick.render.terminal import print_report

    period, grouping = Period(since, until, present()), Grouping.read(by)
    with queried(fleet, by_fleet=True) as database:
        if form != "json" and fleet is None and len(database.fleets) > MOST_FLEETS:
            report = summary_figures(database, period, grouping)
        else:
            report = build_report(database, fleet, period, grouping)
        if form == "html":
            from tallystick.render.page import render_page

            show_page(render_page(report))
        else:
            show_as(form, report, print_report)
