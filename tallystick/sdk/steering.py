"""Keeps a run in step with the governor: checks, throttling, pauses, forks and halts."""

import contextvars
import dataclasses
import math
import threading
import time
from collections.abc import Callable
from typing import Any

from tallystick.ledger.errors import LedgerUnavailableError, UsageError
from tallystick.sdk.errors import HaltedError, PendingError
from tallystick.sdk.link import Link
from tallystick.sdk.runners import Runner
from tallystick.sdk.spool import log
from tallystick.sdk.types import (
    Check,
    CheckResult,
    Directive,
    ForkResult,
    Json,
    RunOptions,
    Status,
)
from tallystick.sdk.values import plain, recordable, snapshot
from tallystick.streams.client.proposals import gate_answer
from tallystick.streams.client.retrying import backoff

_STATUS_KEEPS_SECONDS = 1.0
_LONGEST_THROTTLE_SECONDS = 30.0
_STATES: dict[str, Any] = {"pause": "paused", "halt": "halted"}

_obeying: contextvars.ContextVar[tuple["Steering", ...]] = contextvars.ContextVar(
    "obeying", default=()
)


class WaitBudget:
    """The time that one call may spend waiting. It polls less and less often."""

    def __init__(self, runner: Runner, run: str, seconds: float) -> None:
        self._runner, self._run = runner, run
        self._deadline = time.monotonic() + seconds
        self._pauses, self._said = backoff(0.05, 2.0, growth=1.3), ""
        self.action: str | None = None

    async def sleep(self, why: str, at_least: float = 0) -> None:
        """Sleeps until the next poll, or raises `PendingError` if the time is up."""
        left = self._deadline - time.monotonic()
        if left <= 0:
            raise PendingError(why, self._run, self.action)
        if why != self._said:
            log.warning("%s; see `tallystick inbox`", why)
        await self._runner.sleep(min(max(next(self._pauses), at_least), left))
        self._said = why


