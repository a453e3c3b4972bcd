"""The one writer of a partition's fleets. It publishes each of the writer's commits to Kafka."""

import heapq
import logging
import math
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from operator import attrgetter
from typing import Any

from kafka import TopicPartition

from tallystick.ledger.entry import Entry
from tallystick.ledger.errors import DamagedFleetError, LedgerError, LedgerUnavailableError
from tallystick.ledger.keys import LedgerKeys
from tallystick.ledger.reader import Head, Record
from tallystick.streams.intake_pool import IntakePool
from tallystick.streams.kafka import stored
from tallystick.streams.kafka.batch import Batch
from tallystick.streams.kafka.cluster import REQUEST_SECONDS, Cluster
from tallystick.streams.kafka.follower import Follower, save_positions
from tallystick.streams.kafka.housekeeping import Housekeeper
from tallystick.streams.kafka.identity import Identity, current_identity
from tallystick.streams.kafka.mirrors import PrivateMirror
from tallystick.streams.kafka.topics import CONTENT, ENTRIES, room, too_large
from tallystick.streams.kafka.transactions import PartitionProducer
from tallystick.streams.writer import Tick, Writer, redaction_receipts

_log = logging.getLogger("tallystick.worker")

_TICK_SECONDS = 0.5
_SEAL_SECONDS = 10
_COMMIT_RECORDS = 1250
"""A poll is committed in parts, so that the intake of one overlaps the commit of another."""


class CancelledError(Exception):
    """The partition was taken away while it was being opened."""


class _UnprocessableError(Exception):
    """A record made the write path fail, before anything was published."""


class _TooLargeError(_UnprocessableError):
    """A record made an entry that the topics would refuse."""


