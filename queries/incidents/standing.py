"""Where a run stands after its entries so far. It reads recorded decisions and makes none."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tallystick.ledger.decisions import BANDS, Band
from tallystick.ledger.entry import Entry

_STATE_AFTER = {"pause": "paused", "resume": "running", "halt": "halted"}


@dataclass(slots=True)
class Standing:
    run: str
    agent: str | None = None
    parent: str | None = None
    forked_from: str | None = None
    """The parent's checkpoint, if this is a fork."""
    state: str = "running"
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


def latest_verdict(entries: Sequence[Entry]) -> Entry | None:
    """One on a run that the fleet did not yet have was ignored, and does not count."""
    ignored = {entry.cause for entry in entries if entry.type == "event.ignored"}
    return next(
        (e for e in reversed(entries) if e.type == "verdict.given" and e.id not in ignored), None
    )


def standing(run: str, entries: Sequence[Entry]) -> Standing:
    now, files = Standing(run), set[str]()
    for entry in entries:
        data = entry.data
        match entry.type:
            case "run.started":
                now.agent = now.agent or data.get("agent")
                now.parent = now.parent or data.get("parent")
            case "run.forked":
                now.parent, now.forked_from = data["parent"], data["checkpoint"]
            case "action.done":
                files.update(entry.paths)
                if entry.counted is None:
                    now.steps += 1
                    now.failed_steps += entry.failed
            case "checkpoint.taken":
                now.checkpoint, now.ref = data["checkpoint"], data.get("ref")
            case "check.done":
                now.checks[data["suite"]] = data["passed"]
            case "risk.scored":
                now.risk = data["risk"]
            case "band.changed":
                now.band = data["to_band"]
                now.peak_band = max(now.peak_band, now.band, key=BANDS.index)
            case "directive.issued" if data["enforced"]:
                now.state = _STATE_AFTER.get(data["kind"], now.state)
            case "approval.requested":
                now.waiting.append(data["action"])
            case "approval.resolved" if data["action"] in now.waiting:
                now.waiting.remove(data["action"])
            case "run.finished":
                now.state = data["outcome"]
            case "run.reopened":
                now.state = "running"
            case "fork.finished":
                now.state = "passed" if data["passed"] else "failed"
                now.result = data.get("result")
    if verdict := latest_verdict(entries):
        now.wrong = verdict.data["wrong"]
    now.files = sorted(files)
    return now
