import sys
from typing import TYPE_CHECKING

from click import argument

from tallystick.cli.common import opened, show, show_as, show_page
from tallystick.cli.options import command, flag, format_option, option
from tallystick.ledger.errors import UsageError

if TYPE_CHECKING:
    from tallystick.queries.incidents.history import History


@command()
@argument("run", metavar="RUN", help="its id, or the end of the file it came from")
@option("--fleet", help="needed only if several fleets have such a run")
@option("--as-of", metavar="WHEN", help="look at it as of an entry's seq, an event's id or a time")
@option("--diff", metavar="RUN", help="compare it with this branch instead")
@flag("--all", "everything", help="show the routine entries too")
@format_option("html")
def main(
    run: str, fleet: str | None, as_of: str | None, diff: str | None, everything: bool, form: str
) -> None:
    from tallystick.queries.database import Database
    from tallystick.queries.incidents import branches, history
    from tallystick.render.incident_terminal import difference_lines

    if diff and form == "html":
        raise UsageError("--diff prints text or json")
    with opened() as ledger, Database(ledger.reader()) as database:
        fleet, run = history.find_run(database, run, fleet)
        past = history.gather(database, fleet, run, as_of)
        if diff:
            _, other = history.find_run(database, diff, fleet)
            found = branches.compare(past, history.gather(database, fleet, other, as_of))
            show_as(form, found, lambda difference: show(*difference_lines(difference)))
        else:
            _show_incident(past, form, everything)


def _show_incident(past: "History", form: str, everything: bool) -> None:
    from tallystick.queries.incidents.incident import Incident
    from tallystick.render.incident_json import incident_json
    from tallystick.render.incident_terminal import incident_lines
    from tallystick.render.incident_wording import explain, notable_rows

    incident = Incident(past)
    found = explain(incident)
    if form == "json":
        sys.stdout.writelines(incident_json(found))
    elif form == "html":
        from tallystick.render.incident_page import render_incident

        for piece in render_incident(found):
            show_page(piece)
    else:
        for line in incident_lines(found, notable_rows(incident), everything=everything):
            show(line)
