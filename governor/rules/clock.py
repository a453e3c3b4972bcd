"""A fleet's two times, and what becomes of them when the writers' clock goes back.

`state.clock.wall` is what that clock last read. It dates entries and budget periods. `state.now`
never goes back and never stands still: a step back of the wall clock only adds to its `lead`.
Deadlines are kept in `state.now`, so each keeps the time that it had left.
"""

from typing import Any

from tallystick.governor.rules import periods
from tallystick.governor.state import FleetState, Leap, micros
from tallystick.ledger.entry import Entry
from tallystick.ledger.times import MINUTE

JITTER = MINUTE
"""A clock that is behind by less is waited for."""

FAR = 7 * 24 * 60 * MINUTE
"""A clock that leaps ahead by more than this, and then comes back as far, was wrong meanwhile."""


def stamp(state: FleetState, wall: int, facts: dict[str, Any]) -> int:
    """An entry's `recorded_at`, which never decreases. A clock behind it is added to `facts`."""
    if wall >= state.clock.recorded_at:
        return wall
    facts["clock"] = wall
    return state.clock.recorded_at


def advance(state: FleetState, entry: Entry) -> None:
    clock, wall = state.clock, entry.written_at
    if entry.recorded_at > clock.recorded_at:
        clock.recorded_at = entry.recorded_at
    if wall > clock.wall:
        if clock.wall and wall - clock.wall > FAR:
            clock.leap = Leap(entry.seq, clock.wall, wall, clock.lead)
        clock.wall, state.now = wall, wall + clock.lead


def step(state: FleetState, wall: int) -> dict[str, int] | None:
    """The data of a `clock.stepped` entry, if the clock went back or has caught up again.

    `shift` is what the step adds to the lead.
    """
    clock = state.clock
    back = clock.wall - wall
    if back < JITTER:
        # The way back to a time that it had already reached is not time that has passed.
        leads = [lead for reached, lead in clock.marks if reached <= wall]
        if not leads:
            return None
        return {"previous": clock.wall, "shift": max(min(leads) - clock.lead, min(back, 0))}
    leap = clock.leap
    if leap and back > FAR and leap.start - JITTER < wall < leap.end:
        # All that was written since the leap may be as old as the last entry before it.
        shift = max(back, leap.end - leap.start + leap.lead - clock.lead)
        return {"previous": clock.wall, "shift": shift, "leapt_from": leap.start}
    return {"previous": clock.wall, "shift": back} | periods.hold(state, wall)


def apply_step(state: FleetState, entry: Entry) -> None:
    clock, data, wall = state.clock, entry.data, entry.written_at
    clock.marks = [(reached, lead) for reached, lead in clock.marks if reached > wall]
    if clock.leap and "leapt_from" in data:
        periods.undo_leap(state, clock.leap)
        clock.leap = None
    elif wall < clock.wall:
        clock.marks.append((clock.wall, clock.lead))
        periods.apply_hold(state, data)
        # Nothing tells how long ago, by the right clock, the approvals so far were given.
        if clock.wall - wall > micros(state.rules.policy.gate.approval_minutes):
            clock.approvals_from = entry.seq
    clock.wall, clock.lead = wall, clock.lead + data["shift"]
    clock.recorded_at, state.now = entry.recorded_at, wall + clock.lead
    state.wake_all()
