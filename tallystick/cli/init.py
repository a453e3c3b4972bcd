"""`tallystick init`: writes a commented policy to start from."""

import argparse
import shlex
from importlib.resources import files
from pathlib import Path

from tallystick.ledger.errors import UsageError
from tallystick.render.text import printable


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        nargs="?",
        type=Path,
        default="policy.toml",
        metavar="FILE",
        help="default: policy.toml",
    )


def run(args: argparse.Namespace) -> int:
    try:
        with args.file.open("xb") as file:
            file.write(files("tallystick.cli").joinpath("starter.toml").read_bytes())
    except FileExistsError:
        raise UsageError(f"{args.file} exists; name another file") from None
    name = printable(shlex.quote(str(args.file)))
    print(f"Wrote {name}. Edit it, then:")
    print(f"  tallystick policy check {name}\n  tallystick policy set {name}")
    return 0
