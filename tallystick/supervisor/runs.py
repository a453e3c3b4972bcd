"""Opens a run, or picks up the one that the same command left, and sees it to its end."""

import os
import secrets
import shlex
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from tallystick.governor.policy.file import policy_tables
from tallystick.governor.policy.settings import Policy
from tallystick.ledger.errors import UsageError
from tallystick.render.text import printable
from tallystick.streams.client.connection import Connection
from tallystick.streams.home import home
from tallystick.supervisor.context import Assignment, Context, paths_outside, refs_of
from tallystick.supervisor.git import Repository
from tallystick.supervisor.jobs import Launcher
from tallystick.supervisor.memory import Memory, digest, make_scratch, slug
from tallystick.supervisor.recorder import Interruption, Recorder, storable
from tallystick.supervisor.store import Store
from tallystick.supervisor.supervisor import Result, Supervisor
from tallystick.supervisor.worktrees import remove_worktrees


@dataclass(frozen=True, slots=True)
class Station:
    """What the runs of one invocation share."""

    connection: Connection
    location: str
    fleet: str
    sender: str
    policy: Policy
    sets_policy: bool
    interruption: Interruption = field(default_factory=Interruption)

    @property
    def ledger_folder(self) -> Path | None:
        return None if "://" in self.location else Path(self.location).expanduser()

    @property
    def folders(self) -> list[Path]:
        """Ours, and so no part of any run's work."""
        return [home(), self.ledger_folder] if self.ledger_folder else [home()]

    def recorder(self, run: str, say: Callable[[str], None]) -> Recorder:
        return Recorder(self.connection, self.sender, self.fleet, run, say, self.interruption)


@contextmanager
def catching_signals(interruption: Interruption) -> Iterator[None]:
    """A signal that was ignored, as under nohup, stays ignored."""

    def note(number: int, _: object) -> None:
        interruption.signal = interruption.signal or number

    numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    earlier = {n: signal.signal(n, note) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def check_tag(repository: Repository, policy: Policy, tag: str | None) -> None:
    if tag is None:
        return
    if repository.find(f"refs/tags/{tag}^{{commit}}") is None:
        raise UsageError(f"{repository.root} has no tag {tag}")
    if not policy.tiers.enabled:
        raise UsageError("a tag pins a run at tier 2, which needs [tiers] enabled in the policy")


def supervise(
    station: Station,
    assignment: Assignment,
    launch_in: Callable[[Path], Launcher],
    say: Callable[[str], None],
) -> Result:
    """`launch_in` makes the job's launcher, given a private folder."""
    repository = Repository.containing(assignment.folder)
    outside = paths_outside(repository, station.policy.supervisor, station.folders)
    recorder = station.recorder("", say)
    where = station.ledger_folder.resolve() if station.ledger_folder else station.location
    key = digest(where, station.fleet, assignment.folder, list(assignment.command), assignment.run)
    memory = _pick_up(repository, key, recorder) or _open(repository, key, recorder, assignment)
    recorder = replace(recorder, run=memory.run)
    try:
        for folder in map(Path.resolve, station.folders):
            if folder.is_relative_to(repository.root) and folder.is_dir():
                repository.shield_from_clean(folder)
        with Store(repository).in_use() as store:
            context = Context(assignment, store, station.policy, memory, outside)
            result = _announce(station, context, recorder)
            result = result or Supervisor(context, recorder, launch_in(memory.scratch)).supervise()
        remove_worktrees(repository, memory.scratch)
        if result.outcome != "interrupted":
            memory.forget()
        return result
    finally:
        memory.release()


def _pick_up(repository: Repository, key: str, recorder: Recorder) -> Memory | None:
    found = None
    for folder, memory in Memory.all_in(repository.git_dir / "tallystick" / "runs").items():
        if not memory.claim(folder):
            recorder.say(
                f"run {memory.run} works in this tree too: each will see the other's edits"
            )
        elif memory.key != key or found is not None:
            memory.release()
        elif _is_open(memory, replace(recorder, run=memory.run)):
            found = memory
        else:
            _abandon(repository, memory)
    if found is not None:
        recorder.say(f"picking up run {found.run}")
        if not (found.scratch.is_dir() and found.scratch.stat().st_uid == os.getuid()):
            found.scratch = make_scratch()
    return found


def _is_open(memory: Memory, recorder: Recorder) -> bool:
    """A run that was halted meanwhile is picked up only to end its job and record what it left."""
    status = recorder.known()
    if status is None:
        return False
    if status["state"] == "halted":
        return bool(status["directives"]) and not memory.terminated
    return bool(status["state"] != "finished" or memory.terminated)


def _abandon(repository: Repository, memory: Memory) -> None:
    remove_worktrees(repository, memory.scratch)
    memory.forget()
    memory.release()


def _open(repository: Repository, key: str, recorder: Recorder, assignment: Assignment) -> Memory:
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    run = assignment.run or f"run-{stamp}-{secrets.token_hex(2)}"
    if assignment.run and (replace(recorder, run=run).known() or repository.refs(refs_of(run))):
        raise UsageError(f"there is already a run named {run}; give this one another name")
    memory = Memory(key=key, run=run, scratch=make_scratch())
    if not memory.claim(repository.git_dir / "tallystick" / "runs" / slug(run)):
        raise UsageError(f"another supervisor is starting run {run}")
    memory.save()
    recorder.say(f"run {run} of fleet {recorder.fleet}")
    return memory


def _announce(station: Station, context: Context, recorder: Recorder) -> Result | None:
    """Records the start. Gives a result only if the run may not begin."""
    assignment, memory = context.assignment, context.memory
    pinned = {"git_tag": assignment.git_tag} if assignment.git_tag else {}
    started = recorder.event(
        "run.started",
        agent=assignment.agent or printable(Path(assignment.command[0]).name),
        task=assignment.task or storable(shlex.join(assignment.command)),
        tier=2 if pinned else None,
        tags={**assignment.labels, **pinned} or None,
    )
    recorder.send([started], policy_tables(station.policy) if station.sets_policy else None)
    memory.terminated = False
    memory.save()
    if pinned and recorder.status()["tier"] != 2 and not memory.progress.attempts:
        reason = f"agent {started['agent']} has not earned tier 2, which a run on a tag needs"
        recorder.record("run.finished", outcome="halted", summary=reason)
        return Result(memory.run, "halted", reason)
    return None
