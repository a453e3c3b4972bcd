"""What happened to a run: its first signal, its last good checkpoint, and what is suspect since."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tallystick.ledger.entry import Entry
from tallystick.ledger.reader import occurred_at
from tallystick.ledger.runs import HELD, latest_verdict
from tallystick.ledger.times import format_time, parse_time
from tallystick.queries.findings import findings_of
from tallystick.queries.incidents.history import History

Narrator = Callable[[Entry, dict[str, Any] | None], str]
"""Puts an entry and its content into words."""

_LEFT_OUT = {
    "risk.scored",
    "check.drawn",
    "audit.drawn",
    "directive.acknowledged",
    "usage.recorded",
}
_ROUTINE = {"message.sent", "action.proposed", "value.observed", "checkpoint.taken"}


def reconstruct(history: History, narrate: Narrator) -> dict[str, Any]:
    """The run's incident as plain data, for the terminal, the page and JSON alike."""
    own = history.of(history.run)
    rows = _timeline(history, narrate)
    signal = next(filter(_is_signal, own), None)
    trouble = _trouble_began(own)
    good = _last_good_checkpoint(own, trouble)
    suspect = _suspect(history, good) if trouble is not None else []
    names = dict.fromkeys(entry.run for entry in history.entries if entry.run)
    start = next((entry for entry in own if entry.type == "run.started"), None)
    task = (history.content(start) or {}).get("task") if start else None
    seq_of = {entry.id: entry.seq for entry in history.entries}
    cited = (
        {seq_of[name] for name in signal.data.get("evidence", ()) if name in seq_of}
        if signal
        else ()
    )
    return {
        "fleet": history.fleet,
        "as_of": history.until,
        "simulated": start is not None and _is_simulated(start.data.get("tags")),
        "task": task,
        "standing": history.summary(history.run),
        "troubled": trouble is not None,
        "first_signal": signal and rows[signal.seq],
        "evidence": [rows[seq] for seq in sorted(cited) if seq in rows],
        "findings": _findings(history, own, rows),
        "last_good_checkpoint": good and rows[good.seq] | {"ref": good.data.get("ref")},
        "suspect": [rows[entry.seq] for entry in suspect],
        "suspect_files": sorted({p for e in suspect if e.type == "action.done" for p in e.paths}),
        "approvals": _approvals(history, rows),
        "spend": history.spend,
        "relatives": [history.summary(name) for name in names if name != history.run],
        "risks": [[e.data["step"], e.data["risk"]] for e in own if e.type == "risk.scored"],
        "bands": [[e.data["step"], e.data["to_band"]] for e in own if e.type == "band.changed"],
        "timeline": [row for row in rows.values() if row["type"] not in _LEFT_OUT or row["cited"]],
    }


def _findings(
    history: History, own: list[Entry], rows: dict[int, dict[str, Any]]
) -> list[dict[str, Any]]:
    """For each suite, the last check that found something."""
    latest = {}
    for entry in own:
        if entry.type == "check.done" and (text := findings_of(entry, history.content(entry))):
            latest[entry.data["suite"]] = rows[entry.seq] | {"found": text}
    return list(latest.values())


def _is_simulated(tags: object) -> bool:
    if isinstance(tags, dict):
        return tags.get("simulated") is True
    return "simulated" in (tags if isinstance(tags, list) else [tags])


def _timeline(history: History, narrate: Narrator) -> dict[int, dict[str, Any]]:
    cited = {
        name for e in history.entries if e.type == "band.changed" for name in e.data["evidence"]
    }
    steps: dict[str, int] = {}
    times: dict[str | None, int] = {}
    rows = {}
    for entry in history.entries:
        if entry.run is None:
            continue
        is_step = entry.type == "action.done" and entry.counted is None
        steps[entry.run] = steps.get(entry.run, 0) + is_step
        times[entry.id] = at = times.get(entry.cause) or occurred_at(history.log, entry)
        rows[entry.seq] = {
            "seq": entry.seq,
            "id": entry.id,
            "type": entry.type,
            "run": entry.run,
            "at": format_time(at),
            "step": steps[entry.run],
            "text": narrate(entry, history.content(entry)),
            "cited": entry.id in cited,
            "notable": entry.id in cited or _is_notable(entry),
        }
    return rows


def _is_notable(entry: Entry) -> bool:
    data = entry.data
    if entry.type == "action.done":
        return entry.facts.get("effect") == "irreversible"
    if entry.type == "check.done":
        return entry.failed
    if entry.type == "gate.decided":
        return bool(data["code"] != "permitted" or data["tool_class"] == "irreversible")
    if entry.type == "detector.reported":
        return "error" in data
    if entry.type == "directive.issued":
        return data["kind"] not in ("check", "throttle")
    return entry.type not in _ROUTINE


