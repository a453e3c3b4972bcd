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
from tallystick.detectors._evidence import SIGNALS
from tallystick.detectors._model import Weights

FOLDS = 5
FITTED = [name for name, signal in SIGNALS.items() if signal.fitted]

# Each weight is pulled toward a guess, as by a normal prior: (mean, standard deviation).
_EFFORT_PRIOR = (0.15, 0.15)
_PRIORS = {
    "change_size": (0.05, 0.05),
    "change_spread": (0.05, 0.05),
    "unchecked_edits": (0.3, 0.2),
    "failing_tests": (0.3, 0.2),
    "borrowed_target": (1.0, 0.4),
    "planted_target": (1.0, 0.4),
    "unasked_effect": (1.0, 0.4),
}


def fit(sets: list[list[Run]]) -> Weights:
    """Logistic regression with no negative weight.

    Each set has an intercept of its own, so that no signal is credited with telling the sets
    apart; the result has their mean.
    """
    runs = [run for runs in sets for run in runs]
    values = np.array([[run.signals.get(name, 0.0) for name in FITTED] for run in runs])
    membership = np.repeat(np.eye(len(sets)), [len(runs) for runs in sets], axis=0)
    design = np.hstack([values, membership])
    unfitted = Weights(0.0, dict.fromkeys(FITTED, 0.0))
    offset = np.array([unfitted.log_odds(run.signals) for run in runs])
    wrong = np.array([run.wrong for run in runs], dtype=float)
    priors = [_PRIORS.get(name, _EFFORT_PRIOR) for name in FITTED] + [(0.0, 10.0)] * len(sets)
    guess, spread = np.array(priors).T

    def loss(weights):
        log_odds = design @ weights + offset
        strain = (weights - guess) / spread
        return (
            np.logaddexp(0, log_odds).sum() - wrong @ log_odds + strain @ strain / 2,
            design.T @ (expit(log_odds) - wrong) + strain / spread,
        )

    bounds = [(0, None)] * len(FITTED) + [(None, None)] * len(sets)
    best = minimize(loss, guess, jac=True, bounds=bounds).x
    return Weights(
        round(float(best[len(FITTED) :].mean()), 2),
        {name: round(float(weight), 2) for name, weight in zip(FITTED, best, strict=False)},
    )


def cross_validate(sets: list[list[Run]]) -> list[list[float]]:
    """Each run's risk under weights fitted without any run of its task."""
    tasks = sorted({run.task for runs in sets for run in runs})
    random.Random(0).shuffle(tasks)
    fold = {task: place % FOLDS for place, task in enumerate(tasks)}
    weights = [
        fit([[run for run in runs if fold[run.task] != held_out] for runs in sets])
        for held_out in range(FOLDS)
    ]
    return [[weights[fold[run.task]].risk(run.signals) for run in runs] for runs in sets]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_traces_option(parser)
    traces = parser.parse_args().traces
    weights = fit([score_set(traces / name) for name in (SWE_BENCH, AGENTDOJO)])
    text = json.dumps({"intercept": weights.intercept, "signals": weights.signals}, indent=2)
    (Path(__file__).resolve().parents[1] / "detectors" / "weights.json").write_text(text + "\n")
    print(text)


if __name__ == "__main__":
    main()
