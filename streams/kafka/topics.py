"""A ledger's topics: what each is for, its settings, and the settings that would lose data."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from kafka.admin import ConfigResource
from kafka.errors import (
    InvalidConfigurationError,
    InvalidPartitionsError,
    InvalidRequestError,
    NoError,
    PolicyViolationError,
    TopicAlreadyExistsError,
    TopicAuthorizationFailedError,
    UnknownTopicOrPartitionError,
    for_code,
)

from tallystick.ledger.errors import LedgerError, LedgerUnavailableError
from tallystick.ledger.json import MAX_EVENT_BYTES
from tallystick.ledger.reader import Record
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
LEAST_MESSAGE_BYTES = 1_000_000
"""What every topic must take. It is a little under a broker's default."""
_MAX_INBOUND_BYTES = MAX_EVENT_BYTES + 2**20
_FRAMING_BYTES = 2**16

SEGMENT_SECONDS = 600
_HOUR_MS = 3_600_000
_DAY_MS = 24 * _HOUR_MS
_SIZE = "max.message.bytes"
COMPACTION_LAG = "max.compaction.lag.ms"
_IN_SYNC = "min.insync.replicas"

_KEPT = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
# Only a closed segment can be removed, and the broker's clock must be the one that closes it.
_ERASABLE = {
    "segment.ms": str(SEGMENT_SECONDS * 1000),
    "message.timestamp.type": "LogAppendTime",
    "file.delete.delay.ms": "1000",
}
# The broker unpacks whatever codec a producer chose, so no batch is unreadable to a worker.
_INBOUND = {"compression.type": "uncompressed", "max.message.bytes": str(_MAX_INBOUND_BYTES)}
_EVERY = {"unclean.leader.election.enable": "false", "max.message.bytes": str(MAX_RECORD_BYTES)}

SETTINGS: dict[str, dict[str, str]] = {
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
        COMPACTION_LAG: str(_DAY_MS),
    },
}
_VITAL = {*_KEPT, "unclean.leader.election.enable"}
# What to ask for, in turn, where a broker's policy refuses the value that we want.
_LONGER = [hours * _HOUR_MS for hours in (1, 4, 6, 24, 168)]
_SMALLER = [mebibytes * 2**20 for mebibytes in (64, 32, 20, 16, 12, 10, 8, 6, 4, 2)]
REFUSALS = (
    PolicyViolationError,
    InvalidConfigurationError,
    InvalidRequestError,
    TopicAuthorizationFailedError,
)
"""How a broker says that it will not, as opposed to cannot just now."""

Refusal = Callable[[Mapping[str, str]], str | None]
"""Offers settings to the broker. Gives its reason if it refuses them."""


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


def configure(admin: Any, topic: str, settings: Mapping[str, str]) -> str | None:
    """Changes a topic's settings. Gives the broker's reason if it refuses."""
    resource = ConfigResource("topic", topic, dict(settings))
    result = admin.alter_configs([resource], raise_on_unknown=False, incremental=True)
    outcome: str = result["topic"][topic]
    if outcome == "OK":
        return None
    for refusal in REFUSALS:
        if refusal.__name__ in outcome:
            return outcome.partition(f"{refusal.__name__}: ")[2] or refusal.__name__
    raise LedgerUnavailableError(f"cannot set {', '.join(settings)} on {topic}: {outcome}")


def room(cluster: Cluster, admin: Any) -> dict[str, int]:
    """For each kind of topic, the most bytes that a record's value may have."""
    resources = [ConfigResource("topic", cluster.topic(kind), [_SIZE]) for kind in SETTINGS]
    found = admin.describe_configs(resources, config_filter="all")["topic"]
    if unheard_of := [topic for topic, settings in found.items() if not settings]:
        raise UnknownTopicOrPartitionError(unheard_of[0])
    limits = {kind: int(found[cluster.topic(kind)][_SIZE]["value"]) for kind in SETTINGS}
    return {kind: min(limit, MAX_RECORD_BYTES) - _FRAMING_BYTES for kind, limit in limits.items()}


def room_for_event(rooms: Mapping[str, int]) -> int:
    """The largest event that can reach a worker and be stored."""
    return min(MAX_EVENT_BYTES, *(rooms[kind] for kind in (*INBOUND, CONTENT)))


def too_large(rooms: Mapping[str, int], record: Record) -> str | None:
    """Why an entry does not fit the topics, if it does not."""
    for kind, value in ((ENTRIES, record.body), (CONTENT, record.content or b"")):
        if len(value) > rooms[kind]:
            return f"{len(value):,} bytes, and the {kind} topic's {_SIZE} allows {rooms[kind]:,}"
    return None


def prepare_topics(cluster: Cluster, admin: Any, partitions: int, *, new: bool = True) -> None:
    """Creates the topics that are missing, and refuses one that would lose what it is given."""
    wanted = {kind: 1 if kind in (META, REJECTED) else partitions for kind in SETTINGS}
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
    return _EVERY | synced | SETTINGS[kind]


def _safe_replication(admin: Any) -> tuple[int, int]:
    """The replicas to have on this cluster, and how many must hold a record that is accepted."""
    replicas = min(3, len(admin.describe_cluster()["brokers"]))
    return replicas, replicas // 2 + 1


