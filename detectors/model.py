"""The weight of each signal: shipped defaults, corrected by a River model as verdicts come."""

import json
import math
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from river.linear_model import LogisticRegression
from river.optim import SGD

from tallystick.detectors.evidence import OWN_PREFIX, SIGNALS

_INTERCEPT_REACH = 0.5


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
    saved = json.loads(files("tallystick.detectors").joinpath("weights.json").read_bytes())
    return Weights(saved["intercept"], saved["signals"])


class RiskModel:
    """A logistic regression whose own weights are corrections to the starting ones.

    So its L2 penalty pulls toward those, not toward zero.
    """

    def __init__(self, start: Weights) -> None:
        self.start = self.weights = start
        self._base_rate_shift = 0.0
        self._corrections = LogisticRegression(
            optimizer=SGD(0.01), l2=0.01, intercept_lr=0.05, clip_gradient=2.0
        )

    def learn(self, values: dict[str, float], wrong: bool) -> None:
        offset = self.start.log_odds(values)
        model = self._corrections
        model.intercept = offset + self._base_rate_shift
        model.learn_one(dict(values.items()), wrong)
        self._base_rate_shift = model.intercept - offset
        signals = dict(self.start.signals)
        for feature, correction in model.weights.items():
            name = str(feature)
            signals[name] = max(_least_weight(name), signals.get(name, 1.0) + correction)
        # The bands are fixed thresholds. Were the base rate free, a bad week would start every
        # run in the high band, and a good one would muffle every alarm.
        shift = max(-_INTERCEPT_REACH, min(_INTERCEPT_REACH, self._base_rate_shift))
        self.weights = Weights(self.start.intercept + shift, signals)


def _least_weight(name: str) -> float:
    """Verdicts can silence a signal but not reverse it, and can only soften a built-in alarm.

    An alarm that is acted on is followed by good verdicts, which must not teach that it is idle.
    """
    return 0.0 if name.startswith(OWN_PREFIX) or SIGNALS[name].fitted else 0.8
