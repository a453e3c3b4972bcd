"""River's drift detectors, anomaly scorers and learner, against plain arithmetic on the same data.

    python -m benchmarks.river_models

Drift is compared on simulated series. Each test is given the most sensitive setting at which at
most 5% of healthy series raise an alarm, chosen on other seeds than those that it is measured on.
Spikes are simulated too. Scoring whole runs, and learning from verdicts, use the real runs.
"""

import argparse
import math
import random
import statistics
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from river import anomaly, drift

from benchmarks.trace_sets import (
    AGENTDOJO,
    SWE_BENCH,
    TERMINAL_SETS,
    Run,
    add_traces_option,
    score_set,
)
from tallystick.detectors import Context
from tallystick.detectors import Run as SeenRun
from tallystick.detectors.baselines import Drift, Norm
from tallystick.detectors.model import RiskModel, shipped_weights
from tallystick.detectors.settings import DetectorSettings
from tallystick.detectors.signals.conduct import Cusum
from tallystick.queries.metrics import Ranking
from tallystick.render.tables import write_table

FALSE_ALARMS = 0.05
Series = list[float]
Test = Callable[[Series, float], int | None]
"""Takes a series and a setting, and gives the place of its first alarm."""


@dataclass(frozen=True)
class Case:
    name: str
    draw: Callable[[random.Random, float], float]
    """One reading, when the fault has come this far (0 to 1)."""
    latest_onset: int
    ramp: int
    binary: bool = False

    def series(self, seed: int, *, faulty: bool) -> tuple[int, Series]:
        chance = random.Random(f"{self.name} {faulty} {seed}")
        onset = chance.randint(20, self.latest_onset) if faulty else self.latest_onset
        progress = [0.0] * onset + [faulty * (n + 1) / self.ramp for n in range(self.ramp)]
        return onset, [self.draw(chance, reached) for reached in progress]


CASES = [
    Case("failures in a run", lambda r, p: r.random() < 0.1 + 0.25 * p, 300, 300, binary=True),
    Case("tokens in a run", lambda r, p: r.gauss(math.log1p(p), 0.6), 300, 300),
    Case("steps across runs", lambda r, p: r.gauss(math.log1p(p), 0.5), 150, 150),
    Case("wrong across runs", lambda r, p: r.random() < 0.1 + 0.3 * p, 150, 150, binary=True),
]


def standardised(series: Series) -> Iterator[float]:
    """Each reading in deviations from those before it, clipped. The first 20 only teach."""
    norm = Norm(horizon=1000)
    for value in series:
        score = (value - norm.mean) / max(0.25, math.sqrt(norm.variance))
        yield max(-3.0, min(3.0, score)) if norm.count >= 20 else 0.0
        norm.update(value)


def rivers(make: Callable[[float], object]) -> Test:
    def test(series: Series, setting: float) -> int | None:
        model = make(setting)
        for place, value in enumerate(series):
            model.update(value)
            if model.drift_detected:
                return place
        return None

    return test


def mean_cusum(series: Series, threshold: float) -> int | None:
    total = 0.0
    for place, score in enumerate(standardised(series)):
        if (total := max(0.0, total + score - 0.15)) > threshold:
            return place
    return None


def rate_cusum(series: Series, threshold: float) -> int | None:
    """As in `failure_drift`, which knows the agent's usual rate from its earlier runs."""
    cusum = Cusum(odds_ratio=2.5, limit=math.inf)
    for place, value in enumerate(series):
        cusum.update(bool(value), 0.1)
        if cusum.total > threshold:
            return place
    return None


def as_shipped(series: Series, _: float) -> int | None:
    followed = Drift()
    for place, value in enumerate(series):
        followed.update(value)
        if followed.has_risen():
            return place
    return None


def ladder(first: float, last: float) -> list[float]:
    return np.geomspace(first, last, 32).tolist()


PAGE_HINKLEY = rivers(lambda h: drift.PageHinkley(20, delta=0.06, threshold=h, mode="up"))
ANY_SERIES = {
    "River PageHinkley, in rounds as shipped": (as_shipped, [0.0]),
    "River PageHinkley": (PAGE_HINKLEY, ladder(2, 40)),
    "River ADWIN": (rivers(lambda delta: drift.ADWIN(delta, clock=8)), ladder(0.99, 1e-4)),
    "own CUSUM of the mean": (mean_cusum, ladder(5, 60)),
}
BINARY_SERIES = {
    "River DDM": (rivers(lambda h: drift.binary.DDM(drift_threshold=h)), ladder(2, 12)),
    "River HDDMA": (rivers(lambda c: drift.binary.HDDMA(c, c)), ladder(0.5, 1e-4)),
    "own CUSUM of a known rate": (rate_cusum, ladder(2, 12)),
}


