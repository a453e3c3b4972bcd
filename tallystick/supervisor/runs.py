"""Opens a run, or picks up the one that the same command left, and sees it to its end."""

import os
import secrets
import shlex
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from tallystick.governor.policy.file import policy_tables
from tallystick.governor.policy.settings import Policy
from tallystick.hooks.job import require_hooks
from tallystick.ledger.errors import UsageError
from tallystick.render.text import printable
from tallystick.streams.client.connect import folder_of
from tallystick.streams.client.connection import Connection
from tallystick.streams.home import home
from tallystick.supervisor.context import RunContext, RunSpec, paths_outside, refs_of
from tallystick.supervisor.git import Repository
from tallystick.supervisor.jobs import Launcher
from tallystick.supervisor.recorder import Interruption, Recorder, storable
from tallystick.supervisor.refactoring import missing_checks, with_checks
from tallystick.supervisor.state import SupervisorState, digest, make_scratch, slug
from tallystick.supervisor.store import Store
from tallystick.supervisor.supervisor import Result, Supervisor
from tallystick.supervisor.worktrees import remove_worktrees


@dataclass(frozen=True, slots=True)
class SupervisorOptions:
    """What the runs of one invocation share."""

    connection: Connection
    location: str
    fleet: str
    sender: str
    policy: Policy
    sets_policy: bool
    policy_file: Path | None = None
    interruption: Interruption = field(default_factory=Interruption)

    @property
    def ledger_folder(self) -> Path | None:
        return folder_of(self.location)

    @property
    def folders(self) -> list[Path]:
        """Ours, and so no part of any run's work."""
        return [home(), self.ledger_folder] if self.ledger_folder else [home()]

    def recorder(self, run: str, say: Callable[[str], None]) -> Recorder:
        return Recorder(self.connection, self.sender, self.fleet, run, say, self.interruption)


@contextmanager
def catching_signals(interruption: Interruption) -> Iterator[None]:
    """Notes SIGINT, SIGTERM and SIGHUP in `interruption`.

    A signal that was ignored, as under nohup, stays ignored.
    """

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
    options: SupervisorOptions,
    spec: RunSpec,
    launch_in: Callable[[Path], AbstractContextManager[Launcher]],
    say: Callable[[str], None],
) -> Result:
    """Supervises a command until its run ends or is interrupted.

    `launch_in` makes the job's launcher, given a private folder.
    """
    require_hooks(spec.command, {**os.environ, **spec.env})
    repository = Repository.containing(spec.folder)
    paths_outside(repository, options.policy.supervisor, options.folders)  # It may refuse.
    if spec.refactor and not options.policy.checks.final:
        raise UsageError("--refactor needs the check before delivery: set [checks] final = true")
    recorder = options.recorder("", say)
    where = options.ledger_folder.resolve() if options.ledger_folder else options.location
    key = digest(where, options.fleet, spec.folder, list(spec.command), spec.run)
    state = _pick_up(repository, key, recorder) or _open(repository, key, recorder, spec)
    recorder = replace(recorder, run=state.run)
    try:
        for folder in map(Path.resolve, options.folders):
            if folder.is_relative_to(repository.root) and folder.is_dir():
                repository.shield_from_clean(folder)
        with Store(repository).in_use() as store, launch_in(state.scratch) as launcher:
            context = _context(options, spec, store, state, recorder)
            result = _announce(options, context, recorder)
            result = result or Supervisor(context, recorder, launcher).supervise()
        remove_worktrees(repository, state.scratch)
        if result.outcome != "interrupted":
            state.forget()
        return result
    finally:
        state.release()


def _context(
    options: SupervisorOptions,
    spec: RunSpec,
    store: Store,
    state: SupervisorState,
    recorder: Recorder,
) -> RunContext:
    policy = options.policy
    if spec.refactor and state.added_checks is None:
        state.added_checks = missing_checks(policy, store.repository.root)
    if state.added_checks is not None:
        policy = with_checks(policy, state.added_checks)
        if added := [name for name in policy.suites if name not in options.policy.suites]:
            recorder.say(f"--refactor adds these checks to the policy's: {', '.join(added)}")
        if policy.gate.shadow:
            recorder.say("the fleet is in shadow mode, so --refactor checks and holds nothing")
    only_found = options.policy_file is not None and not options.sets_policy
    known = () if only_found else options.policy.suites
    unasked = [name for name in policy.suites if name not in known]
    outside = paths_outside(store.repository, policy.supervisor, options.folders)
    return RunContext(spec, store, policy, state, unasked, outside)


def _pick_up(repository: Repository, key: str, recorder: Recorder) -> SupervisorState | None:
    found = None
    for folder, state in SupervisorState.all_in(repository.git_dir / "tallystick" / "runs").items():
        if not state.claim(folder):
            recorder.say(f"run {state.run} works in this tree too: each will see the other's edits")
        elif state.key != key or found is not None:
            state.release()
        elif _is_open(state, replace(recorder, run=state.run)):
            found = state
        else:
            _abandon(repository, state)
    if found is not None:
        recorder.say(f"picking up run {found.run}")
        if not (found.scratch.is_dir() and found.scratch.stat().st_uid == os.getuid()):
            found.scratch = make_scratch()
    return found


def _is_open(state: SupervisorState, recorder: Recorder) -> bool:
    """Whether a saved run can be picked up.

    A run that was halted meanwhile is picked up only to end its job and record what it left.
    """
    status = recorder.known()
    if status is None:
        return False
    if status["state"] == "halted":
        return bool(status["directives"]) and not state.terminated
    return bool(status["state"] != "finished" or state.terminated)


def _abandon(repository: Repository, state: SupervisorState) -> None:
    remove_worktrees(repository, state.scratch)
    state.forget()
    state.release()


def _open(repository: Repository, key: str, recorder: Recorder, spec: RunSpec) -> SupervisorState:
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    run = spec.run or f"run-{stamp}-{secrets.token_hex(2)}"
    if spec.run and (replace(recorder, run=run).known() or repository.refs(refs_of(run))):
        raise UsageError(f"there is already a run named {run}; give this one another name")
    state = SupervisorState(key=key, run=run, scratch=make_scratch())
    if not state.claim(repository.git_dir / "tallystick" / "runs" / slug(run)):
        raise UsageError(f"another supervisor is starting run {run}")
    state.save()
    recorder.say(f"run {run} of fleet {recorder.fleet}")
    return state


def _announce(options: SupervisorOptions, context: RunContext, recorder: Recorder) -> Result | None:
    """Records the start. Gives a result only if the run may not begin."""
    spec, state = context.spec, context.state
    pinned = {"git_tag": spec.git_tag} if spec.git_tag else {}
    guards = filter(None, [*options.folders, options.policy_file])
    started = recorder.event(
        "run.started",
        agent=spec.agent or printable(Path(spec.command[0]).name),
        task=spec.task or storable(shlex.join(spec.command)),
        root=storable(str(context.repository.root)),
        guards=[storable(str(path.resolve())) for path in guards],
        tier=2 if pinned else None,
        tags={**spec.labels, **pinned, **({"refactor": True} if context.refactor else {})} or None,
    )
    recorder.send([started], policy_tables(options.policy) if options.sets_policy else None)
    state.terminated = False
    state.save()
    if pinned and recorder.status()["tier"] != 2 and not state.progress.attempts:
        reason = f"agent {started['agent']} has not earned tier 2, which a run on a tag needs"
        recorder.record("run.finished", outcome="halted", summary=reason)
        return Result(state.run, "halted", reason)
    return None