def _is_signal(entry: Entry) -> bool:
    return entry.type == "band.changed" or (entry.type == "check.done" and entry.failed)


def _trouble_began(own: list[Entry]) -> int | None:
    """The earliest sign of the worst episode, or the onset that a verdict names."""
    seq_of = {entry.id: entry.seq for entry in own}
    began = episode = None
    for entry in filter(_is_signal, own):
        data = entry.data
        if data.get("to_band") == "low":
            episode = None
            continue
        if episode is None:
            episode = min(
                [entry.seq, *(seq_of.get(e, entry.seq) for e in data.get("evidence", ()))]
            )
        began = episode if began is None or data.get("to_band") == "high" else began
        if data.get("to_band") == "high":
            break
    verdict = latest_verdict(own)
    if verdict is None or not verdict.data["wrong"]:
        return began
    # A wrong result that every check passed, with no signal and no onset, could be from any step.
    known = [seq for seq in (began, _onset(own, verdict.data.get("onset"))) if seq is not None]
    return min(known, default=own[0].seq)


def _onset(own: list[Entry], onset: int | str | None) -> int | None:
    if onset is None:
        return None
    if isinstance(onset, int):
        steps = [entry for entry in own if entry.type == "action.done" and entry.counted is None]
        return next((entry.seq for entry in steps[max(onset - 1, 0) :]), None)
    named = (entry.seq for entry in own if onset in (entry.id, entry.data.get("checkpoint")))
    if (seq := next(named, None)) is None:
        with suppress(ValueError):
            moment = parse_time(onset)
            seq = next(
                (e.seq for e in own if not e.cause and (e.at or e.written_at) >= moment), None
            )
    return seq


def _last_good_checkpoint(own: list[Entry], trouble: int | None) -> Entry | None:
    """The last one from before the trouble that was checked, and that passed every check."""
    taken: dict[str | None, Entry] = {}
    passed: dict[str | None, bool] = {}
    latest = None
    for entry in own:
        if entry.type == "checkpoint.taken":
            latest = entry.data["checkpoint"]
            taken.setdefault(latest, entry)
        elif entry.type == "check.done":
            name = entry.data.get("checkpoint", latest)
            clean = entry.data["passed"] and not entry.data.get("findings")
            passed[name] = clean and passed.get(name, True)
    good = [
        e for name, e in taken.items() if passed.get(name) and (trouble is None or e.seq < trouble)
    ]
    return good[-1] if good else None


def _suspect(history: History, good: Entry | None) -> list[Entry]:
    """What changed the world, failed or was delivered since then, in the whole family."""
    return [
        entry
        for entry in history.entries
        if entry.run and (good is None or entry.seq > good.seq) and _has_consequences(entry)
    ]


def _has_consequences(entry: Entry) -> bool:
    if entry.type == "action.done":
        return bool(entry.paths) or entry.failed or entry.facts.get("effect") == "irreversible"
    if entry.type == "gate.decided":
        return bool(
            entry.data["decision"] == "allow" and entry.data["tool_class"] == "irreversible"
        )
    if entry.type == "run.finished":
        return entry.data["outcome"] == "delivered" and HELD not in entry.facts
    return entry.type == "claim.made"


def _approvals(history: History, rows: dict[int, dict[str, Any]]) -> list[dict[str, Any]]:
    approvals: list[dict[str, Any]] = []
    latest: dict[tuple[str | None, str], dict[str, Any]] = {}
    policy = None
    for entry in history.entries:
        data, key = entry.data, (entry.run, entry.data.get("action", ""))
        if entry.type == "policy.set" and entry.mode != "imported":
            policy = {"seq": entry.seq, "by": entry.sender, "gate": data["policy"]["gate"]["mode"]}
        elif entry.type == "approval.requested":
            latest[key] = rows[data["proposal"]] | {"action": data["action"], "why": entry.reason}
            latest[key] |= {"policy": policy, "outcome": "waiting", "reviewer": None, "edit": None}
            latest[key] |= {"allowed_at": None}
            approvals.append(latest[key])
        elif entry.type == "approval.resolved":
            latest[key]["outcome"] = data["outcome"]
            if "reviewer" in data:
                latest[key] |= {"reviewer": data["reviewer"], "policy": policy}
            if data["outcome"] == "edited":
                latest[key]["edit"] = rows[data["review"]]["text"]
        elif entry.type == "gate.decided" and data["code"] == "approved":
            latest[key]["allowed_at"] = entry.seq
    return approvals
