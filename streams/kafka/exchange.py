"""Sends requests to the workers, and waits for their answers."""

import math
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from kafka import TopicPartition

from tallystick.ledger.errors import LedgerUnavailableError
from tallystick.streams.kafka.cluster import Cluster, discard
from tallystick.streams.kafka.topics import ANSWERS
from tallystick.streams.kafka.transactions import Message, send
from tallystick.streams.kafka.waiting import PROBE_SECONDS, WaitBudget, with_retries
from tallystick.streams.kafka.wire import is_last_part

_POLL_MS = 100
_IDLE_SECONDS = 1.0
_LONGEST_SECONDS = 600


class Exchange:
    """Requests and answers over Kafka, shared between threads.

    Whichever thread is waiting takes a turn at the one consumer, and reads for all of them.
    """

    def __init__(self, cluster: Cluster, probe: Callable[[], None]) -> None:
        self._cluster, self._probe = cluster, probe
        self._consumer = cluster.consumer(fetch_max_wait_ms=_POLL_MS)
        try:
            self._producer = cluster.producer(max_block_ms=2000)
        except BaseException:
            self._consumer.close()
            raise
        self._changed = threading.Condition()
        self._reading = False
        self._closed = False
        self._answers: dict[bytes, bytes | None] = {}
        self._parts: dict[bytes, bytes] = {}
        self._wanted: set[int] = set()
        self._heard: dict[int, float] = {}
        """For each partition that is being read, when a worker last wrote to it."""
        self._last_read = self._last_probed = 0.0

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.wait_for(lambda: not self._reading, self._cluster.wait_seconds)
        discard(self._producer)
        self._consumer.close()

    def ask(self, requests: Sequence[Message]) -> list[bytes]:
        keys = [secrets.token_hex(12).encode() for _ in requests]
        partitions = {request.partition for request in requests}
        with self._changed:
            if not self._answers and time.monotonic() - self._last_read > _IDLE_SECONDS:
                # Rather than read all that others were told meanwhile.
                self._wanted.clear()
                self._heard.clear()
            self._wanted |= partitions
            self._answers |= dict.fromkeys(keys)
        try:
            self._read_until(lambda: partitions <= self._heard.keys(), lambda: None)
            sent = [self._send(request, key) for request, key in zip(requests, keys, strict=True)]
            awaited = dict(zip(keys, (request.partition for request in requests), strict=True))
            self._await_answers(awaited, sent)
            return [self._answers[key] or b"" for key in keys]
        finally:
            with self._changed:
                for key in keys:
                    del self._answers[key]
                    self._parts.pop(key, None)

    def _send(self, request: Message, key: bytes) -> Any:
        return with_retries(self._cluster, lambda: send(self._producer, request._replace(key=key)))

    def _await_answers(self, awaited: dict[bytes, int], sent: Sequence[Any]) -> None:
        """A worker that is answering others is working towards this request too."""
        problem = (
            f"no worker has answered for {self._cluster.wait_seconds} seconds; is "
            "`tallystick worker` running? What was sent may yet be recorded, and sending it again "
            "is safe"
        )
        budget, began = WaitBudget(self._cluster, self._probe_for_all), time.monotonic()
        latest = began

        def missing() -> list[int]:
            return [number for key, number in awaited.items() if self._answers[key] is None]

        def check() -> None:
            nonlocal latest
            for future in sent:
                if future.failed():
                    raise future.exception
            heard = max((self._heard[number] for number in missing()), default=latest)
            if latest < heard < began + _LONGEST_SECONDS:
                latest = heard
                budget.renew()
            budget.check(problem)

        self._read_until(lambda: not missing(), check)

    def _probe_for_all(self) -> None:
        """If it fails, the exchange is closed, which ends every thread's wait."""
        with self._changed:
            if time.monotonic() - self._last_probed < PROBE_SECONDS:
                return
            self._last_probed = math.inf
        try:
            self._probe()
        finally:
            self._last_probed = time.monotonic()

    def _read_until(self, done: Callable[[], bool], check: Callable[[], None]) -> None:
        while True:
            with self._changed:
                if done():
                    return
                if self._closed:
                    raise LedgerUnavailableError(f"{self._cluster.url}: the connection was lost")
                my_turn, self._reading = not self._reading, True
                new = self._wanted - self._heard.keys()
                if not my_turn:
                    self._changed.wait(_POLL_MS / 1000)
            if my_turn:
                try:
                    self._watch(new) if new else self._read()
                finally:
                    with self._changed:
                        self._reading, self._last_read = False, time.monotonic()
                        self._changed.notify_all()
            check()

    def _watch(self, new: set[int]) -> None:
        """The place to read from is fixed before a request is sent, so no answer is missed."""
        topic = self._cluster.topic(ANSWERS)
        added = [TopicPartition(topic, number) for number in new]
        starts = with_retries(
            self._cluster, lambda: self._consumer.end_offsets(added, timeout_ms=2000)
        )
        self._consumer.assign(added + [TopicPartition(topic, number) for number in self._heard])
        for partition, start in starts.items():
            self._consumer.seek(partition, start)
        with self._changed:
            self._heard |= dict.fromkeys(new, 0.0)

    def _read(self) -> None:
        polled = self._consumer.poll(timeout_ms=_POLL_MS)
        with self._changed:
            for partition, records in polled.items():
                self._heard[partition.partition] = time.monotonic()
                for record in records:
                    if record.key in self._answers:
                        value = self._parts.pop(record.key, b"") + record.value
                        whole = is_last_part(record.headers)
                        (self._answers if whole else self._parts)[record.key] = value
