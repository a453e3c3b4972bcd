import json
import sys
from pathlib import Path
from typing import Any

from tallystick.cli.common import location, warn
from tallystick.cli.options import ROLE, command, file_option, option, shadow_option
from tallystick.ledger.errors import DamagedFleetError


@command()
@file_option(
    "--policy",
    help="put this policy in force in each fleet that the events name, or else in `default`",
)
@option(
    "--role",
    type=ROLE,
    help="send with this role's rights (default: for each event, the least that it needs)",
)
@shadow_option
def main(policy: Path | None, role: Any, shadow: bool) -> int:
    from tallystick.governor.policy.file import policy_tables
    from tallystick.streams.client.connection import Receipt, Sender
    from tallystick.streams.client.envelope import new_event, user_name
    from tallystick.streams.client.recording import open_for_write, record
    from tallystick.streams.policy_file import load_policy
    from tallystick.streams.text import read_events

    tables = policy_tables(load_policy(policy)) if policy else None
    sender = Sender(user_name(), role, "shadow" if shadow else "live")
    refused, policy_waits = 0, tables is not None
    with open_for_write(location(), warn, has_policy=policy_waits) as (ledger, note_fleet):
        for lines in read_events(sys.stdin.buffer):
            events = [line.data for line in lines if line.data is not None]
            try:
                receipts = iter(ledger.submit(events, sender, tables) if events else ())
            except DamagedFleetError as error:
                # Later lines may be for a sound fleet.
                receipts = iter([Receipt("refused", error=str(error))] * len(events))
            for line in lines:
                receipt = None if line.data is None else next(receipts)
                if receipt is None or receipt.status == "refused":
                    refused += 1
                    cause = line.error if receipt is None else receipt.error
                    warn(f"standard input, line {line.number}: {cause}")
                    continue
                if receipt.status == "recorded" and receipt.fleet is not None:
                    note_fleet(receipt.fleet)
                for decision in receipt.decisions:
                    print(json.dumps(decision))
            sys.stdout.flush()
            policy_waits = policy_waits and not events
        if policy_waits:
            note_fleet("default")
            record(ledger, [new_event("policy.set", policy=tables)], sender)
    return 1 if refused else 0
