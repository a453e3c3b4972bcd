"""What verification, queries and forensics need of a log."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from tallystick.ledger.entry import Entry
from tallystick.ledger.errors import DamagedFleetError, InputError
from tallystick.ledger.tree import leaf_hash

CONTENT_CACHE = "content"
"""Any projection of content lives under this name in `LogReader.cache`: redaction removes it."""


class Record(NamedTuple):
    """An entry as it is stored."""

    seq: int
    leaf: bytes
    """The RFC 6962 leaf hash of `body` when it was written."""
    body: bytes
    content: bytes | None
    """Salt and content, for `open_content`; None if there is none, or it was not asked for."""


@dataclass(frozen=True, slots=True)
class Head:
    """A fleet's tree head."""

    fleet: str
    size: int
    root: bytes


class LogReader(Protocol):
    @property
    def ledger_id(self) -> str: ...

    @property
    def verifier_key(self) -> str:
        """The public key of the ledger's seals, as a C2SP verifier key."""

    @property
    def cache(self) -> Path:
        """A folder for projections. Anything in it may be deleted at any time."""

    def heads(self) -> list[Head]:
        """Every fleet that has an entry, by name."""

    def records(
        self, fleet: str, start: int = 0, stop: int | None = None, *, content: bool = False
    ) -> Iterator[Record]:
        """The fleet's entries with `start <= seq < stop`, in order, in bounded memory."""

    def find(self, fleet: str, event_id: str) -> Record | None:
        """The entry of an event, with its content."""

    def seals(self, fleet: str) -> list[str]:
        """The seals that the ledger keeps of the fleet, oldest first."""

    def exclusive(self) -> AbstractContextManager[None]:
        """Holds off every writer, and so every redaction. Hold it briefly."""


def intact(records: Iterable[Record], fleet: str, seqs: range) -> Iterator[Record]:
    """The records, for as long as they are those at `seqs` and each matches its hash."""
    expected = seqs.start
    for record in records:
        if record.seq != expected or leaf_hash(record.body) != record.leaf:
            raise damaged_fleet(fleet)
        yield record
        expected += 1
    if expected < seqs.stop:
        raise damaged_fleet(fleet)


def damaged_fleet(fleet: str) -> DamagedFleetError:
    return DamagedFleetError(
        f"an entry of the fleet {fleet!r} is damaged or missing; `tallystick verify` will name it"
    )


def unknown_fleet(fleet: str, known: Sequence[str]) -> InputError:
    named = ", ".join(map(repr, known[:20])) or "none yet"
    return InputError(f"the ledger has no fleet {fleet!r}; it has {named}")


def record_at(log: LogReader, fleet: str, seq: int) -> Record:
    """One entry, with its content."""
    [record] = intact(log.records(fleet, seq, seq + 1, content=True), fleet, range(seq, seq + 1))
    return record


def occurred_at(log: LogReader, entry: Entry) -> int:
    """When an event happened. A decision has the time of its cause, however late that came in."""
    if entry.cause is not None and (cause := log.find(entry.fleet, entry.cause)):
        entry = Entry.decode(cause.body)
    return entry.written_at if entry.at is None else entry.at
