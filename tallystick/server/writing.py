"""The server's way into the write path: a bounded queue, whose requests share commits."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from tallystick.ledger.errors import LedgerError, LedgerUnavailableError
from tallystick.ledger.events import DEFAULT_FLEET
from tallystick.server.limits import Limits
from tallystick.server.metrics import Metrics
from tallystick.server.replies import RefusalError
from tallystick.streams.client.connection import (
    Connection,
    RawEvent,
    Receipt,
    Sender,
    unless_all_damaged,
)
from tallystick.streams.client.folder import FolderLedger
from tallystick.streams.intake_pool import SMALL_BYTES, Admission
from tallystick.streams.writer import Request, StatusQuery, Tick

_SLICE_EVENTS = 128
"""A large request is recorded in slices, so that a proposal never waits behind all of it."""
_COMMIT_EVENTS = 512
_SLICES_AHEAD = 3
_DAMAGED_SECONDS = 300
"""Between tries at a damaged fleet. Each reads its log again, while the other fleets wait."""
_KAFKA_THREADS = 256

_log = logging.getLogger("tallystick")

T = TypeVar("T")
Policy = Mapping[str, Any] | None


class Writes:
    """Calls the ledger from threads. On Kafka it is the worker that groups and keeps time."""

    def __init__(
        self, ledger: Connection, metrics: Metrics, limits: Limits, threads: int = _KAFKA_THREADS
    ) -> None:
        self._ledger, self._metrics, self._limits = ledger, metrics, limits
        self._threads = ThreadPoolExecutor(threads, "tallystick-write")
        self._queued = 0
        self._unanswered = False
        metrics.queued.set_function(lambda: self._queued)

    async def submit(
        self, events: Sequence[RawEvent], sender: Sender, policy: Policy = None
    ) -> list[Receipt]:
        with self._place():
            receipts = await self._submit(events, sender, policy)
        self._metrics.count(receipts)
        return unless_all_damaged(receipts)

    async def status(self, fleet: str, run: str) -> dict[str, Any] | None:
        with self._place():
            return await self._status(fleet, run)

    async def tick(self) -> None:
        """Raises if the ledger cannot be written. After a failure, it asks until answered."""
        if self._unanswered:
            await self._status(DEFAULT_FLEET, "")

    @property
    def damaged(self) -> set[str]:
        """The fleets that are known to refuse writes."""
        return set()

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

    @contextmanager
    def _place(self) -> Iterator[None]:
        if self._queued >= self._limits.queued_requests:
            raise RefusalError(429, "too many requests wait for the ledger; send this one again")
        self._queued += 1
        try:
            yield
        finally:
            self._queued -= 1

    async def _submit(
        self, events: Sequence[RawEvent], sender: Sender, policy: Policy
    ) -> list[Receipt]:
        return await self._call(lambda: self._ledger.submit(events, sender, policy))

    async def _status(self, fleet: str, run: str) -> dict[str, Any] | None:
        return await self._call(lambda: self._ledger.status(fleet, run))

    async def _call(self, work: Callable[[], T]) -> T:
        try:
            result = await asyncio.wrap_future(self._threads.submit(work))
        except LedgerUnavailableError:
            self._unanswered = True
            raise
        self._unanswered = False
        return result


@dataclass(slots=True)
class _Job:
    request: Callable[[], Request]
    events: int
    answer: asyncio.Future[Any]


class FolderWrites(Writes):
    """Writes to a folder ledger by group commit.

    Whatever arrives during one commit goes into the next, so an idle server adds no delay.
    """

    def __init__(self, ledger: FolderLedger, metrics: Metrics, limits: Limits) -> None:
        super().__init__(ledger, metrics, limits, threads=1)
        self._writer, self._trees = ledger.writer, ledger.reader().trees
        self._jobs: deque[_Job] = deque()
        self._draining: asyncio.Task[None] | None = None
        self._intake = ThreadPoolExecutor(1, "tallystick-intake")
        self._failure: tuple[float, str] | None = None
        self._damaged_until: dict[str, float] = {}

    async def tick(self) -> None:
        """Also lets the governor act on the deadlines that have passed."""
        fleets = await asyncio.to_thread(self._trees)
        sound = [name for name in fleets if self._damaged_until.get(name, 0) <= time.monotonic()]
        try:
            await self._tick(sound)
        except LedgerUnavailableError:
            raise
        except Exception:
            await self._set_aside_damaged(sound)
        if fleets and all(self._damaged_until.get(name, 0) > time.monotonic() for name in fleets):
            raise LedgerError("no fleet can be written")
        # A tick seldom writes, so it succeeds on a full disk.
        if self._failure and time.monotonic() - self._failure[0] < self._limits.unhealthy_seconds:
            raise LedgerUnavailableError(self._failure[1])

    @property
    def damaged(self) -> set[str]:
        return set(self._damaged_until)

    async def _tick(self, fleets: list[str]) -> None:
        await self._queue(lambda: Tick(fleets), events=0)

    async def _set_aside_damaged(self, fleets: list[str]) -> None:
        await self._tick([])  # If this fails too, the fault is the whole ledger's.
        for fleet in fleets:
            try:
                await self._tick([fleet])
            except LedgerUnavailableError:
                raise
            except Exception as error:
                self._damaged_until[fleet] = time.monotonic() + _DAMAGED_SECONDS
                unforeseen = not isinstance(error, LedgerError)
                _log.error("cannot keep time in fleet %s: %s", fleet, error, exc_info=unforeseen)

    def close(self) -> None:
        self._intake.shutdown(cancel_futures=True)
        super().close()

    async def _submit(
        self, events: Sequence[RawEvent], sender: Sender, policy: Policy
    ) -> list[Receipt]:
        slices = [events[at : at + _SLICE_EVENTS] for at in range(0, len(events), _SLICE_EVENTS)]
        receipts: list[Receipt] = []
        if sum(map(len, events)) <= SMALL_BYTES:
            for part in slices:
                admit = partial(self._writer.admit, part, sender, policy)
                receipts += await self._record(admit, len(part))
            return receipts
        ahead = self._admit_ahead(slices, sender, policy)
        try:
            for part in slices:
                admitted = await asyncio.wrap_future(self._intake.submit(next, ahead))
                receipts += await self._record(partial(_itself, admitted), len(part))
        except BaseException:
            self._writer.intake.forget_waiting()
            raise
        return receipts

    def _admit_ahead(
        self, slices: list[Sequence[RawEvent]], sender: Sender, policy: Policy
    ) -> Iterator[Request]:
        """For the intake thread, which parses and scrubs, or waits, while commits go on."""
        started: deque[Admission] = deque()
        for part in slices:
            started.append(self._writer.intake.start(part, sender, policy))
            if len(started) > _SLICES_AHEAD:
                yield started.popleft()()
        while started:
            yield started.popleft()()

    async def _record(self, request: Callable[[], Request], events: int) -> list[Receipt]:
        try:
            receipts: list[Receipt] = await self._queue(request, events)
        except LedgerUnavailableError as error:
            self._failure = time.monotonic(), str(error)
            raise
        for fleet in {receipt.fleet for receipt in receipts if receipt.status == "recorded"}:
            self._failure = None
            self._damaged_until.pop(str(fleet), None)
        return receipts

    async def _status(self, fleet: str, run: str) -> dict[str, Any] | None:
        status: dict[str, Any] | None = await self._queue(lambda: StatusQuery(fleet, run))
        return status

    def _queue(self, request: Callable[[], Request], events: int = 1) -> asyncio.Future[Any]:
        job = _Job(request, events, asyncio.get_running_loop().create_future())
        self._jobs.append(job)
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return job.answer

    async def _drain(self) -> None:
        while self._jobs:
            group, events = [], 0
            while self._jobs and events < _COMMIT_EVENTS:
                group.append(self._jobs.popleft())
                events += group[-1].events
            outcomes = await asyncio.wrap_future(self._threads.submit(self._commit, group))
            for job, outcome in zip(group, outcomes, strict=True):
                if job.answer.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    job.answer.set_exception(outcome)
                else:
                    job.answer.set_result(outcome)

    def _commit(self, group: list[_Job]) -> list[Any]:
        """Each job's result or error, once it is durable."""
        try:
            results = self._writer.commit([job.request() for job in group])
        except Exception as error:
            if len(group) == 1 or isinstance(error, LedgerUnavailableError):
                return [error] * len(group)
            # One request's fault must not become its neighbours'.
            return [outcome for job in group for outcome in self._commit([job])]
        if sharing := sum(job.events > 0 for job in group):
            self._metrics.commits.observe(sharing)
        return results


def _itself(request: Request) -> Request:
    return request


def writes_for(ledger: Connection, metrics: Metrics, limits: Limits) -> Writes:
    if isinstance(ledger, FolderLedger):
        return FolderWrites(ledger, metrics, limits)
    return Writes(ledger, metrics, limits)
