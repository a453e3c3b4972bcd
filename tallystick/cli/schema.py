import argparse
import json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "of", nargs="?", choices=["events", "decisions"], default="events", help="default: events"
    )


def run(args: argparse.Namespace) -> int:
    from tallystick.ledger.decisions import decision_schema
    from tallystick.ledger.events import event_schema

    print(json.dumps(event_schema() if args.of == "events" else decision_schema(), indent=1))
    return 0
