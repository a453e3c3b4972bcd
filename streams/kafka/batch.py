"""Turns the inbound records of one partition into writes, answers, forwards and rejections."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from tallystick.ledger.errors import DamagedFleetError, InputError, PolicyError
from tallystick.ledger.json import dump_json, parse_json
from tallystick.ledger.scrub import scrub, scrub_text
from tallystick.streams.client.connection import Receipt, Sender
from tallystick.streams.intake import Submission
from tallystick.streams.intake_pool import Admission, IntakePool
from tallystick.streams.kafka import topics, wire
from tallystick.streams.kafka.cluster import Cluster
from tallystick.streams.kafka.identity import Identity
from tallystick.streams.kafka.stored import SWEEP_KEY
from tallystick.streams.kafka.transactions import Message
from tallystick.streams.writer import Request, StatusQuery

_PLAIN_SENDER = "kafka"
_INTAKE_EVENTS = 250
"""Plain events go to intake in parts of this size, so that several processes can share them."""
_MAX_KEY_BYTES = 256
_MAX_REASON_BYTES = 8192


class _Item(NamedTuple):
    record: Any
    fleet: str
    request: wire.Request | None


def _is_sweep(record: Any) -> bool:
    return record.value is None and record.key == SWEEP_KEY


class Batch:
    """Collects in `messages` all that is to be published, besides the entries."""

    def __init__(
        self,
        cluster: Cluster,
        identity: Identity,
        number: int,
        rooms: Mapping[str, int],
        intake: IntakePool,
        records: Sequence[Any],
    ) -> None:
        """Starts the intake. `rooms` has the size of the largest record for each kind of topic."""
        self.records, self._rooms, self._intake = records, rooms, intake
        self._cluster, self._identity, self._number = cluster, identity, number
        self._control = cluster.topic(topics.CONTROL)
        self.messages: list[Message] = []
        self.rejections: list[str] = []
        self._asked: list[tuple[Request, Callable[[Any], None]]] = []
        self._items = [item for item in map(self._route, records) if item]
        self.wants_seal = any(item.request.seal for item in self._items if item.request)
        self.asks_for_room = any(item.request.room for item in self._items if item.request)
        self._steps = list(self._start())

    def requests(self) -> list[Request]:
        """Finishes the intake. `reply` takes the writer's answers to these."""
        for step in self._steps:
            step()
        return [request for request, _ in self._asked]

    def _start(self) -> Iterator[Callable[[], None]]:
        """Starts what cannot fail or answer, and yields what is left to do, in order."""
        for (topic, plain), group in itertools.groupby(
            self._items, lambda item: (item.record.topic, item.request is None)
        ):
            while plain and (items := list(itertools.islice(group, _INTAKE_EVENTS))):
                yield self._start_plain(items, topic == self._control)
            for record, _, request in group:
                if request is not None:
                    has_events = request.status is None and not (request.seal or request.room)
                    early = has_events and request.policy is None
                    admission = self._start_request(request, record) if early else None
                    yield partial(self._admit_request, request, record, admission)

    def reply(self, answers: list[Any]) -> None:
        """Adds the replies. A damaged fleet raises, since no record may be lost to a bad mirror."""
        for (request, reply), answer in zip(self._asked, answers, strict=True):
            for receipt in answer if isinstance(request, Submission) else ():
                if receipt.code == "damaged":
                    raise DamagedFleetError(receipt.error)
            reply(answer)

    def set_aside(self, record: Any, reason: str, *, refuse: bool = False) -> None:
        """With `refuse`, a request that holds a single event gets a receipt, not an error."""
        origin = _origin(record)
        why = reason.encode(errors="backslashreplace")[:_MAX_REASON_BYTES]
        headers = [("reason", why), ("origin", origin)]
        self._publish(topics.REJECTED, 0, origin, _scrubbed(record.value or b""), headers)
        self.rejections.append(f"{origin.decode(errors='replace')}: {reason}")
        sent = dict(record.headers)
        if wire.REQUEST_HEADER not in sent or not _has_short_key(record):
            return
        if refuse and len(wire.Request.parse(sent[wire.REQUEST_HEADER]).sizes) == 1:
            receipt = Receipt("refused", error=reason, code="invalid")
            self._answer(record.key, wire.encode_result([wire.receipt_fields(receipt)]))
        else:
            self._answer(record.key, wire.encode_error(InputError(f"the worker says: {reason}")))

    def _route(self, record: Any) -> _Item | None:
        """None if the record is dealt with."""
        if _is_sweep(record):
            return None
        request = None
        if record.headers and wire.REQUEST_HEADER in (headers := dict(record.headers)):
            try:
                request = wire.Request.parse(headers[wire.REQUEST_HEADER])
                if not _has_short_key(record):
                    raise InputError(f"a request needs a key of 1 to {_MAX_KEY_BYTES} bytes")
            except InputError as error:
                self.set_aside(record, str(error))
                return None
        fleet = request.fleet if request else wire.envelope(record.value or b"")[0]
        owner = self._identity.owner(fleet)
        if owner == self._number:
            return _Item(record, fleet, request)
        self._forward(record, fleet, request, owner)
        return None

    def _forward(self, record: Any, fleet: str, request: wire.Request | None, owner: int) -> None:
        """It stays on its topic, which is what gives it its rights."""
        headers = [(wire.ORIGIN_HEADER, _origin(record)), *([request.header()] if request else [])]
        value = record.value or b""
        kind = topics.CONTROL if record.topic == self._control else topics.INTAKE
        if len(value) + sum(len(header) for _, header in headers) > self._rooms[kind]:
            self.set_aside(record, "the record is too large")
        else:
            key = record.key if request else fleet.encode()
            self.messages.append(Message(record.topic, owner, key, value, headers))

    def _start_plain(self, items: list[_Item], control: bool) -> Callable[[], None]:
        def reply(receipts: list[Receipt]) -> None:
            for item, receipt in zip(items, receipts, strict=True):
                if receipt.status == "refused":
                    self.set_aside(item.record, str(receipt.error))
                if control or receipt.decisions or receipt.error is not None:
                    self._answer(item.fleet.encode(), dump_json(wire.receipt_fields(receipt)))

        fleets = frozenset(item.fleet for item in items)
        sender = Sender(_PLAIN_SENDER, None if control else "agent", fleets=fleets)
        admission = self._intake.start([item.record.value or b"" for item in items], sender)
        return lambda: self._asked.append((admission(), reply))

    def _start_request(self, request: wire.Request, record: Any) -> Admission:
        # Only this fleet, whatever the events say: another may belong to another worker.
        fleets = frozenset([request.fleet] if request.permitted else [])
        role = request.role if record.topic == self._control else "agent"
        sender = Sender(request.sender, role, request.mode, fleets)
        return self._intake.start(request.events(record.value or b""), sender, request.policy)

    def _admit_request(
        self, request: wire.Request, record: Any, admission: Admission | None
    ) -> None:
        def reply(result: Any) -> None:
            if isinstance(result, list):
                result = [wire.receipt_fields(receipt) for receipt in result]
            self._answer(record.key, wire.encode_result(result))

        if request.status is not None:
            self._asked.append((StatusQuery(request.fleet, request.status), reply))
        elif request.seal:
            reply(None)
        elif request.room:
            reply(topics.room_for_event(self._rooms))
        else:
            try:
                admission = admission or self._start_request(request, record)
                self._asked.append((admission(), reply))
            except PolicyError as error:
                self._answer(record.key, wire.encode_error(error))

    def _answer(self, key: bytes, answer: bytes) -> None:
        self._publish(topics.ANSWERS, self._number % self._identity.partitions, key, answer, [])

    def _publish(
        self, kind: str, partition: int, key: bytes, value: bytes, headers: list[tuple[str, bytes]]
    ) -> None:
        """A value that is too large for the topic goes in parts."""
        for part, numbering in wire.in_parts(value, self._rooms[kind]):
            topic = self._cluster.topic(kind)
            self.messages.append(Message(topic, partition, key, part, headers + numbering))


def _scrubbed(value: bytes) -> bytes:
    """The record as it was sent, unless a field's name shows that it holds a secret."""
    text = scrub_text(value.decode(errors="surrogateescape"))
    with suppress(InputError):
        # Writing JSON anew can make it several times as long.
        if len(value) <= 2**20 and (cleaned := scrub(fields := parse_json(text))) != fields:
            return dump_json(cleaned)
    return text.encode(errors="surrogateescape")


def _has_short_key(record: Any) -> bool:
    return 0 < len(record.key or b"") <= _MAX_KEY_BYTES


def _origin(record: Any) -> bytes:
    """Where its producer put it, before any forwarding."""
    forwarded: bytes | None = dict(record.headers).get(wire.ORIGIN_HEADER)
    here = f"{record.topic}/{record.partition}/{record.offset}".encode()
    return (forwarded or here)[: 2 * _MAX_KEY_BYTES]
