"""Moves a ledger between a folder and Kafka, or from one Kafka name to another.

The source is closed before it is read, in favour of one target, and that is opened last. So the
ledger never has two writers. A move that was interrupted is finished by running it again.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

from kafka import TopicPartition

from tallystick.ledger.errors import LedgerError, UsageError
from tallystick.ledger.files import hide_from_git, private_folder
from tallystick.ledger.keys import KEYS_FILE, LedgerKeys
from tallystick.ledger.reader import Head, Record
from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.ledger.store.sqlite_file import LOG_FILE
from tallystick.ledger.tree import Frontier
from tallystick.ledger.verify import verify_ledger
from tallystick.streams.client.connect import absolute_location, kind_of
from tallystick.streams.client.folder import FolderLedger
from tallystick.streams.copies import note_copy
from tallystick.streams.kafka import stored, topics
from tallystick.streams.kafka.client import KafkaLedger
from tallystick.streams.kafka.cluster import REQUEST_SECONDS, Cluster
from tallystick.streams.kafka.follower import Follower
from tallystick.streams.kafka.identity import (
    Identity,
    claim_topics,
    keep_keys,
    read_identity,
    usual_partitions,
    write_identity,
)
from tallystick.streams.kafka.mirrors import shared_mirror
from tallystick.streams.kafka.scan import scan, scanner, settled_ends
from tallystick.streams.kafka.transactions import PartitionProducer
from tallystick.streams.kafka.waiting import with_retries

_CHUNK_BYTES = 4 * 2**20

Seal = tuple[str, Frontier, str]


def move(
    source: str,
    target: str,
    partitions: int | None,
    advance: Callable[[int], None],
    drain_seconds: float = 5,
) -> list[Head]:
    """`drain_seconds` is how long workers get to record what a Kafka source still has queued."""
    from_kafka, to_kafka = kind_of(source) == "kafka", kind_of(target) == "kafka"
    if {kind_of(source), kind_of(target)} - {"folder"} != {"kafka"}:
        raise UsageError(
            "copy moves a ledger between a folder and kafka://host:port/name, or between two "
            "names on Kafka; `tallystick backup` copies a folder to a folder"
        )
    with ExitStack() as stack:
        old = (
            _KafkaSource(source, stack, drain_seconds)
            if from_kafka
            else _FolderSource(source, stack)
        )
        old.check_movable(target)
        _require_sound(old.log())
        new = (
            _KafkaTarget(target, old.keys, partitions, stack)
            if to_kafka
            else _FolderTarget(target, old.keys, stack)
        )
        if isinstance(new, _KafkaTarget):
            new.require_room(old.log())
        for place in (source, target):
            note_copy(old.keys.ledger_id, "ledger", place)
        old.retire(target)
        log = old.log()
        copied = {head.fleet: head.size for head in new.log().heads()}
        for head in log.heads():
            records = log.records(head.fleet, copied.get(head.fleet, 0), content=True)
            for chunk in _chunks(records):
                new.add(head.fleet, chunk)
                advance(len(chunk))
            new.add_seals(head.fleet, _seals(log, head.fleet))
        if new.log().heads() != log.heads():
            raise LedgerError(f"{target} does not have the roots of {source}, so it stays closed")
        _require_sound(new.log())
        new.open()
        old.finish()
        return log.heads()


def _require_sound(log: SqliteLog) -> None:
    for result in verify_ledger(log):
        if result.problems:
            raise LedgerError(f"fleet {result.fleet} does not verify: {result.problems[0]}")


def _chunks(records: Iterator[Record]) -> Iterator[list[Record]]:
    chunk, size = [], 0
    for record in records:
        chunk.append(record)
        size += len(record.body) + len(record.content or b"")
        if size > _CHUNK_BYTES:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _seals(log: SqliteLog, fleet: str) -> list[Seal]:
    rows = log.select("SELECT size, frontier, note FROM seals WHERE fleet = ? ORDER BY size", fleet)
    return [(fleet, Frontier(size, packed), note) for size, packed, note in rows]


def _occupied(target: str) -> LedgerError:
    return LedgerError(
        f"{target} already holds a ledger; copy to a new one, before any worker starts"
    )


class _FolderSource:
    def __init__(self, place: str, stack: ExitStack) -> None:
        self._place = place
        ledger = stack.enter_context(closing(FolderLedger(Path(place).expanduser())))
        self.keys, self._log = ledger.keys(), ledger.reader()

    def log(self) -> SqliteLog:
        return self._log

    def check_movable(self, target: str) -> None:
        closed = self._log.meta("closed")
        if closed not in (None, f"it moved to {absolute_location(target)}"):
            raise LedgerError(f"{self._place} is closed to writes: {closed}")

    def retire(self, target: str) -> None:
        with self._log.transaction():
            self.check_movable(target)  # Another copy may have closed it meanwhile.
            self._log.set_meta("closed", f"it moved to {absolute_location(target)}")
            self._log.set_meta("copying", target)

    def finish(self) -> None:
        """From here on it can be redacted, which would have left the target unable to verify."""
        with self._log.transaction():
            self._log.set_meta("copying", None)


class _KafkaSource:
    def __init__(self, url: str, stack: ExitStack, drain_seconds: float) -> None:
        self._drain_seconds = drain_seconds
        self._ledger = stack.enter_context(closing(KafkaLedger(url)))
        self._cluster, self._identity = self._ledger.cluster, self._ledger.identity
        stack.enter_context(self._cluster.explained())
        self._admin = stack.enter_context(self._cluster.admin(REQUEST_SECONDS))
        self.keys = self._identity.keys()

    def log(self) -> SqliteLog:
        return self._ledger.reader()

    def check_movable(self, target: str) -> None:
        if self._identity.moved_to == absolute_location(target):
            return
        self._identity.require_open(self._cluster)
        deadline = time.monotonic() + self._drain_seconds
        while self._has_backlog():
            if time.monotonic() > deadline:
                raise LedgerError(
                    f"{self._cluster.url} has events that no worker has recorded yet; "
                    "stop its producers, let a worker finish, and copy again"
                )
            time.sleep(0.2)

    def retire(self, target: str) -> None:
        """A worker reads the state after it takes a partition, so none writes after this."""
        closed = replace(self._identity, state="closed", moved_to=absolute_location(target))
        standing = write_identity(self._cluster, self._admin, closed)
        if standing != closed:  # Another copy closed it first.
            standing.require_open(self._cluster)
        for number in range(self._identity.partitions):
            PartitionProducer(self._cluster, number).close()

    def finish(self) -> None:
        """Closed topics need no more."""

    def _has_backlog(self) -> bool:
        inbound = [
            TopicPartition(topic, number)
            for topic in map(self._cluster.topic, topics.INBOUND)
            for number in range(topics.partition_count(self._admin, topic))
        ]
        ends = settled_ends(self._cluster, self._admin, inbound)
        with closing(scanner(self._cluster, group_id=self._cluster.topic("workers"))) as consumer:
            for partition, end in ends.items():
                start = consumer.committed(partition, timeout_ms=REQUEST_SECONDS * 1000) or 0
                if any(r.value for r in scan(self._cluster, consumer, partition, start, end)):
                    return True
        return False


class _FolderTarget:
    def __init__(self, place: str, keys: LedgerKeys, stack: ExitStack) -> None:
        folder = Path(place).expanduser()
        fresh = not (folder / LOG_FILE).exists()
        if fresh and (folder / KEYS_FILE).exists():
            raise _occupied(place)
        if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
            private_folder(folder)
            hide_from_git(folder)
        log = SqliteLog.create(folder, keys.ledger_id, keys.verifier_key)
        self._folder, self._keys, self._log = folder, keys, stack.enter_context(closing(log))
        # Nothing else can write to the folder until it has its keys.
        if log.verifier_key != keys.verifier_key or (folder / KEYS_FILE).exists():
            raise _occupied(place)

    def log(self) -> SqliteLog:
        return self._log

    def add(self, fleet: str, records: Sequence[Record]) -> None:
        with self._log.transaction():
            self._log.add(fleet, records)

    def add_seals(self, _: str, seals: Sequence[Seal]) -> None:
        with self._log.transaction():
            for seal in seals:
                self._log.add_seal(*seal)

    def open(self) -> None:
        self._keys.save(self._folder / KEYS_FILE)


class _KafkaTarget:
    def __init__(
        self, url: str, keys: LedgerKeys, partitions: int | None, stack: ExitStack
    ) -> None:
        self._cluster = cluster = Cluster.parse(url)
        stack.enter_context(cluster.explained())
        self._admin = stack.enter_context(cluster.admin(REQUEST_SECONDS))
        identity = read_identity(cluster, self._admin)
        if identity is None:
            partitions = partitions or usual_partitions(cluster, self._admin)
            identity = claim_topics(cluster, self._admin, Identity.new(keys, partitions, "copying"))
        if (identity.verifier_key, identity.state) != (keys.verifier_key, "copying"):
            raise _occupied(url)
        self._identity = identity
        keep_keys(keys)
        self._producers = [
            stack.enter_context(closing(PartitionProducer(cluster, number)))
            for number in range(identity.partitions)
        ]
        self._mirror = stack.enter_context(closing(shared_mirror(identity)))

    def log(self) -> SqliteLog:
        with closing(Follower(self._cluster)) as follower:
            follower.follow(self._mirror, range(self._identity.partitions))
        return self._mirror

    def require_room(self, source: SqliteLog) -> None:
        """Found out later, an entry that does not fit would leave both ledgers closed."""
        rooms = with_retries(self._cluster, lambda: topics.room(self._cluster, self._admin))
        for head in source.heads():
            for record in source.records(head.fleet, content=True):
                if why := topics.too_large(rooms, record):
                    raise LedgerError(
                        f"entry {record.seq} of fleet {head.fleet} is too large for "
                        f"{self._cluster.url}: {why}. Raise the limit, or redact that event"
                    )

    def add(self, fleet: str, records: Sequence[Record]) -> None:
        number = self._identity.owner(fleet)
        named = ((fleet, record) for record in records)
        self._producers[number].commit(stored.record_messages(self._cluster, number, named))

    def add_seals(self, fleet: str, seals: Sequence[Seal]) -> None:
        number = self._identity.owner(fleet)
        if seals:
            messages = (stored.seal_message(self._cluster, number, *seal) for seal in seals)
            self._producers[number].commit(messages)

    def open(self) -> None:
        write_identity(self._cluster, self._admin, replace(self._identity, state="open"))
