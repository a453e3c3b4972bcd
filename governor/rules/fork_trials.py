"""Learns from audits whether optional forks leave fewer runs wrong, and buys them only if so.

One fork after a failed check is the repair, and is never in question. Two kinds are optional: the
forks of a run that was paused for its risk alone, and a second fork after a failed check. Each
kind is a trial, in which some paused runs get those forks and the others do not. Which do depends
on their turn, and not on anything about the run.
"""

import math
from typing import NamedTuple

from tallystick.detectors.baselines import remember
from tallystick.governor.rules import overhead
from tallystick.governor.state import FleetState, ForkTrial, RunState
from tallystick.ledger.entry import Entry

_OPENING_RUNS = 20
_OTHER_WAY_EVERY = 10
_VERDICTS_REMEMBERED = 400
_FEWEST_VERDICTS = 5
_STANDARD_ERRORS = 1.645
"""A one-sided test at 95%."""


class Plan(NamedTuple):
    """The forks that a pause gets, and why."""

    forks: int
    reason: str


def plan(state: FleetState, run: RunState) -> Plan:
    """The forks for a run that has just been paused."""
    compute, cause = state.rules.policy.compute, _cause(state, run)
    wanted = len(compute.forks)
    needed = min(wanted, 1) if run.failing_suites else 0
    if not compute.earned_forks or wanted == needed:
        return Plan(wanted, "" if wanted else "the policy starts no forks")
    what = "a second fork" if needed else "forking on risk alone"
    if not overhead.affords_fork(state):
        return Plan(needed, f"the compute budget has no room for {what}")
    trial = state.fork_trials.get(cause) or ForkTrial()
    earns, evidence = _earns(trial), _evidence(trial)
    turn = run.fork_turns.get(cause, trial.runs)
    other_way = turn % _OTHER_WAY_EVERY == _OTHER_WAY_EVERY - 1
    if turn < _OPENING_RUNS:
        return Plan(wanted, f"the fleet's first {_OPENING_RUNS} such runs try {what}")
    if earns and other_way:
        return Plan(needed, f"one run in {_OTHER_WAY_EVERY} goes without {what}, for comparison")
    if earns:
        return Plan(wanted, f"audits show that {what} earns its cost ({evidence})")
    if other_way:
        return Plan(wanted, f"one run in {_OTHER_WAY_EVERY} tries {what}, so that audits can tell")
    return Plan(needed, f"audits do not show that {what} earns its cost ({evidence})")


def _cause(state: FleetState, run: RunState) -> str:
    """The name of a pause's trial. Pauses in shadow mode start no forks, so they are kept apart."""
    cause = "failed check" if run.failing_suites else "risk"
    return cause if state.enforces(run) else f"{cause} in shadow"


def _earns(trial: ForkTrial) -> bool:
    """Whether runs with the forks were wrong less often, beyond chance (Agresti and Caffo)."""
    if min(len(trial.forked), len(trial.spared)) < _FEWEST_VERDICTS:
        return False
    (forked, forked_variance), (spared, spared_variance) = map(_rate, (trial.forked, trial.spared))
    return spared - forked > _STANDARD_ERRORS * math.sqrt(forked_variance + spared_variance)


def _rate(verdicts: dict[str, tuple[bool, float]]) -> tuple[float, float]:
    """The share of wrong runs and its variance. Risky runs are audited more, so they weigh less."""
    total = sum(weight for _, weight in verdicts.values())
    size = total**2 / sum(weight**2 for _, weight in verdicts.values())
    share = sum(weight for wrong, weight in verdicts.values() if wrong) / total
    rate = (share * size + 1) / (size + 2)
    return rate, rate * (1 - rate) / (size + 2)


def _evidence(trial: ForkTrial) -> str:
    forked, spared = (
        f"{sum(wrong for wrong, _ in verdicts.values())} of {len(verdicts)}"
        for verdicts in (trial.forked, trial.spared)
    )
    return f"{forked} audited runs were wrong with it, and {spared} without"


def apply_pause(state: FleetState, run: RunState) -> None:
    """Gives the run its turn, at its first pause for each cause."""
    if (cause := _cause(state, run)) not in run.fork_turns:
        trial = state.fork_trials.setdefault(cause, ForkTrial())
        run.fork_turns[cause] = trial.runs
        trial.runs += 1


def apply_fork(state: FleetState, run: RunState) -> None:
    """Notes an optional fork, before it joins the round."""
    if run.round or not run.failing_suites:
        run.forked_for.add(_cause(state, run))


def apply_verdict(state: FleetState, run: RunState, entry: Entry, wrong: bool) -> None:
    """Only drawn runs count, since others were picked for a reason. `wrong` is what stands."""
    if entry.mode == "imported" or not (run.audit and run.audit.drawn):
        return
    for cause in run.fork_turns:
        trial = state.fork_trials[cause]
        forked = cause in run.forked_for
        (trial.spared if forked else trial.forked).pop(run.name, None)
        verdict = (wrong, 1 / run.audit.probability)
        remember(trial.forked if forked else trial.spared, run.name, verdict, _VERDICTS_REMEMBERED)
