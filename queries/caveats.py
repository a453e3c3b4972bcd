"""What a count of silent errors assumes, and what it would be under other assumptions."""

from collections.abc import Iterator
from typing import Any

from tallystick.queries.catalog import Sample
from tallystick.queries.estimator import FEWEST_CAUGHT, Sensitivity, count_errors

_OTHER_SENSITIVITIES = (0.8, 0.6, 0.4, 0.2)
_UNEVEN_BELOW = 0.01
"""The p-value under which auditors' catch rates are called unequal."""


def counted(number: float, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("ry") else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}"


def what_ifs(sample: Sample) -> list[dict[str, Any]]:
    strata = sample.strata
    if sample.sensitivity.perfect and all(stratum.all_judged for stratum in strata):
        strata = [stratum.as_census() for stratum in strata]
    if not any(stratum.audits for stratum in strata):
        return []
    cases = []
    if pending := sum(stratum.pending for stratum in strata):
        worst = [stratum.with_pending_wrong() for stratum in strata]
        cases.append(
            (
                f"the {counted(pending, 'pending audit')} all found an error",
                count_errors(worst, sample.sensitivity),
            )
        )
    lower = [value for value in _OTHER_SENSITIVITIES if value < sample.sensitivity.value - 0.05]
    cases += [
        (
            f"audits catch only {value:.0%} of errors",
            count_errors(strata, Sensitivity(value)),
        )
        for value in lower[:2]
    ]
    reported = count_errors(sample.strata, sample.sensitivity)
    return [
        {"if": case, **count._asdict()}
        for case, count in cases
        if count.low < count.high and count != reported
    ]


def assumptions(figures: dict[str, Any], sensitivity: Sensitivity) -> Iterator[str]:
    """`figures` is a fleet's row of `silent_errors`, with what its verdicts rest on."""
    if not figures["judged"]:
        return
    yield _about_sensitivity(sensitivity)
    if figures["unconfirmed"]:
        yield (
            f"Every verdict of wrong is true. Without a second opinion: "
            f"{figures['unconfirmed']:,} of {figures['found']:,} "
            "(`tallystick audit review --confirm`)."
        )
    exact = figures["low"] == figures["high"] and figures["judged"] == figures["delivered"]
    if figures["estimate"] is None or exact:
        return
    if figures["pending"]:
        yield "Audits still pending are as likely to find an error as the finished ones."
    if figures["unsampled"]:
        yield (
            f"No audit speaks for {counted(figures['unsampled'], 'run')}: they get the others' "
            "rate in the estimate, and all count as wrong in the upper limit."
        )
    if figures["unweighted"]:
        yield (
            f"Reports and hand-picked audits ({counted(figures['unweighted'], 'run')}) bound "
            "the count, but stand for no other run."
        )
    yield "The interval holds for one look. To gate a release on it, fix the date beforehand."


def _about_sensitivity(sensitivity: Sensitivity) -> str:
    if sensitivity.perfect:
        return (
            "An audit finds every error (declared, not measured), so these are the errors that "
            "an audit would detect. `tallystick audit plant` measures it."
        )
    if not sensitivity.canaries:
        return (
            f"An audit finds {sensitivity.declared:.0%} of errors (declared, not measured). "
            "`tallystick audit plant` measures it."
        )
    return (
        f"Real errors are as easy to find as the canaries, of which auditors caught "
        f"{sensitivity.caught:,} of {sensitivity.canaries:,}. Errors that no auditor can see are "
        "not counted."
    )


def warnings(sensitivity: Sensitivity, auditors: list[dict[str, Any]]) -> Iterator[str]:
    if sensitivity.canaries and sensitivity.caught < FEWEST_CAUGHT:
        yield (
            f"Until auditors have caught {FEWEST_CAUGHT} canaries, any delivered run may be "
            "wrong for all that they can show."
        )
    if len(auditors) > 1 and _uneven(auditors, sensitivity):
        worst = min(auditors, key=lambda auditor: auditor["caught"] / auditor["canaries"])
        yield (
            f"Auditors differ: {worst['reviewer']} caught {worst['caught']} of "
            f"{counted(worst['canaries'], 'canary')}. The estimate gives them all one catch rate; "
            "see the view `reviewers`."
        )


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
