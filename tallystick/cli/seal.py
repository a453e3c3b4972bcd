import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from tallystick.cli.common import opened, warn
from tallystick.cli.options import command, flag, folder_option, option
from tallystick.ledger.errors import LedgerUnavailableError, UsageError

if TYPE_CHECKING:
    from tallystick.streams.client.connection import Connection


@command()
@flag("--public-key", help="print the key that checks the seals instead")
@folder_option("--to", help="add them to this folder, a file for each fleet")
@option("--fleet", help="only this fleet's seal, which is one signed note")
@option(
    "--every",
    type=float,
    metavar="MINUTES",
    help="with --to: go on until stopped, adding an anchor whenever a fleet has grown",
)
def main(public_key: bool, to: Path | None, fleet: str | None, every: float | None) -> int:
    if public_key and to:
        raise UsageError("--public-key cannot go with --to")
    if every is not None and not (to and 0 < every < 1e6):
        raise UsageError("--every takes a positive number of minutes, and goes with --to")
    with opened() as ledger:
        if public_key:
            print(ledger.reader().verifier_key)
            return 0
        while every:
            try:
                _seal(ledger, fleet, to)
            except (LedgerUnavailableError, OSError) as error:
                warn(f"No anchor this time: {error}")
            time.sleep(every * 60)
        seals, damaged = _seal(ledger, fleet, to)
    if not (seals or damaged):
        warn("The ledger has no entries to seal.")
    return 1 if damaged else 0


def _seal(ledger: "Connection", fleet: str | None, to: Path | None) -> tuple[list[str], list[str]]:
    from tallystick.operations.anchors import seal_fleets, write_anchors

    seals, damaged = seal_fleets(ledger, fleet)
    for name in damaged:
        warn(f"fleet {name} is damaged, so it is not sealed; run `tallystick verify`")
    if to:
        for path in write_anchors(seals, to):
            print(path, flush=True)
    else:
        # A signed note is UTF-8 whatever the terminal's encoding is.
        sys.stdout.buffer.write("\n".join(seals).encode())
    return seals, damaged
