"""Effort against the agent's own norm, and spikes and drift in what single steps use."""

import math
from dataclasses import dataclass, field

from tallystick.detectors.evidence import Evidence
from tallystick.detectors.signals.baselines import Drift, Spikes, UsualTotal
from tallystick.ledger.entry import NANO, Entry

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

# Each with the least amount that can be a spike: a build that takes a minute is none.
_RESOURCES = {
    "output_tokens": ("output", 1000),
    "input_tokens": ("input", 10_000),
    "nano_usd": ("cost", NANO // 20),
    "seconds": ("duration", 300),
    "cpu_seconds": ("CPU time", 60),
    "gpu_seconds": ("GPU time", 60),
    "memory_bytes": ("memory", 2**30),
}
_NEGLIGIBLE = 1e-6

_FITTED_STEPS = 80
"""The weights come from runs of up to about this length. Beyond it effort fades until the run
ends, or one overnight job among short ones would spend the night a slip away from a pause."""


@dataclass(slots=True)
class Effort:
    totals: dict[str, float] = field(default_factory=lambda: dict.fromkeys(TOTALS, 0))
    complete: bool = False
    """Whether the totals are those of a whole run."""

    def add(
        self, name: str, amount: int, event: str, norms: dict[str, UsualTotal], evidence: Evidence
    ) -> None:
        """Counts the amount, and holds the total against the norm if there is one yet."""
        total = self.totals[name] = self.totals[name] + amount
        if not norms:
            return
        value = norms[name].score(total)
        if value > 0:
            evidence.events[name] = (event,)
            if not self.complete and self.totals["steps"] > _FITTED_STEPS:
                value *= _FITTED_STEPS / self.totals["steps"]
        elif not self.complete:
            value *= 0.2  # Little effort so far says little of how much there will be.
        evidence.set(name, value, total, norms[name].usual)

    def teach(self, norms: dict[str, UsualTotal]) -> None:
        for name, total in self.totals.items():
            if name not in norms:
                norms[name] = UsualTotal(TOTALS[name])
            norms[name].update(total)


def watch_spikes(entry: Entry, models: dict[tuple[str, str], Spikes], evidence: Evidence) -> None:
    """Scores each amount against the agent's earlier steps of this kind, then learns it."""
    spike = None
    for resource, amount in entry.data.items():
        if resource in _RESOURCES and amount > _NEGLIGIBLE:
            model = models.get(key := (entry.type, resource))
            if model is None:
                model = models[key] = Spikes()
            words, least = _RESOURCES[resource]
            if (ratio := model.update(amount)) and amount >= least:
                spike = words, ratio
    if spike:
        evidence.add("resource_spike", 0.7, 2.2, (entry.id,), *spike)


def watch_tokens(event: str, tokens: int, drift: Drift, evidence: Evidence) -> None:
    """Follows output only: input grows with the context in any healthy run."""
    drift.update(math.log(tokens))
    if drift.raised:
        evidence.set("token_drift", 2.2, math.exp(drift.recent.mean - drift.before))
        evidence.cite("token_drift", event)
    else:
        evidence.drop("token_drift")
