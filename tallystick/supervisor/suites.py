"""Runs a suite that is a shell command, and reads its report."""

import os
import secrets
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tallystick.governor.policy.supervision import SuiteSettings
from tallystick.ledger.errors import InputError
from tallystick.probes.reports import Case, read_junit, read_printed
from tallystick.probes.tolerance import compare_numbers
from tallystick.render.text import counted
from tallystick.supervisor.jobs import JobExit
from tallystick.supervisor.outcomes import Outcome
from tallystick.supervisor.store import Snapshot
from tallystick.supervisor.workspace import Workspace

_JUNIT = "TALLYSTICK_JUNIT"
_FAILURES_NAMED = 50
_MOST_PATH_BYTES = 100_000
"""Linux starts no program that has a variable of over 128 KiB."""


class SuiteRun(NamedTuple):
    outcome: Outcome
    cases: list[Case]
    timed_out: bool

    def titles(self, status: str) -> Counter[str]:
        return Counter(case.title for case in self.cases if case.status == status)


class CommandSuite:
    """One of the policy's commands. With `refactor`, the run need not mend the base's failures."""

    def __init__(self, name: str, workspace: Workspace, *, refactor: bool) -> None:
        self._name, self._workspace, self._refactor = name, workspace, refactor
        self._settings: SuiteSettings = workspace.policy.suites[name]
        self._junit = workspace.folder.with_suffix(".xml")
        self._at_base: SuiteRun | None = None

    def check(self, commit: str, paths: Sequence[str], *, last: bool) -> SuiteRun:
        """Runs it with the protected files pinned.

        With `last`, the files may be delivered, so they must also pass as they stand. The cases
        are always those of the files as they stand, and empty if those were not run.
        """
        pinned, own = self._workspace.pinned(commit), self._workspace.store.snapshot(commit)
        env = {"TALLYSTICK_PATHS": _listing(paths)}
        first = self._beside_the_base(self._run(commit, pinned, env), commit, env)
        if pinned == own:
            return first
        if first.outcome.fault or not last:
            return first._replace(cases=[])
        second = self._beside_the_base(self._run(commit, own, env), commit, env)
        second.outcome.seconds += first.outcome.seconds
        if second.outcome.fault:
            second.outcome.fault += ", with the run's own version of the protected files"
        return second

    def at_base(self, env: dict[str, str] | None = None) -> SuiteRun:
        if self._at_base is None:
            base = self._workspace.base
            self._at_base = self._run(base, self._workspace.store.snapshot(base), env or {})
        return self._at_base

    def _beside_the_base(self, run: SuiteRun, commit: str, env: dict[str, str]) -> SuiteRun:
        """Says so if a failure is older than the run."""
        outcome = run.outcome
        if not outcome.fault or run.timed_out:
            return run
        if commit == self._workspace.base:
            self._at_base = self._at_base or run._replace(outcome=Outcome("", outcome.fault))
        base = self.at_base(env)
        if not base.outcome.fault:
            return run
        failed = run.titles("failed")
        if failed and not failed <= base.titles("failed"):
            outcome.fault += "; the suite fails at the base too, but not in all of these"
        elif (
            self._refactor
            and failed
            and 0 < base.titles("passed").total() <= run.titles("passed").total()
        ):
            outcome.fault = None
            outcome.gaps += [f"{title}, which already fails at the base" for title in failed]
        else:
            outcome.fault += "; the suite already fails at the base"
        return run

    def _run(self, commit: str, files: Snapshot, env: dict[str, str]) -> SuiteRun:
        suite, workspace = self._settings, self._workspace
        workspace.check_out(commit, files)
        for stale in self._reports():
            stale.unlink()
        env = env | {_JUNIT: str(self._junit), "TALLYSTICK_SEED": str(secrets.randbits(31))}
        ending, printed = workspace.run(str(suite.command), env, suite.timeout_minutes)
        outcome = Outcome(self._name, log=ending.log, seconds=ending.seconds or 0.0)
        cases: list[Case] = []
        try:
            if ending.code is not None:
                reports = self._reports()
                cases = read_junit(reports) if reports else read_printed(printed)
                self._judge_cases(cases, outcome, junit=bool(reports), exited_0=ending.code == 0)
            if ending.code != 0:
                raise InputError(how_it_ended(ending))
            if suite.reference:
                at_base = suite.reference_at == "base"
                workspace.check_out(
                    workspace.base if at_base else commit, None if at_base else files
                )
                self._compare(env, printed, outcome)
        except InputError as error:
            outcome.fault = str(error)
        return SuiteRun(outcome, cases, ending.code is None)

    def _reports(self) -> list[Path]:
        pattern = self._settings.junit
        files = self._workspace.folder.glob(pattern) if pattern else [self._junit]
        return sorted(file for file in files if file.is_file())

    def _judge_cases(
        self, cases: list[Case], outcome: Outcome, *, junit: bool, exited_0: bool
    ) -> None:
        """An exit status of 0 proves nothing against a JUnit report, or without one that is due.

        It does outweigh printed cases, which a passing test may have printed.
        """
        suite = self._settings
        if exited_0 and not junit and (suite.junit or _JUNIT in str(suite.command)):
            raise InputError("it wrote no JUnit XML")
        if not (junit or cases):
            return
        failed = [
            case.title for case in cases if case.status == "failed" and (junit or not exited_0)
        ]
        skipped = sum(case.status == "skipped" for case in cases)
        outcome.tests, outcome.failures = len(cases) - skipped, len(failed)
        outcome.values |= {"skipped": skipped, "failed": failed[:_FAILURES_NAMED]}
        if failed:
            raise InputError(
                f"{len(failed)} of {counted(outcome.tests, 'test')}, first {failed[0]}"
            )
        if exited_0 and junit and not outcome.tests:
            raise InputError("no test ran")

    def _compare(self, env: dict[str, str], printed: str, outcome: Outcome) -> None:
        suite = self._settings
        ending, expected = self._workspace.run(str(suite.reference), env, suite.timeout_minutes)
        outcome.seconds += ending.seconds or 0.0
        if ending.code != 0:
            outcome.log = ending.log
            raise InputError(f"the reference itself failed: {how_it_ended(ending)}")
        outcome.margin, remark = compare_numbers(printed, expected, suite.rtol, suite.atol)
        outcome.values["worst"] = remark
        if outcome.margin > 1:
            raise InputError(remark)


def _listing(paths: Sequence[str]) -> str:
    lines = os.fsencode("".join(f"{path}\n" for path in paths))
    return os.fsdecode(lines[:_MOST_PATH_BYTES].rpartition(b"\n")[0])


def how_it_ended(ending: JobExit) -> str:
    last = ending.log.strip().rpartition("\n")[2][:200]
    return last if ending.code is None else f"exit status {ending.code}" + (last and f": {last}")
