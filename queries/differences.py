"""The difference between two sets of runs, with an interval that says whether it is noise.

The question is whether one agent, model or period is better. So the noise is both which runs were
audited and which runs happened to come: 1 error in 3 runs against 2 in 3 is noise even if all six
were judged.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from tallystick.queries.counts import Tally
from tallystick.queries.estimator import Z


@dataclass(frozen=True, slots=True)
class Difference:
    """The first figure minus the second, with a 95% interval."""

    estimate: float | None
    low: float
    high: float
    within_noise: bool
    """Whether the interval holds zero."""


class _Figure(NamedTuple):
    """An estimate, and how far its interval reaches below and above it."""

    estimate: float
    down: float
    up: float


def compare(first: Tally, second: Tally) -> Difference | None:
    """Of two error rates, as a share from -1 to 1. None if either set has no run."""
    if not first.delivered or not second.delivered:
        return None
    one, other = _error_rate(first), _error_rate(second)
    if not _known(first) or not _known(second):
        # Runs that no audit speaks for give a bound, not noise, and bounds do not cancel.
        estimate = one.estimate - other.estimate
        low, high = estimate - one.down - other.up, estimate + one.up + other.down
        unknown = first.estimate is None or second.estimate is None
        return Difference(None if unknown else estimate, low, high, low <= 0 <= high)
    return _subtract(one, other)


def compare_totals(first: tuple[float, float], second: tuple[float, float]) -> Difference:
    """Of two totals over runs that come independently, each with its sum of squares."""
    one, other = (
        # One more run of the usual size keeps the limits true when there are few.
        _Figure(total, Z * math.sqrt(squares), Z * math.sqrt(squares) + squares / (total or 1))
        for total, squares in (first, second)
    )
    return _subtract(one, other)


def compare_costs(
    first: Tally,
    first_spend: tuple[int, float, float],
    second: Tally,
    second_spend: tuple[int, float, float],
) -> Difference | None:
    """Of two costs per correct delivery. None if either may have no correct delivery at all.

    A spend is the number of runs, the sum of their costs and the sum of the costs' squares.
    """
    one, other = _cost(first, *first_spend), _cost(second, *second_spend)
    return _subtract(one, other) if one and other else None


def _known(tally: Tally) -> bool:
    return not tally.unsampled or tally.low == tally.high


def _subtract(first: _Figure, second: _Figure) -> Difference:
    """Newcombe's way to combine two intervals."""
    estimate = first.estimate - second.estimate
    low = estimate - math.hypot(first.down, second.up)
    high = estimate + math.hypot(first.up, second.down)
    return Difference(estimate, low, high, low <= 0 <= high)


def _error_rate(tally: Tally) -> _Figure:
    runs = tally.delivered
    estimate = (tally.low + tally.high) / 2 if tally.estimate is None else tally.estimate
    rate, low, high = estimate / runs, tally.low / runs, tally.high / runs
    down, up = _wilson(rate, runs)
    return _Figure(
        rate,
        min(math.hypot(rate - low, down), rate),
        min(math.hypot(high - rate, up), 1 - rate),
    )


def _wilson(rate: float, runs: int) -> tuple[float, float]:
    """How far Wilson's interval reaches below the rate, and above it."""
    pull = Z**2 / runs
    centre = (rate + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * rate * (1 - rate) + pull**2 / 4) / (1 + pull)
    return rate - centre + reach, centre + reach - rate


def _cost(tally: Tally, runs: int, usd: float, squares: float) -> _Figure | None:
    if tally.estimate is None or not tally.delivered or runs < 2:
        return None
    wrong = _error_rate(tally)
    right = 1 - wrong.estimate
    if right - wrong.up < 1e-9:
        return None
    cost = usd / (right * tally.delivered)
    # Student's t to second order, since few runs say little of how costs spread.
    t = Z + (Z**3 + Z) / (4 * (runs - 1)) + (5 * Z**5 + 16 * Z**3 + 3 * Z) / (96 * (runs - 1) ** 2)
    spread = t * math.sqrt(max(squares - usd**2 / runs, 0) * runs / (runs - 1)) / (usd or 1)
    # Runs that deliver nothing cost money too, and their number is as much chance as the errors'.
    delivering = min(tally.delivered / runs, 1)
    fewer, more = _wilson(delivering, runs) if delivering < 1 else (0, 0)
    down = math.hypot(spread, math.log1p(wrong.down / right), math.log1p(more / delivering))
    up = math.hypot(spread, math.log1p(-wrong.up / right), math.log1p(-fewer / delivering))
    return _Figure(cost, -cost * math.expm1(-down), cost * math.expm1(up))
