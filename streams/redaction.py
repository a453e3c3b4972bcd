"""Finds the entries whose content a redaction should erase."""

from collections.abc import Iterator
from typing import Any

from tallystick.ledger.content import open_content
from tallystick.ledger.entry import Entry
from tallystick.ledger.reader import LogReader


def matching(
    log: LogReader, fleet: str, run: str | None, text: str | None
) -> tuple[list[int], list[int]]:
    """The entries whose content matches, and those that hold `text` where it cannot be erased."""
    erasable, permanent, runs = [], [], {run}
    for record in log.records(fleet, content=True):
        entry = Entry.decode(record.body)
        if entry.type == "canary.planted" and entry.data.get("copy_of") in runs:
            runs.add(entry.run)
        if run is not None and entry.run not in runs:
            continue
        content = open_content(record.content)
        if content is not None and (text is None or _holds(content, text)):
            erasable.append(record.seq)
        if text is not None and _holds([entry.id, entry.run, entry.data, entry.facts], text):
            permanent.append(record.seq)
    return erasable, permanent


def _holds(value: Any, text: str) -> bool:
    return any(text in piece for piece in _pieces(value))


def _pieces(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _pieces(item)
    elif value is not None:
        yield str(value)
