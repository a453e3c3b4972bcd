import json

from click import argument

from tallystick.cli.common import opened, show, show_page
from tallystick.cli.options import command, flag, format_option, option
from tallystick.ledger.errors import UsageError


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
    from tallystick.render import incident_terminal, incident_wording

    if diff and form == "html":
        raise UsageError("--diff prints text or json")
    with opened() as ledger, Database(ledger.reader()) as database:
        fleet, run = history.find_run(database, run, fleet)
        past = history.gather(database, fleet, run, as_of)
        if diff:
            _, other = history.find_run(database, diff, fleet)
            found = branches.compare(past, history.gather(database, fleet, other, as_of))
            lines = incident_terminal.difference_lines(found)
        else:
            found = incident_wording.explain(past)
            lines = incident_terminal.incident_lines(found, everything=everything)

    if form == "json":
        print(json.dumps(found, indent=2))
    elif form == "html":
        from tallystick.render.incident_page import render_incident

        show_page(render_incident(found))
    else:
        show(*lines)
