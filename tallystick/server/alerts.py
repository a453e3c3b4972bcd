"""The entries that a person should hear of at once, each with the call that led to it."""

from typing import Any

from tallystick.ledger.commands import shell_command
from tallystick.ledger.content import open_content
from tallystick.ledger.entry import Entry
from tallystick.ledger.reader import LogReader, intact, occurred_at
from tallystick.ledger.text import without_middle
from tallystick.ledger.times import format_time
from tallystick.render.text import text_of

_MARKS = (b'"band.changed"', b'"approval.requested"', b'"run.escalated"', b'"budget.exhausted"')
_TYPES = ("approval.requested", "run.escalated", "budget.exhausted")
_CALL_CHARACTERS = 1000


def find_alerts(log: LogReader, fleet: str, seqs: range) -> list[dict[str, Any]]:
    records = intact(log.records(fleet, seqs.start, seqs.stop), fleet, seqs)
    marked = (Entry.decode(r.body) for r in records if any(mark in r.body for mark in _MARKS))
    return [_alert(log, entry) for entry in marked if _is_alert(entry)]


def _is_alert(entry: Entry) -> bool:
    high = entry.type == "band.changed" and entry.data["to_band"] == "high"
    return entry.mode != "imported" and (high or entry.type in _TYPES)


def _alert(log: LogReader, decision: Entry) -> dict[str, Any]:
    at = format_time(occurred_at(log, decision))
    alert = decision.as_decision() | {"mode": decision.mode, "at": at}
    if record := log.find(decision.fleet, decision.cause or ""):
        cause = Entry.decode(record.body)
        if cause.run == decision.run and cause.type in ("action.proposed", "action.done"):
            alert["call"] = _call(cause, (open_content(record.content) or {}).get("args"))
    return alert


def _call(entry: Entry, args: object) -> dict[str, Any]:
    """Content is scrubbed before it is stored, so no secret that the ledger knows is here."""
    command = shell_command(entry.facts, args)
    text = command or entry.data["tool"] + ("" if args is None else f" {text_of(args)}")
    return {"text": without_middle(text, _CALL_CHARACTERS // 2), "cwd": entry.data.get("cwd")}
