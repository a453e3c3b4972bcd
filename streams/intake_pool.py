"""Runs intake ahead of the writer, in worker processes once there is enough of it.

A batch is never left to wait for a worker: whoever needs its result takes it through intake if no
worker is free, or if the one that had it died. So the workers change the speed and nothing else.
"""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from tallystick.ledger.keys import LedgerKeys
from tallystick.streams.client.connection import RawEvent, Sender
from tallystick.streams.cpus import available_cpus
from tallystick.streams.intake import Item, Submission, examine, submission, terms

if TYPE_CHECKING:
    from tallystick.streams.intake_worker import IntakeWorker

Admission = Callable[[], Submission]
"""Waits for the intake of a batch, or does it."""

SMALL_BYTES = 16 * 1024
"""A batch up to this size costs less than the trip to a worker."""

_DEMAND_BYTES, _DEMAND_SECONDS = 2 * 2**20, 5
"""So much intake in so little time, with no worker free for it, repays the start of one."""
_MOST_WORKERS = 3
"""More than one writer can keep busy."""
_STUCK_SECONDS = 30
_REST_SECONDS = 60
"""After a worker fails, before another is started."""


@dataclass(slots=True, eq=False)
class _Job:
    events: Sequence[RawEvent]
    size: int
    done: threading.Event = field(default_factory=threading.Event)
    packed: bytes | None = None
    items: list[Item] | None = None


class IntakePool:
    """Intake for one ledger. Safe to share between threads."""

    def __init__(self, keys: LedgerKeys, most_workers: int | None = None) -> None:
        """By default there may be a worker for each available core but the writer's."""
        self._keys, self._most_workers = keys, most_workers
        self._changed = threading.Condition()
        self._queue: deque[_Job] = deque()
        self._workers: dict[IntakeWorker, bool] = {}
        """Whether each one has finished starting."""
        self._idle = 0
        self._demand, self._demand_since, self._not_before = 0, 0.0, 0.0

    def start(
        self, events: Sequence[RawEvent], sender: Sender, policy: Mapping[str, Any] | None = None
    ) -> Admission:
        """Returns at once. A bad policy raises here, and a bad event costs only itself."""
        finish = partial(submission, *terms(sender, policy, self._keys))
        size = sum(map(len, events))
        if size <= SMALL_BYTES:
            return lambda: finish(examine(events, self._keys))
        job = _Job(events, size)
        with self._changed:
            self._queue.append(job)
            self._changed.notify()
            if not self._workers:
                self._note_demand(size)
        return lambda: finish(self._items(job))

    def forget_waiting(self) -> None:
        """Frees the batches that nobody has begun. One that is asked for after all is done then."""
        with self._changed:
            while self._queue:
                self._queue.pop().done.set()

    def close(self) -> None:
        with self._changed:
            self._most_workers = 0
        self._stop(*self._workers)
        self.forget_waiting()

    def _items(self, job: _Job) -> list[Item]:
        while other := self._take_instead_of_waiting(job):
            try:
                other.items = examine(other.events, self._keys)
            finally:
                other.done.set()
        if not job.done.wait(_STUCK_SECONDS):
            self._stop(*self._workers)
        if job.packed is not None:
            from tallystick.streams.intake_worker import unpack

            return unpack(job.packed)
        return examine(job.events, self._keys) if job.items is None else job.items

    def _take_instead_of_waiting(self, wanted: _Job) -> _Job | None:
        """A batch that no worker is free for: the wanted one, or else the one needed last."""
        with self._changed:
            if wanted.done.is_set() or len(self._queue) <= self._idle:
                return None
            job = wanted if wanted in self._queue else self._queue[-1]
            self._queue.remove(job)
            if self._workers and all(self._workers.values()):
                self._note_demand(job.size)
            return job

    def _note_demand(self, size: int) -> None:
        now = time.monotonic()
        if now - self._demand_since > _DEMAND_SECONDS:
            self._demand, self._demand_since = 0, now
        self._demand += size
        if self._demand < _DEMAND_BYTES or now < self._not_before:
            return
        self._demand = 0
        if self._most_workers is None:
            is_python = bool(sys.executable) and not getattr(sys, "frozen", False)
            self._most_workers = min(available_cpus() - 1, _MOST_WORKERS) if is_python else 0
        if len(self._workers) < self._most_workers:
            self._add_worker()

    def _add_worker(self) -> None:
        from tallystick.streams.intake_worker import IntakeWorker

        try:
            worker = IntakeWorker()
        except OSError:
            self._not_before = time.monotonic() + _REST_SECONDS
            return
        self._workers[worker] = False
        _in_a_thread(self._greet, worker)

    def _greet(self, worker: "IntakeWorker") -> None:
        with suppress(OSError, EOFError):
            if worker.greet(self._keys):
                # With a second thread, the worker finds its next batch waiting.
                _in_a_thread(self._feed, worker)
                self._feed(worker)
        self._stop(worker)

    def _feed(self, worker: "IntakeWorker") -> None:
        while job := self._next_for(worker):
            try:
                job.packed = worker.examine(job.events)
            except Exception:
                self._stop(worker)
            finally:
                job.done.set()

    def _next_for(self, worker: "IntakeWorker") -> _Job | None:
        with self._changed:
            self._idle += 1
            if worker in self._workers:
                self._workers[worker] = True
            self._changed.wait_for(lambda: self._queue or worker not in self._workers)
            self._idle -= 1
            return self._queue.popleft() if worker in self._workers else None

    def _stop(self, *workers: "IntakeWorker") -> None:
        for worker in workers:
            with self._changed:
                if self._workers.pop(worker, None) is None:
                    continue
                self._not_before = time.monotonic() + _REST_SECONDS
                self.forget_waiting()  # Someone may be counting on this worker to take one.
                self._changed.notify_all()
            worker.stop()


def _in_a_thread(work: "Callable[[IntakeWorker], None]", worker: "IntakeWorker") -> None:
    threading.Thread(target=work, args=[worker], name="tallystick-intake", daemon=True).start()