def compare_drift(count: int) -> Iterator[list[str]]:
    for case in CASES:
        print(f"simulating {case.name}", file=sys.stderr)
        pilot = [case.series(-seed - 1, faulty=False)[1] for seed in range(count)]
        healthy = [case.series(seed, faulty=False)[1] for seed in range(count)]
        faulty = [case.series(seed, faulty=True) for seed in range(count)]
        for name, (test, settings) in (ANY_SERIES | (BINARY_SERIES if case.binary else {})).items():

            def alarmed(series: list[Series], setting: float, test: Test = test) -> float:
                return statistics.mean(test(one, setting) is not None for one in series)

            low, high = 0, len(settings) - 1
            while low < high:
                middle = (low + high) // 2
                quiet = alarmed(pilot, settings[middle]) <= FALSE_ALARMS
                low, high = (low, middle) if quiet else (middle + 1, high)
            alarms = [(test(series, settings[low]), onset) for onset, series in faulty]
            delays = [at - onset for at, onset in alarms if at is not None and at >= onset]
            yield [
                case.name,
                name,
                f"{alarmed(healthy, settings[low]):.1%}",
                f"{len(delays) / count:.0%}",
                f"{statistics.median(delays):.0f}" if delays else "-",
            ]


def auroc(scores: list[float], positive: list[bool]) -> str:
    return f"{Ranking(np.array(scores), np.array(positive)).auroc(np.ones(len(scores))):.3f}"


def compare_spikes(count: int) -> Iterator[list[str]]:
    """One step in 50 uses 8 times the usual. Each is scored against those before it."""
    chance = random.Random(0)
    spiked = [chance.random() < 0.02 for _ in range(count)]
    logs = [chance.gauss(math.log(8) * spike, 0.8) for spike in spiked]
    deviation, gaussian = anomaly.StandardAbsoluteDeviation(), anomaly.GaussianScorer()
    trees, norm = anomaly.HalfSpaceTrees(limits={"x": (-4, 6)}, seed=0), Norm(horizon=500)
    scores: dict[str, list[float]] = {}
    for value in logs:
        scored = {
            "River StandardAbsoluteDeviation": deviation.score_one(None, value),
            "River GaussianScorer": gaussian.score_one(None, value),
            "River HalfSpaceTrees": trees.score_one({"x": value}),
            "own z-score": abs(value - norm.mean) / (math.sqrt(norm.variance) or 1),
        }
        for name, score in scored.items():
            scores.setdefault(name, []).append(score)
        deviation.learn_one(None, value)
        gaussian.learn_one(None, value)
        trees.learn_one({"x": value})
        norm.update(value)
    for name, values in scores.items():
        yield [name, auroc(values[500:], spiked[500:])]


def compare_on_runs(name: str, runs: list[Run]) -> list[str]:
    """Each run is scored before its signals or its verdict are learned."""
    shipped, model = shipped_weights(), RiskModel()
    limits = dict.fromkeys(shipped.signals, (-2.5, 2.5))
    trees = anomaly.HalfSpaceTrees(window_size=50, limits=limits, seed=0)
    context = Context(DetectorSettings(), lambda path: False)
    runs = random.Random(0).sample(runs, len(runs))
    unusual, learned = [], []
    for run in runs:
        features = {signal: run.signals.get(signal, 0.0) for signal in limits}
        unusual.append(trees.score_one(features))
        trees.learn_one(features)
        learned.append(model.weights.risk(run.signals))
        seen = SeenRun("agent")
        seen.evidence.values = run.signals
        model.judged(seen, run.wrong, context)
        if lesson := model.learn(seen, None):
            model.recall(seen, lesson)
    fixed, wrong = [shipped.risk(run.signals) for run in runs], [run.wrong for run in runs]
    briers = (np.mean((np.array(risks) - wrong) ** 2) for risks in (fixed, learned))
    ranks = (auroc(scores[50:], wrong[50:]) for scores in (unusual, fixed, learned))
    return [name, *ranks, *(f"{brier:.3f}" for brier in briers)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_traces_option(parser)
    parser.add_argument("--series", type=int, default=400, help="of each kind, for each case")
    args = parser.parse_args()
    columns = ["drift in", "test", "false alarms", "caught", "median delay"]
    write_table(columns, list(compare_drift(args.series)), sys.stdout)
    print()
    write_table(["spike scorer", "AUROC"], list(compare_spikes(20_000)), sys.stdout)
    print()
    sets = (SWE_BENCH, *TERMINAL_SETS, AGENTDOJO)
    rows = [compare_on_runs(name, score_set(args.traces / name)) for name in sets]
    columns = ["AUROC: HalfSpaceTrees", "shipped", "learning", "Brier: shipped", "learning"]
    write_table(["wrong runs in", *columns], rows, sys.stdout)


if __name__ == "__main__":
    main()
