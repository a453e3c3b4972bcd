from tallystick.cli.common import queried, show_as, show_page
from tallystick.cli.options import command, fleet_filter, format_option


@command()
@fleet_filter
@format_option("html")
def main(fleet: str | None, form: str) -> None:
    from tallystick.render.report import build_report
    from tallystick.render.terminal import print_report

    with queried(fleet, by_fleet=True) as database:
        report = build_report(database, fleet)
        if form == "html":
            from tallystick.render.page import render_page

            show_page(render_page(report))
        else:
            show_as(form, report, print_report)
