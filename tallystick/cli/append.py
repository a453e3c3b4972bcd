import json
import sys
from pathlib import Path
from typing import Any

from tallystick.cli.common import location, warn
from tallystick.cli.options import ROLE, command, file_option, option, shadow_option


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
    from tallystick.streams.client.connection import Sender
    from tallystick.streams.client.envelope import user_name
    from tallystick.streams.client.recording import append_stream
    from tallystick.streams.policy_file import load_policy

    tables = policy_tables(load_policy(policy)) if policy else None
    sender = Sender(user_name(), role, "shadow" if shadow else "live")
    failed = False
    for batch in append_stream(location(), sys.stdin.buffer, sender, tables, warn):
        for line, receipt in batch:
            if receipt.error is not None:
                failed = True
                warn(f"standard input, line {line}: {receipt.error}")
            for decision in receipt.decisions:
                print(json.dumps(decision))
        sys.stdout.flush()
    return 1 if failed else 0
