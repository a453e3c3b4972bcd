"""What the commands of a reviewer share."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from tallystick.cli.common import opened, record
from tallystick.cli.numbers import amount
from tallystick.ledger.errors import DamagedFleetError, InputError, UsageError, noting_damage
from tallystick.render.text import printable
from tallystick.streams.client.envelope import new_event, user_name

if TYPE_CHECKING:
    from tallystick.streams.client.connection import Connection


def add_options(parser: argparse.ArgumentParser, *, action: bool) -> None:
    parser.add_argument("run", metavar="RUN", help="the run, as `tallystick inbox` names it")
    if action:
        parser.add_argument("action", metavar="ACTION", help="the action's id in that run")
    parser.add_argument("--fleet", help="needed only if several fleets have a run of that name")
    parser.add_argument("--reviewer", metavar="NAME", help="who decides (default: your user name)")
    parser.add_argument(
        "--minutes", type=amount, metavar="M", help="your time on this, charged to the budget"
    )
    parser.add_argument("--note", metavar="TEXT", help="why, for the record")
    parser.add_argument(
        "--seen",
        type=int,
        metavar="SEQ",
        help="the inbox item that you answer; a later answer by anyone refuses yours",
    )


def add_replaces_option(add: Callable[..., object], what: str) -> None:
    add("--replaces", type=int, metavar="SEQ", help=f"{what}; a refusal gives its entry's number")


def send(args: argparse.Namespace, kind: str, done: str, /, **fields: Any) -> int:
    """Records one reviewer's event. If it is stale or changed nothing, that is a failure."""
    from tallystick.streams.client.connection import Sender

    with opened(args) as ledger:
        event = new_event(
            kind,
            fleet=_fleet_of(ledger, args.run, args.fleet),
            run=args.run,
            reviewer=args.reviewer or user_name(),
            minutes=args.minutes,
            note=args.note,
            seen=args.seen,
            **fields,
        )
        [receipt] = record(ledger, [event], Sender(user_name(), "reviewer"))
    for decision in receipt.decisions:
        if decision["type"] == "event.ignored":
            raise InputError(f"run {args.run}: {decision['reason']}")
    print(printable(f"run {args.run}: {done}"))
    return 0


def _fleet_of(ledger: "Connection", run: str, fleet: str | None) -> str:
    for what, name in {"run": run, "fleet": fleet or ""}.items():
        if name.encode(errors="replace").decode() != name:
            raise UsageError(f"the {what}'s name is not UTF-8")
    fleets = [fleet] if fleet else [head.fleet for head in ledger.reader().heads()]
    found, damaged = [], dict[str, str]()
    for name in fleets:
        with noting_damage(name, damaged):
            if ledger.status(name, run) is not None:
                found.append(name)
    if damaged and not found:
        raise DamagedFleetError("; ".join(damaged.values()))
    if not found:
        where = f"fleet {fleet!r}" if fleet else "the ledger"
        raise InputError(f"{where} has no run {run!r}")
    if len(found) > 1:
        raise UsageError(f"the fleets {', '.join(map(repr, found))} have that run; give --fleet")
    return found[0]
