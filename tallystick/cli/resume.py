"""`tallystick resume`: lets a paused run go on, as it stands or from one of its forks."""

import argparse

from tallystick.cli import reviewing


def configure(parser: argparse.ArgumentParser) -> None:
    reviewing.add_options(parser, action=False)
    parser.add_argument("--adopt", metavar="FORK", help="go on from this fork's state")


def run(args: argparse.Namespace) -> int:
    done = f"resumed from {args.adopt}" if args.adopt else "resumed"
    return reviewing.send(args, "run.resumed", done, adopt=args.adopt)
