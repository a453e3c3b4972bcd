"""Watches one job in one working tree: its events, files, checkpoints and use of the machine."""

import threading
import time
from collections.abc import Collection, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from tallystick.git import GitError
from tallystick.sdk.supervised import GAVE_UP
from tallystick.supervisor.agent_host import AgentHost
from tallystick.supervisor.context import RunContext
from tallystick.supervisor.git import Repository
from tallystick.supervisor.job_endpoint import JobEndpoint
from tallystick.supervisor.jobs import Job, JobExit, Launcher, LocalLauncher, Usage, Wake
from tallystick.supervisor.outputs import adopt_outputs
from tallystick.supervisor.recorder import Json, Recorder, storable
from tallystick.supervisor.snapshots import Snapshots
from tallystick.supervisor.state import JobProgress, slug
from tallystick.supervisor.store import Snapshot
from tallystick.supervisor.workplaces import Workplace

_SCAN_SECONDS = 0.005
"""A look at the files that takes longer than this stretches the time to the next."""
_PATHS_IN_AN_EVENT = 5000
_QUIET_SECONDS = 0.2
_MOST_SETTLING_SECONDS = 2.0


@dataclass(frozen=True, slots=True)
class Checkpoint:
    name: str
    commit: str


class JobWatcher:
    """Records a job's changes and usage, and takes its checkpoints.

    The endpoint's threads and the owner's loop take turns under `lock`.
    """

    def __init__(
        self,
        context: RunContext,
        recorder: Recorder,
        repository: Repository,
        progress: JobProgress,
        branch: str | None,
        wake: Wake,
        origin: str | None = None,
    ) -> None:
        """`origin` is the checkpoint that the tree was made from, if it is a fork's."""
        self._context, self._recorder, self._progress = context, recorder, progress
        self._settings, self._repository, self._wake = context.settings, repository, wake
        self._is_fork, label = branch is not None, branch or "run"
        self.refs = context.refs if branch is None else f"{context.refs}/{branch}"
        self.lock = threading.RLock()
        self.job: Job | None = None
        self._speed: float | None = None
        self._began = self._saved_at = self._charged_at = self._reported_at = time.monotonic()
        self._next_scan, self._steps, self._peak_bytes = 0.0, 0, 0
        self._claimed: set[str] | None = None
        """Writes that the job reported and we have yet to see. None if it reports no action."""
        self._unreported: dict[str, int] = {}
        """The lines changed in each file that no event names yet."""
        self._reported: Collection[str] = ()
        self._boundaries: dict[int, Checkpoint] = {}

        folder, outside = context.state.folder, context.outside
        taken = repository.refs(self.refs)
        self.checkpoints = {f"c{n}": taken[f"c{n}"] for n in range(len(taken)) if f"c{n}" in taken}
        start = self.latest.commit if self.checkpoints else origin
        store, index = context.store, folder / f"{label}.index"
        self._files = Snapshots(
            store, repository, index, self._settings, outside, recorder.say, start
        )
        reported = None
        if self.checkpoints:
            self._saved = store.snapshot(self.latest.commit)
            if progress.reported_tree:
                reported = store.objects.find(f"{progress.reported_tree}^{{tree}}")
        else:
            self._files.take()
            progress.reported_tree = self._files.tree
            self._commit(self._files.current(), repository.find("HEAD"))
        self._seen = reported or self._files.tree
        events, address = folder / f"{label}.jsonl", context.state.scratch / f"{label}.sock"
        self.host = AgentHost(context, recorder, label, events, lambda: astuple(self.checkpoint()))
        self.endpoint = JobEndpoint(
            recorder,
            events,
            address,
            context.policy.suites,
            self.lock,
            self._on_events,
            self.host.feedback,
        )

    @property
    def latest(self) -> Checkpoint:
        return Checkpoint(*next(reversed(self.checkpoints.items())))

    def start(
        self, launcher: Launcher, command: Sequence[str], folder: Path, env: dict[str, str]
    ) -> None:
        progress = self._progress
        if isinstance(launcher, LocalLauncher):  # A hook on another node could not reach us.
            command, env = self.host.hooked(command, folder, env)
        with self.lock:
            progress.attempts, progress.reported_cpu_seconds = progress.attempts + 1, 0.0
            progress.reported_gpu_seconds, progress.gave_up = 0.0, False
            env = env | self.endpoint.environment | {"TALLYSTICK_ATTEMPT": str(progress.attempts)}
            self.job, self._speed = launcher.start(command, folder, env, self._wake), 1.0
            # A look at once could find a first write that the job is about to report itself.
            self._next_scan = time.monotonic() + self._settings.poll_seconds
            progress.job = self.job.handle
            self._context.state.save()

    def attach(self, launcher: Launcher) -> None:
        if self._progress.job is not None:
            self.job = launcher.attach(self._progress.job, self._wake)

    def set_speed(self, speed: float) -> bool:
        with self.lock:
            if self.job is not None and speed != self._speed:
                self._speed = speed if self.job.set_speed(speed) else None
            return self.job is None or self._speed is not None

    def poll(self) -> None:
        """Records what has happened since the last look, as far as it is due."""
        with self.lock:
            self.endpoint.read_file()
            began = time.monotonic()
            if self.job is None:
                return
            if began - self._charged_at >= max(1.0, self._report_interval()):
                self._charge(self.job.usage())
            if began < self._next_scan:
                return
            try:
                self._scan(whole=False)
            except GitError as error:
                self._recorder.say(f"cannot read the files just now: {error}")
            stretch = max(1.0, (time.monotonic() - began) / _SCAN_SECONDS)
            self._next_scan = began + min(60, self._settings.poll_seconds * stretch)
            self._report_changes(at_once=False)
            overdue = began - self._saved_at >= self._settings.checkpoint_minutes * 60
            if overdue or self._steps >= self._settings.checkpoint_steps:
                self.checkpoint()

    def _report_interval(self) -> float:
        """Seconds between reports of the same thing: short while the run is young."""
        return min(60.0, (time.monotonic() - self._began) / 10)

    def _charge(self, used: Usage, least: float = 0.05) -> None:
        """Records the CPU and GPU time used since the last report.

        A job that uses neither is not reported unless it is queued, so a hung one falls silent.
        """
        progress, self._charged_at = self._progress, time.monotonic()
        self._peak_bytes = max(self._peak_bytes, used.memory_bytes or 0)
        cpu = max(0.0, (used.cpu_seconds or 0) - progress.reported_cpu_seconds)
        gpu = max(0.0, (used.gpu_seconds or 0) - progress.reported_gpu_seconds)
        if not (gpu or used.queued) and (used.cpu_seconds is None or cpu < least):
            return
        purpose = "fork" if self._is_fork else "rework" if progress.attempts > 1 else "work"
        self._recorder.spend(purpose, cpu, self._peak_bytes or None, gpu or None)
        progress.reported_cpu_seconds += cpu
        progress.reported_gpu_seconds += gpu
        self._peak_bytes = 0
        self._context.state.save()

    def _scan(self, *, whole: bool, also: Collection[str] = ()) -> None:
        changes = dict.fromkeys(self._files.take(whole=whole, also=also), 0)
        if self._files.tree != self._seen:
            changes |= self._context.store.changes(Snapshot(self._seen), Snapshot(self._files.tree))
            self._seen = self._files.tree
        if changes and not self._unreported and self._claimed is not None:
            self._reported_at = time.monotonic()
        for path, lines in changes.items():
            if path not in also:
                self._unreported[path] = self._unreported.get(path, 0) + lines

    def _report_changes(self, *, at_once: bool, tool: str = "files.changed", **fields: Any) -> None:
        """Reports the changes that the job did not report itself, as one action."""
        if self._claimed:
            for path in self._claimed & self._unreported.keys():
                del self._unreported[path]
                self._claimed.remove(path)
        if not at_once and time.monotonic() - self._reported_at < self._delay():
            return
        changes, self._unreported = self._unreported, {}
        paths = [storable(path) for path in changes]
        events = [
            self._recorder.event(
                "action.done",
                tool=tool,
                paths=paths[start : start + _PATHS_IN_AN_EVENT] or None,
                **({"lines": sum(changes.values())} | fields if start == 0 else {}),
            )
            for start in range(0, len(paths) or bool(fields), _PATHS_IN_AN_EVENT)
        ]
        if events:
            self._recorder.send(events)
            self._reported, self._reported_at, self._steps = (
                changes,
                time.monotonic(),
                self._steps + 1,
            )
        self._progress.reported_tree = self._seen

    def _delay(self) -> float:
        """The seconds to wait before reporting changes.

        A job that reports its actions gets time to do so, and a growing file is one action.
        """
        if all(path in self._reported for path in self._unreported):
            return self._report_interval()
        return 0.0 if self._claimed is None else 2 * self._settings.poll_seconds

    def _on_events(self, events: list[Json], decisions: list[Json], waiting: bool) -> None:
        for event in events:
            if event["type"] == "action.done":
                root = f"{self._repository.root}/"
                written = {path.removeprefix(root) for path in event.get("paths", ())}
                self._claimed, self._steps = (self._claimed or set()) | written, self._steps + 1
            elif event["type"] == "value.observed" and event["name"] == GAVE_UP:
                self._progress.gave_up = bool(event["value"])
                self._context.state.save()
        directives = {
            decision["kind"]: decision["seq"]
            for decision in decisions
            if decision["type"] == "directive.issued"
            and decision["enforced"]
            and decision["run"] == self._recorder.run
        }
        checked = "check" in directives and bool(self._context.policy.suites)
        if directives.keys() & {"pause", "halt"} or (checked and self._settings.hold_for_checks):
            self.set_speed(0)
        # A job that waits for its answer is between two steps, where its files are consistent.
        if waiting and checked:
            self._boundaries = {directives["check"]: self.checkpoint()}
        elif waiting and self._steps >= self._settings.checkpoint_steps:
            self.checkpoint()
        if directives:
            self._wake()

    def checkpoint_for(self, directive: Json) -> Checkpoint:
        """The files to check. A job caught halfway through an edit would fail for no reason."""
        with self.lock:
            if boundary := self._boundaries.get(directive["seq"]):
                return boundary
            deadline = time.monotonic() + _MOST_SETTLING_SECONDS
            while self.job is not None and self._speed and time.monotonic() < deadline:
                before = self._seen
                time.sleep(_QUIET_SECONDS)
                self._scan(whole=False)
                if self._seen == before:
                    break
            return self.checkpoint()

    def has_unsaved_changes(self) -> bool:
        with self.lock:
            self._files.take()
            return self._files.tree != self._saved.tree

    def checkpoint(self, also: Collection[str] = ()) -> Checkpoint:
        with self.lock:
            self._scan(whole=True, also=also)
            self._report_changes(at_once=True)
            self._save()
            return self.latest

    def _save(self) -> None:
        """Takes a checkpoint, if anything has changed. The files as they were last seen."""
        files = self._files.current()
        if files != self._saved:
            self._commit(files, self.latest.commit)
        self._saved_at, self._steps = time.monotonic(), 0

    def _commit(self, files: Snapshot, parent: str | None) -> None:
        name = f"c{len(self.checkpoints)}"
        message = f"Checkpoint {name} of {self._recorder.run}"
        commit = self._files.commit(files, f"{self.refs}/{name}", message, parent)
        self.checkpoints[name], self._saved = commit, files
        if name == "c0" and not self._is_fork:
            Workplace(git_dir=self._repository.common_dir, tree=self._repository.root).remember(
                commit
            )
        self._recorder.record("checkpoint.taken", checkpoint=name, ref=commit)
        self._context.state.save()

    def end_job(self) -> JobExit | None:
        """Stops the job if it still lives, and records all that it left."""
        if self.job is None:
            return None
        ending = self.job.stop()
        self.host.end()
        with self.lock:
            self.job = None
            self.endpoint.read_file(ended=True)
            used = Usage(ending.cpu_seconds, ending.memory_bytes, ending.gpu_seconds)
            self._charge(used, least=0)
            self._scan(whole=True)
            self._report_changes(at_once=True)
            self._claimed = None
            self._report_exit("process.exited", ending)
        return ending

    def record_command(self, tool: str, ending: JobExit, **fields: Any) -> None:
        """Records a command that has ended, with what it changed, and takes a checkpoint."""
        with self.lock:
            self._scan(whole=True)
            self._report_exit(tool, ending, **fields)

    def _report_exit(self, tool: str, ending: JobExit, **fields: Any) -> None:
        self._report_changes(
            at_once=True,
            tool=tool,
            exit_code=ending.exit_code,
            ok=None if ending.code is None else ending.code == 0,
            seconds=ending.seconds,
            output=ending.log if ending.code or fields else None,
            **fields,
        )
        self._save()

    def adopt(self, commit: str, origin: str, outputs: Path) -> Checkpoint:
        """Puts a fork's files in the working tree. Returns the checkpoint of what was there."""
        with self.lock:
            self.checkpoint()
            discarded = self.checkpoint(also=set(self._files.in_the_way(commit)))
            aside = self._repository.state_folder / "replaced" / slug(self._recorder.run)
            self._files.restore(commit, origin, aside / discarded.name)
            adopt_outputs(outputs, self._repository.root, aside / discarded.name)
            self._seen = self._progress.reported_tree = self._files.tree
            self._commit(self._files.current(), commit)
            self._boundaries, self._progress.gave_up = {}, False
            return discarded
