import argparse
import sys
import time
from hashlib import sha256
from pathlib import Path

from tallystick.cli.common import opened, warn
from tallystick.ledger.errors import LedgerUnavailableError, UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument(
        "--public-key", action="store_true", help="print the key that checks the seals instead"
    )
    instead.add_argument(
        "--to", type=Path, metavar="FOLDER", help="add them to this folder as a new anchor file"
    )
    parser.add_argument(
        "--every",
        type=float,
        metavar="MINUTES",
        help="with --to: go on until stopped, adding an anchor whenever the ledger has grown",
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
                _anchor(ledger.seal(), args.to)
            except (LedgerUnavailableError, OSError) as error:
                warn(f"No anchor this time: {error}")
            time.sleep(args.every * 60)
        seals = ledger.seal()
    if not seals:
        warn("The ledger has no entries to seal.")
    if args.to:
        _anchor(seals, args.to)
    else:
        sys.stdout.buffer.write(_joined(seals))
    return 0


def _joined(seals: list[str]) -> bytes:
    """A signed note is UTF-8 whatever the terminal's encoding is."""
    return "\n".join(seals).encode()


def _anchor(seals: list[str], folder: Path) -> None:
    from tallystick.ledger.files import write_durably

    ending = f"{sha256(_joined(seals)).hexdigest()[:12]}.anchor"
    if seals and not any(folder.glob(f"*-{ending}")):
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{ending}"
        write_durably(path, _joined(seals))
        print(path, flush=True)