class Steering:
    """One run's status, and the carrying out of its directives."""

    def __init__(
        self,
        link: Link,
        runner: Runner,
        name: str,
        options: RunOptions,
        as_run: Callable[["Steering"], object],
    ) -> None:
        """`as_run` wraps a branch in the kind of run that the user's code expects."""
        self.link, self.runner, self.name, self._options = link, runner, name, options
        self.wait = options.get("wait", math.inf)
        self.status = Status(enforced=link.sender.mode == "live")
        self.failed_final: list[str] = []
        self._as_run = as_run
        self._fresh_until = 0.0
        self._working_since = time.monotonic()
        self._ends_at = math.inf
        self._halt_reason = "the run is halted"
        self._taken: set[object] = set()
        self._lock = threading.Lock()

    def wait_budget(self, seconds: float | None = None) -> WaitBudget:
        return WaitBudget(self.runner, self.name, self.wait if seconds is None else seconds)

    def take(self, what: object) -> bool:
        """True for the first of several threads or tasks that want it."""
        with self._lock:
            first = what not in self._taken
            self._taken.add(what)
            return first

    def give_back(self, what: object) -> None:
        self._taken.discard(what)

    async def record(self, kind: str, /, **fields: Any) -> None:
        event = self.link.event(kind, self.name, fields)
        self._hear(await self.runner.io(lambda: self.link.record([event])))

    async def propose(self, fields: Json, *, insist: bool) -> Json:
        event = self.link.event("action.proposed", self.name, fields)
        decisions = self._hear(await self.runner.io(lambda: self.link.ask([event], insist=insist)))
        answer = gate_answer(decisions)
        if answer["decision"] != "ask" and answer["code"] != "other_arguments":
            requests = {a: r for a, r in self.status.requests.items() if a != fields["action"]}
            self.status = dataclasses.replace(self.status, requests=requests)
        return answer

    def _hear(self, decisions: list[Json]) -> list[Json]:
        """A pause or a halt must hold even if this is the last that the ledger is heard of."""
        for decision in decisions:
            if decision["type"] == "directive.issued" and decision["run"] == self.name:
                self._fresh_until = 0.0
                if decision["enforced"] and (state := _STATES.get(decision["kind"])):
                    self.status = dataclasses.replace(self.status, state=state)
        return decisions

    async def refresh(self) -> bool:
        """False if the ledger is out of reach: the status is then the last that was known."""
        try:
            status = await self.runner.io(lambda: self.link.status(self.name, insist=False))
        except LedgerUnavailableError:
            return False
        self.status = status or self.status
        self._fresh_until = time.monotonic() + _STATUS_KEEPS_SECONDS
        return True

    async def step(self, budget: WaitBudget) -> None:
        """Between two pieces of work."""
        worked = time.monotonic() - self._working_since
        if time.monotonic() >= min(self._fresh_until, self._ends_at) or self.stopped:
            await self.obey()
        if self.link.supervised_run or self.busy:
            return
        while self.status.state == "paused":
            await budget.sleep(f"run {self.name} is paused")
            await self.obey()
        if self.status.speed < 1:
            rest = worked * (1 / self.status.speed - 1)
            await self.runner.sleep(min(rest, _LONGEST_THROTTLE_SECONDS))
        self.back_to_work()

    def back_to_work(self) -> None:
        self._working_since = time.monotonic()

    @property
    def busy(self) -> bool:
        """Whether the caller is itself carrying out one of the run's directives."""
        return self in _obeying.get()

    @property
    def stopped(self) -> bool:
        return self.status.state in ("paused", "halted")

    async def obey(self) -> bool:
        """Carries out the open directives, and says whether there were any."""
        obeyed = False
        while await self.refresh() and (directive := self._next()):
            token = _obeying.set((*_obeying.get(), self))
            try:
                await self._carry_out(directive)
            except BaseException:
                self.give_back(directive.seq)
                raise
            finally:
                _obeying.reset(token)
            obeyed = True
        if self.status.state == "halted":
            raise HaltedError(f"{self.name}: {self._halt_reason}")
        if time.monotonic() >= self._ends_at:
            raise HaltedError(f"{self.name}: the fork's time is up")
        return obeyed

    def _next(self) -> Directive | None:
        if self.link.supervised_run or self.busy:
            return None
        return next((one for one in self.status.directives if self.take(one.seq)), None)

    async def _carry_out(self, directive: Directive) -> None:
        done = directive.kind in ("throttle", "pause", "resume", "halt")
        if directive.kind == "halt":
            self._halt_reason = directive.reason
        elif directive.kind == "check":
            done = await self._check(directive)
        elif directive.kind == "fork" and (fork := self._options.get("fork")):
            await self._fork(directive, fork)
            done = True
        elif directive.kind == "adopt" and (adopt := self._options.get("adopt")):
            await self.runner.user(lambda: adopt(directive))
            self.failed_final = []
            done = True
        await self._acknowledge(directive, "done" if done else "skipped")

    async def _acknowledge(self, directive: Directive, status: str) -> None:
        await self.record("directive.acknowledged", directive=directive.seq, status=status)

    async def _check(self, directive: Directive) -> bool:
        """A suite that the policy does not know by name still runs before delivery."""
        checks = self._options.get("checks", {})
        wanted = [suite for suite in directive.suites if suite in checks]
        suites = wanted if wanted and directive.trigger != "final" else list(checks)
        if suites:
            await self._acknowledge(directive, "started")
        # The directive closes with the last suite that it names, so those go last.
        for suite in sorted(suites, key=wanted.__contains__):
            began = time.monotonic()
            result = await self._run_check(checks[suite], directive)
            await self.report_check(suite, result, directive.seq, time.monotonic() - began)
            if directive.trigger == "final" and not result.passed:
                self.failed_final.append(suite)
        return bool(suites)

    async def _run_check(self, check: Check, directive: Directive) -> CheckResult:
        try:
            result = await self.runner.user(lambda: check(directive))
        except (HaltedError, PendingError, UsageError):
            raise
        except Exception as error:
            return CheckResult(False, output=f"{type(error).__name__}: {error}")
        return as_check_result(result)

    async def report_check(
        self, suite: str, result: CheckResult, directive: int | None, seconds: float | None
    ) -> None:
        fields = {one.name: plain(getattr(result, one.name)) for one in dataclasses.fields(result)}
        fields |= {name: recordable(fields[name]) for name in ("output", "values")}
        if isinstance(fields["margin"], float) and not math.isfinite(fields["margin"]):
            # JSON has no such number, and the verdict must not be lost for it.
            del fields["margin"]
        await self.record("check.done", suite=suite, directive=directive, seconds=seconds, **fields)

    async def _fork(self, directive: Directive, fork: Callable[[Any, Directive], Any]) -> None:
        seconds = directive.max_seconds or math.inf
        options: RunOptions = {"wait": min(self.wait, seconds)}
        branch = Steering(self.link, self.runner, str(directive.branch), options, self._as_run)
        branch._ends_at = time.monotonic() + seconds
        checkpoint = directive.checkpoint or "start"
        await branch.record(
            "run.forked", parent=self.name, checkpoint=checkpoint, kind=directive.fork_kind
        )
        try:
            result = await self.runner.user(lambda: fork(self._as_run(branch), directive))
        except Exception as error:
            result = ForkResult(False, "failed", summary=f"{type(error).__name__}: {error}")
        await branch.record("fork.finished", **snapshot(result))


def as_check_result(given: object) -> CheckResult:
    """A number is refused, since an exit status of 0 would read as a failure."""
    result = plain(given)
    if not isinstance(result, bool | CheckResult):
        raise TypeError(f"a check gives a bool or a CheckResult, not {result!r}")
    return CheckResult(result) if isinstance(result, bool) else result
