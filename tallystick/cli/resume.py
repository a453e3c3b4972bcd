from typing import Any

from tallystick.cli.options import command, option
from tallystick.cli.reviewing import run_options, send


@command()
@run_options
@option("--adopt", metavar="FORK", help="go on from this fork's state")
def main(adopt: str | None, **fields: Any) -> None:
    send("run.resumed", f"resumed from {adopt}" if adopt else "resumed", adopt=adopt, **fields)
