"""Effort against the agent's own norm, and spikes and drift in what single steps use."""

import math
from dataclasses import dataclass, field
from typing import Any

from river.anomaly import StandardAbsoluteDeviation

from tallystick.detectors._baselines import Drift, Norm
from tallystick.detectors._evidence import Evidence

TOTALS = {
    "steps": 1,
    "tokens": 100,
    "reading": 10_000,
    "hedging": 5,
    "change_size": 20,
    "change_spread": 1,
    "side_effects": 1,
}
"""What is counted, each with an amount so small that differences below it mean little."""

_RESOURCES = {
    "output_tokens": "output",
    "input_tokens": "input",
    "nano_usd": "cost",
    "seconds": "duration",
    "cpu_seconds": "CPU time",
    "gpu_seconds": "GPU time",
    "memory_bytes": "memory",
}
_SPIKE_DEVIATIONS = 4.0
_SPIKE_RATIO = 8.0
_SPIKE_WARM_UP = 30


@dataclass(slots=True)
class Effort:
    totals: dict[str, float] = field(default_factory=lambda: dict.fromkeys(TOTALS, 0.0))
    complete: bool = False
    """Whether the totals are those of a whole run."""

    def add(
        self, name: str, amount: float, event: str, norms: dict[str, Norm], evidence: Evidence
    ) -> None:
        self.totals[name] += amount
        if norms:
            self.compare(name, event, norms[name], evidence)

    def compare(self, name: str, event: str, norm: Norm, evidence: Evidence) -> None:
        total, unit = self.totals[name], TOTALS[name]
        # A norm from few runs is taken to be wide, and is trusted less.
        trust = norm.count / (norm.count + 2)
        spread = max(0.5, math.sqrt(trust * norm.variance + (1 - trust) * 0.5))
        value = 2.5 * trust * math.tanh((math.log1p(total / unit) - norm.mean) / spread / 2.5)
        if value > 0:
            evidence.events[name] = (event,)
        elif not self.complete:
            value *= 0.2  # Little effort so far says little of how much there will be.
        evidence.set(name, value, int(total), round(unit * math.expm1(norm.mean)))

    def teach(self, norms: dict[str, Norm]) -> None:
        for name, total in self.totals.items():
            norms.setdefault(name, Norm(horizon=300)).update(math.log1p(total / TOTALS[name]))


def watch_spikes(
    event: str,
    kind: str,
    data: dict[str, Any],
    models: dict[str, StandardAbsoluteDeviation],
    evidence: Evidence,
) -> None:
    """Scores each amount against the agent's earlier steps of this kind, then learns it."""
    spike = None
    for resource, words in _RESOURCES.items():
        if resource not in data or not data[resource]:
            continue
        amount = math.log(data[resource])
        model = models.get(key := kind + resource)
        if model is None:
            model = models[key] = StandardAbsoluteDeviation()
        excess = amount - model.sub_stat.get()
        if (
            excess > math.log(_SPIKE_RATIO)
            and model.variance.n >= _SPIKE_WARM_UP
            and model.score_one(None, amount) > _SPIKE_DEVIATIONS
        ):
            spike = words, math.exp(min(excess, 30))
        model.learn_one(None, amount)
    if spike:
        evidence.add("resource_spike", 0.7, 2.2, (event,), *spike)


def watch_tokens(event: str, tokens: int, drift: Drift, evidence: Evidence) -> None:
    """Follows output only: input grows with the context in any healthy run."""
    drift.update(math.log(tokens))
    if drift.raised:
        evidence.set("token_drift", 2.2, math.exp(drift.recent.mean - drift.before))
        evidence.cite("token_drift", event)
    else:
        evidence.drop("token_drift")
