"""Gives events their place in a fleet's log, each followed by the governor's decisions."""

from typing import Any

from tallystick.governor.decide import govern
from tallystick.governor.policy.compiled import GOVERNOR_VERSION, Rules
from tallystick.governor.rules import timers
from tallystick.governor.state import Draw, FleetState
from tallystick.ledger.entry import OWN_ID_PREFIX, TICK, Entry, Mode
from tallystick.ledger.events import EVENT_MODELS
from tallystick.streams.client.connection import Sender
from tallystick.streams.intake import Prepared, classify

_CLOCK = Sender("clock")


def sequence_policy(
    state: FleetState, wanted: Rules | None, sender: Sender, now: int, draw: Draw
) -> list[Entry]:
    """Records the policy if it is a change. A fleet starts with one, as does a new governor."""
    imported = sender.mode == "imported"
    entries = []
    live = state.rules if imported or wanted is None else wanted
    if state.version != GOVERNOR_VERSION or _differ(live, state.rules):
        entries += _own_entry(state, "policy.set", _policy(live), sender.name, "live", now, draw)
    if imported and _differ(wanted, state.import_rules):
        entries += _own_entry(
            state, "policy.set", _policy(wanted), sender.name, "imported", now, draw
        )
    return entries


def _differ(one: Rules | None, other: Rules | None) -> bool:
    return one is not other and (one is None or other is None or one.tables != other.tables)


def _policy(rules: Rules | None) -> dict[str, Any]:
    return {"governor": GOVERNOR_VERSION} | ({"policy": rules.tables} if rules else {})


def sequence_tick(state: FleetState, now: int, draw: Draw) -> list[Entry]:
    """Tells the governor the time, if a deadline has passed."""
    if not timers.due(state, max(now, state.now)):
        return []
    upgrade = sequence_policy(state, None, _CLOCK, now, draw)
    return upgrade + _own_entry(state, TICK, {}, _CLOCK.name, "live", now, draw)


def _own_entry(
    state: FleetState,
    kind: str,
    data: dict[str, Any],
    sender: str,
    mode: Mode,
    now: int,
    draw: Draw,
) -> list[Entry]:
    entry = Entry(
        fleet=state.name,
        seq=state.size,
        id=f"{OWN_ID_PREFIX}{state.size}",
        type=kind,
        recorded_at=max(now, state.now),
        sender=sender,
        role="admin",
        mode=mode,
        data=data,
    )
    return [entry, *govern(state, entry, draw)]


def sequence_event(
    state: FleetState,
    event: Prepared,
    sender: Sender,
    now: int,
    draw: Draw,
    counted: dict[str, float] | None = None,
) -> list[Entry]:
    mode = sender.mode
    if mode == "live" and state.rules.policy.gate.shadow:
        mode = "shadow"
    if tool := event.data.get("tool"):
        classify(state.rules_for(mode), event.type, tool, event.args, event.facts)
    entry = Entry(
        state.name,
        state.size,
        event.id,
        event.type,
        max(now, state.now),
        sender.name,
        sender.role or EVENT_MODELS[event.type].sent_by,
        mode,
        event.run,
        event.at,
        event.data,
        event.facts,
        fingerprint=event.fingerprint,
        content=event.content_digest,
        counted=counted,
    )
    return [entry, *govern(state, entry, draw)]
