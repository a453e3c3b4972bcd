"""What the commands of a reviewer share."""

import argparse
import secrets
from typing import TYPE_CHECKING, Any

from tallystick._cli.common import opened, user_name
from tallystick._reports.text import printable
from tallystick.ledger._errors import InputError, UsageError

if TYPE_CHECKING:
    from tallystick.streams._connection import Connection


def add_options(parser: argparse.ArgumentParser, *, action: bool) -> None:
    parser.add_argument("run", help="the run, as `tallystick inbox` names it")
    if action:
        parser.add_argument("action", help="the action's id in that run")
    parser.add_argument("--fleet", help="needed only if several fleets have a run of that name")
    parser.add_argument("--reviewer", metavar="NAME", help="who decides (default: your user name)")
    parser.add_argument(
        "--minutes", type=float, metavar="M", help="the time that it took, charged to the budget"
    )
    parser.add_argument("--note", metavar="TEXT", help="why, for the record")


def send(args: argparse.Namespace, kind: str, done: str, /, **fields: Any) -> int:
    """Records one reviewer's event. If it changed nothing, that is a failure."""
    from tallystick.streams._connection import Sender

    if args.minutes is not None and not 0 <= args.minutes <= 1e9:
        raise UsageError("--minutes must be a number from 0 to 1e9")
    with opened(args) as ledger:
        event = {
            "id": f"review-{secrets.token_hex(12)}",
            "type": kind,
            "fleet": _fleet_of(ledger, args.run, args.fleet),
            "run": args.run,
            "reviewer": args.reviewer or user_name(),
            "minutes": args.minutes,
            "note": args.note,
            **fields,
        }
        given = {name: value for name, value in event.items() if value is not None}
        [receipt] = ledger.submit([given], Sender(user_name(), "reviewer"))
    if receipt.error:
        raise InputError(printable(receipt.error))
    for decision in receipt.decisions:
        if decision["type"] == "event.ignored":
            raise InputError(printable(f"run {args.run}: {decision['reason']}"))
    print(printable(f"run {args.run}: {done}"))
    return 0


def _fleet_of(ledger: "Connection", run: str, fleet: str | None) -> str:
    for what, name in {"run": run, "fleet": fleet or ""}.items():
        if name.encode(errors="replace").decode() != name:
            raise UsageError(f"the {what}'s name is not UTF-8")
    fleets = [fleet] if fleet else [head.fleet for head in ledger.reader().heads()]
    found = [name for name in fleets if ledger.status(name, run) is not None]
    if not found:
        where = f"fleet {fleet!r}" if fleet else "the ledger"
        raise InputError(f"{where} has no run {run!r}")
    if len(found) > 1:
        raise UsageError(f"the fleets {', '.join(map(repr, found))} have that run; give --fleet")
    return found[0]
