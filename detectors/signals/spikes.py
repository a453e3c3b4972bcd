"""Single steps that use far more than the agent's earlier ones, scored by River."""

import math
from array import array
from collections.abc import Iterable

from tallystick.detectors.baselines import PerAgent
from tallystick.detectors.detector import Context, Detector, Learned, Run
from tallystick.detectors.evidence import Signal
from tallystick.detectors.river_models import river_model
from tallystick.ledger.entry import NANO, Entry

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
_WARM_UP = 30
_WINDOW = 500
_LEAST_RATIO = 8.0
_DEVIATIONS = 4.0


class Spikes(Detector):
    name = "spikes"
    observes = ("action.done", "usage.recorded")
    signals = {"resource_spike": Signal("one step's {} was {:.0f} times the usual", fade=0.9)}

    def __init__(self) -> None:
        self._logs: PerAgent[dict[tuple[str, str], array[float]]] = PerAgent(dict)
        """The logarithms of the latest amounts, by type of entry and resource."""

    def observe(self, run: Run, entry: Entry, context: Context) -> None:
        if not (amounts := _amounts(entry)):
            return
        known = self._logs[run.agent]
        for resource, amount in amounts:
            if (logs := known.get((entry.type, resource))) is None:
                logs = known[entry.type, resource] = array("f")
            logs.append(math.log(amount))
            del logs[:-_WINDOW]

    def learn(self, run: Run, entry: Entry) -> Learned | None:
        for resource, amount in _amounts(entry):
            words, least = _RESOURCES[resource]
            if amount < least:
                continue
            earlier = self._logs.known[run.agent].get((entry.type, resource), array("f"))[:-1]
            if len(earlier) >= _WARM_UP:
                ratio = amount / math.exp(math.fsum(earlier) / len(earlier))
                if ratio > _LEAST_RATIO and _deviations(math.log(amount), earlier) > _DEVIATIONS:
                    return {"event": entry.id, "resource": words, "ratio": round(ratio, 1)}
        return None

    def recall(self, run: Run, learned: Learned) -> None:
        details = learned["resource"], learned["ratio"]
        run.evidence.add("resource_spike", 0.7, 2.2, (learned["event"],), *details)


def _amounts(entry: Entry) -> list[tuple[str, float]]:
    """What one step of work used. Waiting, checks and sums over several calls are left out."""
    data = entry.data
    if "polls" in entry.facts or data.get("calls", 1) != 1 or data.get("purpose", "work") != "work":
        return []
    if entry.type == "action.done" and "seconds" not in data and "nano_usd" not in data:
        return []
    return [(name, data[name]) for name in data if name in _RESOURCES and data[name] > _NEGLIGIBLE]


def _deviations(value: float, earlier: Iterable[float]) -> float:
    model = river_model("anomaly", "sad", "StandardAbsoluteDeviation")()
    for other in earlier:
        model.learn_one(None, other)
    return float(model.score_one(None, value))
