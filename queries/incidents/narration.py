"""One entry, as a line that a person can read."""

import json
from typing import Any

from tallystick.ledger.entry import NANO, Entry
from tallystick.queries.incidents.wording import UNITS

_BRIEF = 90
_AMOUNTS = {
    "input_tokens": "{:,} tokens in",
    "output_tokens": "{:,} tokens out",
    "cache_read_tokens": "{:,} tokens from cache",
    "cache_write_tokens": "{:,} tokens to cache",
    **UNITS,
    "memory_bytes": "{:,} bytes of memory",
}


def brief(value: Any, room: int = _BRIEF) -> str:
    if isinstance(value, dict) and isinstance(value.get("command"), str):
        value = value["command"]
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = " ".join(text[: 4 * room].split())
    return text if len(text) <= room else text[: room - 1] + "…"


def gist(summary: Any) -> Any:
    """The supervisor's summaries hold commits and logs beside their sentence."""
    return summary.get("text", summary) if isinstance(summary, dict) else summary


def narrate(entry: Entry, content: dict[str, Any] | None) -> str:
    """`content` is None if it was redacted."""
    data = entry.data

    def quoted(name: str, lead: str = ": ") -> str:
        if content is None:
            return f"{lead}[redacted]"
        if name not in content:
            return ""
        return lead + brief(gist(content[name]) if name == "summary" else content[name])

    if entry.cause is not None:
        return f"{_decided(entry)}: {entry.reason}"
    folder = data.get("cwd") or data.get("root")
    where = f" in {folder}" if folder else ""
    match entry.type:
        case "run.started":
            return f"started by {data.get('agent', 'an unnamed agent')}{where}{quoted('task')}"
        case "message.sent":
            return f"{data['speaker']} said{quoted('text')}"
        case "action.proposed":
            return f"proposed {data['tool']}{quoted('args', ' ')}{where}"
        case "action.done":
            wrote = f", wrote {brief(', '.join(entry.paths))}" if entry.paths else ""
            failed = " FAILED" if entry.failed else ""
            return f"{data['tool']}{quoted('args', ' ')}{where}{failed}{wrote}"
        case "value.observed" | "claim.made":
            verb = "claimed" if entry.type == "claim.made" else "observed"
            return f"{verb} {data['name']}{quoted('value', ' = ')}"
        case "checkpoint.taken":
            return f"checkpoint {data['checkpoint']}"
        case "check.done":
            return f"check {data['suite']} {'passed' if data['passed'] else 'FAILED'}"
        case "run.forked":
            return f"forked from {data['parent']} at {data['checkpoint']}"
        case "fork.finished":
            return f"fork {'passed' if data['passed'] else 'FAILED'}{quoted('summary')}"
        case "job.crashed":
            return f"crashed ({data.get('kind', 'cause unknown')}){quoted('log')}"
        case "run.finished":
            return f"finished, {data['outcome']}{quoted('summary')}"
        case "review.decided":
            return (
                f"{data['reviewer']} chose to {data['decision']} {data['action']}{quoted('args')}"
            )
        case "verdict.given":
            by = f" by {data['by']}" if "by" in data else ""
            return f"judged {'WRONG' if data['wrong'] else 'right'}{by}{quoted('note')}"
        case "run.paused" | "run.resumed" | "run.halted":
            return f"{entry.type.removeprefix('run.')} by {data['reviewer']}{quoted('note')}"
        case "usage.recorded":
            return _usage(data)
        case "reservation.settled":
            usd = UNITS["usd"].format(data["nano_usd"] / NANO)
            return f"{data['reviewer']} settled {data['action']} at {usd}{quoted('note')}"
        case "directive.acknowledged":
            return f"directive #{data['directive']} {data.get('status', 'done')}"
        case "canary.planted":
            copy = f", a copy of {data['copy_of']}" if "copy_of" in data else ""
            return f"planted as a canary{copy}"
    return entry.type.replace(".", " ")


def _usage(data: dict[str, Any]) -> str:
    amounts = data | ({"usd": data["nano_usd"] / NANO} if "nano_usd" in data else {})
    spent = [unit.format(amounts[name]) for name, unit in _AMOUNTS.items() if name in amounts]
    model = f" of {data['model']}" if "model" in data else ""
    purpose = f" for {data['purpose']}" if "purpose" in data else ""
    return f"usage{model}{purpose}: {', '.join(spent) or 'no amount recorded'}"


def _decided(entry: Entry) -> str:
    data = entry.data
    if entry.type == "band.changed":
        return f"band {data['from_band']} → {data['to_band']}"
    if entry.type == "gate.decided":
        return f"gate: {data['decision']} {data['tool']}"
    if entry.type == "directive.issued":
        return f"told to {data['kind']}{'' if data['enforced'] else ' (not enforced)'}"
    return entry.type.replace(".", " ")
