"""How entries, content and seals lie in their topics. Each has the key `fleet/number`."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tallystick.ledger.errors import LedgerError
from tallystick.ledger.reader import Record
from tallystick.ledger.tree import Frontier
from tallystick.streams.kafka.cluster import Cluster
from tallystick.streams.kafka.topics import CONTENT, ENTRIES, SEALS
from tallystick.streams.kafka.transactions import Message

SWEEP_KEY = b"tallystick:sweep"
"""The key of an empty record that only makes the broker close a segment."""


class TopicDamagedError(LedgerError):
    """The topics hold something that no worker wrote, or have lost something."""


class Place(NamedTuple):
    fleet: str
    seq: int


def _key(fleet: str, number: int) -> bytes:
    return f"{fleet}/{number}".encode()


def record_messages(
    cluster: Cluster, partition: int, records: Iterable[tuple[str, Record]]
) -> Iterator[Message]:
    """Content is in the order of its entries, so the two topics can be read side by side."""
    entries, content = cluster.topic(ENTRIES), cluster.topic(CONTENT)
    for fleet, record in records:
        key = _key(fleet, record.seq)
        yield Message(entries, partition, key, record.body, [("leaf", record.leaf.hex().encode())])
        if record.content is not None:
            yield Message(content, partition, key, record.content)


def tombstone(cluster: Cluster, partition: int, place: Place) -> Message:
    return Message(cluster.topic(CONTENT), partition, _key(*place), None)


def seal_message(
    cluster: Cluster, partition: int, fleet: str, tree: Frontier, note: str
) -> Message:
    headers = [("frontier", tree.pack().hex().encode())]
    key = _key(fleet, tree.size)
    return Message(cluster.topic(SEALS), partition, key, note.encode(), headers)


def place_of(record: Any) -> Place:
    try:
        fleet, seq = record.key.decode().rsplit("/", 1)
        return Place(fleet, int(seq))
    except (ValueError, AttributeError):
        raise damaged(record, "was not written by a worker") from None


def read_entry(record: Any, seq: int, content: bytes | None) -> Record:
    return Record(seq, _hex_header(record, "leaf"), record.value or b"", content)


def read_seal(record: Any) -> tuple[str, Frontier, str]:
    fleet, size = place_of(record)
    note = (record.value or b"").decode(errors="replace")
    return fleet, Frontier(size, _hex_header(record, "frontier")), note


def _hex_header(record: Any, name: str) -> bytes:
    try:
        return bytes.fromhex(dict(record.headers)[name].decode())
    except (KeyError, ValueError, AttributeError):
        raise damaged(record, "was not written by a worker") from None


def damaged(record: Any, how: str) -> TopicDamagedError:
    where = f"offset {record.offset} of partition {record.partition}"
    return TopicDamagedError(f"{record.topic}: the record at {where} {how}")
