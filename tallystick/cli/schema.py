import json

from click import Choice, argument

from tallystick.cli.options import command


@command()
@argument("of", type=Choice(["events", "decisions"]), default="events", help="default: events")
def main(of: str) -> None:
    from tallystick.ledger.decisions import decision_schema
    from tallystick.ledger.events import event_schema

    print(json.dumps(event_schema() if of == "events" else decision_schema(), indent=1))
