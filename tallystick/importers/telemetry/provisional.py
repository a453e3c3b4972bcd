"""Entries that count until the host's log or its hook has the same calls.

Telemetry names no response, so its usage cannot share a key with the log's. The provisional entries
of a thread are numbered instead, which lets any importer find them in the ledger and withdraw them.
"""

from collections.abc import Iterator
from itertools import count

from tallystick.importers.fields import digest
from tallystick.importers.run import Log, Run
from tallystick.ledger.entry import Entry

_LONGEST_GAP = 64
"""A request that was read and never committed leaves its numbers unused."""


def start_id(session: str) -> str:
    """Of the first `run.started` that a session's telemetry gives."""
    return f"telemetry:start:{digest(session)}"


def key(thread: str, number: int) -> str:
    """Also the id of the first entry with this key."""
    return f"telemetry:{digest(thread)}:{number}"


def entries(log: Log, thread: str) -> Iterator[Entry]:
    last = 0
    for number in count(1):
        if entry := log.notes.find(log.fleet, key(thread, number)):
            last = number
            yield entry
        elif number - last > _LONGEST_GAP:
            return


def is_total(entry: Entry) -> bool:
    return entry.data.get("calls") == 0


def withdraw(run: Run, entry: Entry) -> None:
    now, run.at = run.at, entry.at
    if entry.type == "action.done":
        run.void_call(entry.id, entry.data["tool"])
    else:
        run.void(entry.id)
    run.at = now


def imported_until(log: Log, thread: str) -> int:
    """The last time in the thread's log, as far as that has been imported."""
    return log.notes.get(log.fleet, f"imported:{thread}") or 0


def replace_telemetry(run: Run, session: str, thread: str) -> None:
    """The thread's own log has been read up to `run.at`, and is the record of all before that."""
    log, until = run.log, run.at or 0
    with log.notes.transaction():
        if until > imported_until(log, thread):
            log.notes.put(log.fleet, f"imported:{thread}", until)
    if until and log.notes.find(log.fleet, start_id(session)):
        for entry in entries(log, thread):
            if is_total(entry) or (entry.at or 0) <= until:
                withdraw(run, entry)
