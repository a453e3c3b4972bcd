from typing import Any

from tallystick.cli.options import command
from tallystick.cli.reviewing import run_options, send


@command()
@run_options
def main(**fields: Any) -> None:
    send("run.halted", "halted", **fields)
