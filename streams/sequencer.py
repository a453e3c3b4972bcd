"""Gives events their place in a fleet's log, each followed by the governor's decisions."""

import warnings
from typing import Any

from tallystick.governor.decide import govern
from tallystick.governor.policy.compiled import GOVERNOR_VERSION, Rules
from tallystick.governor.rules import answers, clock, timers
from tallystick.governor.state import Draw, FleetState
from tallystick.ledger.entry import CLOCK_STEP, OWN_ID_PREFIX, TICK, Entry, Mode
from tallystick.ledger.errors import StaleAnswerError
from tallystick.ledger.events import EVENT_MODELS
from tallystick.streams.calls import classify, place_of
from tallystick.streams.client.connection import Sender
from tallystick.streams.intake import Prepared

_CLOCK = Sender("clock")


def sequence_step(state: FleetState, now: int, draw: Draw) -> list[Entry]:
    """Records that the clock went back, or has caught up. It precedes all else written at `now`."""
    data = clock.step(state, now)
    if data is None:
        return []
    return _own_entry(state, CLOCK_STEP, data, _CLOCK.name, "live", now, draw)


def sequence_policy(
    state: FleetState, wanted: Rules | None, sender: Sender, now: int, draw: Draw
) -> list[Entry]:
    """Records the policy if it is a change. A fleet starts with one, as does a new governor or
    another set of detectors."""
    imported = sender.mode == "imported"
    entries = []
    live = state.rules if imported or wanted is None else wanted
    detectors = state.detectors
    changed = detectors.versions != detectors.recorded
    if changed and (lacking := detectors.lacking(detectors.recorded)):
        said = f"fleet {state.name} was last scored by {lacking}; it goes on with what is here"
        warnings.warn(said, RuntimeWarning, stacklevel=2)
    if changed or state.version != GOVERNOR_VERSION or _differ(live, state.rules):
        data = _policy(live) | {"detectors": detectors.versions}
        entries += _own_entry(state, "policy.set", data, sender.name, "live", now, draw)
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
    if not timers.due(state, max(now + state.clock.lead, state.now)):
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
    facts: dict[str, Any] = {}
    wall = now if kind == CLOCK_STEP else max(now, state.clock.wall)
    entry = Entry(
        fleet=state.name,
        seq=state.size,
        id=f"{OWN_ID_PREFIX}{state.size}",
        type=kind,
        recorded_at=clock.stamp(state, wall, facts),
        sender=sender,
        role="admin",
        mode=mode,
        data=data,
        facts=facts,
    )
    return [entry, *govern(state, entry, draw)]


def sequence_event(
    state: FleetState,
    event: Prepared,
    sender: Sender,
    now: int,
    draw: Draw,
    counted: dict[str, float] | None = None,
    guards: tuple[str, ...] = (),
) -> list[Entry]:
    """A `StaleAnswerError` leaves the state as it was."""
    mode = sender.mode
    if mode == "live" and state.rules.policy.gate.shadow:
        mode = "shadow"
    if "tool" in event.data:
        place = place_of(state.runs.get(event.run or ""), event.data, guards)
        classify(state.rules_for(mode), event.type, event.data, event.args, event.facts, place)
    entry = Entry(
        state.name,
        state.size,
        event.id,
        event.type,
        clock.stamp(state, max(now, state.clock.wall), event.facts),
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
    if why := answers.why_stale(state, entry):
        raise StaleAnswerError(why)
    return [entry, *govern(state, entry, draw)]
