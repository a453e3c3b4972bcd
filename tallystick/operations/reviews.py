"""A reviewer's answers: to a request, a paused run or an open reservation."""

from typing import Any

from tallystick.ledger.errors import DamagedFleetError, InputError, UsageError, noting_damage
from tallystick.ledger.json import parse_json
from tallystick.ledger.scrub import MASK, scrub
from tallystick.streams.client.connection import Connection, Sender
from tallystick.streams.client.envelope import new_event, user_name
from tallystick.streams.client.recording import record


def answer(
    ledger: Connection, kind: str, run: str, fleet: str | None, reviewer: str | None, **fields: Any
) -> None:
    """Records one reviewer's event. If it is stale or changed nothing, that is an error."""
    fleet = fleet_of(ledger, run, fleet)
    event = new_event(kind, fleet=fleet, run=run, reviewer=reviewer or user_name(), **fields)
    [receipt] = record(ledger, [event], Sender(user_name(), "reviewer"))
    for decision in receipt.decisions:
        if decision["type"] == "event.ignored":
            raise InputError(f"run {run}: {decision['reason']}")


def fleet_of(ledger: Connection, run: str, fleet: str | None) -> str:
    """The one fleet that has the run, which must be `fleet` if that is given."""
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


def parse_edit(text: str) -> Any:
    try:
        edit = parse_json(text)
    except InputError as error:
        raise UsageError(f"--args: {error}") from None
    if edit is None:
        raise UsageError("--args: give the arguments, such as '{\"amount\": 20}'")
    # The agent reads an edit back from the ledger, which keeps no secrets.
    if MASK in text or scrub(edit) != edit:
        raise UsageError(
            f"--args: an edit cannot carry a secret, or the {MASK} that stands for one; "
            "approve the call as it is, or reject it"
        )
    return edit
