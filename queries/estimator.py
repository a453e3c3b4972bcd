"""How many delivered runs are wrong, from a sample of audits that is weighted by risk.

The estimate is what the judges' opinions predict, if there are any, corrected by the weighted
audits. Each limit adds one imagined audit that goes against it, as Clopper and Pearson's do.
docs/statistics.md has the formulas and the measured coverage.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from tallystick.queries.sample import Fit, Sample, Sensitivity, Stratum, imbalance, merge

_TAIL = 0.025
Z = 1.959964
"""The standard normal quantile that leaves `_TAIL` above it."""
FEWEST_CAUGHT = 3
"""With fewer canaries caught, one over the sensitivity has no variance to bound the count with."""
MOST_IMBALANCE = 6.0
"""Above this, opinions went to runs according to whether they are audited, and are not used."""
_FEWEST_DRAWS = 3
"""Strata that may expect fewer draws are merged, since chance would leave many of them empty."""


class Count(NamedTuple):
    """Wrong runs delivered, the found included, with a 95% interval."""

    estimate: float | None
    low: int
    high: int


class _Moments(NamedTuple):
    mean: float
    variance: float


class _Detectable(NamedTuple):
    """The errors that audits of all the runs would find."""

    moments: _Moments
    rise: float
    """What one more audit could add to the estimate, by finding an error."""
    fall: float
    """What one more audit could take from it, by clearing a run that seemed wrong."""


class _Inverse(NamedTuple):
    """The first two moments of one over the sensitivity."""

    mean: float
    mean_square: float

    @staticmethod
    def of_beta(caught: int, missed: int) -> "_Inverse":
        mean = (caught + missed - 1) / (caught - 1)
        return _Inverse(mean, mean * (caught + missed - 2) / (caught - 2))

    def scale(self, detectable: _Moments) -> _Moments:
        """All errors, those that audits miss included."""
        mean, variance = detectable
        return _Moments(
            self.mean * mean,
            self.mean_square * variance
            + (self.mean_square - self.mean) * mean
            + (self.mean_square - self.mean**2) * mean**2,
        )


class _Part(NamedTuple):
    """The audited strata of one sensitivity."""

    detectable: _Detectable
    found: int
    open: int
    """The runs that may hold an error that no audit has found."""
    inverse: _Inverse


def summarise(samples: Sequence[Sample]) -> dict[str, Any]:
    """The figures of the view `silent_errors`, for the runs of all the samples together."""
    samples = _regroup(samples)
    strata = [stratum for sample in samples for stratum in sample.strata]
    return {
        "delivered": sum(stratum.runs for stratum in strata),
        "judged": sum(stratum.judged_wrong + stratum.judged_right for stratum in strata),
        "found": sum(stratum.judged_wrong for stratum in strata),
        **_count(samples)._asdict(),
        "audited": sum(stratum.audits for stratum in strata),
        "pending": sum(stratum.pending for stratum in strata),
        "unsampled": sum(stratum.runs for stratum in strata if not stratum.audits),
    }


def count_errors(strata: Sequence[Stratum], sensitivity: Sensitivity) -> Count:
    return _count(_regroup([Sample(list(strata), sensitivity)]))


def uses_opinions(sample: Sample) -> bool:
    [sample] = _regroup([sample])
    audited = [stratum for stratum in sample.strata if stratum.audits]
    return any(fit.predicted for fit in _fits(audited))


def _regroup(samples: Sequence[Sample]) -> list[Sample]:
    """One sample for each sensitivity, in which the thin strata are one."""
    alike: dict[Sensitivity, list[Stratum]] = defaultdict(list)
    for sample in samples:
        alike[sample.sensitivity] += sample.strata
    regrouped = []
    for sensitivity, strata in alike.items():
        thin = [stratum for stratum in strata if _is_thin(stratum)]
        kept = strata if len(thin) < 2 else [*(s for s in strata if not _is_thin(s)), merge(thin)]
        regrouped.append(Sample(kept, sensitivity))
    return regrouped


def _is_thin(stratum: Stratum) -> bool:
    """A stratum whose audits all wait stays apart: nothing says that it is like the others."""
    neglected = stratum.pending and not stratum.audits
    return not neglected and 0 < stratum.runs * stratum.least_probability < _FEWEST_DRAWS


def _count(samples: Sequence[Sample]) -> Count:
    floor = sum(stratum.judged_wrong for sample in samples for stratum in sample.strata)
    ceiling = sum(_most_errors(s, sample.sensitivity) for sample in samples for s in sample.strata)
    if floor == ceiling:
        return Count(floor, floor, floor)

    audited = []
    unaudited: list[tuple[Stratum, int]] = []
    for sample in samples:
        heard = [s for s in sample.strata if s.audits] if sample.sensitivity.value else []
        if heard:
            audited.append(Sample(heard, sample.sensitivity))
        for stratum in sample.strata:
            if not (heard and stratum.audits):
                unaudited.append((stratum, _most_errors(stratum, sample.sensitivity)))
    if not audited:
        return Count(None, floor, ceiling)

    estimate, low, high = _extrapolate(audited)
    pooled_rate = estimate / sum(stratum.runs for sample in audited for stratum in sample.strata)
    for stratum, most in unaudited:
        estimate += min(max(pooled_rate * stratum.runs, stratum.judged_wrong), most)
        low += stratum.judged_wrong
        high += most
    estimate = round(min(max(estimate, floor), ceiling), 6)
    return Count(
        estimate,
        max(floor, min(low, math.floor(estimate))),
        min(ceiling, max(high, math.ceil(estimate))),
    )


def _most_errors(stratum: Stratum, sensitivity: Sensitivity) -> int:
    cleared = stratum.judged_right if sensitivity.perfect else 0
    return max(stratum.runs - cleared, stratum.judged_wrong)


def _extrapolate(samples: Sequence[Sample]) -> tuple[float, int, int]:
    estimate, unbounded = 0.0, 0
    lower, upper = [], []
    for sample in samples:
        strata, sensitivity = sample.strata, sample.sensitivity
        detectable = _detectable(strata)
        found = sum(stratum.errors for stratum in strata)
        runs = sum(stratum.runs for stratum in strata)
        settled = sum(stratum.audits for stratum in strata) if sensitivity.perfect else found
        hopeful, doubtful = _inverse_sensitivities(sensitivity)
        estimate += min(detectable.moments.mean / sensitivity.value, runs)
        lower.append(_Part(detectable, found, runs - settled, hopeful))
        if doubtful is None:
            unbounded += runs
        else:
            upper.append(_Part(detectable, found, runs - settled, doubtful))
    return estimate, _limit(lower, -Z), unbounded + (_limit(upper, Z) if upper else 0)


def _detectable(strata: Sequence[Stratum]) -> _Detectable:
    fits = _fits(strata)
    weight = sum(stratum.audit_weight for stratum in strata)
    pooled = sum(fit.residual for fit in fits) / weight
    pooled_spread = max(sum(fit.residual_squared for fit in fits) / weight - pooled**2, 0)
    total = variance = rise = most_rise = fall = 0.0
    for stratum, fit in zip(strata, fits, strict=True):
        audits, runs = stratum.audits, stratum.runs
        scale = runs / stratum.audit_weight
        offset = fit.residual / stratum.audit_weight
        errors = fit.predicted + offset * runs
        total += errors
        if audits == runs:
            total += stratum.errors - errors
            continue
        if audits == 1:
            variance += runs * (runs - 1) * max(pooled_spread, (offset - pooled) ** 2)
        else:
            light = fit.residual_squared - offset * fit.residual
            heavy = (
                fit.heavy_residual_squared
                - 2 * offset * fit.heavy_residual
                + offset**2 * stratum.audit_weight_squared
            )
            variance += max(scale**2 * heavy - scale * light, 0) * audits / (audits - 1)
        # The other runs that one more audit would stand for: a usual one, and the heaviest.
        usual, heaviest = (runs - audits) / (audits + 1), scale / stratum.least_probability
        most = max((heaviest - 1) * runs / (runs + heaviest), usual)
        surprise = _share(1 - fit.least - offset)
        suspicion = fit.squares / fit.predicted if fit.predicted else 0
        rise, most_rise = max(rise, usual * surprise), max(most_rise, most * surprise)
        fall = max(fall, usual * _share(suspicion + offset))
    rise += (most_rise - rise) * _dominance(most_rise, variance)
    found = sum(stratum.errors for stratum in strata)
    return _Detectable(_Moments(max(total, found), variance), rise, fall)


def _fits(strata: Sequence[Stratum]) -> list[Fit]:
    """Each stratum's fit. Opinions count if the audited have them as often as the other runs."""
    runs = audits = opined = opined_weight = squares = 0.0
    for stratum in strata:
        if stratum.fit:
            scale = stratum.runs / stratum.audit_weight
            runs, audits = runs + stratum.runs, audits + stratum.audits
            opined += stratum.fit.opined
            opined_weight += stratum.fit.opined_weight * scale
            squares += stratum.audit_weight_squared * scale**2
    fair = runs and (
        imbalance(opined / runs, opined_weight / runs, runs**2 / squares, 1 - audits / runs)
        < MOST_IMBALANCE
    )
    return [stratum.fit if fair and stratum.fit else stratum.unaided_fit for stratum in strata]


