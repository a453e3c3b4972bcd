"""What the commands of a reviewer share."""

from typing import Any

from click import argument

from tallystick.cli.common import opened, show
from tallystick.cli.options import minutes_option, note_option, option, together

run_options = together(
    argument("run", metavar="RUN", help="the run, as `tallystick inbox` names it"),
    option("--fleet", help="needed only if several fleets have a run of that name"),
    option("--reviewer", metavar="NAME", help="who decides (default: your user name)"),
    minutes_option,
    note_option,
    option(
        "--seen",
        type=int,
        metavar="SEQ",
        help="the inbox item that you answer; a later answer by anyone refuses yours",
    ),
)
action_options = together(
    run_options, argument("action", metavar="ACTION", help="the action's id in that run")
)


def send(kind: str, done: str, **fields: Any) -> None:
    """Records the event that the options describe, and says what was `done`."""
    from tallystick.operations.reviews import answer

    with opened() as ledger:
        answer(ledger, kind, **fields)
    show(f"run {fields['run']}: {done}")
