"""What a client needs of a ledger, wherever it is: a folder, a Kafka cluster or a server."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Protocol

from tallystick.ledger.entry import Mode
from tallystick.ledger.errors import DamagedFleetError
from tallystick.ledger.events import Role
from tallystick.ledger.reader import LogReader

RawEvent = bytes | str | Mapping[str, Any]
"""One native event, as JSON text or as plain Python values."""

Progress = Callable[[str, int | None], AbstractContextManager[Callable[[int], None]]]
"""Shows a named stage of so many steps, and gives the function that advances it."""

RefusalCode = Literal["invalid", "conflict", "forbidden", "damaged"]
"""`damaged` is no fault of the event: send it again once its fleet is restored."""


@dataclass(frozen=True, slots=True)
class Sender:
    """Who is writing. The code that takes events in sets it; an event cannot."""

    name: str
    role: Role | None = None
    """None has every right, and each event is recorded under the least role that may send it."""
    mode: Mode = "live"
    fleets: frozenset[str] | None = None
    """The fleets that it may write to; None is all."""


@dataclass(slots=True)
class Receipt:
    """What became of one event."""

    status: Literal["recorded", "duplicate", "refused"]
    id: str | None = None
    fleet: str | None = None
    seq: int | None = None
    decisions: list[dict[str, Any]] = field(default_factory=list)
    """For a duplicate, the first answer."""
    error: str | None = None
    """Why it was refused. For a redaction that is recorded, a line for each copy that stays."""
    code: RefusalCode | None = None


def unless_all_damaged(receipts: list[Receipt]) -> list[Receipt]:
    """Raises if damage let no event in, so that the sender keeps them all for later."""
    if all(receipt.status == "refused" for receipt in receipts):
        for receipt in receipts:
            if receipt.code == "damaged":
                raise DamagedFleetError(receipt.error)
    return receipts


class Connection(Protocol):
    """Safe to share between threads. Raises `LedgerUnavailableError` when out of reach."""

    @property
    def folder(self) -> Path | None:
        """Where an embedded ledger is. None for any other kind."""

    def submit(
        self,
        events: Sequence[RawEvent],
        sender: Sender,
        policy: Mapping[str, Any] | None = None,
    ) -> list[Receipt]:
        """One receipt an event, in order, once all are durable.

        `policy` is a policy's tables. It is recorded first, if it is a change, in each fleet that
        the events touch; in imported mode it governs these events alone.
        """

    def status(self, fleet: str, run: str) -> dict[str, Any] | None:
        """What an agent may know of its run, after any deadline that has passed; None if unknown.

        `band`, `state` (running, paused, halted or finished), `escalated`, `speed`, `tier`,
        `enforced`, `directives` (the open ones, as decisions, oldest first) and `requests`
        (action to `{"state": waiting | approved | edited, "args": only if edited}`).
        """

    def reader(self) -> LogReader:
        """The log, with all that was acknowledged before this call."""

    def seal(self) -> list[str]:
        """A seal of every fleet as it stands."""

    def close(self) -> None: ...
