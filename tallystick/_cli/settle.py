"""`tallystick settle`: frees the reservation of an action that never reported, at its true cost."""

import argparse

from tallystick._cli import reviewing
from tallystick.ledger._errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    reviewing.add_options(parser, action=True)
    parser.add_argument("--usd", type=float, required=True, help="what it cost; 0 if it never ran")


def run(args: argparse.Namespace) -> int:
    if not 0 <= args.usd <= 1e9:
        raise UsageError("--usd must be a number from 0 to 1e9")
    done = f"settled {args.action} at {args.usd} USD"
    return reviewing.send(args, "reservation.settled", done, action=args.action, usd=args.usd)
