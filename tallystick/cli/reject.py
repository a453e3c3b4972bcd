"""`tallystick reject`: refuses a waiting call, or takes back an approval that is still unused."""

import argparse

from tallystick.cli import reviewing


def configure(parser: argparse.ArgumentParser) -> None:
    reviewing.add_options(parser, action=True)
    reviewing.add_replaces_option(parser.add_argument, "take back this unused approval")


def run(args: argparse.Namespace) -> int:
    done = f"rejected {args.action}"
    return reviewing.send(
        args, "review.decided", done, action=args.action, decision="reject", replaces=args.replaces
    )
