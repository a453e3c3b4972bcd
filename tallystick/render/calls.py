"""An entry's content in the parts that a person reads: a command, a diff, prose, named values."""

import json
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from tallystick.ledger.calls import edited_path, replacements
from tallystick.ledger.commands import command_in
from tallystick.ledger.entry import Entry
from tallystick.queries.edits import Edits
from tallystick.render.text import text_of

Kind = Literal["command", "diff", "output", "prose", "code", "value"]

_PROSE = frozenset({"task", "text", "summary", "reason", "note", "undo", "evidence"})
_OUTPUT = frozenset({"output", "log", "stdout", "stderr"})
_DIFFS = ("diff --git ", "--- a/", "*** Begin Patch")
_VALUE_CHARACTERS = 120
_DIFFED_CHARACTERS = 200_000
"""Comparing two texts can take time that grows with the square of their length."""
_MOST_MEMBERS = 30
_DEEPEST = 3


class Part(NamedTuple):
    kind: Kind
    label: str
    """The field that it is. Empty where the entry's title already says."""
    text: str


def read_content(entry: Entry, content: dict[str, Any]) -> Iterator[Part]:
    """All of an entry's content, a call's arguments first."""
    if "args" in content:
        yield from read_call(content["args"], entry.paths)
    for name, value in content.items():
        if name != "args":
            implied = name in ("task", "text", "summary", "output", "note")
            yield from _read(value, "" if implied else name, _kind(name, "code"))


def read_call(args: Any, written: list[str]) -> Iterator[Part]:
    """A call's edit as a diff, or else its command, and then the arguments that remain.

    `written` are the files that it is known to write.
    """
    if not isinstance(args, dict):
        yield from _read(args, "", "code")
        return
    shown: list[object] = []
    path, edits = edited_path(args), Edits()
    # A call that replaces text need not name its file, if its event does.
    replaces = not path and len(written) == 1 and all(old for old, _ in replacements(args))
    edit = args | {"path": written[0]} if replaces else args
    is_edit = written and (path or replaces) and len(text_of(args)) <= _DIFFED_CHARACTERS
    if is_edit and edits.add(edit):
        # `diff --git` would only repeat the two lines after it.
        yield Part("diff", "", edits.diff().partition("\n")[2])
        shown = [path, args.get("edits"), *(text for pair in replacements(args) for text in pair)]
    elif not path and (command := command_in(args, shell=False)):
        yield Part("diff" if command.startswith(_DIFFS) else "command", "", command)
        shown = [v for k, v in args.items() if command_in({k: v}, shell=False) == command]
    rest = {k: v for k, v in args.items() if v is None or not any(v is other for other in shown)}
    if rest.keys() == {"input"} and isinstance(rest["input"], str):
        yield from _read(rest["input"], "", "code")
    elif rest:
        yield from _read(rest, "", "code")


def read_evidence(evidence: Any) -> Iterator[Part]:
    """What a request offers its reviewer, such as a delivery's diff."""
    return _read(evidence, "", "prose")


def _kind(name: str, otherwise: Kind) -> Kind:
    return "prose" if name in _PROSE else "output" if name in _OUTPUT else otherwise


def _read(value: Any, label: str, kind: Kind, depth: int = 0) -> Iterator[Part]:
    if value in (None, "") and kind != "code":
        return
    if _is_text_blocks(value):
        value = "\n".join(block["text"] for block in value)
    if isinstance(value, dict) and 0 < len(value) <= _MOST_MEMBERS and depth < _DEEPEST:
        for name, member in value.items():
            inner = f"{label} {name}".strip()
            if kind == "prose" and name == "text":
                inner = label
            yield from _read(member, inner, _kind(name, "code"), depth + 1)
    elif label and kind == "code" and _is_short(text := text_of(value)):
        yield Part("value", label, text or '""')
    elif isinstance(value, str):
        yield Part("diff" if value.lstrip().startswith(_DIFFS) else kind, label, value)
    else:
        yield Part("code", label, json.dumps(value, indent=2, ensure_ascii=False))


def _is_short(text: str) -> bool:
    return len(text) <= _VALUE_CHARACTERS and "\n" not in text


def _is_text_blocks(value: object) -> bool:
    """Whether it is text in the form that model APIs and MCP servers return it."""
    return (
        isinstance(value, list)
        and bool(value)
        and all(
            isinstance(block, dict)
            and block.keys() == {"type", "text"}
            and isinstance(block["text"], str)
            for block in value
        )
    )
