"""Removes from the topics what must not stay: committed intake, and all that a redaction covers."""

import logging
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import Any

from kafka import TopicPartition
from kafka.errors import KafkaError

from tallystick.ledger.errors import LedgerError
from tallystick.streams.kafka import erasure, topics
from tallystick.streams.kafka.cluster import REQUEST_SECONDS, Cluster, discard
from tallystick.streams.kafka.identity import Identity
from tallystick.streams.kafka.mirrors import delete_abandoned_mirrors
from tallystick.streams.kafka.scan import ends
from tallystick.streams.kafka.stored import SWEEP_KEY
from tallystick.streams.kafka.transactions import Message, send

_log = logging.getLogger("tallystick.worker")

_SWEEP_SECONDS = 2
_LAST_ANSWERS_SECONDS = 10
"""How long clients get to read the answers that a redaction removes. No less than an urgent
segment stays open."""
_CLEARINGS = 2
"""The first can end inside an open segment, which then stays on disk. The second covers it all."""
_ERASURE_SECONDS = 300
_ABANDONED_SECONDS = 30


class Housekeeper:
    """Works on a thread of its own, and hurries the broker for a while after each redaction.

    An erasure is marked as unfinished before its redaction commits, so that a worker that takes
    over finishes it.
    """

    def __init__(self, cluster: Cluster, identity: Identity) -> None:
        self._cluster, self._identity = cluster, identity
        self._lock = threading.Lock()
        self._committed: dict[TopicPartition, int] = {}
        self._swept_at = time.monotonic()
        self._took_over_at: float | None = None
        self._inherited = self._warned = False
        self._clearings_due = 0
        self._erasing_until: float | None = None
        self._doomed: dict[TopicPartition, int] = {}
        self._doomed_at = 0.0
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="housekeeper", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stop.set()
        self._thread.join(_SWEEP_SECONDS + 1)

    def took_over(self) -> None:
        with self._lock:
            self._inherited, self._took_over_at = True, time.monotonic()

    def committed(self, offsets: Mapping[TopicPartition, int]) -> None:
        with self._lock:
            self._committed.update(offsets)

    def before_redaction(self) -> list[str]:
        """What the broker will not erase at once. No fault here holds up the control topic."""
        try:
            with self._cluster.admin(REQUEST_SECONDS) as admin:
                return erasure.hurry(self._cluster, admin)
        except (KafkaError, LedgerError) as error:
            return [f"the topics may keep a copy for now; redact again to be sure ({error})"]

    def after_redaction(self) -> None:
        with self._lock:
            self._clearings_due = _CLEARINGS
            self._erasing_until = time.monotonic() + _ERASURE_SECONDS

    def _run(self) -> None:
        while not self._stop.is_set():
            try:
                self._keep_house()
            except (KafkaError, LedgerError, OSError) as error:
                _log.warning("cannot tidy the topics just now: %s", error)
                self._stop.wait(5 * _SWEEP_SECONDS)

    def _keep_house(self) -> None:
        with closing(self._cluster.admin(REQUEST_SECONDS)) as admin:
            producer = self._cluster.producer(metadata_max_age_ms=_SWEEP_SECONDS * 1000)
            try:
                while not self._stop.wait(_SWEEP_SECONDS):
                    self._delete_committed(admin)
                    self._close_quiet_segments(producer)
                    self._settle_in(admin)
                    self._erase(admin, producer)
                self._delete_committed(admin)
            finally:
                discard(producer)

    def _delete_committed(self, admin: Any) -> None:
        with self._lock:
            committed = dict(self._committed)
        if committed:
            refused = erasure.delete_records(admin, committed)
            if refused and not self._warned:
                self._warned = True
                _log.warning("committed intake stays on its topic, unscrubbed: %s", refused)
            with self._lock:
                self._committed = dict(self._committed.items() - committed.items())

    def _close_quiet_segments(self, producer: Any) -> None:
        """Deleted records stay on the broker's disk until a later record closes their segment."""
        if time.monotonic() - self._swept_at > topics.SEGMENT_SECONDS + _SWEEP_SECONDS:
            _sweep(producer, self._partitions(producer, erasure.ERASABLE))
            self._swept_at = time.monotonic()

    def _settle_in(self, admin: Any) -> None:
        if self._inherited:
            if erasure.is_unfinished(self._cluster, admin):
                self.after_redaction()
            self._inherited = False
        # Until then, a mirror that lies idle may be about to save its partition a long catch-up.
        if self._took_over_at and time.monotonic() > self._took_over_at + _ABANDONED_SECONDS:
            delete_abandoned_mirrors(self._identity)

    def _erase(self, admin: Any, producer: Any) -> None:
        if self._erasing_until is None:
            return
        self._clear_transient(admin, producer)
        _sweep(producer, self._partitions(producer, erasure.ERASABLE))
        with self._lock:
            cleared = not (self._clearings_due or self._doomed)
            over = cleared and time.monotonic() > self._erasing_until
        if over:
            erasure.relax(self._cluster, admin)
        elif not erasure.is_unfinished(self._cluster, admin):
            # The first try failed, or another worker has ended an erasure of its own.
            erasure.hurry(self._cluster, admin)
        with self._lock:
            if over and not self._clearings_due:
                self._erasing_until = None

    def _clear_transient(self, admin: Any, producer: Any) -> None:
        """Any rejected record or answer may repeat what was redacted, so they all go."""
        if self._doomed and time.monotonic() > self._doomed_at + _LAST_ANSWERS_SECONDS:
            erasure.delete_records(admin, self._doomed)
            self._doomed = {}
        if self._clearings_due and not self._doomed:
            partitions = self._partitions(producer, topics.TRANSIENT)
            with self._lock:
                self._clearings_due -= 1
            try:
                self._doomed = ends(self._cluster, admin, partitions)
            except BaseException:
                self._clearings_due = _CLEARINGS
                raise
            self._doomed_at = time.monotonic()

    def _partitions(self, producer: Any, kinds: Iterable[str]) -> list[TopicPartition]:
        names = map(self._cluster.topic, kinds)
        return [TopicPartition(name, n) for name in names for n in producer.partitions_for(name)]


def _sweep(producer: Any, partitions: Iterable[TopicPartition]) -> None:
    sent = [send(producer, Message(topic, number, SWEEP_KEY, None)) for topic, number in partitions]
    for future in sent:
        future.get(REQUEST_SECONDS)
