"""Signals of the user's own: numbers sent as `value.observed` and named in the policy."""

import math
from dataclasses import dataclass

from tallystick.detectors.baselines import Norm, PerAgent
from tallystick.detectors.detector import Context, Detector, Run
from tallystick.detectors.evidence import Evidence
from tallystick.detectors.settings import OwnSignal
from tallystick.detectors.signals.conduct import EVIDENCE_SCALE
from tallystick.ledger.entry import Entry

_WARM_UP = 20
_LIMIT = 15.0
_ALARMED = 8.0


class OwnSignals(Detector):
    """Gives the signal `value:NAME` for each name in the policy."""

    name = "own_signals"
    observes = ("value.observed",)

    def __init__(self) -> None:
        self._norms: PerAgent[dict[str, Norm]] = PerAgent(dict)

    def observe(self, run: Run, entry: Entry, context: Context) -> None:
        name, value = entry.data["name"], entry.facts.get("number", entry.facts.get("truth"))
        if (spec := context.settings.signals.get(name)) and value is not None:
            norm = self._norms[run.agent].setdefault(name, Norm(horizon=5000))
            shift = run.state(Shifts).setdefault(name, Shift())
            shift.observe(entry.id, name, value, spec, norm, run.evidence)


@dataclass(slots=True)
class Shift:
    """Page's cumulative sums for a lasting shift of a mean, one for each direction."""

    up: float = 0.0
    down: float = 0.0
    readings: int = 0

    def observe(
        self, event: str, name: str, value: float, spec: OwnSignal, norm: Norm, evidence: Evidence
    ) -> None:
        mean, sd = spec.mean, spec.sd
        if mean is None or sd is None:
            if norm.count < _WARM_UP:
                norm.update(value)
                return
            mean = norm.mean if mean is None else mean
            sd = sd or max(math.sqrt(norm.variance), 0.01 * abs(mean), 1e-9)
            if max(self.up, self.down) < _ALARMED:  # Neither a shift nor a spike is the norm.
                reach = 5 * max(sd, math.sqrt(norm.variance))
                norm.update(max(norm.mean - reach, min(norm.mean + reach, value)))
        # Clipped, so that one wild reading is not a shift.
        shift = spec.shift
        reach = shift / 2 + 4 / shift
        score = max(-reach, min(reach, (value - mean) / sd))
        if spec.direction != "down":
            self.up = max(0.0, min(_LIMIT, self.up + shift * (score - shift / 2)))
        if spec.direction != "up":
            self.down = max(0.0, min(_LIMIT, self.down - shift * (score + shift / 2)))
        total = max(self.up, self.down)
        if not total:
            self.readings = 0
            evidence.drop(f"value:{name}")
            return
        self.readings += 1
        side = "above" if self.up >= self.down else "below"
        worth = spec.weight * total * total / EVIDENCE_SCALE
        text = f"`{name}` has stayed {side} its usual level for {self.readings} readings"
        evidence.set(f"value:{name}", worth, text)
        evidence.cite(f"value:{name}", event)


class Shifts(dict[str, Shift]):
    """A run's sums, by the name of their value."""
