"""Whether the audits show a fleet's error rate to be under a limit, and what it would take."""

import math
from bisect import bisect_left
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal, NamedTuple

import numpy as np

from tallystick.queries.betting import least_sensitivity
from tallystick.queries.database import Database
from tallystick.queries.engine import read_sql
from tallystick.queries.estimator import summarise
from tallystick.queries.watch import Bets, Draws, Flags, Progress, progress, unbroken_start

Outlook = Literal["certified", "below", "above", "refuted", "unreachable"]


@dataclass(frozen=True, slots=True)
class Certificate:
    fleet: str
    below: float
    certified: bool
    delivered: int
    audited: int
    pending: int
    passed_over: int
    """Pending audits that are taken to be errors, since many behind them in the queue are done."""
    found: int
    estimate: float | None
    at_most: int
    """Wrong runs. With 95% confidence this holds at every moment at once."""
    rate_at_most: float
    sensitivity: float
    """What the bound assumes: the declared, or the least that the canaries allow."""
    outlook: Outlook
    """Which side of the limit more audits are expected to show, if the question is open."""
    more_audits: int | None
    """About how many would settle it. None if no number would."""
    to_draw: int
    """Of those, the audits to add to the queue next."""
    probability: float | None
    """The lowest probability of an audit that draws them."""


class _Plan(NamedTuple):
    outlook: Outlook
    audits: int | None


class _Future:
    """The audits that could still be done, in the order that they would come."""

    def __init__(self, draws: Draws) -> None:
        self._draws = draws
        drawn = np.isfinite(draws.queued)
        pending = np.flatnonzero(draws.open & drawn)
        undrawn = np.flatnonzero(draws.open & ~drawn & np.isfinite(draws.position))
        self._levels = draws.position * draws.least
        self.pending = len(pending)
        self.runs = np.append(
            pending[draws.position[pending].argsort()], undrawn[self._levels[undrawn].argsort()]
        )
        self._so_far = progress(draws)[0].reach

    def level(self, audits: int) -> float:
        """The lowest probability at which that many are drawn, the pending included."""
        if audits == len(self.runs):
            return 1.0
        return float(self._levels[self.runs[audits - 1 : audits + 1]].mean())

    def after(self, audits: int) -> Progress:
        draws, reach = self._draws, self._draws.reach
        if audits < self.pending:
            reach = np.minimum(reach, draws.position[self.runs[audits]])
        elif audits > self.pending:
            raised = np.where(np.isfinite(draws.position), self.level(audits) / draws.least, 0)
            reach = np.maximum(reach, raised)
        reach = np.maximum(reach, self._so_far)
        return Progress(reach, draws.open & ~self.first(audits) & (draws.position < reach))

    def first(self, audits: int) -> Flags:
        chosen = np.zeros(len(self._levels), bool)
        chosen[self.runs[:audits]] = True
        return chosen


def watched_bounds(database: Database, fleet: str | None = None) -> dict[str, int]:
    """For each fleet that has delivered, the most wrong runs, valid however often it is read."""
    return {name: bets.most_errors() for name, bets, _ in _read(database, fleet)}


def certify(database: Database, below: float, fleet: str | None = None) -> list[Certificate]:
    """One for each fleet that has delivered a run."""
    return [judge_rate(*each, below) for each in _read(database, fleet)]


def _read(database: Database, fleet: str | None) -> list[tuple[str, Bets, dict[str, Any]]]:
    with database.steady():
        samples = database.samples()
        rows = database.rows(read_sql("audit/draws"), {"fleet": fleet})
    fleets = []
    for row in rows:
        sample = samples[row["fleet"]]
        least, risk = least_sensitivity(sample.sensitivity, row["canaries_passed"])
        bets = Bets(Draws.of_row(row), least, risk, sample.sensitivity.perfect)
        count = summarise([sample]) | {"sensitivity": sample.sensitivity.value}
        fleets.append((row["fleet"], bets, count))
    return fleets


def judge_rate(fleet: str, bets: Bets, count: dict[str, Any], below: float) -> Certificate:
    """`count` is the fleet's row of `silent_errors`."""
    # In floating point, 7% of 100 runs is a little more than 7.
    too_many = math.ceil(Fraction(f"{below:.12g}") * count["delivered"])
    at_most = bets.most_errors()
    plan, to_draw, level = _Plan("certified", 0), 0, None
    if at_most >= too_many:
        future = _Future(bets.draws)
        plan = _plan(bets, future, count, too_many)
        if plan.audits and plan.audits > future.pending:
            to_draw = plan.audits - future.pending
            if count["found"]:
                # A few errors say little of the rate, and so of the audits needed: go in rounds.
                to_draw = max(min(to_draw, _round_size(count) - future.pending), 0)
            level = future.level(future.pending + to_draw) if to_draw else None
    return Certificate(
        fleet=fleet,
        below=below,
        certified=at_most < too_many,
        **{name: count[name] for name in ("delivered", "audited", "pending", "found", "estimate")},
        passed_over=int(progress(bets.draws)[-1].doubted.sum()),
        at_most=at_most,
        rate_at_most=at_most / count["delivered"],
        sensitivity=bets.sensitivity,
        outlook=plan.outlook,
        more_audits=plan.audits,
        to_draw=to_draw,
        probability=level,
    )


def _plan(bets: Bets, future: _Future, count: dict[str, Any], too_many: int) -> _Plan:
    if count["low"] >= too_many:
        return _Plan("refuted", 0)
    estimate, possible = count["estimate"] or 0, len(future.runs)
    if estimate >= too_many and possible:
        return _Plan("above", min(_audits_to_refute(count, too_many), possible))
    unfound = max(estimate * count["sensitivity"] - count["found"], 0)
    error_rate = min(unfound / possible, 1) if possible else 0

    def enough(audits: int) -> bool:
        more = future.first(audits)
        stages = future.after(audits), unbroken_start(bets.draws, bets.draws.open & ~more)
        return any(bets.would_refute(too_many, stage, more, error_rate) for stage in stages)

    if not possible or not enough(possible):
        return _Plan("unreachable", None)
    return _Plan("below", 1 + bisect_left(range(1, possible), True, key=enough))


def _audits_to_refute(count: dict[str, Any], too_many: int) -> int:
    """How many more would lift the interval's lower limit to `too_many`, if the estimate holds."""
    audited, runs, estimate = count["audited"], count["delivered"], count["estimate"]
    shrink = (estimate - too_many) / (estimate - count["low"])
    needed = 1 / (shrink**2 * (1 / audited - 1 / runs) + 1 / runs)
    return int(max(math.ceil(needed) - audited, 1))


def _round_size(count: dict[str, Any]) -> int:
    return int(max(count["audited"], 30))
