"""Deadlines. The governor has no clock: the write path records a tick when one has passed."""

from collections.abc import Iterator

from tallystick.governor.rules import budgets, checks, directives, forks, reviews
from tallystick.governor.state import FleetState, RunState, micros
from tallystick.ledger.decisions import BaseDecision, ReservationOverdue, RunSilent
from tallystick.ledger.entry import Entry


def due(state: FleetState, now: int) -> list[str]:
    """The runs with a deadline at or before `now`. Also brings the hints up to date."""
    if state.next_wake is None or now < state.next_wake:
        return []
    names = []
    for name in sorted(name for name, at in state.wake_at.items() if at <= now):
        deadline = min(_deadlines(state, state.runs[name]), default=None)
        if deadline is None:
            del state.wake_at[name]
        else:
            state.wake_at[name] = deadline
            if deadline <= now:
                names.append(name)
    state.next_wake = min(state.wake_at.values(), default=None)
    return names


def _deadlines(state: FleetState, run: RunState) -> Iterator[int]:
    budget = state.rules.policy.budget
    yield from (reviews.lapses_at(state, request) for request in run.requests.values())
    for reservation in run.reservations.values():
        if not reservation.flagged:
            yield reservation.since + micros(budget.overdue_minutes)
    if run.outcome is not None:
        return
    yield from (d.due_at for d in run.directives.values() if d.due_at is not None)
    if run.round:
        yield run.round.ends_at
    out_of_budget = run.paused == "budget" and state.enforces(run)
    if out_of_budget and (end := budgets.refilled_at(state, run)) is not None:
        yield end
    if (silent_at := _silent_at(state, run)) is not None:
        yield silent_at
    if run.steered and (floor_at := checks.floor_due_at(state, run)) is not None:
        yield floor_at


def _silent_at(state: FleetState, run: RunState) -> int | None:
    waiting = run.paused or any(r.state == "waiting" for r in run.requests.values())
    if run.silent or waiting or not run.steered:
        return None
    policy = state.rules.policy
    patience = max(policy.compute.silence_minutes, run.busy * policy.budget.overdue_minutes)
    return run.last_seen + micros(patience)


def decide(state: FleetState, run: RunState, tick: Entry) -> Iterator[BaseDecision]:
    yield from reviews.expired(state, run)
    overdue = micros(state.rules.policy.budget.overdue_minutes)
    for action, reservation in list(run.reservations.items()):
        if not reservation.flagged and reservation.since + overdue <= state.now:
            yield ReservationOverdue(
                run=run.name,
                reason=f"action {action} has reported no result; its reservation stays held",
                action=action,
                nano_usd=reservation.nano_usd,
            )
    if run.outcome is not None:
        return
    yield from directives.ignored(state, run)
    yield from forks.resolve(state, run, tick.id)
    if (silent_at := _silent_at(state, run)) is not None and silent_at <= state.now:
        seconds = (state.now - run.last_seen) / 1e6
        yield RunSilent(
            run=run.name, reason=f"no event for {seconds / 60:.0f} minutes", seconds=seconds
        )


def apply_overdue(state: FleetState, run: RunState, entry: Entry) -> None:
    if reservation := run.reservations.get(entry.data["action"]):
        reservation.flagged = True


def apply_silence(state: FleetState, run: RunState, entry: Entry) -> None:
    run.silent = True
