"""`tallystick halt`: stops a run and its forks for good."""

import argparse

from tallystick.cli import reviewing


def configure(parser: argparse.ArgumentParser) -> None:
    reviewing.add_options(parser, action=False)


def run(args: argparse.Namespace) -> int:
    return reviewing.send(args, "run.halted", "halted")
