"""`tallystick settle`: frees the reservation of an action that never reported, at its true cost."""

import argparse

from tallystick.cli import reviewing
from tallystick.cli.numbers import amount


def configure(parser: argparse.ArgumentParser) -> None:
    reviewing.add_options(parser, action=True)
    parser.add_argument("--usd", type=amount, required=True, help="what it cost; 0 if it never ran")
    reviewing.add_replaces_option(parser.add_argument, "correct this settlement")


def run(args: argparse.Namespace) -> int:
    done = f"settled {args.action} at {args.usd} USD"
    return reviewing.send(
        args, "reservation.settled", done, action=args.action, usd=args.usd, replaces=args.replaces
    )
