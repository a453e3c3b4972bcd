"""An entry in words: a line for `explain`, and a title for the console and for auditors."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tallystick.ledger.calls import edited_path
from tallystick.ledger.commands import command_in
from tallystick.ledger.entry import NANO, Entry
from tallystick.ledger.text import uncoloured
from tallystick.render.text import text_of

Data = dict[str, Any]

UNITS = {
    "usd": "${:,.4f}",
    "cpu_seconds": "{:,.1f} s CPU",
    "gpu_seconds": "{:,.1f} s GPU",
    "human_minutes": "{:,.1f} min human",
}
_AMOUNTS = {
    "input_tokens": "{:,} tokens in",
    "output_tokens": "{:,} tokens out",
    "cache_read_tokens": "{:,} tokens from cache",
    "cache_write_tokens": "{:,} tokens to cache",
    **UNITS,
    "memory_bytes": "{:,} bytes of memory",
}
_BRIEF_CHARACTERS = 90
_CALLS = ("action.proposed", "action.done")


class Phrase(NamedTuple):
    """What an entry says, without its content."""

    text: str
    quotes: str | None = None
    """The field of the content that follows the text in a full line."""
    joint: str = ": "
    """What stands between the two."""
    tone: str | None = None
    """The console's colour for it: a band, or `steer` for an intervention."""


def _where(data: Data) -> str:
    folder = data.get("cwd") or data.get("root")
    return f" in {folder}" if folder else ""


def _result(subject: str, data: Data, quotes: str | None = None) -> Phrase:
    if data["passed"] and "failing" in data.get("findings", {}):
        return Phrase(f"{subject} must pass by the end, and fails for now", quotes)
    if data["passed"]:
        return Phrase(f"{subject} passed", quotes, tone="low")
    return Phrase(f"{subject} FAILED", quotes)


def _usage(data: Data) -> Phrase:
    amounts = data | ({"usd": data["nano_usd"] / NANO} if "nano_usd" in data else {})
    spent = [unit.format(amounts[name]) for name, unit in _AMOUNTS.items() if name in amounts]
    model = f" of {data['model']}" if "model" in data else ""
    purpose = f" for {data['purpose']}" if "purpose" in data else ""
    return Phrase(f"usage{model}{purpose}: {', '.join(spent) or 'no amount recorded'}")


def _verdict(data: Data) -> Phrase:
    by = f" by {data['by']}" if "by" in data else ""
    verdict, tone = ("WRONG", "high") if data["wrong"] else ("right", "low")
    return Phrase(f"judged {verdict}{by}", "note", tone=tone)


def _gate(data: Data) -> Phrase:
    answer = data.get("would") or data["decision"]
    text = f"gate: {answer} {data['tool']}"
    if "would" in data:
        text = f"gate: would {answer} {data['tool']} (not enforced)"
    return Phrase(text, tone={"ask": "medium", "deny": "high"}.get(answer))


def _directive(data: Data) -> Phrase:
    branch = f" {data['branch']}" if data["kind"] == "adopt" else ""
    enforced = "" if data["enforced"] else " (not enforced)"
    return Phrase(f"told to {data['kind']}{branch}{enforced}", tone="steer")


def _settlement(data: Data) -> Phrase:
    usd = UNITS["usd"].format(data["nano_usd"] / NANO)
    return Phrase(f"{data['reviewer']} settled {data['action']} at {usd}", "note")


