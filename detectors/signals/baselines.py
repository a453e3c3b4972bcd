"""What is usual for an agent, learned across its runs, and drift away from it."""

import math
from dataclasses import dataclass, field
from typing import Any

from river.anomaly import StandardAbsoluteDeviation
from river.drift import PageHinkley

_MOST_DEVIATIONS = 2.5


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

    The test's settings only mean something in units of the series' own spread, so values are
    standardised and clipped first. An alarm stands until the series is back at its earlier level,
    or has stayed up so long that it is the new normal.
    """

    __slots__ = ("anchor", "before", "least_spread", "left", "norm", "recent", "test")

    WARM_UP = 20
    HOLD = 300

    def __init__(self, least_spread: float) -> None:
        self.least_spread = least_spread
        self.norm = Norm(horizon=1000)
        self.recent = Norm(horizon=20)
        self.test: PageHinkley | None = None
        self.anchor = self.before = 0.0
        self.left = 0

    @property
    def raised(self) -> bool:
        return self.left > 0

    def update(self, value: float) -> None:
        self.norm.update(value)
        self.recent.update(value)
        if self.test is None:
            if self.norm.count >= self.WARM_UP:
                self._start()
            return
        spread = max(self.least_spread, math.sqrt(self.norm.variance))
        self.test.update(max(-3.0, min(3.0, (value - self.anchor) / spread)))
        if self.test.drift_detected:
            if not self.left:
                self.before = self.norm.mean
            self.left = self.HOLD
            self.anchor = self.recent.mean
        elif self.left:
            self.left = self.left - 1 if self.recent.mean > self.before else 0

    def _start(self) -> None:
        self.anchor = self.norm.mean
        self.test = PageHinkley(min_instances=self.WARM_UP, delta=0.15, threshold=24.0, mode="up")
        for _ in range(self.WARM_UP):  # The test starts from the level seen so far.
            self.test.update(0.0)


class Spikes:
    """Amounts far above the earlier ones, found by River's anomaly model on their logarithms."""

    __slots__ = ("model", "seen", "usual")

    WARM_UP = 30
    LEAST_RATIO = 8.0
    DEVIATIONS = 4.0

    def __init__(self) -> None:
        self.model: Any = StandardAbsoluteDeviation()  # Its methods have no types.
        self.seen = 0
        self.usual = 0.0

    def update(self, amount: float) -> float | None:
        """If the amount is a spike, how many times the usual it is."""
        spike = (
            self.seen >= self.WARM_UP
            and amount > self.LEAST_RATIO * self.usual
            and self.model.score_one(None, math.log(amount)) > self.DEVIATIONS
        )
        ratio = amount / self.usual if spike else None
        self.seen += 1
        if self.seen < 200 or self.seen % 7 == 0:  # A settled model needs only a sample.
            self.model.learn_one(None, math.log(amount))
            self.usual = math.exp(self.model.sub_stat.get())
        return ratio


class UsualTotal:
    """What one total of a finished run tends to be, on a logarithmic scale."""

    __slots__ = ("norm", "reach", "spread", "unit", "usual")

    def __init__(self, unit: float) -> None:
        self.unit = unit
        self.norm = Norm(horizon=300)
        self.reach, self.spread, self.usual = 0.0, 1.0, 0

    def update(self, total: float) -> None:
        norm = self.norm
        norm.update(math.log1p(total / self.unit))
        # A norm from few runs is taken to be wide, and is trusted less.
        trust = norm.count / (norm.count + 2)
        self.reach = _MOST_DEVIATIONS * trust
        self.spread = max(0.5, math.sqrt(trust * norm.variance + (1 - trust) * 0.5))
        self.usual = round(self.unit * math.expm1(norm.mean))

    def score(self, total: float) -> float:
        """In standard deviations, levelling off so that length alone is never an alarm."""
        deviations = (math.log1p(total / self.unit) - self.norm.mean) / self.spread
        return self.reach * math.tanh(deviations / _MOST_DEVIATIONS)


@dataclass(slots=True)
class Rate:
    """How often something happens to an action, starting from a guess."""

    share: float
    count: int = 40

    def update(self, happened: bool) -> None:
        if self.count < 2000:
            self.count += 1
        self.share += (happened - self.share) / self.count


@dataclass(slots=True)
class Baseline:
    """One agent's habits."""

    failures: Rate = field(default_factory=lambda: Rate(0.1))
    protected_writes: Rate = field(default_factory=lambda: Rate(0.01, count=200))
    effort: dict[str, UsualTotal] = field(default_factory=dict)
    resources: dict[tuple[str, str], Spikes] = field(default_factory=dict)
    values: dict[str, Norm] = field(default_factory=dict)
    trends: dict[str, Drift] = field(default_factory=dict)
    """Series with one value a run."""

    def follow(self, name: str, value: float, least_spread: float) -> None:
        if name not in self.trends:
            self.trends[name] = Drift(least_spread)
        self.trends[name].update(value)
