"""The governor: a function of the state and an entry, with no clock, network or randomness.

`decide` is lazy. `govern` folds each decision into the state before it asks for the next, so
that a later rule sees what an earlier one did, and loading a ledger takes the same steps.
"""

from collections.abc import Iterator
from typing import Any

from tallystick.governor.evolve import evolve
from tallystick.governor.rules import (
    audits,
    bands,
    checks,
    clock,
    compute,
    forks,
    gate,
    precedents,
    reviews,
    tiers,
    timers,
    trust,
)
from tallystick.governor.state import Draw, FleetState, RunState
from tallystick.ledger.decisions import BaseDecision, EventIgnored, RunReopened
from tallystick.ledger.entry import OWN_ID_PREFIX, TICK, Entry, Mode
from tallystick.ledger.runs import HELD, OPINIONS, REVIEWS

_DEADLINES = ("expires_at", "due_at")
"""Rules reckon these in `state.now`. An entry states them by the wall clock."""


def govern(state: FleetState, event: Entry, draw: Draw) -> list[Entry]:
    """Folds in the event, whose `seq` is `state.size`, and returns the decisions on it."""
    evolve(state, event)
    entries = []
    for decision in decide(state, event, draw):
        data = {name: value for name, value in vars(decision).items() if value is not None}
        if lead := state.clock.lead:
            data |= {name: data[name] - lead for name in _DEADLINES if name in data}
        facts: dict[str, Any] = {}
        entry = Entry(
            fleet=state.name,
            seq=state.size,
            id=f"{OWN_ID_PREFIX}{state.size}",
            type=data.pop("type"),
            recorded_at=clock.stamp(state, state.clock.wall, facts),
            sender="governor",
            role="governor",
            mode=_mode(state, event, decision.run),
            run=data.pop("run", None),
            cause=event.id,
            reason=data.pop("reason"),
            data=data,
            facts=facts,
        )
        evolve(state, entry)
        entries.append(entry)
    return entries


def _mode(state: FleetState, event: Entry, name: str | None) -> Mode:
    run = None if name is None else state.runs.get(name)
    if event.mode == "imported" or run is None:
        return event.mode
    return "live" if state.enforces(run) else "shadow"


def decide(state: FleetState, event: Entry, draw: Draw) -> Iterator[BaseDecision]:
    """The decisions on an event, which `state` already holds."""
    if event.run is None:
        if event.type == TICK:
            for name in timers.due(state, state.now):
                yield from timers.decide(state, state.runs[name], event)
                yield from _react(state, state.runs[name], event, draw)
        return
    run = state.runs.get(event.run)
    if run is None:
        yield EventIgnored(run=event.run, reason=f"fleet {state.name} has no run {event.run}")
    elif action := event.facts.get(HELD):
        why = f"the run is not delivered while action {action} waits for a reviewer"
        yield EventIgnored(run=run.name, reason=why)
    elif event.type in OPINIONS:
        yield from _on_opinion(state, run, event, draw)
    elif event.type in REVIEWS:
        yield from _on_review(state, run, event, draw)
    elif not event.data.get("sent_back"):
        yield from _on_activity(state, run, event, draw)


def _on_activity(
    state: FleetState, run: RunState, event: Entry, draw: Draw
) -> Iterator[BaseDecision]:
    kind, live = event.type, event.mode != "imported"
    if live and run.outcome and not run.halted and _reopens(run, event):
        yield RunReopened(run=run.name, reason="the run is active again")
        if run.paused == "band" and state.enforces(run):
            yield compute.escalate(run, "it finished while paused, and is active again")
    if live and kind == "action.done":
        if "action" in event.data:
            yield from gate.notice_bypass(run, event)
        if run.active and (why := tiers.excess(state, run, event)):
            yield from compute.halt(state, run, "tier", why)

    yield from _react(state, run, event, draw)

    if kind == "action.proposed":
        yield from gate.decide(state, run, event)
    elif kind == "run.finished":
        yield from audits.decide_delivery(state, run, event, draw)
        if live and event.data.get("keeps_requests") and event.data["outcome"] == "failed":
            yield from compute.halt_branches(state, run, "forks", "the run finished")
        elif live:
            yield from compute.wind_up(state, run, "forks", "the run finished")
    elif kind == "check.done" and live:
        yield from trust.review(state, run)
    elif kind == "directive.acknowledged" and live:
        yield from forks.resolve(state, run, event.id)
    elif kind == "job.crashed" and live and run.active:
        yield from compute.answer_crash(state, run)
    elif kind == "fork.finished" and run.parent is not None:
        parent = state.runs[run.parent]
        if live:
            yield from forks.resolve(state, parent, event.id)
        yield from _react(state, parent, event, draw)


def _reopens(run: RunState, event: Entry) -> bool:
    """Whether an event makes a finished run active again.

    A late result or cost does not: events can arrive out of order.
    """
    if event.type == "run.started":
        return run.starts > 1
    return event.type == "action.proposed" and event.data["action"] not in run.actions


def _on_review(
    state: FleetState, run: RunState, event: Entry, draw: Draw
) -> Iterator[BaseDecision]:
    if event.type == "verdict.given":
        yield from bands.learn(state, run, event)
        yield from precedents.revise(state, run, event)
        yield from tiers.review(state, run)
        yield from trust.review(state, run)
    elif event.mode == "imported" or event.type == "run.tagged":
        return
    elif event.type == "review.decided":
        yield from reviews.decide_review(state, run, event)
    elif event.type == "reservation.settled":
        yield from reviews.decide_settlement(state, run, event)
    else:
        yield from reviews.decide_command(state, run, event)
        yield from _react(state, run, event, draw)


def _on_opinion(
    state: FleetState, run: RunState, event: Entry, draw: Draw
) -> Iterator[BaseDecision]:
    """An opinion steers a run only by raising its band."""
    if event.type == "opinion.given":
        band = run.band
        yield from bands.assess(state, run, event)
        if run.band != band:
            yield from _react(state, run, event, draw)


def _react(state: FleetState, run: RunState, cause: Entry, draw: Draw) -> Iterator[BaseDecision]:
    """Brings the band in line with the risk, then checks and compute in line with the band."""
    yield from bands.assess(state, run, cause)
    if cause.mode == "imported" or not run.active:
        return
    if run.steered:
        yield from checks.schedule(state, run, draw)
        if throttle := compute.throttle(state, run):
            yield throttle
    if state.rules.work_caps or run.paused or run.fork_nano_usd is not None:
        yield from compute.mind_budget(state, run)
    if run.owes_pause and forks.may_pause(state, run):
        yield from forks.pause_and_fork(state, run)
