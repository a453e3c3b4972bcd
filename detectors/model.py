"""The weight of each signal: shipped defaults, corrected by a River model as verdicts come."""

import json
import math
from collections import deque
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tallystick.detectors.detector import Context, Detector, Learned, Run
from tallystick.ledger.entry import Entry

VERDICTS_PER_ROUND = 10
_MAX_WAITING = 2000
_INTERCEPT_REACH = 0.5
_DECAY = 1 - 1e-4
"""What each verdict leaves of the corrections before it, which pulls toward the shipped weights."""


@dataclass(frozen=True, slots=True)
class Weights:
    intercept: float
    signals: dict[str, float]
    """A signal that is not here has the weight 1."""

    def log_odds(self, values: dict[str, float]) -> float:
        total, signals = self.intercept, self.signals
        for name, value in values.items():
            total += value * signals.get(name, 1.0)
        return total

    def risk(self, values: dict[str, float]) -> float:
        return 1 / (1 + math.exp(-max(-30.0, self.log_odds(values))))


@cache
def shipped_weights() -> Weights:
    saved = json.loads(Path(__file__).with_name("weights.json").read_bytes())
    return Weights(saved["intercept"], saved["signals"])


class RiskModel(Detector):
    """Learns corrections to the shipped weights from verdicts, in rounds. It gives no signal."""

    name = "weights"
    observes = ("run.finished",)

    def __init__(self) -> None:
        self.weights = shipped_weights()
        self._corrections = Weights(0.0, {})
        self._waiting: deque[tuple[dict[str, float], bool]] = deque(maxlen=_MAX_WAITING)

    def judged(self, run: Run, wrong: bool, context: Context) -> None:
        if context.settings.learn:
            self._waiting.append((dict(run.evidence.values), wrong))

    def learn(self, run: Run, entry: Entry) -> Learned | None:
        if len(self._waiting) < VERDICTS_PER_ROUND:
            return None
        from river.linear_model import LogisticRegression
        from river.optim import SGD

        # River starts from zero and learns the round's step, with all else as a fixed offset.
        model = LogisticRegression(optimizer=SGD(0.01), intercept_lr=0.05, clip_gradient=2.0)
        shift, corrections = self._corrections.intercept, dict(self._corrections.signals)
        for values, wrong in self._waiting:
            offset = shipped_weights().log_odds(values)
            for name, value in values.items():
                corrections[name] = corrections.get(name, 0.0) * _DECAY
                offset += value * corrections[name]
            model.intercept = offset + shift
            model.learn_one(dict(values.items()), wrong)
            shift = model.intercept - offset
        steps = model.weights
        signals = {
            name: round(value + steps.get(name, 0.0), 6) for name, value in corrections.items()
        }
        return {"intercept": round(shift, 6), "corrections": signals}

    def recall(self, run: Run, learned: Learned) -> None:
        from tallystick.detectors.registry import SIGNALS  # The registry imports this module.

        self._waiting.clear()
        self._corrections = Weights(learned["intercept"], learned["corrections"])
        shipped = shipped_weights()
        signals = dict(shipped.signals)
        for name, correction in learned["corrections"].items():
            # A signal can be silenced but not reversed, and an alarm only softened: one that is
            # acted on is followed by good verdicts, which must not teach that it is idle.
            least = 0.8 if name in SIGNALS and not SIGNALS[name].fitted else 0.0
            signals[name] = max(least, signals.get(name, 1.0) + correction)
        # The bands are fixed thresholds. Were the base rate free, a bad week would start every
        # run in the high band, and a good one would muffle every alarm.
        shift = max(-_INTERCEPT_REACH, min(_INTERCEPT_REACH, learned["intercept"]))
        self.weights = Weights(shipped.intercept + shift, signals)
