"""Learns from a fleet's audits what its judges' scores say about a run's being wrong.

The model is a logistic regression. It need not be right: the estimator corrects it with the
audits, for which each audited run is predicted as if it had been left out of the fit.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallystick.queries.estimator import MOST_IMBALANCE
from tallystick.queries.sample import imbalance

Floats = NDArray[np.float64]
Row = dict[str, Any]

_PRIOR_VARIANCE = 6.0
"""Of all the judges' terms together, so that many judges are each trusted less."""
_MOST_SCORE_IMBALANCE = 11.0
"""A squared z-score that chance passes once in a thousand times."""
_MOST_STEPS = 25


class Calibration(NamedTuple):
    """The rows of staging.judge_fits and of staging.held_out."""

    judges: list[Row]
    held_out: list[Row]


def calibrate(fleets: list[Row]) -> Calibration:
    """`fleets` are the rows of sql/audit/calibration.sql."""
    result = Calibration([], [])
    for fleet in fleets:
        judges, held_out = _calibrate_fleet(fleet)
        result.judges.extend(judges)
        result.held_out.extend(held_out)
    return result


def _calibrate_fleet(fleet: Row) -> Calibration:
    """Nothing, unless the judges predict the audits better than the error rate alone does."""
    order = np.argsort(fleet["places"])
    weights, wrong = (np.array(fleet[name], float)[order] for name in ("weights", "wrong"))
    audits = len(wrong)
    names, columns = [], [np.ones(audits)]
    for judge in sorted(fleet["judges"], key=lambda judge: judge["name"]):
        given, feature = np.zeros((2, audits))
        given[judge["places"]], feature[judge["places"]] = 1, judge["features"]
        if _is_fair(judge, given, feature, weights, 1 - audits / fleet["delivered"]):
            names.append(judge["name"])
            columns += [feature, given * (judge["coverage"] < 1)]
    if not names:
        return Calibration([], [])

    terms, held_out = _regress(np.column_stack(columns), wrong, len(names) / _PRIOR_VARIANCE)
    _, unaided = _regress(np.ones((audits, 1)), wrong, 0)
    if weights @ (wrong - held_out) ** 2 > 0.99 * (weights @ (wrong - unaided) ** 2):
        return Calibration([], [])
    name, intercept = fleet["fleet"], float(terms[0])
    return Calibration(
        [
            {"fleet": name, "judge": judge, "intercept": intercept, "slope": slope, "shift": shift}
            for judge, (slope, shift) in zip(names, terms[1:].reshape(-1, 2).tolist(), strict=True)
        ],
        [
            {"fleet": name, "run": fleet["runs"][place], "held_out": chance}
            for place, chance in zip(order.tolist(), held_out.tolist(), strict=True)
        ],
    )


def _is_fair(judge: Row, given: Floats, feature: Floats, weights: Floats, unaudited: float) -> bool:
    """Whether the judge treats audited runs as it does the others.

    One that is asked mostly about the audited, or that repeats their verdicts, would seem to know
    about the other runs what it knows only about those.
    """
    shares, coverage = weights / weights.sum(), judge["coverage"]
    audits = 1 / float(shares @ shares)
    if imbalance(coverage, float(shares @ given), audits, unaudited) > MOST_IMBALANCE:
        return False
    extremity = coverage * judge["extremity"]
    most = _MOST_SCORE_IMBALANCE * unaudited / audits
    # Over all runs the feature has a mean of zero, and a mean square of `coverage`.
    return bool(
        (shares @ feature) ** 2 <= most * coverage
        and (shares @ abs(feature) - extremity) ** 2 <= most * (coverage - extremity**2) + 1e-9
    )


def _regress(features: Floats, wrong: Floats, ridge: float) -> tuple[Floats, Floats]:
    """The terms, and each audit's chance by one Newton step toward the fit without it."""
    penalty = np.diag([1e-3, *[ridge] * (features.shape[1] - 1)])
    terms = np.zeros(features.shape[1])
    for _ in range(_MOST_STEPS):
        chance = _logistic(features @ terms)
        spread = chance * (1 - chance)
        inverse = np.linalg.inv(features.T * spread @ features + penalty)
        step = inverse @ (features.T @ (wrong - chance) - penalty @ terms)
        if abs(step).max() < 1e-4:
            break
        terms += step
    leverage = (features @ inverse * features).sum(axis=1)
    pull = leverage * (wrong - chance) / (1 - leverage * spread)
    return terms, _logistic(features @ terms - pull)


def _logistic(log_odds: Floats) -> Floats:
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2)
