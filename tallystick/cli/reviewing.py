"""A reviewer's commands. Each records one event."""

from typing import Any

from click import argument

from tallystick.cli.common import opened, show, warn
from tallystick.cli.options import (
    amount,
    command,
    minutes_option,
    note_option,
    option,
    replaces_option,
    together,
)

_run_options = together(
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
_action_options = together(
    _run_options, argument("action", metavar="ACTION", help="the action's id in that run")
)


@command()
@_action_options
@option("--args", metavar="JSON", help="approve the call with these arguments in place of its own")
def approve(args: str | None, **fields: Any) -> None:
    from tallystick.operations.reviews import parse_edit

    done = f"approved {fields['action']}"
    if args is None:
        _send("review.decided", done, decision="approve", **fields)
    else:
        edit = parse_edit(args)
        _send("review.decided", f"{done}, with an edit", decision="edit", args=edit, **fields)


@command()
@_action_options
@replaces_option("take back this unused approval")
def reject(**fields: Any) -> None:
    _send("review.decided", f"rejected {fields['action']}", decision="reject", **fields)


@command()
@_action_options
@option("--usd", type=amount, required=True, help="what it cost; 0 if it never ran")
@replaces_option("correct this settlement")
def settle(**fields: Any) -> None:
    _send("reservation.settled", f"settled {fields['action']} at {fields['usd']} USD", **fields)


@command()
@_run_options
def pause(**fields: Any) -> None:
    _send("run.paused", "paused", **fields)


@command()
@_run_options
@option("--adopt", metavar="FORK", help="go on from this fork's state")
def resume(adopt: str | None, **fields: Any) -> None:
    doubt = _doubt_about(adopt, fields["run"], fields["fleet"]) if adopt else None
    _send("run.resumed", f"resumed from {adopt}" if adopt else "resumed", adopt=adopt, **fields)
    if doubt:
        warn(f"{adopt} {doubt}. The run goes on from that state, in place of its own.")


def _doubt_about(fork: str, run: str, fleet: str | None) -> str | None:
    """What is wrong with a fork of a run, unless it passed its checks."""
    from tallystick.operations.reviews import fleet_of
    from tallystick.queries.database import Database
    from tallystick.queries.forks import failing_checks, forks_of

    with opened() as ledger:
        fleet = fleet_of(ledger, run, fleet)
        with Database(ledger.reader()) as database:
            passed = {row["run"]: row["passed"] for row in forks_of(database, fleet, [run])}
            if passed.get(fork) is not False:
                return None if passed.get(fork) else "has not finished its checks"
            suites = dict.fromkeys(row["suite"] for row in failing_checks(database, fleet, [fork]))
    return "failed its checks" + (f" ({', '.join(suites)})" if suites else "")


@command()
@_run_options
def halt(**fields: Any) -> None:
    _send("run.halted", "halted", **fields)


def _send(kind: str, done: str, **fields: Any) -> None:
    """Records the event that the options describe, and says what was `done`."""
    from tallystick.operations.reviews import answer

    with opened() as ledger:
        answer(ledger, kind, **fields)
    show(f"run {fields['run']}: {done}")
