import json
from datetime import UTC, datetime

from tallystick.cli.common import queried, show, warn
from tallystick.cli.options import command, fleet_filter, format_option, given


@command()
@fleet_filter
@format_option()
def main(fleet: str | None, form: str) -> None:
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
