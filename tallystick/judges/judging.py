"""Puts a docket's runs to a judge, several at a time, with time-outs, retries and a budget."""

import asyncio
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

from tallystick.judges.budget import Budget
from tallystick.judges.docket import Case, Docket
from tallystick.judges.judge import (
    Answer,
    Cost,
    Judge,
    JudgeError,
    JudgeUnavailableError,
)
from tallystick.ledger.errors import LedgerUnavailableError, TallystickError, UsageError
from tallystick.streams.client.connection import Progress
from tallystick.streams.client.retrying import backoff, retried

T = TypeVar("T")

FIRST_PAUSE_SECONDS = 1.0
POLL_SECONDS = 2.0
_LONGEST_PAUSE_SECONDS = 60.0
_LEDGER_RETRIES = 8
_HOPELESS_RUNS = 5
"""After failing on so many runs in a row, the judge is taken to be broken."""


@dataclass(frozen=True, slots=True)
class Limits:
    jobs: int
    retries: int
    seconds: float
    usd: float | None = None
    runs: int | None = None


@dataclass(slots=True)
class Outcome:
    """What one sitting came to."""

    opinions: int = 0
    failed: int = 0
    """Runs on which every try failed."""
    passed_over: int = 0
    """Runs that had used up their tries before."""
    waiting: int = 0
    usd: float = 0.0
    unpriced_calls: int = 0
    out_of_budget: bool = False
    error: str | None = None


