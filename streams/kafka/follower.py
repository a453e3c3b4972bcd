"""Brings a local mirror up to what the entries, content and seals topics have committed."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import Any

from kafka import TopicPartition
from kafka.errors import OffsetOutOfRangeError

from tallystick.ledger.reader import Record
from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.streams.kafka.cluster import Cluster
from tallystick.streams.kafka.scan import ends, scan, scanner, settled_ends
from tallystick.streams.kafka.stored import (
    SWEEP_KEY,
    Place,
    TopicDamagedError,
    damaged,
    place_of,
    read_entry,
    read_seal,
)
from tallystick.streams.kafka.topics import CONTENT, ENTRIES, SEALS, partition_count
from tallystick.streams.kafka.waiting import with_retries

_CHUNK_BYTES = 8 * 2**20

# Each end is taken after the one before, so it covers whatever that one refers to.
_FOLLOWED = (SEALS, ENTRIES, CONTENT)


def save_positions(log: SqliteLog, partition: int, reached: Mapping[str, int]) -> None:
    """In the transaction that stores what lies before them. `reached` is by kind of topic."""
    for kind in _FOLLOWED:
        if kind in reached:
            log.set_meta(f"kafka.{kind}.{partition}", str(reached[kind]))


def _position(log: SqliteLog, kind: str, partition: int) -> int:
    return int(log.meta(f"kafka.{kind}.{partition}") or 0)


class Follower:
    """Copies topics into a mirror, for one thread at a time.

    `checkpoint` is called between chunks, and may raise to stop.
    """

    def __init__(self, cluster: Cluster, checkpoint: Callable[[], None] = lambda: None) -> None:
        self._cluster, self._checkpoint = cluster, checkpoint
        with ExitStack() as stack:
            self.admin = stack.enter_context(cluster.admin())
            # Without the right to read them, the topics would only seem to be missing.
            with_retries(
                cluster, lambda: [partition_count(self.admin, cluster.topic(k)) for k in _FOLLOWED]
            )
            self._kept = stack.enter_context(closing(scanner(cluster, auto_offset_reset="none")))
            self._compacted = stack.enter_context(closing(scanner(cluster)))
            self.close = stack.pop_all().close

    def follow(self, log: SqliteLog, partitions: Sequence[int]) -> list[Place]:
        """Returns the places whose content a later record, such as a tombstone, replaces."""
        replaced: list[Place] = []
        with log.exclusive():
            stops = self._stops(log, partitions)
            for partition in partitions:
                spans = {kind: self._span(log, kind, partition, stops) for kind in _FOLLOWED}
                try:
                    replaced += self._copy_entries(log, spans[ENTRIES], spans[CONTENT])
                    self._copy_seals(log, spans[SEALS])
                except OffsetOutOfRangeError as error:
                    [lost] = error.args[0]
                    raise _lost(lost) from None
        return replaced

    def _stops(self, log: SqliteLog, numbers: Sequence[int]) -> dict[TopicPartition, int]:
        by_kind = [
            {TopicPartition(self._cluster.topic(kind), n): _position(log, kind, n) for n in numbers}
            for kind in _FOLLOWED
        ]
        stops = {partition: at for positions in by_kind for partition, at in positions.items()}
        if ends(self._cluster, self.admin, stops) != stops:
            for positions in by_kind:
                stops |= settled_ends(self._cluster, self.admin, list(positions))
        return stops

    def _span(
        self, log: SqliteLog, kind: str, number: int, stops: Mapping[TopicPartition, int]
    ) -> tuple[TopicPartition, int, int]:
        partition = TopicPartition(self._cluster.topic(kind), number)
        start = _position(log, kind, number)
        if start > stops[partition]:
            raise _lost(partition)
        return partition, start, stops[partition]

    def _copy_entries(
        self,
        log: SqliteLog,
        entries: tuple[TopicPartition, int, int],
        content: tuple[TopicPartition, int, int],
    ) -> list[Place]:
        if entries[1] == entries[2] and content[1] == content[2]:
            return []
        number = entries[0].partition
        sizes = defaultdict(int, {fleet: tree.size for fleet, tree in log.trees().items()})
        beside = _Content(scan(self._cluster, self._compacted, *content), content[2], sizes)
        chunk: dict[str, list[Record]] = defaultdict(list)
        held = 0
        for record in scan(self._cluster, self._kept, *entries):
            fleet, seq = place = place_of(record)
            if seq != sizes[fleet]:
                raise damaged(record, f"is entry {seq} of fleet {fleet}, not {sizes[fleet]}")
            entry = read_entry(record, seq, beside.take(place))
            sizes[fleet] += 1
            chunk[fleet].append(entry)
            held += len(entry.body) + len(entry.content or b"")
            if held > _CHUNK_BYTES:
                self._store(log, number, chunk, record.offset + 1, beside.position())
                held = 0
        self._store(log, number, chunk, entries[2], beside.position())
        return beside.replaced

    def _store(
        self,
        log: SqliteLog,
        number: int,
        chunk: dict[str, list[Record]],
        entries: int,
        content: int,
    ) -> None:
        self._checkpoint()
        with log.transaction():
            for fleet, records in chunk.items():
                log.add(fleet, records)
            save_positions(log, number, {ENTRIES: entries, CONTENT: content})
        chunk.clear()

    def _copy_seals(self, log: SqliteLog, span: tuple[TopicPartition, int, int]) -> None:
        partition, start, stop = span
        if start < stop:
            with log.transaction():
                for record in scan(self._cluster, self._kept, *span):
                    log.add_seal(*read_seal(record))
                save_positions(log, partition.partition, {SEALS: stop})


class _Content:
    """The content topic, read beside the entries. `sizes` counts the entries read so far."""

    def __init__(self, records: Iterator[Any], stop: int, sizes: Mapping[str, int]) -> None:
        self._records, self._stop, self._sizes = records, stop, sizes
        self._next: tuple[Place, Any] | None = None
        self.replaced: list[Place] = []

    def take(self, place: Place) -> bytes | None:
        """None if the entry has no content, or it was compacted away."""
        waiting = self._peek()
        if waiting is None or waiting[0] != place:
            return None
        self._next = None
        content: bytes = waiting[1].value
        return content

    def position(self) -> int:
        waiting = self._peek()
        return int(waiting[1].offset) if waiting else self._stop

    def _peek(self) -> tuple[Place, Any] | None:
        if self._next is None:
            for record in self._records:
                if record.key == SWEEP_KEY:
                    continue
                place = place_of(record)
                if record.value is not None and place.seq >= self._sizes.get(place.fleet, 0):
                    self._next = place, record
                    break
                self.replaced.append(place)
        return self._next


def _lost(partition: TopicPartition) -> TopicDamagedError:
    return TopicDamagedError(
        f"partition {partition.partition} of {partition.topic} has lost records that it once held"
    )