class Partition:
    """One partition, open for writing.

    After an error it must be closed, and opened again from what Kafka has committed.
    """

    def __init__(
        self,
        cluster: Cluster,
        identity: Identity,
        keys: LedgerKeys,
        housekeeper: Housekeeper,
        intake: IntakePool,
        number: int,
        cancel: threading.Event,
    ) -> None:
        self._cluster, self._identity, self._number = cluster, identity, number
        self._keys, self._housekeeper, self._cancel = keys, housekeeper, cancel
        self._intake = intake
        self._sealed: dict[str, int] = {}
        self._mirror_damaged = False
        self._sealed_at = self._ticked_at = time.monotonic()
        self._stop_if_cancelled()
        with ExitStack() as stack:
            # Once the earlier owner is fenced, nothing can follow the end that is read below.
            self._producer = stack.enter_context(closing(PartitionProducer(cluster, number)))
            mirror = stack.enter_context(closing(PrivateMirror(identity, f"partition-{number}")))
            with closing(Follower(cluster, self._stop_if_cancelled)) as follower:
                current_identity(cluster, follower.admin).require_open(cluster)
                self._rooms = room(cluster, follower.admin)
                try:
                    self._load(follower, mirror)
                except (LedgerUnavailableError, stored.TopicDamagedError):
                    raise
                except LedgerError as error:
                    _log.warning("rebuilding the mirror of partition %d: %s", number, error)
                    mirror.empty()
                    self._load(follower, mirror)
            stack.callback(lambda: mirror.empty() if self._mirror_damaged else None)
            stack.callback(self._writer.close)
            self.close = stack.pop_all().close

    def _stop_if_cancelled(self) -> None:
        if self._cancel.is_set():
            raise CancelledError

    def _load(self, follower: Follower, mirror: PrivateMirror) -> None:
        self._mirror = mirror.log
        # A partition that was added later has no fleet, and only forwards.
        if self._number < self._identity.partitions:
            follower.follow(self._mirror, [self._number])
        self._writer = Writer(self._mirror, self._keys)
        # A tick loads each fleet's state: better now than while other partitions wait.
        self._ticked_at = -math.inf
        self._commit(self._batch([]), None)

    def receive(self, polled: Sequence[Sequence[Any]]) -> list[Batch]:
        """Starts the intake of each inbound topic's records, merged by time of arrival."""
        records = list(heapq.merge(*polled, key=attrgetter("timestamp")))
        starts = range(0, len(records), _COMMIT_RECORDS)
        return [self._batch(records[start : start + _COMMIT_RECORDS]) for start in starts]

    def serve(self, batches: Sequence[Batch], generation: Any) -> None:
        with self._outlasting_damage():
            for batch in batches:
                self._commit_each(batch, generation)

    def _batch(self, records: Sequence[Any]) -> Batch:
        return Batch(
            self._cluster, self._identity, self._number, self._rooms, self._intake, records
        )

    def idle(self) -> None:
        if time.monotonic() - self._ticked_at > _TICK_SECONDS:
            with self._outlasting_damage():
                self._commit(self._batch([]), None)

    @contextmanager
    def _outlasting_damage(self) -> Iterator[None]:
        """Has a damaged mirror rebuilt from the topics. No offset moves, so no record is lost."""
        try:
            yield
        except DamagedFleetError as error:
            self._mirror_damaged = True
            raise LedgerUnavailableError(f"its mirror is damaged: {error}") from error

    def seal(self) -> None:
        """Signs only what is committed, so even a fenced worker cannot make seals conflict."""
        self._sealed_at, messages = time.monotonic(), []
        for fleet, tree in self._mirror.trees().items():
            if self._sealed.get(fleet) != tree.size:
                self._sealed[fleet] = tree.size
                note = self._keys.sign(Head(fleet, tree.size, tree.root()))
                messages.append(stored.seal_message(self._cluster, self._number, fleet, tree, note))
        if messages:
            self._producer.commit(messages)

    def _commit_each(self, batch: Batch, generation: Any) -> None:
        """Finds by halving, and sets aside, a record that the write path cannot survive."""
        try:
            self._commit(batch, generation)
        except _UnprocessableError as error:
            records = batch.records
            if len(records) == 1:
                if not isinstance(error, _TooLargeError):
                    _log.error("please report this fault", exc_info=error.__cause__)
                self._commit(batch, generation, error)
            else:
                self._commit_each(self._batch(records[: len(records) // 2]), generation)
                self._commit_each(self._batch(records[len(records) // 2 :]), generation)

    def _commit(
        self, batch: Batch, generation: Any, fault: _UnprocessableError | None = None
    ) -> None:
        """Kafka commits first. If the mirror then fails to, it is only behind, and catches up."""
        records = batch.records
        if fault:
            batch = self._batch([])
            batch.set_aside(records[0], str(fault), refuse=isinstance(fault, _TooLargeError))
        if batch.asks_for_room:  # An administrator may have changed it.
            with self._cluster.admin(REQUEST_SECONDS) as admin:
                self._rooms.update(room(self._cluster, admin))
        offsets = self._ends(records)
        if batch.wants_seal or time.monotonic() - self._sealed_at > _SEAL_SECONDS:
            self.seal()
        ticks = []
        if time.monotonic() - self._ticked_at > _TICK_SECONDS:
            self._ticked_at, ticks = time.monotonic(), [Tick()]
        publishing = redacting = False

        def publish(answers: list[Any], written: list[tuple[str, Record]]) -> None:
            nonlocal publishing, redacting
            for _, record in written:
                if why := too_large(self._rooms, record):
                    raise _TooLargeError(f"its entry is too large for Kafka: {why}")
            erased = list(_redacted(written))
            redactions = redaction_receipts(requests, answers)
            redacting = bool(redactions)
            if redacting and (left := self._housekeeper.before_redaction()):
                _log.warning("a redaction cannot finish: %s", "; ".join(left))
                for receipt in redactions:
                    receipt.error = "\n".join(left)
            batch.reply(answers[len(ticks) :])
            publishing = True
            messages = [
                *stored.record_messages(self._cluster, self._number, written),
                *(stored.tombstone(self._cluster, self._number, place) for place in erased),
                *batch.messages,
            ]
            if messages or offsets:
                self._save_positions(self._producer.commit(messages, offsets, generation))

        try:
            requests = [*ticks, *batch.requests()]
            self._writer.commit(requests, publish)
        except (_UnprocessableError, LedgerError, sqlite3.Error, OSError, MemoryError):
            raise  # All but the first are the worker's own trouble, which a record must outlast.
        except Exception as error:
            if publishing or not records:
                raise
            why = f"it made the worker fail with {type(error).__name__}"
            raise _UnprocessableError(why) from error
        if redacting:
            self._housekeeper.after_redaction()
        self._housekeeper.committed(offsets)
        if batch.rejections:
            _log.warning(
                "set aside %d; the first is %s", len(batch.rejections), batch.rejections[0]
            )

    def _ends(self, records: Iterable[Any]) -> dict[TopicPartition, int]:
        last = {record.topic: record.offset for record in records}
        return {TopicPartition(topic, self._number): offset + 1 for topic, offset in last.items()}

    def _save_positions(self, reached: dict[str, int]) -> None:
        topics = {kind: self._cluster.topic(kind) for kind in (ENTRIES, CONTENT)}
        by_kind = {kind: reached[topic] for kind, topic in topics.items() if topic in reached}
        save_positions(self._mirror, self._number, by_kind)


def _redacted(staged: Sequence[tuple[str, Record]]) -> Iterator[stored.Place]:
    for fleet, record in staged:
        if b'"content.redacted"' in record.body:
            entry = Entry.decode(record.body)
            if entry.type == "content.redacted":
                yield from (stored.Place(fleet, seq) for seq in entry.data["entries"])
