"""Submits a stream of batches in order, with the intake of later ones under way meanwhile."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from tallystick.ledger.errors import DamagedFleetError
from tallystick.streams.client.connection import Connection, Receipt, Sender
from tallystick.streams.client.folder import FolderLedger

if TYPE_CHECKING:
    from tallystick.streams.intake_pool import Admission

_Tag = TypeVar("_Tag")

_AHEAD_EVENTS, _AHEAD_BYTES = 8000, 24 * 2**20
"""The most that is read and not yet committed, give or take a batch."""
_COMMIT_EVENTS, _COMMIT_BYTES = 2000, 8 * 2**20
"""Live writers wait while a commit is decided, so commits stay short."""


class _Pending(NamedTuple, Generic[_Tag]):
    tag: _Tag
    admission: "Admission"
    events: int
    size: int


def submit_batches(
    ledger: Connection,
    batches: Iterable[tuple[_Tag, Sequence[bytes]]],
    sender: Sender,
    policy: Mapping[str, Any] | None,
    has_more: Callable[[], bool] = lambda: True,
) -> Iterator[tuple[_Tag, list[Receipt]]]:
    """Each batch's tag and receipts, once its events are durable. Damage is told in receipts.

    `has_more` says whether another batch can be had without waiting. While none can, all that was
    read is committed.
    """
    if not isinstance(ledger, FolderLedger):  # Its server or worker does the intake.
        for tag, events in batches:
            yield tag, _submit(ledger, events, sender, policy) if events else []
        return
    pending: deque[_Pending[_Tag]] = deque()
    for tag, events in batches:
        if not (events or pending):
            yield tag, []
            continue
        admission = ledger.writer.intake.start(events, sender, policy)
        pending.append(_Pending(tag, admission, len(events) or 1, sum(map(len, events))))
        while pending and (_exceeds(pending, _AHEAD_EVENTS, _AHEAD_BYTES) or not has_more()):
            yield from _commit_some(ledger, pending)
    while pending:
        yield from _commit_some(ledger, pending)


def _commit_some(
    ledger: FolderLedger, pending: deque[_Pending[_Tag]]
) -> Iterator[tuple[_Tag, list[Receipt]]]:
    group = [pending.popleft()]
    while pending and not _exceeds([*group, pending[0]], _COMMIT_EVENTS, _COMMIT_BYTES):
        group.append(pending.popleft())
    answers = ledger.commit([batch.admission() for batch in group])
    return zip([batch.tag for batch in group], answers, strict=True)


def _exceeds(batches: Sequence[_Pending[Any]], events: int, size: int) -> bool:
    return sum(b.events for b in batches) > events or sum(b.size for b in batches) > size


def _submit(
    ledger: Connection, events: Sequence[bytes], sender: Sender, policy: Mapping[str, Any] | None
) -> list[Receipt]:
    try:
        return ledger.submit(events, sender, policy)
    except DamagedFleetError as error:  # Later batches may be for a sound fleet.
        return [Receipt("refused", error=str(error), code="damaged")] * len(events)
