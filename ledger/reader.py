"""What verification, queries and forensics need of a log."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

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