def _share(value: float) -> float:
    return min(max(value, 0), 1)


def _inverse_sensitivities(sensitivity: Sensitivity) -> tuple[_Inverse, _Inverse | None]:
    """What the lower limit and the upper limit assume of the auditors."""
    if not sensitivity.canaries:
        exact = _Inverse(1 / sensitivity.declared, 1 / sensitivity.declared**2)
        return exact, exact
    caught, missed = sensitivity.caught, sensitivity.canaries - sensitivity.caught
    if caught < FEWEST_CAUGHT:
        return _Inverse(1, 1), None
    return _Inverse.of_beta(caught + 1, missed), _Inverse.of_beta(caught, missed + 1)


def _limit(parts: Sequence[_Part], z: float) -> int:
    """The lower limit if `z` is negative, and else the upper."""

    def step(part: _Part) -> float:
        return part.detectable.rise if z > 0 else part.detectable.fall

    worst = max(parts, key=lambda part: (step(part) + 1) * part.inverse.mean)
    sampling = sum(part.detectable.moments.variance for part in parts)
    mean = variance = 0.0
    for part in parts:
        moments = part.detectable.moments
        if part is worst:
            moments = _with_imagined_audit(moments, math.copysign(step(part), z), sampling)
            if z > 0:
                # The imagined run is not counted itself, but what audits miss beside it is.
                moments = moments._replace(mean=moments.mean + 1)
                mean -= 1
        scaled = part.inverse.scale(moments)
        mean += scaled.mean - part.found
        variance += scaled.variance
    found, most = sum(part.found for part in parts), sum(part.open for part in parts)
    # A small mean is the chance of one more error, and no beta distribution is like that.
    if not most or mean <= _TAIL:
        return found
    # Doubt about the sensitivity has a long upper tail, which the number of runs does not shorten.
    doubted = any(part.inverse.mean_square > part.inverse.mean**2 * (1 + 1e-9) for part in parts)
    span = 1000 * most if doubted and z > 0 else most
    unfound = min(round(span * beta_quantile(mean / span, variance / span**2, z)), most)
    return found + (max(unfound, 1) if z > 0 else unfound)


