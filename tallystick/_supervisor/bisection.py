"""Finds the first checkpoint of a run that fails its checks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tallystick._supervisor.checks import Outcome
from tallystick._supervisor.git import Repository
from tallystick._supervisor.watch import Checkpoint
from tallystick.ledger._entry import Entry
from tallystick.ledger._errors import UsageError
from tallystick.ledger._reader import LogReader


@dataclass(slots=True)
class History:
    checkpoints: list[Checkpoint] = field(default_factory=list)
    steps: dict[str, int] = field(default_factory=dict)
    """The actions that the run had taken by each checkpoint."""
    failed: set[str] = field(default_factory=set)


class Finding(NamedTuple):
    good: Checkpoint | None
    """The checkpoint before the bad one; None if the run began broken."""
    bad: Checkpoint
    faults: list[Outcome]


def read_history(reader: LogReader, fleet: str, run: str, repository: Repository) -> History:
    """A supervisor's checkpoints if the run has any, and otherwise those that its agent took."""
    history, step, taken = History(), 0, []
    for record in reader.records(fleet):
        entry = Entry.decode(record.body)
        if entry.run != run:
            continue
        if entry.type == "action.done" and entry.counted is None:
            step += 1
        elif entry.type == "checkpoint.taken" and "ref" in entry.data:
            taken.append((entry, step))
        elif entry.type == "check.done" and not entry.data["passed"]:
            history.failed.add(entry.data.get("checkpoint", ""))
    for entry, step in [pair for pair in taken if pair[0].role == "supervisor"] or taken:
        name, ref = entry.data["checkpoint"], entry.data["ref"]
        commit = repository.find(f"{ref}^{{commit}}")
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


def first_bad(history: History, check: Callable[[Checkpoint], Sequence[Outcome]]) -> Finding | None:
    """A run that was rolled back ends well, so the search ends at its first confirmed failure."""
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
