"""The checks and forks that the governor asks for. They run beside the supervisor's loop."""

import textwrap
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

from tallystick.ledger.errors import InputError
from tallystick.ledger.files import write_durably
from tallystick.supervisor.agreement import Agreement
from tallystick.supervisor.context import RunContext
from tallystick.supervisor.forks import Fork
from tallystick.supervisor.jobs import CancelledError, Wake
from tallystick.supervisor.outcomes import Outcome, check_events, describe
from tallystick.supervisor.recorder import Json, Recorder
from tallystick.supervisor.state import ForkState
from tallystick.supervisor.watcher import Checkpoint, JobWatcher


class DirectiveRunner:
    """Runs check and fork directives in threads."""

    def __init__(
        self, context: RunContext, recorder: Recorder, watcher: JobWatcher, wake: Wake
    ) -> None:
        self._context, self._recorder, self._watcher, self._wake = context, recorder, watcher, wake
        self._threads = ThreadPoolExecutor(max_workers=4)
        self._cancelled = False
        self._checker = context.checker(watcher.checkpoints["c0"], lambda: self._cancelled)
        self._check: Future[Any] | None = None
        self._forks: dict[str, tuple[Fork, Future[None]]] = {}
        self._latest: dict[str, Outcome] = {}
        """The latest outcome of each suite."""
        context.state.findings_file.touch(mode=0o600)

    @property
    def faults(self) -> list[str]:
        return [str(outcome) for outcome in self._latest.values() if outcome.fault]

    @property
    def has_gaps(self) -> bool:
        return any(outcome.gaps for outcome in self._latest.values())

    def excuse_findings(self) -> None:
        self._checker.excuse()

    @property
    def checking(self) -> bool:
        return self._check is not None

    @property
    def busy(self) -> bool:
        return self.checking or bool(self._forks)

    def collect(self) -> None:
        """Forgets what has ended, and raises what went wrong in it."""
        if self._check is not None and self._check.done():
            check, self._check = self._check, None
            with suppress(CancelledError):
                check.result()
        for name, (_, future) in list(self._forks.items()):
            if future.done():
                del self._forks[name]
                future.result()

    def check(self, directive: Json, checkpoint: Checkpoint) -> None:
        ended = self._context.state.phase == "deliver"
        self._check = self._threads.submit(self._run_check, directive, checkpoint, ended=ended)
        self._check.add_done_callback(lambda _: self._wake())

    def _run_check(self, directive: Json, checkpoint: Checkpoint, *, ended: bool) -> None:
        recorder, trigger = self._recorder, directive["trigger"]
        suites, base = self._suites(directive), self._watcher.checkpoints["c0"]
        seconds, last = directive.get("probe_seconds", 0), trigger == "final"
        paths = directive.get("paths") or list(self._context.store.edits(base, checkpoint.commit))
        known = last and self._watcher.host.take_outcomes(checkpoint.commit, suites, seconds)
        unfinished = not last and not ended
        try:
            outcomes = known or self._checker.check(
                checkpoint.commit, suites, paths, seconds, last=last, unfinished=unfinished
            )
        finally:
            self._checker.charge(recorder)
        if outcomes:
            recorder.say(f"{trigger} check of {checkpoint.name}: {', '.join(map(str, outcomes))}")
        for outcome in outcomes:
            if outcome.details and (last or outcome.fault):
                recorder.say(f"{outcome.suite}:\n{textwrap.indent(outcome.details, '  ')}")
        self._latest |= {outcome.suite: outcome for outcome in outcomes}
        findings = describe(self._latest.values())
        write_durably(self._context.state.findings_file, findings.encode(), mode=0o600)
        events = check_events(recorder, outcomes, checkpoint.name, directive["seq"])
        done = recorder.event("directive.acknowledged", directive=directive["seq"], status="done")
        recorder.send([*events, done])

    def _suites(self, directive: Json) -> list[str]:
        """Once the command has ended, only the final check judges the result by its findings."""
        context = self._context
        asked = dict.fromkeys([*directive["suites"], *context.unasked_suites])
        suites = [suite for suite in asked if suite in context.suites]
        if context.state.phase == "deliver" and directive["trigger"] != "final":
            return [suite for suite in suites if context.policy.suites[suite].command]
        return suites

    def accept_fork(self, directive: Json) -> None:
        """Saves a fork's directive until the fork has run.

        Kept in our own memory, because the directive closes as soon as the fork begins.
        """
        self._context.state.branches.setdefault(directive["branch"], ForkState(directive=directive))
        self._context.state.save()

    @property
    def waiting_forks(self) -> dict[str, ForkState]:
        branches = self._context.state.branches.items()
        return {name: b for name, b in branches if not b.over and name not in self._forks}

    def start_forks(self, paused_at: Checkpoint) -> None:
        seconds = max(b.directive.get("probe_seconds", 0) for b in self.waiting_forks.values())
        base = self._watcher.checkpoints["c0"] if self._context.refactor else None
        agreement = Agreement(paused_at.commit, base, seconds, self._recorder.say)
        parents = self._threads.submit(self._fingerprint, paused_at)
        self._check = parents
        parents.add_done_callback(lambda _: self._wake())
        for name, branch in self.waiting_forks.items():
            checkpoints = dict(self._watcher.checkpoints)
            fork = Fork(
                self._context, self._recorder, branch, checkpoints, agreement, parents.result
            )
            future = self._threads.submit(fork.run)
            future.add_done_callback(lambda _: self._wake())
            self._forks[name] = fork, future

    def _fingerprint(self, checkpoint: Checkpoint) -> str | None:
        try:
            return self._checker.fingerprint(checkpoint.commit)
        except (InputError, CancelledError):
            return None  # Unfinished work may not run at all. It then matches no fork.
        finally:
            self._checker.charge(self._recorder)

    def end_round(self) -> None:
        """Cancels the forks.

        The run has been resumed or halted, so no fork is wanted, started or not.
        """
        if self._forks or self.waiting_forks:
            self.cancel()
            self.collect()
            for branch in self._context.state.branches.values():
                branch.over = True
            self._context.state.save()

    def cancel(self) -> None:
        self._cancelled = True
        for fork, _ in self._forks.values():
            fork.cancel()
        wait([future for _, future in self._forks.values()])
        wait([self._check] if self._check else [])
        self._cancelled = False

    def close(self) -> None:
        self.cancel()
        self._threads.shutdown()
        self._checker.close()
