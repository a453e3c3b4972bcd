"""A ledger's topics: what each is for, its settings, and the settings that would lose data."""

from collections.abc import Iterator, Mapping
from typing import Any

from kafka.admin import ConfigResource
from kafka.errors import (
    InvalidPartitionsError,
    NoError,
    TopicAlreadyExistsError,
    UnknownTopicOrPartitionError,
    for_code,
)

from tallystick.ledger.errors import LedgerError, LedgerUnavailableError
from tallystick.ledger.json import MAX_EVENT_BYTES
from tallystick.streams.kafka.cluster import MAX_RECORD_BYTES, REQUEST_SECONDS, Cluster

INTAKE = "intake"
CONTROL = "control"
ANSWERS = "answers"
REJECTED = "rejected"
ENTRIES = "entries"
CONTENT = "content"
SEALS = "seals"
META = "meta"

INBOUND = (INTAKE, CONTROL)
TRANSIENT = (ANSWERS, REJECTED)
MAX_INBOUND_BYTES = MAX_EVENT_BYTES + 2**20
MAX_ANSWER_BYTES = MAX_RECORD_BYTES - 2**20

SEGMENT_SECONDS = 600
_DAY_MS = 86_400_000
_COMPACTION_LAG = "max.compaction.lag.ms"
_IN_SYNC = "min.insync.replicas"

_KEPT = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
# Only a closed segment can be removed, and the broker's clock must be the one that closes it.
_ERASABLE = {
    "segment.ms": str(SEGMENT_SECONDS * 1000),
    "message.timestamp.type": "LogAppendTime",
    "file.delete.delay.ms": "1000",
}
# The broker unpacks whatever codec a producer chose, so no batch is unreadable to a worker.
_INBOUND = {"compression.type": "uncompressed", "max.message.bytes": str(MAX_INBOUND_BYTES)}
_EVERY = {"unclean.leader.election.enable": "false", "max.message.bytes": str(MAX_RECORD_BYTES)}

_SETTINGS: dict[str, dict[str, str]] = {
    INTAKE: _KEPT | _ERASABLE | _INBOUND,
    CONTROL: _KEPT | _ERASABLE | _INBOUND,
    ANSWERS: _ERASABLE | {"cleanup.policy": "delete", "retention.ms": "600000"},
    REJECTED: _ERASABLE | {"cleanup.policy": "delete", "retention.ms": str(7 * _DAY_MS)},
    ENTRIES: _KEPT,
    SEALS: _KEPT,
    META: _KEPT,
    CONTENT: _ERASABLE
    | {
        "cleanup.policy": "compact",
        "segment.ms": str(_DAY_MS),
        "min.compaction.lag.ms": "0",
        _COMPACTION_LAG: str(_DAY_MS),
    },
}
# Too costly to leave on: segments pile up, and each compaction rewrites a whole partition.
_URGENT = dict.fromkeys((*INBOUND, *TRANSIENT), "segment.ms") | {CONTENT: _COMPACTION_LAG}
_URGENT_MS = "10000"
ERASABLE = tuple(_URGENT)

_VITAL = {*_KEPT, "unclean.leader.election.enable", "min.compaction.lag.ms", "compression.type"}


def partition_count(admin: Any, topic: str) -> int:
    """0 if there is no such topic."""
    return len(_partitions(admin, topic))


def _partitions(admin: Any, topic: str) -> list[dict[str, Any]]:
    [described] = admin.describe_topics([topic])
    error = for_code(described["error_code"])
    if error not in (NoError, UnknownTopicOrPartitionError):
        raise error(topic)
    return list(described["partitions"])


def settings_of(admin: Any, topic: str) -> dict[str, dict[str, Any]]:
    found = admin.describe_configs([ConfigResource("topic", topic)], config_filter="all")
    if not found["topic"][topic]:  # This broker has not yet heard of it.
        raise UnknownTopicOrPartitionError(topic)
    return dict(found["topic"][topic])


def configure(admin: Any, settings: Mapping[str, Mapping[str, str]]) -> None:
    resources = [ConfigResource("topic", topic, dict(own)) for topic, own in settings.items()]
    result = admin.alter_configs(resources, raise_on_unknown=False, incremental=True)
    for topic, outcome in result["topic"].items():
        if outcome != "OK":
            names = ", ".join(settings[topic])
            raise LedgerUnavailableError(f"cannot set {names} on the topic {topic}: {outcome}")


def set_urgent(cluster: Cluster, admin: Any, urgent: bool) -> None:
    """Whether the broker hurries to drop from its disk what is deleted or tombstoned."""
    settings = {
        cluster.topic(kind): {name: _URGENT_MS if urgent else _SETTINGS[kind][name]}
        for kind, name in _URGENT.items()
    }
    configure(admin, settings)


