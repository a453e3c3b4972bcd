"""Many jobs under one quota, each a supervised run in a worktree of its own."""

import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tallystick.ledger.errors import TallystickError, UsageError
from tallystick.ledger.files import write_durably
from tallystick.supervisor.context import RunSpec, bare_environment, paths_outside, refs_of
from tallystick.supervisor.git import Repository
from tallystick.supervisor.jobs import Launcher, LocalLauncher
from tallystick.supervisor.plans import Plan, PlannedJob
from tallystick.supervisor.private_copies import share_unchanged
from tallystick.supervisor.relocation import redirected
from tallystick.supervisor.runs import SupervisorOptions, check_tag, supervise
from tallystick.supervisor.scheduler import SchedulerLauncher
from tallystick.supervisor.shared_copies import SharedCopies
from tallystick.supervisor.slurm import SlurmLauncher
from tallystick.supervisor.snapshots import Snapshots
from tallystick.supervisor.state import open_log
from tallystick.supervisor.store import Store
from tallystick.supervisor.supervisor import Result
from tallystick.supervisor.worktrees import Worktree


class Campaign:
    """Runs the jobs of a plan, some at a time."""

    def __init__(
        self,
        options: SupervisorOptions,
        plan: Plan,
        here: Path,
        folder: Path,
        say: Callable[[str], None],
    ) -> None:
        """Jobs start in their worktree's counterpart of `here`. The worktrees go in `folder`."""
        self._options, self._plan, self._folder, self._say = options, plan, folder.resolve(), say
        self._repository = Repository.containing(here)
        self._store = Store(self._repository)
        self._start_in = here.relative_to(self._repository.root)

    def run(self) -> dict[str, Result]:
        """The result of each job, by its name.

        Jobs that ended in an earlier invocation are not run again.
        """
        for job in self._plan.jobs:
            check_tag(self._repository, self._options.policy, job.git_tag)
        with (
            self._claim(),
            self._store.in_use(),
            ThreadPoolExecutor(self._plan.parallel) as threads,
        ):
            base = self._base()
            results = threads.map(lambda job: self._run_job(job, base), self._plan.jobs)
            return dict(zip((job.name for job in self._plan.jobs), results, strict=True))

    @contextmanager
    def _claim(self) -> Iterator[None]:
        ours, name = self._folder / ".campaign", self._plan.name
        if not ours.is_dir():
            if self._folder.exists() and any(self._folder.iterdir()):
                raise UsageError(f"{self._folder} holds other files; choose another with --into")
            if self._options.recorder(self._run_of(self._plan.jobs[0]), self._say).known():
                raise UsageError(f"a campaign named {name} has run before; give it another name")
            (ours / name).mkdir(parents=True)
            self._folder.chmod(0o700)
            (self._folder / ".gitignore").write_text("*\n")
        elif not (ours / name).is_dir():
            raise UsageError(f"{self._folder} is another campaign's; choose another with --into")
        try:
            held = FileLock(ours / name / "lock").acquire(blocking=False)
        except Timeout:
            raise UsageError(f"campaign {name} is already running") from None
        with held:
            yield

    @property
    def _records(self) -> Path:
        return self._folder / ".campaign" / self._plan.name

    def _run_of(self, job: PlannedJob) -> str:
        return f"{self._plan.name}.{job.name}"

    def _base(self) -> str:
        """The commit that the jobs start from.

        Every job starts from the files as they were when the campaign first began.
        """
        repository, settings = self._repository, self._options.policy.supervisor
        record = self._records / "base"
        if not record.exists():
            outside = paths_outside(repository, settings, [*self._options.folders, self._folder])
            files = Snapshots(
                self._store, repository, self._records / "index", settings, outside, self._say
            )
            files.take()
            message = f"Base of campaign {self._plan.name}"
            ref = f"{refs_of(self._plan.name)}/base-{{commit}}"
            commit = files.commit(files.current(), ref, message, repository.find("HEAD"))
            write_durably(record, commit.encode())
        return record.read_text()

    def _run_job(self, job: PlannedJob, base: str) -> Result:
        record = self._records / f"{job.name}.json"
        if record.exists():
            return Result(**json.loads(record.read_bytes()))
        if self._options.interruption.signal:
            return Result(self._run_of(job), "interrupted", "it was not started")

        def say(text: str) -> None:
            self._say(f"{job.name}: {text}")

        try:
            result = self._supervise(job, base, say)
        except TallystickError as error:
            result = Result(self._run_of(job), "interrupted", str(error))
        say(f"{result.outcome}: {result.reason}")
        if result.outcome != "interrupted":
            write_durably(record, json.dumps(result._asdict()).encode())
            self._free_room(job)
        return result

    def _free_room(self, job: PlannedJob) -> None:
        tree = self._folder / job.name / "tree"
        with suppress(TallystickError, OSError):  # The job may have wrecked its worktree.
            if (worktree := Repository.containing(tree)).root == tree:
                share_unchanged(worktree, self._repository.root, SharedCopies(self._repository))

    def _worktree(self, job: PlannedJob, base: str) -> Path:
        folder, ready = self._folder / job.name / "tree", self._records / f"{job.name}.ready"
        if not ready.exists():
            start = f"refs/tags/{job.git_tag}^{{commit}}" if job.git_tag else base
            links = self._options.policy.supervisor.link
            worktree = Worktree(self._store, folder, links, bare_environment(), temporary=False)
            worktree.check_out(self._repository.git("rev-parse", start))
            ready.touch()
        (folder / self._start_in).mkdir(parents=True, exist_ok=True)
        return folder

    def _supervise(self, job: PlannedJob, base: str, say: Callable[[str], None]) -> Result:
        """Supervises one job in its worktree.

        All jobs share one agent, so that the policy's caps on an agent are the quota.
        """
        plan, run = self._plan, self._run_of(job)
        worktree = self._worktree(job, base)
        spec = RunSpec(
            job.command,
            worktree / self._start_in,
            run=run,
            agent=plan.name,
            task=job.task,
            git_tag=job.git_tag,
            resubmit=True,
            env=redirected(bare_environment(), self._repository.root, worktree) | job.env,
            labels={"campaign": plan.name, "job": job.name},
        )
        path = worktree.with_name("job.log")
        with open_log(path) as log:

            def launch_in(scratch: Path) -> AbstractContextManager[Launcher]:
                if plan.scheduler and plan.scheduler.kind == "slurm":
                    options = [*plan.scheduler.options, *job.options]
                    return nullcontext(SlurmLauncher(plan.scheduler, path, run, say, options))
                if plan.scheduler:
                    return nullcontext(SchedulerLauncher(plan.scheduler, path, run, say))
                linger = self._options.policy.supervisor.reattach_minutes * 60
                return LocalLauncher(scratch, (log.fileno(), log.fileno()), linger).ready()

            return supervise(self._options, spec, launch_in, say)
