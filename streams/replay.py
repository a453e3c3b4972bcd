"""Decides recorded history again: to compare with the record, or to try another policy."""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from tallystick.governor.decide import govern
from tallystick.governor.policy.compiled import GOVERNOR_VERSION
from tallystick.governor.policy.settings import Policy
from tallystick.governor.rules.gate import why_ask
from tallystick.governor.state import FleetState
from tallystick.ledger.content import open_content
from tallystick.ledger.entry import Entry
from tallystick.ledger.reader import Head, LogReader
from tallystick.ledger.runs import OUTWEIGHED
from tallystick.streams.intake import extract_facts
from tallystick.streams.memory import MemoryFleet
from tallystick.streams.sequencer import classify, place_of

Advance = Callable[[int], None]
_PURPOSES = {"audit.drawn": "audit", "check.drawn": "check"}


@dataclass(slots=True)
class _Step:
    event: Entry
    content: bytes | None
    decisions: list[Entry] = field(default_factory=list)


def _steps(log: LogReader, head: Head, advance: Advance, *, content: bool) -> Iterator[_Step]:
    step = None
    for record in log.records(head.fleet, 0, head.size, content=content):
        entry = Entry.decode(record.body)
        if step is not None and entry.cause is not None:
            step.decisions.append(entry)
            continue
        if step is not None:
            yield step
            advance(1 + len(step.decisions))
        step = _Step(entry, record.content)
    if step is not None:
        yield step


class _RecordedDraws:
    """Reuses each recorded draw. Only another policy can need one that was never made."""

    def __init__(self) -> None:
        self._values: dict[tuple[str | None, str, int], float] = {}
        self._fresh = MemoryFleet().keys.draw

    def remember(self, decisions: list[Entry]) -> None:
        for entry in decisions:
            if purpose := _PURPOSES.get(entry.type):
                self._values[entry.run, purpose, entry.data.get("counter", 0)] = entry.data["value"]

    def __call__(self, fleet: str, run: str, purpose: str, counter: int) -> float:
        value = self._values.pop((run, purpose, counter), None)
        return self._fresh(fleet, run, purpose, counter) if value is None else value


@dataclass(slots=True)
class Comparison:
    """How deciding a fleet's history again compares with its record."""

    fleet: str
    decisions: int = 0
    difference: str | None = None
    other_version: int | None = None
    """Set if another version of the governor decided: from there on, nothing has to match."""
    other_detectors: str | None = None
    """Likewise, the recorded detectors that are not installed at their version."""


def compare(log: LogReader, head: Head, advance: Advance = lambda _: None) -> Comparison:
    result, state, draws = Comparison(head.fleet), FleetState(head.fleet), _RecordedDraws()
    for step in _steps(log, head, advance, content=False):
        event = step.event
        if event.type == "policy.set" and event.data["governor"] != GOVERNOR_VERSION:
            result.other_version = event.data["governor"]
            break
        if lacking := state.detectors.lacking(event.data.get("detectors", {})):
            result.other_detectors = lacking
            break
        draws.remember(step.decisions)
        again = [Entry.decode(entry.encode()) for entry in govern(state, event, draws)]
        if again != step.decisions:
            recorded, now = ([e.type for e in entries] for entries in (step.decisions, again))
            how = "with other values" if recorded == now else f"where {recorded} is recorded"
            result.difference = f"entry {event.seq} (id {event.id}) now leads to {now}, {how}"
            break
        result.decisions += len(again)
    return result


@dataclass(slots=True)
class _RunTally:
    steps: int = 0
    medium_at: int | None = None
    high_at: int | None = None
    reason: str | None = None
    checks: int = 0
    pauses: int = 0
    forks: int = 0
    audited: bool = False
    asked: set[str] = field(default_factory=set)


