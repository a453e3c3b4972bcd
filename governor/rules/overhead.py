"""The fleet's compute budget: checks and forks may add a share of the time that runs work.

It is counted in time, since an agent that waits for a model uses next to no CPU. Work pays into
one balance for the fleet, and checks and forks draw on it.
"""

from tallystick.governor.state import FleetState, RunState
from tallystick.ledger.entry import Entry

_MOST_CARRIED = 24 * 3600.0
"""Seconds of savings or of debt, so that last month does not decide tonight."""


def affords_check(state: FleetState, run: RunState) -> bool:
    """Whether a run may have a check beyond the floor. The low band's are the first to go."""
    checks = state.rules.policy.checks
    if not checks.budgeted or run.band == "high" or run.time.checking < checks.free_seconds:
        return True
    return _left(state) > (0 if run.band == "medium" else _reserve(state) / 2)


def affords_fork(state: FleetState) -> bool:
    return _left(state) > _reserve(state) / 2


def _reserve(state: FleetState) -> float:
    return state.rules.policy.compute.reserve_minutes * 60


def _left(state: FleetState) -> float:
    return _reserve(state) + state.overhead_balance


def apply_activity(state: FleetState, run: RunState, entry: Entry) -> None:
    """Counts the time since the run's last event, and what the event says that it took."""
    time = run.time
    if run.last_seen and not (run.paused or run.silent or run.requests or run.outcome):
        time.elapsed += (state.now - run.last_seen) / 1e6
    if (seconds := entry.data.get("seconds")) and entry.counted is None:
        if entry.type == "action.done":
            time.acting += seconds
        elif entry.type == "check.done" and run.fork_nano_usd is None:
            _apply_check(state, run, entry, seconds)
    worked = max(time.elapsed - time.checking, time.acting)
    if worked > time.counted:
        share = state.rules.policy.compute.budget if run.fork_nano_usd is None else -1
        _add(state, share * (worked - time.counted))
        time.counted = worked


def _apply_check(state: FleetState, run: RunState, entry: Entry, seconds: float) -> None:
    """An agent's unasked checks are its work, and it cannot claim more time than has passed."""
    if entry.role == "agent":
        asked = entry.data.get("directive") in run.directives
        seconds = min(seconds, (state.now - run.check_at) / 1e6) if asked else 0
    run.time.checking += seconds
    _add(state, -seconds)


def _add(state: FleetState, seconds: float) -> None:
    least = -_MOST_CARRIED - _reserve(state)
    state.overhead_balance = max(least, min(_MOST_CARRIED, state.overhead_balance + seconds))
