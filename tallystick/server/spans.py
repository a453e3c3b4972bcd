"""What a server remembers of recent OTLP requests."""

from collections import OrderedDict
from collections.abc import Iterable, Sequence
from hashlib import blake2b

from tallystick.importers.memory import Memory
from tallystick.streams.client.connection import Receipt

_REMEMBERED_EVENTS = 50_000


class RecentSpans:
    """The events that recent OTLP requests have recorded.

    Each request of a trace says again that its run has started. The ledger need not hear it.
    """

    def __init__(self, shapes: Memory) -> None:
        self.shapes = shapes
        self._durable: OrderedDict[bytes, None] = OrderedDict()

    def news(self, events: Iterable[bytes]) -> list[bytes]:
        return [event for event in events if _digest(event) not in self._durable]

    def remember(self, events: Sequence[bytes], receipts: Sequence[Receipt]) -> None:
        for event, receipt in zip(events, receipts, strict=True):
            if receipt.status != "refused":
                self._durable[_digest(event)] = None
        while len(self._durable) > _REMEMBERED_EVENTS:
            self._durable.popitem(last=False)


def _digest(event: bytes) -> bytes:
    return blake2b(event, digest_size=16).digest()
