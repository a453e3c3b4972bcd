"""Building blocks for detectors: bounded tables, running means, and a test for drift."""

import math
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from tallystick.detectors.river_models import river_model

_Value = TypeVar("_Value")
_MAX_AGENTS = 2000


def remember(table: dict[str, _Value], key: str, value: _Value, limit: int) -> None:
    """Stores the value, and forgets the stalest one beyond the limit."""
    table.pop(key, None)
    table[key] = value
    if len(table) > limit:
        del table[next(iter(table))]


class PerAgent(Generic[_Value]):
    """A baseline for each agent that was active lately, made when first asked for."""

    def __init__(self, make: Callable[[], _Value]) -> None:
        self._make = make
        self.known: dict[str, _Value] = {}

    def __getitem__(self, agent: str) -> _Value:
        if (baseline := self.known.pop(agent, None)) is None:
            remember(self.known, agent, baseline := self._make(), _MAX_AGENTS)
        self.known[agent] = baseline
        return baseline


@dataclass(slots=True)
class Norm:
    """A mean and variance: exact at first, then over about the last `horizon` values."""

    horizon: int
    count: int = 0
    mean: float = 0.0
    variance: float = 0.0

    def update(self, value: float) -> None:
        if self.count < self.horizon:
            self.count += 1
        rate = 1 / self.count
        gap = value - self.mean
        self.mean += rate * gap
        self.variance = (1 - rate) * (self.variance + rate * gap * gap)


class Drift:
    """A lasting rise in a series, found by River's Page-Hinkley test.

    It keeps the readings and not River's model, so restoring it needs no River. An alarm stands
    until the series is back at its earlier level, or has stayed up so long that it is normal.
    """

    __slots__ = ("anchor", "before", "least_spread", "left", "norm", "readings", "recent", "seen")

    WARM_UP = 20
    WINDOW = 400
    HOLD = 300
    TEST_EVERY = 5
    DELTA, THRESHOLD, FORGETS = 0.15, 24.0, 1e-4
    SUSPECT = 0.3
    """The test is run only while the latest readings are this many deviations above the mean."""

    def __init__(self, least_spread: float = 0.25) -> None:
        self.least_spread = least_spread
        self.norm, self.recent = Norm(horizon=1000), Norm(horizon=20)
        self.readings = array("f")
        """Since the last alarm, in deviations from `anchor`, clipped so that no one counts much."""
        self.anchor = self.before = 0.0
        self.seen = self.left = 0

    @property
    def raised(self) -> bool:
        return self.left > 0

    def update(self, value: float) -> None:
        self.seen += 1
        self.norm.update(value)
        self.recent.update(value)
        if self.seen == self.WARM_UP:
            self._start_from(self.norm.mean)
        elif self.readings:
            self.readings.append(max(-3.0, min(3.0, (value - self.anchor) / self._spread())))
            del self.readings[: -self.WINDOW]
        if self.left:
            self.left = self.left - 1 if self.recent.mean > self.before else 0

    def has_risen(self) -> bool:
        """Whether River finds a rise since the last alarm. For `Detector.learn`."""
        if self.seen % self.TEST_EVERY:
            return False
        suspect = self.recent.mean - self.norm.mean >= self.SUSPECT * self._spread()
        if not suspect or self._most_rise() < self.THRESHOLD - 1:
            return False
        page_hinkley = river_model("drift", "page_hinkley", "PageHinkley")
        test = page_hinkley(self.WARM_UP, self.DELTA, self.THRESHOLD, 1 - self.FORGETS, mode="up")
        for value in self.readings:
            test.update(value)
            if test.drift_detected:
                return True
        return False

    def _most_rise(self) -> float:
        """A bound on the test's statistic. It spares most series the test, and its import."""
        mean = total = lowest = rise = 0.0
        for count, value in enumerate(self.readings, 1):
            mean += (value - mean) / count
            total += value - mean - self.DELTA
            if total < lowest:
                lowest = total
            elif total - lowest > rise:
                rise = total - lowest
        return rise - lowest * self.FORGETS * len(self.readings)

    def raise_alarm(self) -> None:
        if not self.left:
            self.before = self.norm.mean
        self.left = self.HOLD
        self._start_from(self.recent.mean)

    def _start_from(self, level: float) -> None:
        self.anchor, self.readings = level, array("f", [0.0] * self.WARM_UP)

    def _spread(self) -> float:
        return max(self.least_spread, math.sqrt(self.norm.variance))
