"""Which ledger a set of topics holds, and the keys that go with it.

The first record of the meta topic decides, so that workers that start together agree.
Later records of the same instance change only its state, and the first that closes it is final.
Each record has the format version `v`, which stands for the layout of all the topics.
"""

import secrets
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import orjson
from kafka import TopicPartition
from kafka.partitioner import murmur2
from pydantic import Field, TypeAdapter

from tallystick.ledger.entry import FORMAT_VERSION, newer_format
from tallystick.ledger.errors import LedgerError
from tallystick.ledger.files import private_folder
from tallystick.ledger.keys import LedgerKeys
from tallystick.streams.home import home
from tallystick.streams.kafka.cluster import REQUEST_SECONDS, Cluster, discard
from tallystick.streams.kafka.scan import ends, scan, scanner
from tallystick.streams.kafka.topics import ENTRIES, META, partition_count, prepare_topics
from tallystick.streams.kafka.waiting import with_retries

DEFAULT_PARTITIONS = 8

State = Literal["copying", "open", "closed"]
_PathPart = Annotated[str, Field(pattern="^[0-9a-f]+$")]


@dataclass(frozen=True, slots=True)
class Identity:
    ledger_id: _PathPart
    verifier_key: str
    instance: _PathPart
    """Tells these topics from others that hold, or once held, the same ledger."""
    partitions: Annotated[int, Field(gt=0)]
    """Fixed for good, whatever is done to the topics: a fleet must never get a second writer."""
    state: State
    moved_to: str | None = None

    @staticmethod
    def new(keys: LedgerKeys, partitions: int, state: State) -> "Identity":
        return Identity(keys.ledger_id, keys.verifier_key, secrets.token_hex(8), partitions, state)

    def owner(self, fleet: str) -> int:
        """The partition that Java's default partitioner gives the fleet's name."""
        return _hash(fleet) % self.partitions

    def require_open(self, cluster: Cluster) -> None:
        if self.state == "closed":
            raise LedgerError(f"{cluster.url} is closed to writes: it moved to {self.moved_to}")
        self.require_whole(cluster)

    def require_whole(self, cluster: Cluster) -> None:
        if self.state == "copying":
            raise LedgerError(
                f"{cluster.url} is an unfinished copy; if `tallystick copy` stopped, run it again"
            )

    def keys(self) -> LedgerKeys:
        path = keys_path(self.ledger_id)
        if not path.exists():
            raise LedgerError(
                f"the ledger's keys are not at {path}; "
                "copy that file from the machine of its first worker"
            )
        keys = LedgerKeys.load(path)
        if keys.verifier_key != self.verifier_key:
            raise LedgerError(f"{path} holds the keys of another ledger")
        return keys


_IDENTITY = TypeAdapter(Identity)


@lru_cache(maxsize=4096)
def _hash(fleet: str) -> int:
    return int(murmur2(fleet.encode())) & 0x7FFFFFFF


def usual_partitions(cluster: Cluster, admin: Any) -> int:
    """For a new ledger: as many as its topics have, if someone made them beforehand."""
    return partition_count(admin, cluster.topic(ENTRIES)) or DEFAULT_PARTITIONS


def keys_path(ledger_id: str) -> Path:
    return home() / "keys" / f"{ledger_id}.json"


def keep_keys(keys: LedgerKeys) -> None:
    path = keys_path(keys.ledger_id)
    private_folder(path.parent)
    keys.save(path)


def read_identity(cluster: Cluster, admin: Any) -> Identity | None:
    partition = TopicPartition(cluster.topic(META), 0)
    if not with_retries(cluster, lambda: partition_count(admin, partition.topic)):
        return None
    end = ends(cluster, admin, [partition])[partition]
    with closing(scanner(cluster)) as consumer:
        claims = [_decode(record) for record in scan(cluster, consumer, partition, 0, end)]
    states = [claim for claim in claims if claim.instance == claims[0].instance]
    return next((s for s in states if s.state == "closed"), states[-1]) if states else None


def claim_topics(cluster: Cluster, admin: Any, claim: Identity) -> Identity:
    """Starts a ledger. Returns the identity that holds now, which may be a rival's."""
    prepare_topics(cluster, admin, claim.partitions)
    entries = [TopicPartition(cluster.topic(ENTRIES), n) for n in range(claim.partitions)]
    if any(ends(cluster, admin, entries).values()):
        return current_identity(cluster, admin)  # They are a rival's, or their identity is lost.
    return write_identity(cluster, admin, claim)


def write_identity(cluster: Cluster, admin: Any, identity: Identity) -> Identity:
    """Returns the identity that holds now, which is another if that one came first."""
    producer = cluster.producer()
    try:
        record = orjson.dumps({"v": FORMAT_VERSION, **asdict(identity)})
        producer.send(cluster.topic(META), record, partition=0).get(REQUEST_SECONDS)
    finally:
        discard(producer)
    return current_identity(cluster, admin)


def current_identity(cluster: Cluster, admin: Any) -> Identity:
    identity = read_identity(cluster, admin)
    if identity is None:
        raise LedgerError(f"{cluster.topic(META)} no longer says which ledger these topics hold")
    return identity


def _decode(record: Any) -> Identity:
    try:
        fields = orjson.loads(record.value)
        if fields["v"] > FORMAT_VERSION:
            raise newer_format(fields["v"])
        return _IDENTITY.validate_python(fields)
    except (ValueError, TypeError, KeyError):
        raise LedgerError(
            f"{record.topic} holds a record that Tallystick did not write; "
            "choose another name for the ledger"
        ) from None
