import argparse
import sys

from tallystick._cli.common import opened, warn


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--public-key", action="store_true", help="print the key that checks the seals instead"
    )


def run(args: argparse.Namespace) -> int:
    with opened(args) as ledger:
        if args.public_key:
            print(ledger.reader().verifier_key)
            return 0
        seals = ledger.seal()
    if not seals:
        warn("The ledger has no entries to seal.")
    # A signed note is UTF-8 whatever the terminal's encoding is.
    sys.stdout.buffer.write("\n".join(seals).encode())
    return 0