def is_urgent(cluster: Cluster, admin: Any) -> bool:
    return bool(settings_of(admin, cluster.topic(CONTENT))[_COMPACTION_LAG]["value"] == _URGENT_MS)


def prepare_topics(cluster: Cluster, admin: Any, partitions: int, *, new: bool = True) -> None:
    """Creates the topics that are missing, and refuses one that would lose what it is given."""
    wanted = {kind: 1 if kind in (META, REJECTED) else partitions for kind in _SETTINGS}
    present = {kind: partition_count(admin, cluster.topic(kind)) for kind in wanted}
    alone = _safe_replication(admin)[0] == 1
    for kind in wanted:
        if not (present[kind] or new) and kind in (ENTRIES, CONTENT, SEALS):
            raise LedgerUnavailableError(f"the topic {cluster.topic(kind)} is missing")
        if present[kind]:
            _adopt(admin, cluster.topic(kind), kind, alone)
        if 0 < present[kind] < wanted[kind]:
            _grow(admin, cluster.topic(kind), wanted[kind])
    if missing := {kind: count for kind, count in wanted.items() if not present[kind]}:
        _create(cluster, admin, missing)


def _settings(kind: str, alone: bool) -> dict[str, str]:
    """A broker that is `alone` has no replica to outlast a power cut, so it syncs each write."""
    synced = {"flush.messages": "1"} if alone and kind not in TRANSIENT else {}
    return _EVERY | synced | _SETTINGS[kind]


def _safe_replication(admin: Any) -> tuple[int, int]:
    """The replicas to have on this cluster, and how many must hold a record that is accepted."""
    replicas = min(3, len(admin.describe_cluster()["brokers"]))
    return replicas, replicas // 2 + 1


def weak_replication(cluster: Cluster, admin: Any) -> Iterator[str]:
    """A warning for each topic that would lose events with one broker, and need not.

    Not a refusal, for a cluster that has just been given more brokers must go on working.
    """
    wanted, wanted_in_sync = _safe_replication(admin)
    for topic in (cluster.topic(kind) for kind in _SETTINGS if kind not in TRANSIENT):
        in_sync = int(settings_of(admin, topic)[_IN_SYNC]["value"])
        replicas = min((len(p["replica_nodes"]) for p in _partitions(admin, topic)), default=wanted)
        if min(replicas, in_sync) < wanted_in_sync:
            yield (
                f"the topic {topic} has replication factor {replicas} and {_IN_SYNC}={in_sync}, "
                f"so losing one broker can lose events; make them {wanted} and {wanted_in_sync}"
            )


def _create(cluster: Cluster, admin: Any, counts: Mapping[str, int]) -> None:
    replicas, in_sync = _safe_replication(admin)
    topics = {
        cluster.topic(kind): {
            "num_partitions": count,
            "replication_factor": replicas,
            "configs": {_IN_SYNC: str(in_sync)} | _settings(kind, replicas == 1),
        }
        for kind, count in counts.items()
    }
    for result in admin.create_topics(topics, raise_errors=False)["topics"]:
        error = for_code(result["error_code"])
        if error not in (NoError, TopicAlreadyExistsError):
            raise LedgerError(
                f"cannot create the topic {result['name']}: {result['error_message'] or error()}"
            )
    admin.wait_for_topics(topics, timeout_ms=2 * REQUEST_SECONDS * 1000)


def _grow(admin: Any, topic: str, count: int) -> None:
    try:
        admin.create_partitions({topic: count})
    except InvalidPartitionsError:
        return  # Another worker has just done it.


def _adopt(admin: Any, topic: str, kind: str, alone: bool) -> None:
    """A producer that comes before the first worker makes its topic with the broker's defaults.

    Those are replaced. What someone chose is kept if it is safe, and refused if not.
    """
    actual, unset = settings_of(admin, topic), {}
    for name, wanted in _settings(kind, alone).items():
        value, chosen = actual[name]["value"], actual[name]["config_source"]
        if value == wanted:
            continue
        vital = name in _VITAL and kind not in TRANSIENT
        if name == "max.message.bytes":
            vital = int(value) < int(wanted) and chosen == "DYNAMIC_TOPIC_CONFIG"
        if vital and (chosen == "DYNAMIC_TOPIC_CONFIG" or kind not in INBOUND):
            raise LedgerError(
                f"the topic {topic} has {name}={value}, which is not safe for a ledger's records; "
                f"set {name}={wanted}, or choose another name for the ledger"
            )
        if chosen != "DYNAMIC_TOPIC_CONFIG":
            unset[name] = wanted
    if unset:
        configure(admin, {topic: unset})