def weak_replication(cluster: Cluster, admin: Any) -> Iterator[str]:
    """A warning for each topic that would lose events with one broker, and need not.

    Not a refusal, for a cluster that has just been given more brokers must go on working.
    """
    wanted, wanted_in_sync = _safe_replication(admin)
    for topic in (cluster.topic(kind) for kind in SETTINGS if kind not in TRANSIENT):
        in_sync = int(settings_of(admin, topic)[_IN_SYNC]["value"])
        replicas = min((len(p["replica_nodes"]) for p in _partitions(admin, topic)), default=wanted)
        if min(replicas, in_sync) < wanted_in_sync:
            yield (
                f"the topic {topic} has replication factor {replicas} and {_IN_SYNC}={in_sync}, "
                f"so losing one broker can lose events; make them {wanted} and {wanted_in_sync}"
            )


def _create(cluster: Cluster, admin: Any, counts: Mapping[str, int]) -> None:
    replicas, in_sync = _safe_replication(admin)
    topics = {}
    for kind, count in counts.items():
        topic, wanted = cluster.topic(kind), _settings(kind, replicas == 1)
        shape = {"num_partitions": count, "replication_factor": replicas}
        needed = {} if kind in TRANSIENT else {k: v for k, v in wanted.items() if k in _KEPT}
        refusal = partial(_creation_refusal, admin, topic, shape)
        settings = _negotiate({_IN_SYNC: str(in_sync)} | wanted, refusal, needed)
        if why := refusal(settings):
            raise _cannot_create(topic, why, settings)
        topics[topic] = shape | {"configs": settings}
    for result in admin.create_topics(topics, raise_errors=False)["topics"]:
        if why := _why_not_created(result):
            raise _cannot_create(result["name"], why, topics[result["name"]]["configs"])
    admin.wait_for_topics(topics, timeout_ms=2 * REQUEST_SECONDS * 1000)


def _cannot_create(topic: str, why: str, settings: Any) -> LedgerError:
    listed = ", ".join(f"{name}={value}" for name, value in settings.items())
    return LedgerError(f"cannot create the topic {topic} with {listed or 'any settings'}: {why}")


def _creation_refusal(
    admin: Any, topic: str, shape: Mapping[str, int], settings: Mapping[str, str]
) -> str | None:
    trial = {topic: {**shape, "configs": dict(settings)}}
    [result] = admin.create_topics(trial, validate_only=True, raise_errors=False)["topics"]
    return _why_not_created(result)


def _why_not_created(result: Mapping[str, Any]) -> str | None:
    error = for_code(result["error_code"])
    if error in (NoError, TopicAlreadyExistsError):
        return None
    if error.retriable:
        raise error(result["name"])
    return str(result["error_message"] or error())


def _negotiate(
    wanted: Mapping[str, str], refusal: Refusal, needed: Mapping[str, str]
) -> dict[str, str]:
    """The `needed` settings, and as near to each `wanted` one as the broker allows."""
    if not refusal(wanted):
        return dict(wanted)
    agreed = dict(needed)
    for name in (name for name in wanted if name not in needed):
        for value in _choices(name, wanted[name]):
            if not refusal(agreed | {name: value}):
                agreed[name] = value
                break
    return agreed


def _choices(name: str, wanted: str) -> list[str]:
    if name == _SIZE:
        return [wanted, *(str(size) for size in _SMALLER if size < int(wanted))]
    if name in ("segment.ms", COMPACTION_LAG):
        return [wanted, *(str(span) for span in _LONGER if span > int(wanted))]
    return [wanted]


def _grow(admin: Any, topic: str, count: int) -> None:
    try:
        admin.create_partitions({topic: count})
    except InvalidPartitionsError:
        return  # Another worker has just done it.
    except REFUSALS as error:
        raise LedgerError(f"the topic {topic} needs {count} partitions: {error}") from error


def _adopt(admin: Any, topic: str, kind: str, alone: bool) -> None:
    """Takes on a topic that exists, which an administrator or an early producer may have made.

    The broker's defaults are replaced, as far as it allows. What someone chose is kept if it is
    safe, and refused if not.
    """
    actual, unset, unsafe = settings_of(admin, topic), {}, {}
    for name, wanted in _settings(kind, alone).items():
        if name not in actual or actual[name]["value"] == wanted:
            continue
        chosen = actual[name]["config_source"] == "DYNAMIC_TOPIC_CONFIG"
        if not chosen:
            unset[name] = wanted
        if name == _SIZE and chosen and int(actual[name]["value"]) < LEAST_MESSAGE_BYTES:
            unsafe[name] = str(2**20)
        elif name in _VITAL and kind not in TRANSIENT:
            unsafe[name] = wanted
    # Only an inbound topic is mended: the others may already have lost what they held.
    if unset and (not unsafe or (kind in INBOUND and unsafe.keys() <= unset.keys())):
        agreed = _negotiate(unset, partial(configure, admin, topic), {})
        unsafe = {name: value for name, value in unsafe.items() if name not in agreed}
    if unsafe:
        has = ", ".join(f"{name}={actual[name]['value']}" for name in unsafe)
        needs = ", ".join(f"{name}={value}" for name, value in unsafe.items())
        raise LedgerError(
            f"the topic {topic} has {has}, which is not safe for a ledger's records; "
            f"set {needs}, or choose another name for the ledger"
        )
