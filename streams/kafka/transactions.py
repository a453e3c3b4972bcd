"""The right to write one partition of a ledger, and transactions that end within a limit."""

import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaTimeoutError, StaleMetadata

from tallystick.streams.kafka.cluster import Cluster, discard
from tallystick.streams.kafka.topics import ANSWERS, CONTENT, ENTRIES

TRANSACTION_SECONDS = 15


class Message(NamedTuple):
    topic: str
    partition: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes]] | None = None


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
        return {future.value.topic: future.value.offset + 1 for future in sent}

    def _send_all(self, messages: Iterable[Message]) -> list[Any]:
        """Half the cost of `send` is checks, which only a partition's first message needs."""
        producer, sent = self._producer, []
        append = producer._accumulator.append
        joined: dict[tuple[str, int], TopicPartition] = {}
        for message in messages:
            topic, partition, key, value, headers = message
            if place := joined.get((topic, partition)):
                future, _, began_a_batch, _ = append(place, None, key, value, headers or [])
                if began_a_batch:
                    producer._sender.wakeup()
            else:
                future = send(producer, message)
                if not future.failed():
                    joined[topic, partition] = TopicPartition(topic, partition)
            sent.append(future)
        return sent

    def _flush(self, sent: Sequence[Any]) -> None:
        """A failed batch can reset the producer so that the commit of nothing succeeds."""
        self._producer.flush(TRANSACTION_SECONDS)
        for future in sent:
            if not future.succeeded():
                future.get(TRANSACTION_SECONDS)

    def _await(self, result: Any, deadline: float) -> None:
        self._producer._sender.wakeup()
        if not result.wait(timeout_ms=max(0.0, deadline - time.monotonic()) * 1000):
            raise KafkaTimeoutError(f"a transaction took over {TRANSACTION_SECONDS} seconds")
