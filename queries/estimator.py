"""How many delivered runs are wrong, from a sample of audits that is weighted by risk.

Each audited error stands for as many runs as its weight. The errors not yet found are taken to be
negative binomial, with the mean and variance that the weights and the auditors' sensitivity give.
docs/statistics.md has the formulas and the measured coverage.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

TAIL = 0.025
FEWEST_CAUGHT = 3
"""With fewer canaries caught, one over the sensitivity has no variance to bound the count with."""


@dataclass(frozen=True, slots=True)
class Stratum:
    """Delivered runs of like risk. A weight is one over a run's probability of being drawn."""

    name: str
    runs: int
    least_probability: float
    judged_wrong: int
    judged_right: int
    audits: int
    """Finished audits of drawn runs: only these are weighted."""
    audit_weight: float
    errors: int
    error_weight: float
    error_weight_squared: float
    pending: int
    pending_weight: float
    pending_weight_squared: float

    @property
    def all_judged(self) -> bool:
        return self.judged_wrong + self.judged_right == self.runs

    def as_census(self) -> "Stratum":
        """As if every run had been drawn, each verdict standing for its own run alone."""
        runs, wrong = self.runs, self.judged_wrong
        return Stratum(
            self.name, runs, 1, wrong, runs - wrong, runs, runs, wrong, wrong, wrong, 0, 0, 0
        )

    def with_pending_wrong(self) -> "Stratum":
        return replace(
            self,
            audits=self.audits + self.pending,
            audit_weight=self.audit_weight + self.pending_weight,
            errors=self.errors + self.pending,
            error_weight=self.error_weight + self.pending_weight,
            error_weight_squared=self.error_weight_squared + self.pending_weight_squared,
            judged_wrong=max(self.judged_wrong, self.errors + self.pending),
            pending=0,
            pending_weight=0,
            pending_weight_squared=0,
        )


@dataclass(frozen=True, slots=True)
class Sensitivity:
    """The chance that an audit of a wrong run says so: measured, or else declared."""

    declared: float = 1.0
    canaries: int = 0
    caught: int = 0

    @property
    def value(self) -> float:
        return (self.caught + 1) / (self.canaries + 1) if self.canaries else self.declared

    @property
    def perfect(self) -> bool:
        """Whether audits are taken to miss nothing.

        Canaries can show that auditors miss errors, but never that they miss none.
        """
        return not self.canaries and self.declared == 1


@dataclass(frozen=True, slots=True)
class Sample:
    """What the audits of some runs of one fleet have shown."""

    strata: list[Stratum]
    sensitivity: Sensitivity


class Count(NamedTuple):
    """Wrong runs delivered, the found included, with a 95% interval."""

    estimate: float | None
    low: int
    high: int


class _Errors(NamedTuple):
    """Audited errors: their number, and the sums of their weights and of its squares."""

    found: int
    weight: float
    weight_squared: float

    def and_one_of(self, weight: float) -> "_Errors":
        return _Errors(self.found + 1, self.weight + weight, self.weight_squared + weight**2)


class _Inverse(NamedTuple):
    """The first two moments of one over the sensitivity."""

    mean: float
    mean_square: float

    @staticmethod
    def of_beta(caught: int, missed: int) -> "_Inverse":
        mean = (caught + missed - 1) / (caught - 1)
        return _Inverse(mean, mean * (caught + missed - 2) / (caught - 2))


def summarise(strata: Sequence[Stratum], sensitivity: Sensitivity) -> dict[str, Any]:
    """The figures of the view `silent_errors`."""
    return {
        "delivered": sum(stratum.runs for stratum in strata),
        "judged": sum(stratum.judged_wrong + stratum.judged_right for stratum in strata),
        "found": sum(stratum.judged_wrong for stratum in strata),
        **count_errors(strata, sensitivity)._asdict(),
        "audited": sum(stratum.audits for stratum in strata),
        "pending": sum(stratum.pending for stratum in strata),
        "unsampled": sum(stratum.runs for stratum in strata if not stratum.audits),
        "sensitivity": sensitivity.value,
    }


def count_errors(strata: Sequence[Stratum], sensitivity: Sensitivity) -> Count:
    floor = sum(stratum.judged_wrong for stratum in strata)
    ceiling = sum(_most_errors(stratum, sensitivity) for stratum in strata)
    if floor == ceiling:
        return Count(floor, floor, floor)
    if not any(stratum.audits for stratum in strata) or sensitivity.value == 0:
        return Count(None, floor, ceiling)

    estimate, low, high = _extrapolate(strata, sensitivity)
    estimate = round(min(max(estimate, floor), ceiling), 6)
    return Count(
        estimate,
        max(floor, min(low, math.floor(estimate))),
        min(ceiling, max(high, math.ceil(estimate))),
    )


def _most_errors(stratum: Stratum, sensitivity: Sensitivity) -> int:
    cleared = stratum.judged_right if sensitivity.perfect else 0
    return max(stratum.runs - cleared, stratum.judged_wrong)


def _extrapolate(strata: Sequence[Stratum], sensitivity: Sensitivity) -> tuple[float, int, int]:
    sampled = [
        (stratum, stratum.runs / stratum.audit_weight) for stratum in strata if stratum.audits
    ]
    errors = _Errors(
        sum(stratum.errors for stratum, _ in sampled),
        sum(stratum.error_weight * scale for stratum, scale in sampled),
        sum(stratum.error_weight_squared * scale**2 for stratum, scale in sampled),
    )
    heaviest = max(scale / stratum.least_probability for stratum, scale in sampled)
    runs = sum(stratum.runs for stratum, _ in sampled)
    hopeful, doubtful = _inverse_sensitivities(sensitivity)

    estimate = errors.weight / sensitivity.value
    low = errors.found + _unfound(TAIL, errors, hopeful, runs)
    high = runs
    if doubtful is not None:
        # One imagined error of the largest weight keeps the limit honest when none was found.
        high = errors.found + _unfound(1 - TAIL, errors.and_one_of(heaviest), doubtful, runs)

    pooled_rate = estimate / runs
    for stratum in strata:
        if not stratum.audits:
            most = _most_errors(stratum, sensitivity)
            estimate += min(max(pooled_rate * stratum.runs, stratum.judged_wrong), most)
            low += stratum.judged_wrong
            high += most
    return estimate, low, high


def _inverse_sensitivities(sensitivity: Sensitivity) -> tuple[_Inverse, _Inverse | None]:
    """What the lower limit and the upper limit assume of the auditors."""
    if not sensitivity.canaries:
        exact = _Inverse(1 / sensitivity.declared, 1 / sensitivity.declared**2)
        return exact, exact
    caught, missed = sensitivity.caught, sensitivity.canaries - sensitivity.caught
    if caught < FEWEST_CAUGHT:
        return _Inverse(1, 1), None
    return _Inverse.of_beta(caught + 1, missed), _Inverse.of_beta(caught, missed + 1)


def _unfound(level: float, errors: _Errors, inverse: _Inverse, most: int) -> int:
    """A quantile of the number of errors that no audit has found."""
    # scipy.stats has this quantile, but takes three times as long to import.
    from scipy.special import betainc

    total = inverse.mean * errors.weight
    mean = total - errors.found
    if mean < 1e-9:
        return 0
    from_sampling = inverse.mean_square * errors.weight_squared - total
    from_sensitivity = inverse.mean_square * errors.weight**2 - total**2
    variance = max(from_sampling + from_sensitivity, mean * (1 + 1e-9))
    size, chance = mean**2 / (variance - mean), mean / variance
    return bisect_left(range(most), level, key=lambda count: betainc(size, count + 1, chance))
