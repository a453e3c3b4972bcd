"""Runs the policy's suites on a checkpoint, in a worktree, with the protected files pinned."""

import os
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tallystick.governor.policy.globs import PathPatterns
from tallystick.governor.policy.settings import Policy
from tallystick.governor.policy.supervision import SuiteSettings
from tallystick.ledger.errors import InputError
from tallystick.supervisor.dependencies import redirected
from tallystick.supervisor.jobs import CancelledError, JobExit, run_shell
from tallystick.supervisor.recorder import Json, Recorder
from tallystick.supervisor.results import compare_numbers, read_junit
from tallystick.supervisor.state import digest
from tallystick.supervisor.store import Snapshot, Store
from tallystick.supervisor.worktrees import Worktree, remove_worktrees

_JUNIT = "TALLYSTICK_JUNIT"
_FAILURES_NAMED = 50
_MOST_PATH_BYTES = 100_000
"""Linux starts no program that has a variable of over 128 KiB."""


@dataclass(slots=True)
class Outcome:
    """The result of one suite."""

    suite: str
    fault: str | None = None
    log: str = ""
    seconds: float = 0.0
    margin: float | None = None
    tests: int | None = None
    failures: int | None = None
    values: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        if self.fault:
            return f"{self.suite} failed ({self.fault})"
        margin = "" if self.margin is None else f" (at {self.margin:.0%} of its tolerance)"
        return f"{self.suite} passed{margin}"


