"""Finds the first checkpoint of a run that fails its checks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tallystick.ledger.entry import Entry
from tallystick.ledger.errors import UsageError
from tallystick.ledger.reader import LogReader
from tallystick.supervisor.checks import Checker
from tallystick.supervisor.context import bare_environment, refs_of
from tallystick.supervisor.git import Repository
from tallystick.supervisor.jobs import CancelledError
from tallystick.supervisor.outcomes import Outcome
from tallystick.supervisor.runs import SupervisorOptions
from tallystick.supervisor.state import make_scratch
from tallystick.supervisor.store import Store
from tallystick.supervisor.watcher import Checkpoint
from tallystick.supervisor.workspace import Workspace
from tallystick.supervisor.worktrees import remove_worktrees


@dataclass(slots=True)
class History:
    """A run's checkpoints, as the ledger has them."""

    checkpoints: list[Checkpoint] = field(default_factory=list)
    steps: dict[str, int] = field(default_factory=dict)
    """The actions that the run had taken by each checkpoint."""
    failed: set[str] = field(default_factory=set)
    refactor: bool = False


class Finding(NamedTuple):
    good: Checkpoint | None
    """The checkpoint before the bad one; None if the run began broken."""
    bad: Checkpoint
    faults: list[Outcome]


def bisect(
    options: SupervisorOptions,
    repository: Repository,
    run: str,
    named: Sequence[str],
    say: Callable[[str], None],
) -> dict[str, Any] | None:
    """The first checkpoint that fails the `named` suites, or all of them. None if none does."""
    suites = list(named or options.policy.suites)
    if unknown := [name for name in suites if name not in options.policy.suites]:
        raise UsageError(f"the policy names no suite {unknown[0]!a}")
    if not suites:
        raise UsageError("the policy names no suites; give --check COMMAND or --policy FILE")
    history = _read_history(options.connection.reader(), options.fleet, run, repository)
    try:
        with Store(repository).in_use() as store:
            if finding := _search(options, store, run, history, suites, say):
                return _describe(store, history, finding)
    except CancelledError:
        raise KeyboardInterrupt from None
    say(f"no bad checkpoint: the last one, {history.checkpoints[-1].name}, passes")
    return None


def _read_history(reader: LogReader, fleet: str, run: str, repository: Repository) -> History:
    """A supervisor's checkpoints if the run has any, and otherwise those that its agent took."""
    history, step, taken = History(), 0, []
    for record in reader.records(fleet):
        entry = Entry.decode(record.body)
        if entry.run != run:
            continue
        if entry.type == "action.done" and entry.counted is None:
            step += 1
        elif entry.type == "run.started" and isinstance(tags := entry.data.get("tags"), dict):
            history.refactor |= tags.get("refactor") is True
        elif entry.type == "checkpoint.taken" and "ref" in entry.data:
            taken.append((entry, step))
        elif entry.type == "check.done" and not entry.data["passed"]:
            history.failed.add(entry.data.get("checkpoint", ""))
    refs = repository.refs(refs_of(run))
    for entry, step in [pair for pair in taken if pair[0].role == "supervisor"] or taken:
        name, ref = entry.data["checkpoint"], entry.data["ref"]
        # A redaction gives a checkpoint another commit, under the same ref.
        named = refs.get(name) if entry.role == "supervisor" else None
        commit = named or repository.find(f"{ref}^{{commit}}")
        if commit is None:
            raise UsageError(
                f"checkpoint {name} ({ref}) is not in {repository.root}; bisect where the run "
                "worked, or fetch refs/tallystick/* from there"
            )
        history.checkpoints.append(Checkpoint(name, commit))
        history.steps[name] = step
    if not history.checkpoints:
        raise UsageError(f"fleet {fleet} has no run {run} with checkpoints in git")
    return history


def _search(
    options: SupervisorOptions,
    store: Store,
    run: str,
    history: History,
    suites: list[str],
    say: Callable[[str], None],
) -> Finding | None:
    """Finds the first bad checkpoint, or None if the run passes.

    Records only the cost: old checkpoints failing again must not move a live run's band.
    """
    base, scratch = history.checkpoints[0].commit, make_scratch()
    workspace = Workspace(
        store,
        options.policy,
        base,
        scratch,
        bare_environment(),
        lambda: bool(options.interruption.signal),
    )
    checker = Checker(workspace, refactor=history.refactor, seed=0)
    seconds = options.policy.checks.final_probe_seconds

    def check(checkpoint: Checkpoint) -> list[Outcome]:
        paths = list(store.edits(base, checkpoint.commit))
        outcomes = checker.check(checkpoint.commit, suites, paths, seconds, last=True)
        say(f"{checkpoint.name}: {', '.join(map(str, outcomes))}")
        return outcomes

    try:
        return _first_bad(history, check)
    finally:
        remove_worktrees(store.repository, scratch)
        checker.charge(options.recorder(run, say))


def _describe(store: Store, history: History, finding: Finding) -> dict[str, Any]:
    good, bad = finding.good, finding.bad
    return {
        "checkpoint": bad.name,
        "commit": bad.commit,
        "step": history.steps[bad.name],
        "last_good": good and good.name,
        "last_good_commit": good and good.commit,
        "last_good_step": good and history.steps[good.name],
        "failed": {outcome.suite: outcome.fault for outcome in finding.faults},
        "found": {outcome.suite: outcome.details for outcome in finding.faults if outcome.findings},
        "paths": list(store.edits(good.commit, bad.commit)) if good else [],
    }


def _first_bad(
    history: History, check: Callable[[Checkpoint], Sequence[Outcome]]
) -> Finding | None:
    """The binary search.

    A run that was rolled back ends well, so the search ends at its first confirmed failure.
    """
    checkpoints = history.checkpoints
    known: dict[int, list[Outcome]] = {}

    def faults(position: int) -> list[Outcome]:
        if position not in known:
            known[position] = [outcome for outcome in check(checkpoints[position]) if outcome.fault]
        return known[position]

    suspects = [n for n, checkpoint in enumerate(checkpoints) if checkpoint.name in history.failed]
    bad = next((n for n in [*suspects, len(checkpoints) - 1] if faults(n)), None)
    if bad is None:
        return None
    good = -1
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (good, middle) if faults(middle) else (middle, bad)
    return Finding(checkpoints[good] if good >= 0 else None, checkpoints[bad], faults(bad))