PHRASES: dict[str, Callable[[Data], Phrase]] = {
    "run.started": lambda d: Phrase(
        f"started by {d.get('agent', 'an unnamed agent')}{_where(d)}", "task"
    ),
    "message.sent": lambda d: Phrase(f"{d['speaker']} said", "text"),
    "action.proposed": lambda d: Phrase(f"proposed {d['tool']}", "args", " "),
    "action.done": lambda d: Phrase(d["tool"], "args", " "),
    "usage.recorded": _usage,
    "value.observed": lambda d: Phrase(f"observed {d['name']}", "value", " = "),
    "claim.made": lambda d: Phrase(f"claimed {d['name']}", "value", " = "),
    "checkpoint.taken": lambda d: Phrase(f"checkpoint {d['checkpoint']}"),
    "check.done": lambda d: _result(f"check {d['suite']}", d),
    "run.forked": lambda d: Phrase(f"forked from {d['parent']} at {d['checkpoint']}"),
    "fork.finished": lambda d: _result("fork", d, "summary"),
    "job.crashed": lambda d: Phrase(f"crashed ({d.get('kind', 'cause unknown')})", "log"),
    "directive.acknowledged": lambda d: Phrase(
        f"directive #{d['directive']} {d.get('status', 'done')}"
    ),
    "run.finished": lambda d: Phrase(f"finished, {d['outcome']}", "summary"),
    "review.decided": lambda d: Phrase(
        f"{d['reviewer']} chose to {d['decision']} {d['action']}", "args", tone="steer"
    ),
    "reservation.settled": _settlement,
    "run.paused": lambda d: Phrase(f"paused by {d['reviewer']}", "note"),
    "run.resumed": lambda d: Phrase(f"resumed by {d['reviewer']}", "note"),
    "run.halted": lambda d: Phrase(f"halted by {d['reviewer']}", "note"),
    "verdict.given": _verdict,
    "opinion.given": lambda d: Phrase(
        f"the judge {d['judge']} put the chance of an error at {d['score']:.0%}", "reason"
    ),
    "opinion.failed": lambda d: Phrase(f"the judge {d['judge']} gave no opinion", "reason"),
    "run.tagged": lambda d: Phrase(f"tagged {', '.join(map('='.join, d['tags'].items()))}"),
    "canary.planted": lambda d: Phrase(
        "planted as a canary" + (f", a copy of {d['copy_of']}" if "copy_of" in d else "")
    ),
    "band.changed": lambda d: Phrase(f"band {d['from_band']} → {d['to_band']}", tone=d["to_band"]),
    "gate.decided": _gate,
    "gate.bypassed": lambda _: Phrase("gate bypassed", tone="high"),
    "directive.issued": _directive,
}
"""A type that is not here is told by its name, which a decision's reason follows."""


def _phrase(kind: str, data: Data) -> Phrase:
    return PHRASES[kind](data) if kind in PHRASES else Phrase(kind.replace(".", " "))


def headline(kind: str, data: Data, *, failed: bool) -> dict[str, str | None]:
    """An entry's `title` and `tone`."""
    phrase = _phrase(kind, data)
    title = phrase.text + (" FAILED" if failed and kind == "action.done" else "")
    return {"title": title, "tone": "high" if failed else phrase.tone}


def narrate(entry: Entry, content: Data | None) -> str:
    """An entry as one line. `content` is None if it was redacted."""
    line, field, joint, _ = _phrase(entry.type, entry.data)
    if entry.cause is not None:
        return f"{line}: {entry.reason}"
    if field and content is None:
        line += f"{joint}[redacted]"
    elif field and content and field in content:
        quoted = gist(content[field]) if field == "summary" else content[field]
        # In a call, a code is part of what ran, and is spelt out.
        is_prose = isinstance(quoted, str) and field != "args"
        line += joint + brief(uncoloured(quoted) if is_prose else quoted)
    if entry.type in _CALLS:
        line += _where(entry.data)
    if entry.type == "action.done":
        line += " FAILED" if entry.failed else ""
        line += f", wrote {brief(', '.join(entry.paths))}" if entry.paths else ""
    return line


def brief(value: Any, room: int = _BRIEF_CHARACTERS) -> str:
    """A value on one line of at most `room` characters. A shell call is shown as its command."""
    # An editor's `command` is only a verb, such as `view`.
    if isinstance(value, dict) and not edited_path(value):
        value = command_in(value, shell=False) or value
    text = " ".join(text_of(value)[: 4 * room].split())
    return text if len(text) <= room else text[: room - 1] + "…"


def gist(summary: Any) -> Any:
    """A summary's sentence, without the commits and logs that the supervisor puts beside it."""
    return summary.get("text", summary) if isinstance(summary, dict) else summary
