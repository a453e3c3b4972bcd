import argparse
import json
import sys
from pathlib import Path

from tallystick.cli.common import record, warn
from tallystick.streams.client.envelope import new_event, user_name


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--policy",
        type=Path,
        metavar="FILE",
        help="put this policy in force in each fleet that the events name, or else in `default`",
    )
    parser.add_argument(
        "--role",
        choices=["agent", "supervisor", "reviewer", "admin"],
        help="send with this role's rights (default: for each event, the least that it needs)",
    )
    parser.add_argument("--shadow", action="store_true", help="record and score; enforce nothing")


def run(args: argparse.Namespace) -> int:
    from tallystick.cli.newness import recording
    from tallystick.governor.policy.file import policy_tables
    from tallystick.streams.client.connection import Sender
    from tallystick.streams.policy_file import load_policy
    from tallystick.streams.text import read_events

    policy = policy_tables(load_policy(args.policy)) if args.policy else None
    sender = Sender(user_name(), args.role, "shadow" if args.shadow else "live")
    refused, policy_waits = 0, policy is not None
    with recording(args, warn, has_policy=policy is not None) as (ledger, note_fleet):
        for lines in read_events(sys.stdin.buffer):
            events = [line.data for line in lines if line.data is not None]
            receipts = iter(ledger.submit(events, sender, policy) if events else ())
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
            record(ledger, [new_event("policy.set", policy=policy)], sender)
    return 1 if refused else 0
