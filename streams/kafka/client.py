"""A Kafka ledger as a client sees it: workers write, and a local mirror is read."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from typing import Any

from tallystick.ledger.errors import InputError, LedgerError, LedgerUnavailableError
from tallystick.ledger.events import EVENT_MODELS
from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.streams.client.batches import encode, split
from tallystick.streams.client.connection import RawEvent, Receipt, Sender
from tallystick.streams.kafka.cluster import WAIT_SECONDS, Cluster
from tallystick.streams.kafka.exchange import Exchange
from tallystick.streams.kafka.follower import Follower
from tallystick.streams.kafka.identity import Identity, current_identity, read_identity
from tallystick.streams.kafka.mirrors import (
    PrivateMirror,
    delete_abandoned_mirrors,
    has_shared_mirror,
    shared_mirror,
    unsealed_fleets,
)
from tallystick.streams.kafka.topics import CONTROL, INTAKE, LEAST_MESSAGE_BYTES
from tallystick.streams.kafka.transactions import Message
from tallystick.streams.kafka.waiting import with_retries
from tallystick.streams.kafka.wire import (
    MAX_REQUEST_EVENTS,
    Request,
    decode_answer,
    envelope,
    fleet_name,
    join_events,
    read_receipt,
)

_REQUEST_BYTES = LEAST_MESSAGE_BYTES * 3 // 4
"""Fits any ledger's topics. A larger event goes alone, if its worker says that there is room."""
_READER_WAIT_SECONDS = 8
_CONTROLLED = [name for name, model in EVENT_MODELS.items() if model.sent_by != "agent"]


