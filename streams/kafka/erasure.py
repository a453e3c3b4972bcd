"""Hurries the broker to drop what a redaction covers, and says where it will not be hurried."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import GroupAuthorizationFailedError, NoError

from tallystick.streams.kafka.cluster import Cluster
from tallystick.streams.kafka.topics import (
    COMPACTION_LAG,
    CONTENT,
    INBOUND,
    REFUSALS,
    SETTINGS,
    TRANSIENT,
    configure,
    settings_of,
)

# Too costly to leave on: segments pile up, and each compaction rewrites a whole partition.
_URGENT = dict.fromkeys((*INBOUND, *TRANSIENT), "segment.ms") | {CONTENT: COMPACTION_LAG}
_URGENT_MS = "10000"
_UNLIMITED_MS = 2**62
ERASABLE = tuple(_URGENT)


def hurry(cluster: Cluster, admin: Any) -> list[str]:
    """Makes the topics urgent, and says what the broker will keep all the same."""
    left = []
    for kind, name in _URGENT.items():
        topic = cluster.topic(kind)
        refused = configure(admin, topic, {name: _URGENT_MS})
        if kind == CONTENT:
            actual = settings_of(admin, topic)
            if refused:
                left.append(
                    f"{topic} can still be read {_until(actual, name)}, "
                    f"since the broker refuses {name}={_URGENT_MS} ({refused})"
                )
            elif _milliseconds(actual, "min.compaction.lag.ms"):
                left.append(f"{topic} can still be read {_until(actual, 'min.compaction.lag.ms')}")
        elif why := delete_records(admin, {TopicPartition(topic, 0): 0}):
            left.append(f"{topic} can still be read, since its records cannot be deleted ({why})")
        elif refused:
            left.append(
                f"{topic} stays on the brokers' disks {_until(settings_of(admin, topic), name)}, "
                f"since the broker refuses {name}={_URGENT_MS} ({refused})"
            )
    _mark(cluster, admin, 1)
    return left


def relax(cluster: Cluster, admin: Any) -> None:
    for kind, name in _URGENT.items():
        topic = cluster.topic(kind)
        if _milliseconds(settings_of(admin, topic), name) == int(_URGENT_MS):
            configure(admin, topic, {name: SETTINGS[kind][name]})
    _mark(cluster, admin, 0)


def is_unfinished(cluster: Cluster, admin: Any) -> bool:
    """Whether `hurry` came after the last `relax`, on any worker."""
    group, partition = _marker(cluster)
    with suppress(GroupAuthorizationFailedError):
        found = admin.list_group_offsets({group: [partition]})[group].get(partition)
        return bool(found and found.offset == 1)
    return False


def delete_records(admin: Any, ends: Mapping[TopicPartition, int]) -> str | None:
    """Deletes the records before these offsets, wherever that is allowed. Gives any refusal."""
    refused = None
    for partition, end in ends.items():
        try:
            admin.delete_records({partition: end})
        except REFUSALS as error:
            refused = type(error).__name__
    return refused


def _marker(cluster: Cluster) -> tuple[str, TopicPartition]:
    """An offset of a group that has no members: a flag that needs no right to change a topic."""
    return cluster.topic("erasure"), TopicPartition(cluster.topic(CONTENT), 0)


def _mark(cluster: Cluster, admin: Any, flag: int) -> None:
    group, partition = _marker(cluster)
    with suppress(GroupAuthorizationFailedError):
        error = admin.alter_group_offsets(group, {partition: OffsetAndMetadata(flag)})[partition]
        if error is not NoError:
            raise error(group)


def _milliseconds(settings: Mapping[str, Mapping[str, Any]], name: str) -> int:
    return int(settings.get(name, {}).get("value") or 0)


def _until(settings: Mapping[str, Mapping[str, Any]], name: str) -> str:
    milliseconds = _milliseconds(settings, name)
    if not 0 < milliseconds < _UNLIMITED_MS:
        return "until the broker chooses to clean it"
    return f"for about {milliseconds / 3_600_000:.3g} h ({name}={milliseconds})"
