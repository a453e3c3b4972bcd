"""The checks and forks that the governor asks for. They run beside the supervisor's loop."""

from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

from tallystick.ledger.errors import InputError
from tallystick.supervisor.checks import check_events
from tallystick.supervisor.context import RunContext
from tallystick.supervisor.forks import Fork
from tallystick.supervisor.jobs import CancelledError, Wake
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
        self.faults: list[str] = []
        """What the latest check found wrong."""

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
        self._check = self._threads.submit(self._run_check, directive, checkpoint)
        self._check.add_done_callback(lambda _: self._wake())

    def _run_check(self, directive: Json, checkpoint: Checkpoint) -> None:
        recorder, trigger = self._recorder, directive["trigger"]
        suites = [suite for suite in directive["suites"] if suite in self._context.suites]
        base = self._watcher.checkpoints["c0"]
        paths = directive.get("paths") or list(self._context.store.edits(base, checkpoint.commit))
        try:
            outcomes = self._checker.check(
                checkpoint.commit, suites, paths, last=trigger == "final"
            )
        finally:
            self._checker.charge(recorder)
        recorder.say(f"{trigger} check of {checkpoint.name}: {', '.join(map(str, outcomes))}")
        self.faults = [str(outcome) for outcome in outcomes if outcome.fault]
        events = check_events(recorder, outcomes, checkpoint.name, directive["seq"])
        done = recorder.event("directive.acknowledged", directive=directive["seq"], status="done")
        recorder.send([*events, done])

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
        parents = self._threads.submit(self._behaviour, paused_at)
        self._check = parents
        parents.add_done_callback(lambda _: self._wake())
        for name, branch in self.waiting_forks.items():
            checkpoints = dict(self._watcher.checkpoints)
            fork = Fork(self._context, self._recorder, branch, checkpoints, parents.result)
            future = self._threads.submit(fork.run)
            future.add_done_callback(lambda _: self._wake())
            self._forks[name] = fork, future

    def _behaviour(self, checkpoint: Checkpoint) -> str | None:
        try:
            return self._checker.behaviour(checkpoint.commit)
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
