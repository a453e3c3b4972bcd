"""Reads a known range of one partition."""

import time
from collections.abc import Iterable, Iterator
from typing import Any

from kafka import OffsetSpec, TopicPartition

from tallystick.streams.kafka.cluster import Cluster
from tallystick.streams.kafka.waiting import WaitBudget, with_retries


def scanner(cluster: Cluster, **options: object) -> Any:
    """The fetch past the end of a range holds up the next request, so it must not linger."""
    return cluster.consumer(fetch_max_wait_ms=1, max_poll_records=2000, **options)


def scan(
    cluster: Cluster, consumer: Any, partition: TopicPartition, start: int, stop: int
) -> Iterator[Any]:
    """The committed records with `start <= offset < stop`."""
    if start >= stop:
        return
    consumer.assign([partition])
    consumer.seek(partition, start)
    budget = WaitBudget(cluster)
    while start < stop:
        for record in consumer.poll(timeout_ms=20).get(partition, ()):
            if record.offset >= stop:
                return
            yield record
        position = consumer.position(partition, timeout_ms=1000)
        if position is not None and position > start:
            start = position
            budget.renew()
        budget.check(f"{partition.topic} cannot be read just now")


def ends(
    cluster: Cluster,
    admin: Any,
    partitions: Iterable[TopicPartition],
    isolation: str = "read_uncommitted",
) -> dict[TopicPartition, int]:
    specs = dict.fromkeys(partitions, OffsetSpec.LATEST)
    found = with_retries(cluster, lambda: admin.list_partition_offsets(specs, isolation))
    return {partition: found[partition].offset for partition in specs}


def settled_ends(
    cluster: Cluster, admin: Any, partitions: list[TopicPartition]
) -> dict[TopicPartition, int]:
    """Ends that lie between transactions, and after all that was written before this call.

    A commit reaches its partitions one by one, so an answer can be seen before its entries.
    """
    written = ends(cluster, admin, partitions)
    budget = WaitBudget(cluster)
    while True:
        stable = ends(cluster, admin, partitions, "read_committed")
        if all(stable[partition] >= written[partition] for partition in partitions):
            return stable
        budget.check("a worker's transaction is still open; try again")
        time.sleep(0.02)