def _with_imagined_audit(moments: _Moments, step: float, sampling: float) -> _Moments:
    """It counts in full where audits have shown no spread, and by half where they show much."""
    share = (1 + _dominance(step, sampling)) / 2
    return _Moments(max(moments.mean + share * step, 0), moments.variance + step**2 + abs(step))


def _dominance(step: float, variance: float) -> float:
    """The share of the variance that would be owed to one more audit, were it to go that way."""
    return step**2 / (step**2 + variance) if step else 0


def beta_quantile(mean: float, variance: float, z: float) -> float:
    """The quantile at normal score `z` of the beta distribution with these moments.

    This is Paulson's closed form: importing SciPy's would take longer than the whole query.
    """
    if not 0 < mean < 1 or variance <= 0:
        return _share(mean)
    size = mean * (1 - mean) / variance - 1
    if z < 0:
        return 1 - beta_quantile(1 - mean, variance, -z)
    if size <= 0:
        return 1
    # The cube root of a gamma variable is nearly normal, and the odds are a ratio of two gammas.
    above, below = min(1 / (9 * mean * size), 1), 1 / (9 * (1 - mean) * size)
    lead = (1 - below) ** 2 - z**2 * below
    if below >= 1 or lead <= 0:
        return 1
    reach = z * math.sqrt(above * lead + below * (1 - above) ** 2)
    odds = mean / (1 - mean) * (((1 - above) * (1 - below) + reach) / lead) ** 3
    return odds / (1 + odds)
