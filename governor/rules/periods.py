"""The period over which the caps of agents and of the fleet count. It goes by the wall clock."""

from datetime import timedelta, timezone
from typing import Any

from tallystick.governor.policy.settings import RESET_TIME, Budget
from tallystick.governor.state import Account, FleetState, Leap, Period
from tallystick.ledger.times import from_datetime, to_datetime


def period_end(budget: Budget, now: int) -> int | None:
    """When a budget period ends.

    Weeks start on Monday and months on the first, at the time of day `resets_at`.
    """
    match = RESET_TIME.fullmatch(budget.resets_at)
    if budget.period == "none" or match is None:
        return None
    hour, minute, sign, zone_hours, zone_minutes = match.groups("0")
    zone = timedelta(hours=int(zone_hours), minutes=int(zone_minutes)) * (-1 if sign == "-" else 1)
    reset = timedelta(hours=int(hour), minutes=int(minute))
    shifted = to_datetime(now).astimezone(timezone(zone)) - reset
    day = shifted.replace(hour=0, minute=0, second=0, microsecond=0)
    end = {
        "hour": day + timedelta(hours=shifted.hour + 1),
        "day": day + timedelta(days=1),
        "week": day + timedelta(days=7 - day.weekday()),
        "month": (day.replace(day=1) + timedelta(days=32)).replace(day=1),
    }[budget.period]
    return from_datetime(end + reset)


def _end(state: FleetState, wall: int) -> int | None:
    return period_end(state.rules.policy.budget, wall)


def _accounts(state: FleetState) -> list[Account]:
    return [state.account, *(agent.account for agent in state.agents.values())]


def _is_over(state: FleetState) -> bool:
    return state.period.until is not None and state.clock.wall >= state.period.until


def _is_resumed(state: FleetState) -> bool:
    left = state.period.left_until
    return left is not None and left == _end(state, state.clock.wall)


def is_current(state: FleetState) -> bool:
    """Whether the accounts are those of the period under way. They move on when next charged."""
    return not _is_over(state) or _is_resumed(state)


def ends_at(state: FleetState) -> int | None:
    """When the period under way ends, in `state.now`."""
    until = _end(state, state.clock.wall) if _is_over(state) else state.period.until
    return None if until is None else until + state.clock.lead


def spent(state: FleetState, account: Account, resource: str) -> float:
    amount = account.spent.get(resource, 0)
    if _is_over(state):
        return amount if _is_resumed(state) else 0
    return amount + account.earlier.get(resource, 0) if state.period.with_earlier else amount


def move_on(state: FleetState) -> None:
    if not _is_over(state):
        return
    period, until = state.period, _end(state, state.clock.wall)
    if _is_resumed(state):
        period.until, period.left_until, period.with_earlier = until, None, False
        return
    for account in _accounts(state):
        account.earlier, account.spent, account.reported = account.spent, {}, {}
    state.period = Period(until, state.size - 1, period.until, period.first_seq)


def apply_policy(state: FleetState, before: Budget) -> None:
    """What was spent in the period under way counts until the new policy's first reset."""
    budget = state.rules.policy.budget
    if (budget.period, budget.resets_at) != (before.period, before.resets_at):
        move_on(state)
        state.period.until, state.period.left_until = _end(state, state.clock.wall), None


def hold(state: FleetState, wall: int) -> dict[str, int]:
    """How the count goes on if the clock steps back to `wall`, out of the period under way.

    It lasts as long as it would have, so that no cap resets early or twice. What was spent in the
    period that the clock lands in counts too.
    """
    period, landing = state.period, _end(state, wall)
    if period.until is None or landing is None or landing >= period.until:
        return {}
    remaining = period.until - state.clock.wall if state.account.spent else 0
    with_earlier = period.with_earlier or period.earlier_until == landing
    return {
        "held_until": max(landing, wall + remaining),
        "held_seq": period.earlier_seq if with_earlier else period.first_seq,
        "left_until": period.left_until or period.until,
        "left_seq": period.first_seq,
    }


def apply_hold(state: FleetState, data: dict[str, Any]) -> None:
    if "held_until" in data:
        period = state.period
        period.until, period.left_until = data["held_until"], data["left_until"]
        period.with_earlier = data["held_seq"] < period.first_seq


def undo_leap(state: FleetState, leap: Leap) -> None:
    """What was spent while the clock was far ahead belongs to the period that it leapt from."""
    period, until = state.period, _end(state, leap.start)
    if period.until is None or until is None or period.until <= until:
        return
    if period.first_seq >= leap.seq and period.earlier_until == until:
        for account in _accounts(state):
            for resource, amount in account.earlier.items():
                account.spent[resource] = account.spent.get(resource, 0) + amount
        period.first_seq = period.earlier_seq
    state.period = Period(until, period.first_seq)