class KafkaLedger:
    """A `Connection`. The first worker creates the ledger, so `create` only waits longer for it."""

    folder = None

    def __init__(
        self, url: str, *, create: bool = False, wait_seconds: float = WAIT_SECONDS
    ) -> None:
        self.cluster = Cluster.parse(url, wait_seconds)
        with self.cluster.explained():
            self.identity = self._find(
                wait_seconds if create else min(wait_seconds, _READER_WAIT_SECONDS)
            )
        self.identity.require_whole(self.cluster)
        self._connecting = threading.Lock()
        self._exchange: Exchange | None = None
        self._following = threading.Lock()
        self._follower: Follower | None = None
        self._mirror: SqliteLog | None = None

    def _find(self, seconds: float) -> Identity:
        deadline = time.monotonic() + seconds
        with self.cluster.admin() as admin:
            with_retries(self.cluster, lambda: self.cluster.learn_brokers(admin))
            while (identity := read_identity(self.cluster, admin)) is None:
                if time.monotonic() > deadline:
                    raise LedgerUnavailableError(
                        f"there is no ledger at {self.cluster.url}; "
                        f"`tallystick worker --ledger {self.cluster.url}` starts one"
                    )
                time.sleep(0.2)
        return identity

    def close(self) -> None:
        with self._connecting, self._following:
            for part in (self._exchange, self._follower, self._mirror):
                if part is not None:
                    part.close()
            self._exchange = self._follower = self._mirror = None

    def submit(
        self,
        events: Sequence[RawEvent],
        sender: Sender,
        policy: Mapping[str, Any] | None = None,
    ) -> list[Receipt]:
        receipts: dict[int, Receipt] = {}
        by_fleet: dict[str, dict[int, bytes]] = defaultdict(dict)
        types = []
        for index, event in enumerate(events):
            try:
                encoded = encode(event)
            except InputError as error:
                receipts[index] = Receipt("refused", error=str(error), code="invalid")
                continue
            fleet, kind = envelope(encoded)
            if len(encoded) > _REQUEST_BYTES and len(encoded) > (room := self._room(fleet)):
                why = (
                    f"the event has {len(encoded):,} bytes, and the max.message.bytes of "
                    f"this ledger's Kafka topics allows {room:,}"
                )
                receipts[index] = Receipt("refused", fleet=fleet, error=why, code="invalid")
                continue
            by_fleet[fleet][index] = encoded
            types.append(kind)

        # One topic for the whole batch, because there is no order between the two.
        topic = CONTROL if _needs_control(sender, policy, types) else INTAKE
        parts = [
            (fleet, part)
            for fleet, found in by_fleet.items()
            for part in split(found, MAX_REQUEST_EVENTS, _REQUEST_BYTES)
        ]
        requests = [
            self._message(topic, _request(fleet, part, sender, policy), list(part.values()))
            for fleet, part in parts
        ]
        for (_, part), answer in zip(parts, self._ask(requests), strict=True):
            receipts.update(zip(part, map(read_receipt, answer), strict=True))
        if "content.redacted" in types:
            self._redact_mirrors()
        return [receipts[index] for index in range(len(events))]

    def _room(self, fleet: str) -> int:
        """A worker is asked, since a client may have no right to read a topic's settings."""
        return int(self._ask([self._message(INTAKE, Request(fleet=fleet, room=True))])[0])

    def status(self, fleet: str, run: str) -> dict[str, Any] | None:
        if fleet_name(fleet) is None:
            return None
        question = self._message(INTAKE, Request(fleet=fleet, status=run))
        status: dict[str, Any] | None = self._ask([question])[0]
        return status

    def reader(self) -> SqliteLog:
        with self._following, self.cluster.explained():
            self._mirror = self._mirror or shared_mirror(self.identity)
            self._follower = self._follower or Follower(self.cluster)
            self._follower.follow(self._mirror, range(self.identity.partitions))
            return self._mirror

    @contextmanager
    def fresh_reader(self) -> Iterator[SqliteLog]:
        """What the topics hold now, whatever was mirrored before."""
        mirror = PrivateMirror(self.identity, "fresh")
        try:
            mirror.empty()
            with self.cluster.explained(), closing(Follower(self.cluster)) as follower:
                replaced = follower.follow(mirror.log, range(self.identity.partitions))
                # Any redaction that erased content during the first pass arrives in the second.
                follower.follow(mirror.log, range(self.identity.partitions))
            with mirror.log.transaction():
                for fleet, seq in replaced:
                    mirror.log.erase(fleet, [seq])
            yield mirror.log
        finally:
            mirror.delete()

    def seal(self) -> list[str]:
        """Workers seal as they go, so one is needed only for the very latest entries."""
        log = self.reader()
        unsealed = {self.identity.owner(fleet): fleet for fleet in unsealed_fleets(log)}
        if unsealed:
            self._ask(
                [self._message(INTAKE, Request(fleet=f, seal=True)) for f in unsealed.values()]
            )
            self.reader()
        query = "SELECT note, max(size) FROM seals GROUP BY fleet ORDER BY fleet"
        return [note for note, _ in log.select(query)]

    def _message(self, topic: str, request: Request, events: Sequence[bytes] = ()) -> Message:
        partition = self.identity.owner(request.fleet)
        value = join_events(events)
        return Message(self.cluster.topic(topic), partition, None, value, [request.header()])

    def _ask(self, requests: Sequence[Message]) -> list[Any]:
        if not requests:
            return []
        with self._connecting, self.cluster.explained():
            self.identity.require_open(self.cluster)
            exchange = self._exchange = self._exchange or Exchange(self.cluster, self._check_open)
        try:
            with self.cluster.explained():
                answers = exchange.ask(requests)
        except LedgerError:
            # Its producer may be broken, or may still hold what the caller now takes for unsent.
            with self._connecting:
                if self._exchange is exchange:
                    self._exchange = None
                    exchange.close()
            raise
        return [decode_answer(answer) for answer in answers]

    def _check_open(self) -> None:
        with self.cluster.admin() as admin:
            self.identity = current_identity(self.cluster, admin)
        self.identity.require_open(self.cluster)

    def _redact_mirrors(self) -> None:
        delete_abandoned_mirrors(self.identity)
        if has_shared_mirror(self.identity):
            self.reader()


def _needs_control(sender: Sender, policy: object, types: Sequence[object]) -> bool:
    if policy is not None or sender.mode == "imported":
        return True
    if sender.role is None:
        return any(kind in _CONTROLLED for kind in types)
    return sender.role != "agent"


def _request(
    fleet: str, part: Mapping[int, bytes], sender: Sender, policy: Mapping[str, Any] | None
) -> Request:
    return Request(
        fleet=fleet,
        sender=sender.name,
        role=sender.role,
        mode=sender.mode,
        permitted=sender.fleets is None or fleet in sender.fleets,
        policy=None if policy is None else dict(policy),
        sizes=[len(event) for event in part.values()],
    )
