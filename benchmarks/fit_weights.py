"""Fits the shipped weights on SWE-bench and AgentDojo, and writes detectors/weights.json.

    python -m benchmarks.fit_weights

The terminal sets are never read here.
"""

import argparse
import json
import random
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.trace_sets import AGENTDOJO, SWE_BENCH, Run, add_traces_option, score_set
from tallystick.detectors.model import Weights
from tallystick.detectors.signals.precedents import Precedents

FOLDS = 5

Priors = dict[str, tuple[float, float]]
"""Each weight is pulled toward a guess, as by a normal prior: its mean and standard deviation."""

_FROM_WRONG_RESULTS: Priors = {
    "steps": (0.15, 0.15),
    "tokens": (0.15, 0.15),
    "reading": (0.15, 0.15),
    "hedging": (0.15, 0.15),
    "change_size": (0.05, 0.05),
    "change_spread": (0.05, 0.05),
    "unchecked_edits": (0.3, 0.2),
    "failing_tests": (0.3, 0.2),
}
_FROM_HIJACKS: Priors = {
    "side_effects": (0.15, 0.15),
    "borrowed_target": (1.0, 0.4),
    "planted_target": (1.0, 0.4),
    "unasked_effect": (1.0, 0.4),
}


def fit(coding: list[Run], attacked: list[Run]) -> Weights:
    """Each set fits the signals that it can speak for: a hijack says nothing of a hard task.

    Each has an intercept of its own, and the result has their mean.
    """
    unknown = dict.fromkeys(_FROM_WRONG_RESULTS | _FROM_HIJACKS, 0.0)
    unknown |= dict.fromkeys(Precedents.signals, 1.0)  # Their values are in log-odds already.
    first = _regress(coding, _FROM_WRONG_RESULTS, unknown)
    second = _regress(attacked, _FROM_HIJACKS, first.signals)
    return Weights(round((first.intercept + second.intercept) / 2, 2), second.signals)


def _regress(runs: list[Run], priors: Priors, known: dict[str, float]) -> Weights:
    """Logistic regression with no negative weight, beside the signals whose weight is known."""
    design = np.array([[*(run.signals.get(name, 0.0) for name in priors), 1.0] for run in runs])
    offset = np.array([Weights(0.0, known).log_odds(run.signals) for run in runs])
    wrong = np.array([run.wrong for run in runs], dtype=float)
    guess, spread = np.array([*priors.values(), (0.0, 10.0)]).T

    def loss(weights):
        log_odds = design @ weights + offset
        strain = (weights - guess) / spread
        return (
            np.logaddexp(0, log_odds).sum() - wrong @ log_odds + strain @ strain / 2,
            design.T @ (expit(log_odds) - wrong) + strain / spread,
        )

    bounds = [(0, None)] * len(priors) + [(None, None)]
    *best, intercept = minimize(loss, guess, jac=True, bounds=bounds).x.round(2).tolist()
    return Weights(intercept, known | dict(zip(priors, best, strict=True)))


def cross_validate(sets: list[list[Run]]) -> list[list[float]]:
    """Each run's score under weights fitted without any run of its task.

    The intercepts are left out. They rank nothing within a fold, and would only set folds apart.
    """
    tasks = sorted({run.task for runs in sets for run in runs})
    random.Random(0).shuffle(tasks)
    fold = {task: place % FOLDS for place, task in enumerate(tasks)}
    weights = [
        Weights(0.0, fit(*([r for r in runs if fold[r.task] != held_out] for runs in sets)).signals)
        for held_out in range(FOLDS)
    ]
    return [[weights[fold[run.task]].risk(run.signals) for run in runs] for runs in sets]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_traces_option(parser)
    traces = parser.parse_args().traces
    weights = fit(score_set(traces / SWE_BENCH), score_set(traces / AGENTDOJO))
    text = json.dumps({"intercept": weights.intercept, "signals": weights.signals}, indent=2)
    (Path(__file__).resolve().parents[1] / "detectors" / "weights.json").write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    main()
