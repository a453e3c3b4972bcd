from typing import Any

from tallystick.cli.options import amount, command, option, replaces_option
from tallystick.cli.reviewing import action_options, send


@command()
@action_options
@option("--usd", type=amount, required=True, help="what it cost; 0 if it never ran")
@replaces_option("correct this settlement")
def main(**fields: Any) -> None:
    send("reservation.settled", f"settled {fields['action']} at {fields['usd']} USD", **fields)
