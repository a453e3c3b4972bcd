from typing import Any

from tallystick.cli.options import command, replaces_option
from tallystick.cli.reviewing import action_options, send


@command()
@action_options
@replaces_option("take back this unused approval")
def main(**fields: Any) -> None:
    send("review.decided", f"rejected {fields['action']}", decision="reject", **fields)
