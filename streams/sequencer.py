"""Gives events their place in a fleet's log, each followed by the governor's decisions.

It touches no log and reads no clock, so the writer, the simulator and replay all use it.
"""

import warnings
from collections.abc import Mapping
from typing import Any

from tallystick.governor.decide import govern
from tallystick.governor.policy.compiled import GOVERNOR_VERSION, Rules
from tallystick.governor.rules import answers, clock, open_requests, timers
from tallystick.governor.state import Draw, FleetState, RunState
from tallystick.governor.tools.places import Place, Tree
from tallystick.ledger.decisions import DELIVER_TOOL, FORK_TOOL
from tallystick.ledger.entry import CLOCK_STEP, OWN_ID_PREFIX, TICK, Entry, Mode
from tallystick.ledger.errors import StaleAnswerError
from tallystick.ledger.events import EVENT_MODELS
from tallystick.ledger.runs import HELD, OUTWEIGHED, REVIEWS
from tallystick.ledger.scrub import scrub_text
from tallystick.streams.client.connection import Sender
from tallystick.streams.intake import Prepared

_CLOCK = Sender("clock")
_ANYWHERE = Place()


def keep_time(
    state: FleetState,
    now: int,
    draw: Draw,
    sender: Sender | None = None,
    wanted: Rules | None = None,
) -> list[Entry]:
    """The entries that precede a sender's events at `now`, each only if it is needed.

    They say that the clock went back or has caught up, that the policy is another, and that a
    deadline has passed.
    """
    entries = []
    if (step := clock.step(state, now)) is not None:
        entries += _own_entry(state, CLOCK_STEP, step, _CLOCK.name, "live", now, draw)
    if sender is not None:
        entries += sequence_policy(state, wanted, sender, now, draw)
    if sender is None or sender.mode != "imported":
        entries += sequence_tick(state, now, draw)
    return entries


def is_on_time(state: FleetState, now: int) -> bool:
    """Whether it is plain that `keep_time`, with no sender, would add nothing."""
    moment = max(now + state.clock.lead, state.now)
    waits = state.next_wake is None or moment < state.next_wake
    return waits and clock.step(state, now) is None


def sequence_policy(
    state: FleetState, wanted: Rules | None, sender: Sender, now: int, draw: Draw
) -> list[Entry]:
    """Records the policy: at a fleet's start, and when it, the governor or the detectors change."""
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
    """An event's entry and the decisions on it. A `StaleAnswerError` leaves the state as it was."""
    mode, facts = sender.mode, dict(event.facts)  # A commit that is tried again reuses the event.
    if mode == "live" and state.rules.policy.gate.shadow:
        mode = "shadow"
    if "tool" in event.data:
        place = _ANYWHERE  # It bears only on a proposal, and on paths.
        if event.type == "action.proposed" or "paths" in facts:
            place = place_of(state.runs.get(event.run or ""), event.data, guards)
        classify(state.rules_for(mode), event.type, event.data, event.args, facts, place)
    entry = Entry(
        state.name,
        state.size,
        event.id,
        event.type,
        clock.stamp(state, max(now, state.clock.wall), facts),
        sender.name,
        sender.role or EVENT_MODELS[event.type].sent_by,
        mode,
        event.run,
        event.at,
        event.data,
        facts,
        fingerprint=event.fingerprint,
        content=event.content_digest,
        counted=counted,
    )
    if entry.type in REVIEWS and (why := answers.why_stale(state, entry)):
        raise StaleAnswerError(why)
    if entry.type == "run.finished" and (action := open_requests.holding_back(state, entry)):
        entry.facts[HELD] = action
    if entry.type == "verdict.given" and (report := answers.outweighing_report(state, entry)):
        entry.facts[OUTWEIGHED] = report
    return [entry, *govern(state, entry, draw)]


def place_of(run: RunState | None, data: Mapping[str, Any], guards: tuple[str, ...] = ()) -> Place:
    """Where a call runs. `guards` are the writer's own folders."""
    if run is None:
        return Place(None, data.get("cwd"), guards)
    return Place(run.tree, data.get("cwd"), guards + run.guards)


def classify(
    rules: Rules,
    kind: str,
    data: Mapping[str, Any],
    args: Any,
    facts: dict[str, Any],
    place: Place,
) -> None:
    """Adds the call's class to its facts, and names the paths in them from the top of the tree."""
    tool = data["tool"]
    if tool in (DELIVER_TOOL, FORK_TOOL):
        facts["gate"] = {"class": "low", "costly": False, "rule": tool}
    elif kind == "action.proposed":
        paths = data.get("paths", ())
        tool_class, costly, rule = rules.classifier.classify(tool, args, place, paths)
        rule = rule and scrub_text(rule)  # It may quote a word of the call as it was sent.
        facts["gate"] = {"class": tool_class, "costly": costly} | ({"rule": rule} if rule else {})
        if rule:
            facts["effect"] = tool_class
    elif effect := rules.classifier.class_by_name(tool):
        facts["effect"] = effect
    if "paths" in facts and (place.root or place.cwd):
        facts["paths"] = list(map(Tree(place).from_top, facts["paths"]))
