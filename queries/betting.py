"""The bets behind a certificate: how much clean audits win, and how much an error loses.

A bet with stake `k` on a wrong run grows by (1 - chance)^-k while the run's chance of having been
caught grows, and shrinks by 1 - k when it is caught. That is fair, so by Ville's inequality the
product over all wrong runs ever reaches 1 / risk with probability `risk` at most.
"""

import math
from bisect import bisect_left

from tallystick.queries.sample import Sensitivity

RISK = 0.05
"""The chance of a false certificate, however often one is asked for."""
STAKES = {
    math.inf: 0.5,
    0.9: 0.1,
    0.75: 0.1,
    0.55: 0.1,
    0.35: 0.08,
    0.2: 0.05,
    0.1: 0.03,
    0.05: 0.02,
    0.02: 0.01,
    0.008: 0.01,
}
"""Each stake on the least likely draw, and its share of the money. The first bets everything on
every run, which is best if no error is found. Small stakes do best near the limit."""

_CANARY_RISK = 0.01
_STEPS = 10_000


def clean_audits(rate: float, sensitivity: float = 1) -> int:
    """About how many audits without an error certify `rate`, among very many runs of like risk."""

    def wins(steps: int) -> bool:
        expected = 10 * steps / _STEPS
        money = sum(share * math.exp(min(k, 1) * expected) for k, share in STAKES.items())
        return money * RISK >= 1

    return math.ceil(10 * bisect_left(range(_STEPS), True, key=wins) / _STEPS / rate / sensitivity)


def least_sensitivity(sensitivity: Sensitivity, passed: int = 0) -> tuple[float, float]:
    """The sensitivity that a certificate may assume, and the risk that is then left to take.

    With canaries it is the lower end of Robbins' confidence sequence. `passed` count as missed.
    """
    if not sensitivity.canaries:
        return sensitivity.declared, RISK
    caught, missed = sensitivity.caught, sensitivity.canaries - sensitivity.caught + passed
    any_rate = math.lgamma(caught + 1) + math.lgamma(missed + 1) - math.lgamma(caught + missed + 2)

    def credible(steps: int) -> bool:
        rate = steps / _STEPS
        this_rate = caught * math.log(rate) + missed * math.log1p(-rate)
        return any_rate - this_rate < -math.log(_CANARY_RISK)

    refuted = bisect_left(range(1, _STEPS * caught // (caught + missed)), True, key=credible)
    return refuted / _STEPS, RISK - _CANARY_RISK
