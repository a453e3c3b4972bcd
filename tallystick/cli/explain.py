import argparse
import json

from tallystick.cli.common import opened
from tallystick.ledger.errors import UsageError
from tallystick.render.text import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="RUN", help="its id, or the end of the file it came from")
    parser.add_argument("--fleet", help="needed only if several fleets have such a run")
    parser.add_argument(
        "--as-of", metavar="WHEN", help="look at it as of an entry's seq, an event's id or a time"
    )
    parser.add_argument("--diff", metavar="RUN", help="compare it with this branch instead")
    parser.add_argument("--all", action="store_true", help="show the routine entries too")
    parser.add_argument("--format", choices=["text", "json", "html"], default="text")


def run(args: argparse.Namespace) -> int:
    from tallystick.queries.database import Database
    from tallystick.queries.incidents import branches, history
    from tallystick.render import incident_terminal, incident_wording

    if args.diff and args.format == "html":
        raise UsageError("--diff prints text or json")
    with opened(args) as ledger, Database(log := ledger.reader()) as database:
        fleet, name = history.find_run(database, args.name, args.fleet)
        past = history.gather(log, database, fleet, name, args.as_of)
        if args.diff:
            _, other = history.find_run(database, args.diff, fleet)
            found = branches.compare(past, history.gather(log, database, fleet, other, args.as_of))
            lines = incident_terminal.difference_lines(found)
        else:
            found = incident_wording.explain(past)
            lines = incident_terminal.incident_lines(found, everything=args.all)

    if args.format == "json":
        print(json.dumps(found, indent=2))
    elif args.format == "html":
        from tallystick.render.incident_page import render_incident

        print(render_incident(found).encode("ascii", "xmlcharrefreplace").decode(), end="")
    else:
        print(printable("\n".join(lines)))
    return 0