class _Tally:
    """What one set of decisions flagged, and what it asked of machines and people."""

    def __init__(self) -> None:
        self.runs: dict[str, _RunTally] = {}
        self.branches: set[str] = set()
        """The governor's forks, which are a cost of their run and not runs of their own."""

    def of(self, name: str) -> _RunTally:
        return self.runs.setdefault(name, _RunTally())

    def add(self, decisions: list[Entry]) -> None:
        for entry in decisions:
            if entry.run is None or entry.type == "event.ignored":
                continue
            run, data = self.of(entry.run), entry.data
            if entry.type == "band.changed":
                if run.high_at is None and data["to_band"] == "high":
                    run.high_at, run.reason = data["step"], entry.reason
                if run.medium_at is None:
                    run.medium_at, run.reason = data["step"], entry.reason
            elif entry.type == "directive.issued":
                run.checks += data["kind"] == "check"
                run.pauses += data["kind"] == "pause"
                if data["kind"] == "fork":
                    run.forks += 1
                    self.branches.add(data["branch"])
            elif entry.type == "gate.decided" and data["code"] == "needs_review":
                run.asked.add(data["action"])
            elif entry.type == "audit.drawn":
                run.audited = data["drawn"]

    def summary(self, wrong: dict[str, bool]) -> dict[str, Any]:
        runs = self.runs
        flagged = {name: run.medium_at for name, run in runs.items() if run.medium_at is not None}
        high = {name for name, run in runs.items() if run.high_at is not None}
        return {
            "runs": len(runs),
            "flagged": len(flagged),
            "reached_high": len(high),
            "wrong_flagged": sum(wrong.get(name) is True for name in flagged) if wrong else None,
            "right_flagged": sum(wrong.get(name) is False for name in flagged) if wrong else None,
            "median_step_flagged": statistics.median(flagged.values()) if flagged else None,
            "steps_flagged": sorted(flagged.values()),
            "checks": sum(run.checks for run in runs.values()),
            "pauses": sum(run.pauses for run in runs.values()),
            "forks": sum(run.forks for run in runs.values()),
            "approvals_asked": sum(len(run.asked) for run in runs.values()),
            "audits": sum(run.audited for run in runs.values()),
        }


def try_policy(
    log: LogReader, head: Head, policy: Policy, advance: Advance = lambda _: None
) -> dict[str, Any]:
    """What another policy would have flagged and cost.

    History runs in shadow mode, since no recorded run could have obeyed this policy.
    """
    shadow = policy.model_copy(update={"gate": policy.gate.model_copy(update={"shadow": True})})
    fleet, draws = MemoryFleet(shadow, name=head.fleet), _RecordedDraws()
    recorded, replayed = _Tally(), _Tally()
    wrong: dict[str, bool] = {}
    proposed: set[str] = set()
    canaries: set[str] = set()
    for step in _steps(log, head, advance, content=True):
        event, name = step.event, step.event.run
        recorded.add(step.decisions)
        draws.remember(step.decisions)
        if name is None:
            continue
        replayed.add(fleet.tick(event.written_at))
        content = open_content(step.content)
        event = _as_of_today(fleet, event, content)
        replayed.add(govern(fleet.state, event, draws))
        if event.type == "verdict.given":
            wrong[name] = event.data["wrong"] or OUTWEIGHED in event.facts
        elif event.type == "canary.planted":
            canaries.add(name)
        elif event.type == "action.proposed":
            proposed.add(name)
        elif event.type == "action.done" and event.counted is None:
            replayed.of(name).steps += 1
            if name not in proposed and _would_be_asked(fleet.state, event, content):
                replayed.of(name).asked.add(event.id)

    left_out = canaries | recorded.branches | replayed.branches
    for tally in (recorded, replayed):
        tally.runs = {name: run for name, run in tally.runs.items() if name not in left_out}
    wrong = {name: verdict for name, verdict in wrong.items() if name in replayed.runs}
    return {
        "fleet": head.fleet,
        "judged_wrong": sum(wrong.values()),
        "judged_right": len(wrong) - sum(wrong.values()),
        "recorded": recorded.summary(wrong),
        "replayed": replayed.summary(wrong),
        "flagged": [
            {
                "run": name,
                "steps": run.steps,
                "flagged_at": run.medium_at,
                "high_at": run.high_at,
                "recorded_flagged_at": recorded.of(name).medium_at,
                "wrong": wrong.get(name),
                "reason": run.reason,
            }
            for name, run in replayed.runs.items()
            if run.medium_at is not None
        ],
    }


def _as_of_today(fleet: MemoryFleet, event: Entry, content: dict[str, Any] | None) -> Entry:
    """A recorded event as intake would make it today.

    Facts are extracted again, and calls classed again, from the content that remains.
    """
    facts = event.facts
    if content is not None or event.content is None:
        content = content or {}
        facts = extract_facts(event.type, event.data, content, fleet.keys.digest)
        if "args" in event.facts:
            facts["args"] = event.facts["args"]
        if "tool" in event.data:
            place = place_of(fleet.state.run_of(event), event.data)
            classify(fleet.state.rules, event.type, event.data, content.get("args"), facts, place)
    return replace(
        event, seq=fleet.state.size, mode="shadow", facts=facts, recorded_at=event.written_at
    )


def _would_be_asked(state: FleetState, result: Entry, content: dict[str, Any] | None) -> bool:
    """Whether the gate would have asked about a call.

    A log that has results but no proposals still shows what the gate would have seen.
    """
    facts = dict(result.facts)
    run, args = state.run_of(result), (content or {}).get("args")
    classify(state.rules, "action.proposed", result.data, args, facts, place_of(run, result.data))
    return run is not None and why_ask(state, run, replace(result, facts=facts)) is not None
