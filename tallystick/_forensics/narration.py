"""One entry, as a line that a person can read."""

import json
from typing import Any

from tallystick.ledger._entry import NANO, Entry

_BRIEF = 90


def brief(value: Any, room: int = _BRIEF) -> str:
    if isinstance(value, dict) and isinstance(value.get("command"), str):
        value = value["command"]
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = " ".join(text[: 4 * room].split())
    return text if len(text) <= room else text[: room - 1] + "…"


def narrate(entry: Entry, content: dict[str, Any] | None) -> str:
    """`content` is None if it was redacted."""
    data = entry.data

    def quoted(name: str, lead: str = ": ") -> str:
        if content is None:
            return f"{lead}[redacted]"
        return f"{lead}{brief(content[name])}" if name in content else ""

    if entry.cause is not None:
        return f"{_decided(entry)}: {entry.reason}"
    match entry.type:
        case "run.started":
            return f"started by {data.get('agent', 'an unnamed agent')}{quoted('task')}"
        case "message.sent":
            return f"{data['speaker']} said{quoted('text')}"
        case "action.proposed":
            return f"proposed {data['tool']}{quoted('args', ' ')}"
        case "action.done":
            wrote = f", wrote {brief(', '.join(entry.paths))}" if entry.paths else ""
            return f"{data['tool']}{quoted('args', ' ')}{' FAILED' if entry.failed else ''}{wrote}"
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
    shown = {
        name.removeprefix("nano_"): n / NANO if name == "nano_usd" else n
        for name, n in data.items()
    }
    return f"{entry.type.replace('.', ' ')}: {brief(shown)}"


def _decided(entry: Entry) -> str:
    data = entry.data
    if entry.type == "band.changed":
        return f"band {data['from_band']} → {data['to_band']}"
    if entry.type == "gate.decided":
        return f"gate: {data['decision']} {data['tool']}"
    if entry.type == "directive.issued":
        return f"told to {data['kind']}{'' if data['enforced'] else ' (not enforced)'}"
    return entry.type.replace(".", " ")
