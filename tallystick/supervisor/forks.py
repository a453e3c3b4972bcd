"""One fork: the command again, from a checkpoint, in a worktree of its own and under caps."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from tallystick.governor.policy.globs import PathPatterns
from tallystick.ledger.errors import InputError
from tallystick.supervisor.agreement import Agreement
from tallystick.supervisor.checks import Checker
from tallystick.supervisor.context import RunContext
from tallystick.supervisor.crashes import read_cause
from tallystick.supervisor.git import Repository
from tallystick.supervisor.jobs import CancelledError, JobExit, LocalLauncher
from tallystick.supervisor.named_paths import overlay_written
from tallystick.supervisor.outcomes import check_events
from tallystick.supervisor.outputs import keep_outputs
from tallystick.supervisor.recorder import Recorder
from tallystick.supervisor.relocation import Relocation, redirected
from tallystick.supervisor.snapshots import is_outside
from tallystick.supervisor.state import ForkState, open_log, slug
from tallystick.supervisor.watcher import Checkpoint, JobWatcher
from tallystick.supervisor.worktrees import Worktree, remove_worktrees


class Fork:
    """One more attempt at a paused run's task."""

    def __init__(
        self,
        context: RunContext,
        parent: Recorder,
        branch: ForkState,
        checkpoints: dict[str, str],
        agreement: Agreement,
        parents_fingerprint: Callable[[], str | None],
    ) -> None:
        self._context, self._parent, self._branch = context, parent, branch
        self._agreement, self._parents_fingerprint = agreement, parents_fingerprint
        directive = branch.directive
        self._recorder = parent.of(directive["branch"])
        self._label, self._kind = directive["branch"].rpartition("/")[2], directive["fork_kind"]
        self._base, self._parents_work = checkpoints["c0"], next(reversed(checkpoints.values()))
        good = directive.get("checkpoint")
        origin = good if good in checkpoints and self._kind != "retry" else "c0"
        self._origin = Checkpoint(origin, checkpoints[origin])
        self._folder = context.state.scratch / self._label
        self._woken = threading.Event()
        self._cancelled = False

    def cancel(self) -> None:
        self._cancelled = True
        self._woken.set()

    def run(self) -> None:
        """Runs the command, checks what it left, and records the result.

        Whatever ends the fork, its files stay reachable under the run's refs.
        """
        origin, recorder = self._origin, self._recorder
        recorder.record(
            "run.forked", parent=self._parent.run, checkpoint=origin.name, kind=self._kind
        )
        recorder.say(f"a {self._kind} fork starts from {origin.name}")
        worktree, progress = self._worktree(), self._branch.progress
        watcher = JobWatcher(
            self._context, recorder, worktree, progress, self._label, self._woken.set, origin.commit
        )
        try:
            ending = self._attempt(watcher, worktree)
        finally:
            if watcher.job is not None:
                watcher.job.stop()
            watcher.endpoint.close()
        self._keep_outputs(worktree)
        self._branch.commit, self._branch.completed = watcher.latest.commit, ending.code == 0
        self._context.state.save()
        remove_worktrees(self._context.repository, self._folder)
        try:
            self._conclude(watcher.latest, ending)
        except CancelledError:
            if recorder.status()["state"] != "halted":
                return  # The supervisor is stopping, and the next one takes the fork up again.
            recorder.record("run.finished", outcome="halted")
        self._branch.over = True
        self._context.state.save()

    def _keep_outputs(self, worktree: Repository) -> None:
        context = self._context
        skipped = PathPatterns(context.settings.ignore).matches

        def wanted(path: str) -> bool:
            return not (skipped(path) or is_outside(path, context.outside))

        made_ns = (self._folder / ".git").stat().st_mtime_ns
        kept = context.state.folder / f"{self._label}.outputs"
        keep_outputs(worktree, made_ns, wanted, kept, context.settings.max_file_megabytes * 1e6)

    def _worktree(self) -> Repository:
        if (self._folder / ".git").exists():
            return Repository.containing(self._folder)
        taken = self._context.repository.refs(f"{self._context.refs}/{self._label}")
        latest = taken.get(f"c{len(taken) - 1}", self._origin.commit)
        context = self._context
        worktree = Worktree(context.store, self._folder, context.settings.link, context.environment)
        return worktree.check_out(latest)

    def _attempt(self, watcher: JobWatcher, worktree: Repository) -> JobExit:
        context, settings = self._context, self._context.settings
        if self._branch.completed:
            return JobExit(0)
        root, began = context.repository.root, context.store.time_of(self._base)
        overlay_written(root, worktree.root, context.environment, began)
        env = redirected(context.job_environment, root, worktree.root)
        env["TALLYSTICK_FORK"] = self._kind
        env |= settings.replay_env if self._kind == "replay" else {}
        folder = worktree.root / context.spec.folder.relative_to(root)
        folder.mkdir(parents=True, exist_ok=True)
        relocation = Relocation(root, worktree.root)
        command = [relocation.argument(word) for word in context.spec.command]
        deadline = time.monotonic() + self._branch.directive["max_seconds"]
        with open_log(self._log) as log:
            launcher = LocalLauncher(context.state.scratch, (log.fileno(), log.fileno()))
            watcher.start(launcher, command, folder, env)
        while watcher.job and not watcher.job.ending() and time.monotonic() < deadline:
            watcher.poll()
            with watcher.lock:
                status = self._recorder.status()
                if self._cancelled or status["state"] == "halted":
                    break
                watcher.set_speed(1.0 if status["state"] == "running" else 0.0)
            for directive in status["directives"]:
                self._recorder.acknowledge(directive)
            self._woken.wait(settings.poll_seconds)
            self._woken.clear()
        return watcher.end_job() or JobExit(None)

    @property
    def _log(self) -> Path:
        name = f"{slug(self._parent.run)}.{self._label}.log"
        return self._context.repository.state_folder / "logs" / name

    def _conclude(self, checkpoint: Checkpoint, ending: JobExit) -> None:
        """Judges the fork and records the verdict.

        A fork that met its time limit is judged as far as it got. One that crashed fails.
        """
        recorder, context = self._recorder, self._context
        if self._cancelled:
            raise CancelledError
        result, matches_parent, faults = None, None, []
        if recorder.status()["state"] == "halted":
            faults.append("the governor halted it")
        elif ending.code:
            faults.append(f"its command failed: {read_cause(ending).line}")
        elif self._branch.progress.gave_up:
            faults.append("its command gave up")
        elif self._did_nothing(checkpoint):
            faults.append("its command ended without changing a file, unlike the run's")
        else:
            checker = context.checker(self._base, lambda: self._cancelled)
            try:
                result, matches_parent = self._check(checker, checkpoint, faults)
            finally:
                checker.charge(recorder)
                checker.close()
        extent = "ran to its end" if self._branch.completed else "was stopped at its time limit"
        summary = "; ".join(faults) or f"{extent} and passed"
        recorder.say(f"{summary} ({context.refs}/{self._label}/{checkpoint.name})")
        recorder.record(
            "fork.finished",
            passed=not faults,
            result=result,
            matches_parent=matches_parent,
            checkpoint=checkpoint.name,
            summary={"text": summary, "commit": checkpoint.commit, "log": ending.log},
        )

    def _did_nothing(self, checkpoint: Checkpoint) -> bool:
        """Whether the fork changed nothing although the run did.

        As when the task came on standard input. The base would pass, and undo all the work.
        """
        edits = self._context.store.edits
        return (
            self._branch.completed
            and not edits(self._base, checkpoint.commit)
            and bool(edits(self._base, self._parents_work))
        )

    def _check(
        self, checker: Checker, checkpoint: Checkpoint, faults: list[str]
    ) -> tuple[str | None, bool | None]:
        """Adds to `faults`. Returns the fork's result, and whether the paused run shares it."""
        paths = list(self._context.store.edits(self._base, checkpoint.commit))
        seconds = self._branch.directive.get("probe_seconds", 0)
        outcomes = checker.check(
            checkpoint.commit, self._context.suites, paths, seconds, last=True, fail_fast=True
        )
        self._recorder.send(check_events(self._recorder, outcomes, checkpoint.name))
        faults += [str(outcome) for outcome in outcomes if outcome.fault]
        try:
            fingerprint = checker.fingerprint(checkpoint.commit)
        except InputError as error:
            faults.append(str(error))
            return None, None
        result, alike = fingerprint, True
        if not faults:
            result, alike = self._agreement.place(checker, checkpoint.commit, self._label, result)
        return result, alike and fingerprint == self._parents_fingerprint()
