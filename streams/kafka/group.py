"""A worker's place in the consumer group over the inbound topics."""

import functools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from kafka import TopicPartition
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.protocol.consumer.metadata import ConsumerProtocolAssignment
from kafka.record.default_records import DefaultRecordBatch
from kafka.structs import MemberState

from tallystick.streams.kafka.cluster import REQUEST_SECONDS, Cluster
from tallystick.streams.kafka.topics import INBOUND

SESSION_SECONDS = 6
"""The least that a broker allows by default. A dead worker's fleets wait this long."""

_JOIN_POLL_MS = 1000


class Member:
    def __init__(self, cluster: Cluster) -> None:
        _tolerate_any_header_name()
        self._consumer = cluster.consumer(
            group_id=cluster.topic("workers"),
            partition_assignment_strategy=[_ByNumber],
            session_timeout_ms=SESSION_SECONDS * 1000,
            heartbeat_interval_ms=500,
            max_poll_records=5000,
            fetch_max_wait_ms=200,
            metadata_max_age_ms=5000,
        )
        self._consumer.subscribe([cluster.topic(kind) for kind in INBOUND])

    def close(self) -> None:
        self._consumer.close(autocommit=False, timeout_ms=2000)

    def generation(self) -> Any:
        """Goes with the offsets of a transaction, which the broker refuses if it is stale."""
        return self._consumer.group_metadata()

    def settled(self) -> bool:
        return bool(self.generation().state == MemberState.STABLE)

    def poll(self, milliseconds: int) -> dict[int, list[list[Any]]]:
        """For each partition number, the new records of each inbound topic.

        kafka-python joins again if a join completes between polls, so those polls are long.
        """
        polled = self._consumer.poll(milliseconds if self.settled() else _JOIN_POLL_MS)
        by_number = defaultdict(list)
        for partition, records in polled.items():
            by_number[partition.partition].append(records)
        return by_number

    def assigned(self) -> set[int]:
        return {partition.partition for partition in self._consumer.assignment()}

    def pause(self, number: int) -> None:
        self._consumer.pause(*self._partitions(number))

    def resume(self, number: int) -> dict[TopicPartition, int]:
        """Reads on from the committed offsets, which it returns."""
        committed = {}
        for partition in self._partitions(number):
            offset = self._consumer.committed(partition, timeout_ms=REQUEST_SECONDS * 1000)
            if offset is None:
                self._consumer.seek_to_beginning(partition)
            else:
                self._consumer.seek(partition, offset)
                committed[partition] = offset
            self._consumer.resume(partition)
        return committed

    def _partitions(self, number: int) -> list[TopicPartition]:
        return [p for p in self._consumer.assignment() if p.partition == number]


class _ByNumber(RangePartitionAssignor):  # type: ignore[misc]
    """Partitions of one number go to one worker, even if one topic has been given more."""

    name = "tallystick"

    @classmethod
    def assign(cls, cluster: Any, members: Sequence[Any]) -> dict[str, Any]:
        assignments = {}
        for place, member in enumerate(sorted(members, key=lambda member: member.member_id)):
            shares = [
                (topic, sorted(cluster.partitions_for_topic(topic) or ())[place :: len(members)])
                for topic in sorted(member.metadata.topics)
            ]
            assignments[member.member_id] = ConsumerProtocolAssignment(cls.version, shares, b"")
        return assignments


class _LenientBytes(bytearray):
    def __getitem__(self, index: Any) -> Any:
        item = super().__getitem__(index)
        return _LenientBytes(item) if isinstance(index, slice) else item

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


@functools.cache
def _tolerate_any_header_name() -> None:
    """Brokers accept a header name that is not UTF-8, and kafka-python can never read past it."""
    read = DefaultRecordBatch._read_msg

    def read_leniently(batch: Any) -> Any:
        try:
            return read(batch)
        except UnicodeDecodeError:
            batch._buffer = _LenientBytes(batch._buffer)
            return read(batch)

    DefaultRecordBatch._read_msg = read_leniently
