import argparse
import sys
import time
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from tallystick.cli.common import opened, warn
from tallystick.ledger.errors import InputError, LedgerUnavailableError, UsageError

if TYPE_CHECKING:
    from tallystick.streams.client.connection import Connection


def configure(parser: argparse.ArgumentParser) -> None:
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument(
        "--public-key", action="store_true", help="print the key that checks the seals instead"
    )
    instead.add_argument(
        "--to", type=Path, metavar="FOLDER", help="add them to this folder, a file for each fleet"
    )
    parser.add_argument("--fleet", help="only this fleet's seal, which is one signed note")
    parser.add_argument(
        "--every",
        type=float,
        metavar="MINUTES",
        help="with --to: go on until stopped, adding an anchor whenever a fleet has grown",
    )


def run(args: argparse.Namespace) -> int:
    if args.every is not None and not (args.to and 0 < args.every < 1e6):
        raise UsageError("--every takes a positive number of minutes, and goes with --to")
    with opened(args) as ledger:
        if args.public_key:
            print(ledger.reader().verifier_key)
            return 0
        while args.every:
            try:
                _anchor(_seal(ledger, args)[0], args.to)
            except (LedgerUnavailableError, OSError) as error:
                warn(f"No anchor this time: {error}")
            time.sleep(args.every * 60)
        seals, whole = _seal(ledger, args)
    if whole and not seals:
        warn("The ledger has no entries to seal.")
    if args.to:
        _anchor(seals, args.to)
    else:
        # A signed note is UTF-8 whatever the terminal's encoding is.
        sys.stdout.buffer.write("\n".join(seals).encode())
    return 0 if whole else 1


def _seal(ledger: "Connection", args: argparse.Namespace) -> tuple[list[str], bool]:
    """The seals of the chosen fleets, and whether each has one. Says which have none."""
    from tallystick.cli.newness import fleet_names
    from tallystick.ledger.seals import parse_seals

    known = fleet_names(ledger)
    notes = {parse_seals(note)[0].head.fleet: note for note in ledger.seal()}
    chosen = [fleet for fleet in sorted({*known, *notes}) if args.fleet in (None, fleet)]
    if args.fleet is not None and not chosen:
        raise InputError(f"the ledger has no fleet {args.fleet!r}")
    unsealed = [fleet for fleet in chosen if fleet not in notes]
    for fleet in unsealed:
        warn(f"fleet {fleet} is damaged, so it is not sealed; run `tallystick verify`")
    return [notes[fleet] for fleet in chosen if fleet in notes], not unsealed


def _anchor(seals: list[str], folder: Path) -> None:
    """Each file is one note, as other programs expect. A seal is public."""
    from tallystick.ledger.files import write_durably

    kept = {path.name.rpartition("-")[2] for path in folder.glob("*.anchor")}
    for note in seals:
        ending = f"{sha256(note.encode()).hexdigest()[:12]}.anchor"
        if ending not in kept:
            folder.mkdir(parents=True, exist_ok=True)
            path = folder / f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{ending}"
            write_durably(path, note.encode(), mode=0o666)
            print(path, flush=True)
