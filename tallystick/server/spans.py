"""What a server remembers of recent OTLP requests."""

import time
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import blake2b
from typing import NamedTuple

from tallystick.importers.notes import ImportNotes
from tallystick.importers.run import Log
from tallystick.importers.telemetry.sessions import RecentCalls
from tallystick.ledger.errors import DamagedFleetError
from tallystick.server.writing import Writes
from tallystick.streams.client.connection import Receipt, Sender

_REMEMBERED_EVENTS = 50_000


class _Ending(NamedTuple):
    since: float
    event: bytes
    sender: Sender


class RecentSpans:
    """The events that recent OTLP requests have recorded.

    Each request of a trace says again that its run has started. The ledger need not hear it.
    """

    def __init__(self, notes: ImportNotes) -> None:
        self.notes = notes
        self._durable: OrderedDict[bytes, None] = OrderedDict()
        self.calls: RecentCalls = {}
        self._endings: dict[tuple[str, str], _Ending] = {}

    def news(self, events: Iterable[bytes]) -> list[bytes]:
        return [event for event in events if _digest(event) not in self._durable]

    def remember(self, events: Sequence[bytes], receipts: Sequence[Receipt]) -> None:
        for event, receipt in zip(events, receipts, strict=True):
            if receipt.status != "refused":
                self._durable[_digest(event)] = None
        while len(self._durable) > _REMEMBERED_EVENTS:
            self._durable.popitem(last=False)

    def expect_endings(self, log: Log, sender: Sender) -> None:
        """Notes how each of a request's runs ends if nothing more is heard of it."""
        for run in log.heard:
            self._endings.pop((log.fleet, run), None)
        for run, ending in log.endings.items():
            self._endings[log.fleet, run] = _Ending(time.monotonic(), ending.event.data, sender)

    async def finish_quiet_runs(self, writes: Writes, quiet_seconds: float) -> None:
        while self._endings:
            run, ending = next(iter(self._endings.items()))
            if time.monotonic() - ending.since < quiet_seconds:
                return
            with suppress(DamagedFleetError):  # It must not hold up the other fleets.
                await writes.submit([ending.event], ending.sender)
            if self._endings.get(run) is ending:
                del self._endings[run]


def _digest(event: bytes) -> bytes:
    return blake2b(event, digest_size=16).digest()
