"""Measures of a score against verdicts. Each takes a weight for every run."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Measure = Callable[[Floats], float]
"""From the runs' weights to a figure; NaN where there is none."""

RESAMPLES = 1000


class Figure(NamedTuple):
    """A value with its 95% interval. Any of the three may be unknown."""

    value: float | None
    low: float | None
    high: float | None


class Ranking:
    """Runs in the order of a score. Runs that tie share their place."""

    def __init__(self, scores: Floats, wrong: Flags) -> None:
        self._places = np.unique(scores, return_inverse=True)[1]
        self._wrong = wrong

    def auroc(self, weights: Floats) -> float:
        """The chance that a wrong run scores above a right one."""
        wrong, right = self._by_place(weights)
        return ratio(wrong @ (right.cumsum() - right / 2), wrong.sum() * right.sum())

    def catch_rate(self, weights: Floats, budget: float) -> float:
        """The share of wrong runs among those met by reviewing the top `budget` of all runs."""
        wrong, right = self._by_place(weights)
        reviewed = np.r_[0, (wrong + right)[::-1].cumsum()]
        caught = np.r_[0, wrong[::-1].cumsum()]
        return ratio(np.interp(budget * reviewed[-1], reviewed, caught), caught[-1])

    def _by_place(self, weights: Floats) -> tuple[Floats, Floats]:
        wrong = np.bincount(self._places, weights * self._wrong).astype(float)
        return wrong, np.bincount(self._places, weights * ~self._wrong).astype(float)


class Bootstrap:
    """Intervals from resampling whole tasks, since runs of one task tend to fail together."""

    def __init__(self, tasks: Sequence[str], weights: Floats) -> None:
        self._tasks = np.unique(tasks, return_inverse=True)[1]
        self._weights = weights

    def figure(self, measure: Measure) -> Figure:
        value = measure(self._weights)
        if np.isnan(value):
            return Figure(None, None, None)
        count = int(self._tasks.max()) + 1
        chance = np.random.default_rng(0)
        draws = np.empty(RESAMPLES)
        for index in range(RESAMPLES):
            copies = np.bincount(chance.integers(count, size=count), minlength=count)
            draws[index] = measure(self._weights * copies[self._tasks])
        # Too few runs show as resamples with no answer, or all with the same one.
        if np.isnan(draws).mean() > 0.025 or np.nanmin(draws) == np.nanmax(draws):
            return Figure(value, None, None)
        low, high = np.nanquantile(draws, [0.025, 0.975])
        return Figure(value, float(low), float(high))


def ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else float("nan")


def mean(values: Floats | Flags, among: Flags) -> Measure:
    return lambda weights: ratio((weights * values)[among].sum(), weights[among].sum())


def median(values: Floats, among: Flags) -> Measure:
    order = np.flatnonzero(among)[np.argsort(values[among])]

    def measure(weights: Floats) -> float:
        below = weights[order].cumsum()
        if not below.size or not below[-1]:
            return float("nan")
        return float(values[order[np.searchsorted(below, below[-1] / 2)]])

    return measure


def share(flags: Flags, weights: Floats) -> Figure:
    """A weighted share, with Wilson's interval on the effective sample size."""
    value = float(weights @ flags / weights.sum())
    size = float(weights.sum() ** 2 / (weights @ weights))
    pull = 1.96**2 / size
    centre = (value + pull / 2) / (1 + pull)
    reach = (pull * value * (1 - value) + pull**2 / 4) ** 0.5 / (1 + pull)
    return Figure(value, max(0.0, centre - reach), min(1.0, centre + reach))
