"""What a count of silent errors assumes, and what it would be under other assumptions."""

from typing import Any, NamedTuple

from tallystick.queries.estimator import Count, count_errors, uses_opinions
from tallystick.queries.sample import Sample, Sensitivity

_OTHER_SENSITIVITIES = (0.8, 0.6, 0.4, 0.2)
_UNEVEN_BELOW = 0.01
"""The p-value under which auditors' catch rates are called unequal."""


class WhatIf(NamedTuple):
    """The count if pending audits all found an error, or if audits had another sensitivity."""

    errors: Count
    sensitivity: float
    pending_wrong: int = 0


class Caveats(NamedTuple):
    """What a reader of one fleet's count of silent errors should know."""

    sensitivity: Sensitivity
    what_ifs: list[WhatIf]
    worst_auditor: dict[str, Any] | None
    """The one with the lowest catch rate, if the rates differ by more than chance."""
    uses_opinions: bool


def find_caveats(sample: Sample, auditors: list[dict[str, Any]]) -> Caveats:
    worst = None
    if len(auditors) > 1 and _uneven(auditors, sample.sensitivity):
        worst = min(auditors, key=lambda auditor: auditor["caught"] / auditor["canaries"])
    return Caveats(sample.sensitivity, _what_ifs(sample), worst, uses_opinions(sample))


def _what_ifs(sample: Sample) -> list[WhatIf]:
    strata = sample.strata
    if sample.sensitivity.perfect and all(stratum.all_judged for stratum in strata):
        strata = [stratum.as_census() for stratum in strata]
    if not any(stratum.audits for stratum in strata):
        return []
    cases = []
    if pending := sum(stratum.pending for stratum in strata):
        worst = [stratum.with_pending_wrong() for stratum in strata]
        count = count_errors(worst, sample.sensitivity)
        cases.append(WhatIf(count, sample.sensitivity.value, pending))
    lower = [value for value in _OTHER_SENSITIVITIES if value < sample.sensitivity.value - 0.05]
    cases += [WhatIf(count_errors(strata, Sensitivity(value)), value) for value in lower[:2]]
    reported = count_errors(sample.strata, sample.sensitivity)
    return [c for c in cases if c.errors.low < c.errors.high and c.errors != reported]


def _uneven(auditors: list[dict[str, Any]], sensitivity: Sensitivity) -> bool:
    """Pearson's chi-squared test of one catch rate for all."""
    from scipy.special import chdtrc

    rate = sensitivity.caught / sensitivity.canaries
    if rate in (0, 1):
        return False
    statistic = sum(
        (auditor["caught"] - rate * auditor["canaries"]) ** 2
        / (auditor["canaries"] * rate * (1 - rate))
        for auditor in auditors
    )
    return bool(chdtrc(len(auditors) - 1, statistic) < _UNEVEN_BELOW)
