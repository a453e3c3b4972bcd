"""The right to write one partition of a ledger, and transactions that end within a limit."""

import time
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaTimeoutError, StaleMetadata

from tallystick.ledger.errors import LedgerUnavailableError
from tallystick.streams.kafka.cluster import Cluster, discard
from tallystick.streams.kafka.topics import ANSWERS, CONTENT, ENTRIES, LEAST_MESSAGE_BYTES

TRANSACTION_SECONDS = 15


class Message(NamedTuple):
    topic: str
    partition: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]] | None = None


class _Sent(NamedTuple):
    """Messages that follow each other in one batch."""

    first: Any
    """The future of the first."""
    result: Any
    """The future of the batch."""
    messages: int

    def require_whole(self) -> None:
        """kafka-python splits a batch that is too large, and `first` then tells of one half."""
        if self.first._produce_future is not self.result:
            raise LedgerUnavailableError(
                f"the topic {self.result.topic_partition.topic} refused a batch as too large; "
                f"its max.message.bytes must be at least {LEAST_MESSAGE_BYTES:,}"
            )


def send(producer: Any, message: Message) -> Any:
    topic, partition, key, value, headers = message
    try:
        return producer.send(topic, value, key, headers, partition)
    except ValueError as error:  # It has not yet heard of a new partition.
        producer._metadata.request_update()
        raise StaleMetadata(str(error)) from error


class PartitionProducer:
    """The transactional producer of one partition.

    Making one fences every earlier one of that partition, and settles its open transaction.
    After any error it must be closed: whether its last commit happened is known only to the next.
    """

    def __init__(self, cluster: Cluster, partition: int) -> None:
        self._producer = cluster.producer(
            transactional_id=cluster.topic(f"writer.{partition}"),
            transaction_timeout_ms=TRANSACTION_SECONDS * 1000,
            # The broker defers a transaction that begins while the last is being marked.
            retry_backoff_ms=2,
            # Nothing leaves before the flush, unless it fills a batch.
            linger_ms=1000,
        )
        try:
            self._producer.init_transactions()
            # Better now than in the first commit, while the worker's other partitions wait.
            for kind in (ENTRIES, CONTENT, ANSWERS):
                self._producer.partitions_for(cluster.topic(kind))
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        discard(self._producer)

    def commit(
        self,
        messages: Iterable[Message],
        offsets: Mapping[TopicPartition, int] | None = None,
        group: Any = None,
    ) -> dict[str, int]:
        """All of it or nothing. Returns, for each topic, the offset after its last message.

        kafka-python's own calls for offsets and commits wait for ever, hence its private parts.
        """
        producer, manager = self._producer, self._producer._transaction_manager
        producer.begin_transaction()
        sent = self._send_all(messages)
        deadline = time.monotonic() + TRANSACTION_SECONDS
        self._flush(sent)
        if offsets:
            consumed = {partition: OffsetAndMetadata(end) for partition, end in offsets.items()}
            self._await(manager.send_offsets_to_transaction(consumed, group), deadline)
        self._await(manager.begin_commit(), deadline)
        return {first.value.topic: first.value.offset + messages for first, _, messages in sent}

    def _send_all(self, messages: Iterable[Message]) -> list[_Sent]:
        """A message's future costs more than its encoding, so only a batch's first has one."""
        by_partition: dict[tuple[str, int], deque[Message]] = defaultdict(deque)
        for message in messages:
            by_partition[message.topic, message.partition].append(message)
        sent = []
        for partition, waiting in by_partition.items():
            while waiting:
                first = send(self._producer, waiting.popleft())
                sent.append(self._fill(TopicPartition(*partition), first, waiting))
        return sent

    def _fill(self, partition: TopicPartition, first: Any, waiting: deque[Message]) -> _Sent:
        """Moves as many messages as fit into the batch that holds `first`, if it has not left."""
        accumulator, result, count = self._producer._accumulator, first._produce_future, 1
        with accumulator._tp_lock(partition):
            batches = accumulator._batches.get(partition)
            if batches and batches[-1].produce_future is result:
                append, now = batches[-1].records.append, time.time_ns() // 10**6
                while waiting and append(now, waiting[0].key, waiting[0].value, waiting[0].headers):
                    waiting.popleft()
                    count += 1
        return _Sent(first, result, count)

    def _flush(self, sent: Sequence[_Sent]) -> None:
        """A failed batch can reset the producer so that the commit of nothing succeeds."""
        try:
            self._producer.flush(TRANSACTION_SECONDS)
            for batch in sent:
                batch.first.get(TRANSACTION_SECONDS)
        finally:
            for batch in sent:
                batch.require_whole()

    def _await(self, result: Any, deadline: float) -> None:
        self._producer._sender.wakeup()
        if not result.wait(timeout_ms=max(0.0, deadline - time.monotonic()) * 1000):
            raise KafkaTimeoutError(f"a transaction took over {TRANSACTION_SECONDS} seconds")
