"""What a redaction is to erase, and the entries whose content that is."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from tallystick.ledger.content import open_content
from tallystick.ledger.entry import Entry
from tallystick.ledger.reader import LogReader


@dataclass(frozen=True, slots=True)
class Redaction:
    """What the user named. Content must meet every condition that is set."""

    location: str
    """The ledger's URL, or its folder as an absolute path."""
    ledger_id: str
    fleet: str | None = None
    run: str | None = None
    text: str | None = None
    ids: frozenset[str] = frozenset()
    runs: frozenset[tuple[object, object]] | None = None
    """Whole runs that have expired, each with its fleet."""

    def covers(self, fleet: object, run: object, event_id: object, content: Any) -> bool:
        return (
            self.fleet in (None, fleet)
            and self.run in (None, run)
            and (self.runs is None or (fleet, run) in self.runs)
            and (not self.ids or event_id in self.ids)
            and (self.text is None or holds(content, self.text))
        )


@dataclass(slots=True)
class Outcome:
    """What became of one kind of copy outside the log. Each item is a line for the user."""

    erased: list[str] = field(default_factory=list)
    left: list[str] = field(default_factory=list)
    """Each copy that still holds the content, and what to do about it. Any makes `redact` fail."""


def covered(log: LogReader, redaction: Redaction) -> dict[str, list[int]]:
    """For each fleet that has any, the entries that still have content which is to be erased."""
    chosen = {}
    for fleet in (head.fleet for head in log.heads() if redaction.fleet in (None, head.fleet)):
        if redaction.ids:
            found = (log.find(fleet, event_id) for event_id in sorted(redaction.ids))
            chosen[fleet] = [record.seq for record in found if record and record.content]
        elif redaction.runs is not None:
            records = (record for record in log.records(fleet, content=True) if record.content)
            chosen[fleet] = [
                record.seq
                for record in records
                if (fleet, Entry.decode(record.body).run) in redaction.runs
            ]
        else:
            chosen[fleet] = matching(log, fleet, redaction.run, redaction.text)[0]
    return {fleet: seqs for fleet, seqs in chosen.items() if seqs}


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
        if content is not None and (text is None or holds(content, text)):
            erasable.append(record.seq)
        if text is not None and holds([entry.id, entry.run, entry.data, entry.facts], text):
            permanent.append(record.seq)
    return erasable, permanent


def holds(value: Any, text: str) -> bool:
    return any(text in piece for piece in pieces(value))


def pieces(value: Any) -> Iterator[str]:
    if isinstance(value, Mapping):
        yield from value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from pieces(item)
    elif value is not None:
        yield str(value)
