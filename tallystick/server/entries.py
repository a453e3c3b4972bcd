"""Entries as the console shows them. Content becomes text here, so no integer is rounded."""

import json
from typing import Any

from tallystick.ledger.calls import edited_path
from tallystick.ledger.commands import command_in
from tallystick.ledger.content import open_content
from tallystick.ledger.entry import Entry
from tallystick.ledger.reader import LogReader, Record, occurred_at
from tallystick.ledger.text import uncoloured
from tallystick.ledger.times import format_time
from tallystick.render.calls import Part, read_content, read_evidence
from tallystick.render.narration import gist, headline
from tallystick.render.text import text_of

Row = dict[str, Any]

_PREVIEW_CHARACTERS = 240
_PREVIEWED = ("args", "text", "task", "summary", "value", "note", "output", "log")


def as_text(value: object, most: int) -> Row:
    """A value as text of at most `most` characters. `cut` is how many were left out."""
    is_json = not isinstance(value, str)
    text = json.dumps(value, indent=2, ensure_ascii=False) if is_json else str(value)
    return {"text": text[:most], "cut": max(0, len(text) - most), "json": is_json}


def shown(log: LogReader, record: Record, content_characters: int = 0) -> Row:
    """An entry with its title and a line of preview, and its content if that is given room."""
    entry, content = Entry.decode(record.body), open_content(record.content)
    row = {
        "id": entry.id,
        "seq": entry.seq,
        "type": entry.type,
        "run": entry.run,
        "time": format_time(occurred_at(log, entry)),
        "sender": entry.sender,
        "role": entry.role,
        "cause": entry.cause,
        "reason": entry.reason,
        "data": entry.data,
        **headline(entry.type, entry.data, failed=entry.failed),
        "redacted": entry.content is not None and content is None,
        "preview": _preview(content or {}),
    }
    if content_characters:
        row["content"] = {k: as_text(v, content_characters) for k, v in (content or {}).items()}
    return row


def parts(record: Record, most: int) -> list[Row]:
    """An entry's content in the parts that a person reads, each of about `most` characters."""
    found = read_content(Entry.decode(record.body), open_content(record.content) or {})
    return [_drawn(part, most) for part in found]


def evidence_parts(record: Record, most: int) -> list[Row]:
    """As `parts`, of a request's evidence alone."""
    evidence = (open_content(record.content) or {}).get("evidence")
    return [_drawn(part, most) for part in read_evidence(evidence)]


def _drawn(part: Part, most: int) -> Row:
    return {"kind": part.kind, "label": part.label} | _cut(part, most)


def _cut(part: Part, most: int) -> Row:
    """Output loses its middle, since its end says how the command went."""
    text, cut = part.text, max(0, len(part.text) - most)
    if cut and part.kind == "output":
        return {"text": f"{text[: most // 2]}\n[…]\n{text[-most // 2 :]}", "cut": cut}
    return {"text": text[:most], "cut": cut}


def _preview(content: Row) -> str:
    name = next((name for name in _PREVIEWED if name in content), "")
    value = gist(content[name]) if name == "summary" else content.get(name, "")
    if name == "args" and isinstance(value, dict):
        value = value if edited_path(value) else command_in(value, shell=False) or value
    if isinstance(value, dict) and len(value) == 1:
        [value] = value.values()
    text = text_of(value) if name == "args" else uncoloured(text_of(value))
    return text[:_PREVIEW_CHARACTERS] + ("…" if len(text) > _PREVIEW_CHARACTERS else "")
