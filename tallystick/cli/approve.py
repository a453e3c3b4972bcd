from typing import Any

from tallystick.cli.options import command, option
from tallystick.cli.reviewing import action_options, send


@command()
@action_options
@option("--args", metavar="JSON", help="approve the call with these arguments in place of its own")
def main(args: str | None, **fields: Any) -> None:
    from tallystick.operations.reviews import parse_edit

    done = f"approved {fields['action']}"
    if args is None:
        send("review.decided", done, decision="approve", **fields)
    else:
        edit = parse_edit(args)
        send("review.decided", f"{done}, with an edit", decision="edit", args=edit, **fields)