@dataclass(slots=True)
class Judging:
    docket: Docket
    judge: Judge
    limits: Limits
    stop: threading.Event
    """Once it is set no call starts. Those in flight, which are paid for, are recorded."""
    warn: Callable[[str], None]
    follow: bool = False
    _outcome: Outcome = field(default_factory=Outcome)
    _budget: Budget = field(default_factory=lambda: Budget(math.inf))
    _ledger_thread: ThreadPoolExecutor = field(default_factory=lambda: ThreadPoolExecutor(1))
    _queue: deque[Case] = field(default_factory=deque)
    _in_hand: set[tuple[str, str]] = field(default_factory=set)
    _finished: set[tuple[str, str]] = field(default_factory=set)
    """The runs answered since the ledger was last read, which that reading may not show."""
    _taken: int = 0
    _failed_in_a_row: int = 0

    def run(self, progress: Progress) -> Outcome:
        with self._ledger_thread:
            asyncio.run(self._run(progress))
        return self._outcome

    async def _run(self, progress: Progress) -> None:
        try:
            if self.limits.usd is not None:
                await self._open_budget(self.limits.usd)
            await self._refill()
            total = min(len(self._queue), self.limits.runs or len(self._queue))
            with progress("Judging", None if self.follow else total) as advance:
                workers = [self._work(advance) for _ in range(self.limits.jobs)]
                await asyncio.gather(*workers, self._watch())
        finally:
            await self.judge.close()
        self._outcome.waiting = len(self._queue) + len(self._in_hand)

    async def _open_budget(self, limit: float) -> None:
        if (most := self.judge.most_usd(None)) is None:
            raise UsageError("--budget needs a price: give --cost, or --prices for a model")
        usd, unpriced = await self._on_ledger(self.docket.spent)
        self._budget = Budget(limit, usd + unpriced * most)

    @property
    def _stopping(self) -> bool:
        return self.stop.is_set() or self._outcome.out_of_budget or self._outcome.error is not None

    @property
    def _may_take(self) -> bool:
        return not self._stopping and self._taken != self.limits.runs

    async def _refill(self) -> None:
        self._finished.clear()
        cases = await self._on_ledger(self.docket.waiting)
        taken = self._in_hand | self._finished
        untried = [case for case in cases if case.failures <= self.limits.retries]
        self._outcome.passed_over = max(0, len(cases) - len(untried) - self._outcome.failed)
        self._queue = deque(case for case in untried if case[:2] not in taken)

    async def _watch(self) -> None:
        while self.follow and self._may_take:
            await self._pause(POLL_SECONDS)
            try:
                await self._refill()
            except LedgerUnavailableError as error:
                self.warn(f"waiting for the ledger: {error}")
            except TallystickError as error:
                self._outcome.error = str(error)

    async def _work(self, advance: Callable[[int], None]) -> None:
        while self._may_take and (self._queue or self.follow):
            if not self._queue:
                await self._pause(POLL_SECONDS / 10)
                continue
            case = self._queue.popleft()
            self._in_hand.add(case[:2])
            self._taken += 1
            try:
                if await self._hear(case):
                    self._in_hand.remove(case[:2])
                    self._finished.add(case[:2])
                    advance(1)
            except TallystickError as error:
                self._outcome.error = str(error)

    async def _hear(self, case: Case) -> bool:
        """Asks until the run has an opinion or no tries are left. False if it was stopped first."""
        material = await self._on_ledger(lambda: self.docket.material(case))
        question, outcome = self.judge.question(case.fleet, case.run, material), self._outcome
        pauses = backoff(FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)
        for tries_left in reversed(range(self.limits.retries + 1 - case.failures)):
            if (answer := await self._ask_once_available(question)) is None:
                return False
            outcome.usd += answer.cost.usd or 0
            outcome.unpriced_calls += answer.cost.pricing == "unknown"
            await self._record(case, answer)
            if answer.score is not None:
                outcome.opinions += 1
                self._failed_in_a_row = 0
                return True
            if tries_left:
                await self._pause(next(pauses))
            else:
                self.warn(f"no opinion on {case.run} in {case.fleet}: {answer.reason}")
        outcome.failed += 1
        self._failed_in_a_row += 1
        if self._failed_in_a_row >= _HOPELESS_RUNS:
            outcome.error = f"the judge failed on {_HOPELESS_RUNS} runs in a row"
        return True

    async def _record(self, case: Case, answer: Answer) -> None:
        event = self.docket.event(case, answer)
        pauses = backoff(FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)

        def note(error: Exception) -> None:
            self.warn(f"waiting for the ledger: {error}")
            if self.stop.is_set():
                raise error

        tries = islice(pauses, None if self.follow else _LEDGER_RETRIES)
        await self._on_ledger(
            lambda: retried(lambda: self.docket.record(event), tries, on_error=note)
        )

    async def _ask_once_available(self, question: str) -> Answer | None:
        """An outage is no run's fault: it uses none of its tries, and following outlasts it."""
        for outages, pause in enumerate(backoff(FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS)):
            try:
                return await self._ask(question)
            except JudgeUnavailableError as error:
                if not self.follow and outages >= self.limits.retries:
                    raise JudgeError(f"the judge is not available: {error}") from None
                if self.follow and not outages:
                    self.warn(f"waiting for the judge: {error}")
                await self._pause(max(pause, min(error.retry_after, 10 * _LONGEST_PAUSE_SECONDS)))
        return None

    async def _ask(self, question: str) -> Answer | None:
        """One call. None if judging has stopped, or the budget has no room for it."""
        most = self.judge.most_usd(question)
        if self._stopping:
            return None
        if not await self._budget.reserve(most or 0):
            self._outcome.out_of_budget = True
            return None
        answer = None
        try:
            if not self._stopping:
                answer = await asyncio.wait_for(self.judge.ask(question), self.limits.seconds)
        except TimeoutError:
            cost = self.judge.unanswered_cost()
            answer = Answer(None, f"no answer in {self.limits.seconds:g} s", cost)
        finally:
            self._budget.settle(most or 0, answer.cost if answer else Cost())
        return answer

    async def _pause(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while not self._stopping and (left := until - time.monotonic()) > 0:
            await asyncio.sleep(min(left, 0.2))

    async def _on_ledger(self, call: Callable[[], T]) -> T:
        """In a thread, so that a slow ledger makes no call time out."""
        return await asyncio.get_running_loop().run_in_executor(self._ledger_thread, call)