class Checker:
    """Runs suites on checkpoints.

    Not for two threads at once: it has one worktree, which it resets before each command.
    """

    def __init__(
        self,
        store: Store,
        policy: Policy,
        base: str,
        scratch: Path,
        env: dict[str, str],
        cancelled: Callable[[], bool],
    ) -> None:
        self._store, self._policy, self._base = store, policy, base
        self._scratch, self._env, self._cancelled = scratch, env, cancelled
        self._protected = PathPatterns(policy.contract.protected).matches
        self._folder = scratch / f"check-{secrets.token_hex(4)}"
        self._worktree = Worktree(store, self._folder, policy.supervisor.link)
        self._cpu_seconds = 0.0

    def check(
        self, commit: str, suites: Sequence[str], paths: Sequence[str] = (), *, last: bool = False
    ) -> list[Outcome]:
        """Runs each suite on a checkpoint.

        With `last`, the files may be delivered, so they must also pass as they stand.
        """
        pinned, own = self._pinned(commit), self._store.snapshot(commit)
        env = {"TALLYSTICK_PATHS": _listing(paths)}
        outcomes = []
        for name in suites:
            outcome = self._judge(name, commit, pinned, env)
            if last and pinned != own and not outcome.fault:
                seconds, outcome = outcome.seconds, self._judge(name, commit, own, env)
                outcome.seconds += seconds
                if outcome.fault:
                    outcome.fault += ", with the run's own version of the protected files"
            outcomes.append(outcome)
        return outcomes

    def behaviour(self, commit: str) -> str:
        """What two attempts must share to agree. Honest attempts differ in their code.

        That is their changes to the protected files, and what the `compare` command prints.
        """
        edits = self._store.edits(self._base, commit)
        contract = {path: entry for path, entry in edits.items() if self._protected(path)}
        printed = None
        if command := self._policy.supervisor.compare:
            self._check_out(commit, self._pinned(commit))
            ending, printed = self._run(command, {}, self._policy.compute.fork_minutes)
            if ending.code != 0:
                raise InputError(f"the compare command failed: {_how(ending)}")
        return digest(contract, printed)[:16]

    def charge(self, recorder: Recorder) -> None:
        cpu_seconds, self._cpu_seconds = self._cpu_seconds, 0.0
        recorder.spend("check", cpu_seconds or None)

    def close(self) -> None:
        remove_worktrees(self._store.repository, self._folder)

    def _pinned(self, commit: str) -> Snapshot:
        store = self._store
        return store.overlay(store.snapshot(commit), store.snapshot(self._base), self._protected)

    def _check_out(self, commit: str, files: Snapshot | None = None) -> None:
        self._worktree.check_out(commit, files, self._protected)

    def _run(self, command: str, env: dict[str, str], minutes: float) -> tuple[JobExit, str]:
        env = redirected(self._env, self._store.repository.root, self._folder) | env
        ending, printed = run_shell(
            command, self._folder, env, self._scratch, minutes, self._cancelled
        )
        self._cpu_seconds += ending.cpu_seconds or 0.0
        if self._cancelled():
            raise CancelledError
        return ending, printed

    def _reports(self, suite: SuiteSettings) -> list[Path]:
        files = self._folder.glob(suite.junit) if suite.junit else [self._junit]
        return sorted(file for file in files if file.is_file())

    @property
    def _junit(self) -> Path:
        return self._folder.with_suffix(".xml")

    def _judge(self, name: str, commit: str, files: Snapshot, env: dict[str, str]) -> Outcome:
        suite = self._policy.suites[name]
        self._check_out(commit, files)
        for stale in self._reports(suite):
            stale.unlink()
        env = env | {_JUNIT: str(self._junit), "TALLYSTICK_SEED": str(secrets.randbits(31))}
        ending, printed = self._run(str(suite.command), env, suite.timeout_minutes)
        outcome = Outcome(name, log=ending.log, seconds=ending.seconds or 0.0)
        try:
            if ending.code is not None:
                self._read_tests(suite, outcome, expected=ending.code == 0)
            if ending.code != 0:
                raise InputError(_how(ending))
            if suite.reference:
                at_base = suite.reference_at == "base"
                self._check_out(self._base if at_base else commit, None if at_base else files)
                self._compare(suite, env, printed, outcome)
        except InputError as error:
            outcome.fault = str(error)
        return outcome

    def _read_tests(self, suite: SuiteSettings, outcome: Outcome, *, expected: bool) -> None:
        """Adds the JUnit report to the outcome.

        An exit status of 0 proves nothing if the tests never ran.
        """
        if not (reports := self._reports(suite)):
            if expected and (suite.junit or _JUNIT in str(suite.command)):
                raise InputError("it wrote no JUnit XML")
            return
        tests = read_junit(reports)
        outcome.tests, outcome.failures = tests.ran, len(tests.failed)
        outcome.values |= {"skipped": tests.skipped, "failed": tests.failed[:_FAILURES_NAMED]}
        if tests.failed:
            raise InputError(f"{len(tests.failed)} of {tests.ran} tests, first {tests.failed[0]}")
        if expected and not tests.ran:
            raise InputError("no test ran")

    def _compare(
        self, suite: SuiteSettings, env: dict[str, str], printed: str, outcome: Outcome
    ) -> None:
        ending, expected = self._run(str(suite.reference), env, suite.timeout_minutes)
        outcome.seconds += ending.seconds or 0.0
        if ending.code != 0:
            outcome.log = ending.log
            raise InputError(f"the reference itself failed: {_how(ending)}")
        outcome.margin, remark = compare_numbers(printed, expected, suite.rtol, suite.atol)
        outcome.values["worst"] = remark
        if outcome.margin > 1:
            raise InputError(remark)


def _listing(paths: Sequence[str]) -> str:
    lines = os.fsencode("".join(f"{path}\n" for path in paths))
    return os.fsdecode(lines[:_MOST_PATH_BYTES].rpartition(b"\n")[0])


def _how(ending: JobExit) -> str:
    last = ending.log.strip().rpartition("\n")[2][:200]
    return last if ending.code is None else f"exit status {ending.code}" + (last and f": {last}")


def check_events(
    recorder: Recorder, outcomes: list[Outcome], checkpoint: str, directive: int | None = None
) -> list[Json]:
    """The `check.done` events for these outcomes.

    Failures go last, so that a pause which they cause finds no older pass to count.
    """
    return [
        recorder.event(
            "check.done",
            suite=outcome.suite,
            passed=not outcome.fault,
            checkpoint=checkpoint,
            directive=directive,
            values=outcome.values or None,
            output=outcome.fault and f"{outcome.fault}\n{outcome.log}",
            margin=outcome.margin,
            tests=outcome.tests,
            failures=outcome.failures,
            seconds=round(outcome.seconds, 3),
        )
        for outcome in sorted(outcomes, key=lambda outcome: bool(outcome.fault))
    ]
