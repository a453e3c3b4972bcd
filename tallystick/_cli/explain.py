import argparse
import json

from tallystick._cli.common import opened
from tallystick._reports.text import printable
from tallystick.ledger._errors import UsageError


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
    from tallystick._forensics import branches, history, incident, terminal
    from tallystick.queries._database import Database

    if args.diff and args.format == "html":
        raise UsageError("--diff prints text or json")
    with opened(args) as ledger, Database(log := ledger.reader()) as database:
        fleet, name = history.find_run(database, args.name, args.fleet)
        past = history.gather(log, database, fleet, name, args.as_of)
        if args.diff:
            _, other = history.find_run(database, args.diff, fleet)
            found = branches.compare(past, history.gather(log, database, fleet, other, args.as_of))
            lines = terminal.difference_lines(found)
        else:
            found = incident.explain(past)
            lines = terminal.incident_lines(found, everything=args.all)

    if args.format == "json":
        print(json.dumps(found, indent=2))
    elif args.format == "html":
        from tallystick._forensics.page import render_incident

        print(render_incident(found).encode("ascii", "xmlcharrefreplace").decode(), end="")
    else:
        print(printable("\n".join(lines)))
    return 0
