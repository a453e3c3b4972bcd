"""A run's state, folded from its entries. It applies recorded decisions and makes none.

The governor and `explain` both use this fold. `queries/sql/staging/states.sql` repeats it for the
views, and a property test holds the two together.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from tallystick.ledger.decisions import BANDS, Band
from tallystick.ledger.entry import Entry
from tallystick.ledger.events import EVENT_MODELS

State = Literal["running", "paused", "halted", "finished"]

REVIEWS = frozenset(name for name, model in EVENT_MODELS.items() if model.sent_by == "reviewer")
"""The events that are about a run but not from it. They never open one."""

OPINIONS = frozenset({"opinion.given", "opinion.failed"})
"""The reviews that come from a judge. Auditors must not see them."""

HELD = "held"
"""The fact of a `run.finished` that delivers nothing: the action that waited for a reviewer."""

OUTWEIGHED = "outweighed_by"
"""The fact of an audit that missed a reported error: the `seq` of that report, which stands."""

_STEERING = frozenset(
    {"checkpoint.taken", "check.done", "run.forked", "fork.finished", "run.finished", "run.resumed"}
)


@dataclass(slots=True, kw_only=True)
class Lifecycle:
    """Whether a run is running, paused, halted or finished."""

    live: bool = False
    """It has had an event in live mode, so directives are enforced unless the policy is shadow."""
    outcome: str | None = None
    finished_seq: int = 0
    """The entry at which it last finished."""
    halted: bool = False
    """For good: nothing that the run reports afterwards undoes it."""
    paused: str | None = None
    """The trigger of the pause in force. It outlasts a finish, in case the run starts again."""

    def heeds(self, entry: Entry) -> bool:
        """Whether an entry may change the run's course.

        History imported into a live run is scored, but changes nothing that it must obey.
        """
        if HELD in entry.facts:
            return False
        return not (entry.mode == "imported" and self.live and entry.type in _STEERING)

    def advance(self, entry: Entry) -> None:
        if entry.mode == "live" and entry.cause is None and entry.type not in REVIEWS:
            self.live = True
        match entry.type:
            case "run.finished" if self.heeds(entry):
                self.outcome, self.finished_seq = entry.data["outcome"], entry.seq
                self.halted |= self.outcome == "halted" and entry.mode != "imported"
            case "fork.finished" if self.heeds(entry):
                self.outcome = self.outcome or "forked"
            case "run.reopened":
                self.outcome = None
            case "directive.issued" if entry.data["enforced"]:
                kind = entry.data["kind"]
                if kind in ("pause", "resume", "halt"):
                    self.paused = entry.data["trigger"] if kind == "pause" else None
                    self.halted |= kind == "halt"

    def state(self, *, shadow: bool) -> State:
        """The run's state. `shadow` is that of the fleet's policy, under which no pause holds."""
        if self.halted or self.outcome == "halted":
            return "halted"
        if self.outcome:
            return "finished"
        return "paused" if self.paused and not shadow else "running"


@dataclass(slots=True)
class RunSummary:
    """What a run's entries add up to."""

    run: str
    agent: str | None = None
    parent: str | None = None
    forked_from: str | None = None
    """The parent's checkpoint, if this is a fork."""
    state: State = "running"
    outcome: str | None = None
    """How it ended, unless it started again. A fork has `passed` or `failed`."""
    band: Band = "low"
    peak_band: Band = "low"
    risk: float | None = None
    steps: int = 0
    failed_steps: int = 0
    checkpoint: str | None = None
    ref: str | None = None
    result: str | None = None
    wrong: bool | None = None
    files: list[str] = field(default_factory=list)
    checks: dict[str, bool] = field(default_factory=dict)
    """The latest result of each suite."""
    waiting: list[str] = field(default_factory=list)
    """Actions that wait for a reviewer."""


def summarise(run: str, entries: Iterable[Entry]) -> RunSummary:
    """A run's summary.

    `entries` are a fleet's, in order. Only the run's own and the policies are needed.
    """
    summary, life, shadow = RunSummary(run), Lifecycle(), False
    own = []
    for entry in entries:
        if entry.type == "policy.set" and entry.mode != "imported":
            shadow = entry.data["policy"].get("gate", {}).get("shadow", False)
        elif entry.run == run:
            own.append(entry)
            life.advance(entry)
            if life.heeds(entry):
                _note_end(summary, entry)
            _note(summary, entry)
    summary.state = life.state(shadow=shadow)
    summary.files = sorted({path for e in own if e.type == "action.done" for path in e.paths})
    if verdict := latest_verdict(own):
        summary.wrong = verdict.data["wrong"]
    elif scores := [e for e in own if e.type in ("risk.scored", "risk.revised")]:
        summary.risk = scores[-1].data["risk"]
    return summary


def latest_verdict(entries: list[Entry]) -> Entry | None:
    """The verdict that stands. One given before the fleet had the run was ignored."""
    ignored = {entry.cause for entry in entries if entry.type == "event.ignored"}
    verdicts = {e.seq: e for e in entries if e.type == "verdict.given" and e.id not in ignored}
    if not verdicts:
        return None
    last = verdicts[max(verdicts)]
    return verdicts[last.facts.get(OUTWEIGHED, last.seq)]


def _note_end(summary: RunSummary, entry: Entry) -> None:
    match entry.type:
        case "run.finished":
            summary.outcome = entry.data["outcome"]
        case "fork.finished":
            summary.outcome = "passed" if entry.data["passed"] else "failed"
            summary.result = entry.data.get("result")
        case "run.reopened":
            summary.outcome = None


def _note(summary: RunSummary, entry: Entry) -> None:
    data = entry.data
    match entry.type:
        case "run.started":
            summary.agent = summary.agent or data.get("agent")
            summary.parent = summary.parent or data.get("parent")
        case "run.forked":
            summary.parent, summary.forked_from = data["parent"], data["checkpoint"]
        case "action.done" if entry.counted is None:
            summary.steps += 1
            summary.failed_steps += entry.failed
        case "checkpoint.taken":
            summary.checkpoint, summary.ref = data["checkpoint"], data.get("ref")
        case "check.done":
            summary.checks[data["suite"]] = data["passed"]
        case "risk.scored":
            summary.risk = data["risk"]
        case "band.changed":
            summary.band = data["to_band"]
            summary.peak_band = max(summary.peak_band, summary.band, key=BANDS.index)
        case "approval.requested":
            summary.waiting.append(data["action"])
        case "approval.resolved" if data["action"] in summary.waiting:
            summary.waiting.remove(data["action"])
