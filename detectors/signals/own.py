"""Signals of the user's own: numbers sent as `value.observed` and named in the policy."""

import math
from dataclasses import dataclass

from tallystick.detectors.evidence import OWN_PREFIX, Evidence
from tallystick.detectors.settings import OwnSignal
from tallystick.detectors.signals.baselines import Norm
from tallystick.detectors.signals.conduct import EVIDENCE_SCALE

_WARM_UP = 20
_LIMIT = 15.0
_ALARMED = 8.0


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
            evidence.drop(OWN_PREFIX + name)
            return
        self.readings += 1
        side = "above" if self.up >= self.down else "below"
        worth = spec.weight * total * total / EVIDENCE_SCALE
        evidence.set(OWN_PREFIX + name, worth, name, side, self.readings)
        evidence.cite(OWN_PREFIX + name, event)
