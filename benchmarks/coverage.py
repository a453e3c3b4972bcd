"""How often the 95% interval of `silent_errors` holds the truth, and how wide it is.

docs/statistics.md describes each study. All but `ledger` skip the log, and give simulated audits
to the product's SQL and estimator.
"""

import argparse
import csv
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import ledger_trials
from benchmarks.audit_trials import Auditors, Floats, Judge, audit, design, errors, judge, score
from tallystick.queries.differences import compare

TRACES = Path(__file__).resolve().parents[2] / "shared/traces"
GOOD, USELESS, BLIND = judge(0.9), judge(0.5), judge(0.99, blind=0.3)
JUDGES: dict[str, list[Judge]] = {
    "none": [],
    "AUROC 0.9": [GOOD],
    "useless": [USELESS],
    "AUROC 0.99, blind to 30% of errors": [BLIND],
    "AUROC 0.9, inverted and skewed": [lambda truth, rng: 1 - GOOD(truth, rng) ** 5],
    "yes or no: 80% recall, 20% false": [
        lambda truth, rng: 1.0 * (rng.random(truth.wrong.shape) < 0.2 + 0.6 * truth.wrong)
    ],
    "AUROC 0.9, 0.7 and useless": [GOOD, judge(0.7), USELESS],
    "AUROC 0.9 on the riskier half": [
        lambda truth, rng: np.where(truth.rank > 0.5, GOOD(truth, rng), np.nan)
    ],
    "AUROC 0.9 on audited runs only": [
        lambda truth, rng: np.where(truth.drawn, GOOD(truth, rng), np.nan)
    ],
}
_HEAD = "coverage, width / truth, estimate / truth"


def _risks(runs: int, rng: np.random.Generator) -> Floats:
    """Their probabilities spread as those of the real SWE-bench runs do."""
    return np.minimum(rng.lognormal(-1.8, 0.55, runs), 1)


def _print(name: str, *scores: tuple[float, float, float]) -> None:
    cells = (f"{coverage:9.1%}{width:6.2f}{bias:6.2f}" for coverage, width, bias in scores)
    print(f"  {name:38}{''.join(cells)}", flush=True)


def judges(repeats: int, rng: np.random.Generator) -> None:
    print(f"400 runs, a quarter wrong, a fifth audited: {_HEAD}")
    varied, alike = design(_risks(400, rng), 0.2), design(np.full(400, 0.2), 0.2)
    wrong = errors(np.ones(400), 0.25, repeats, rng)
    for place, (name, panel) in enumerate(JUDGES.items()):
        plans = [varied, alike] if place < 3 else [varied]
        _print(name, *(score(wrong, audit(plan, wrong, rng, panel)) for plan in plans))


def prevalences(repeats: int, rng: np.random.Generator) -> None:
    print(f"3,000 runs, a fifth audited; no judge, AUROC 0.9, useless, blind: {_HEAD}")
    plan, auditors = design(_risks(3000, rng), 0.2), Auditors(0.8, 50, 0.1, hand_picked=0.05)
    worlds = {f"{share:.1%}": (plan.rank**2, share) for share in (0.3, 0.05, 0.01, 0.003, 0.001)}
    for name, (chance, share) in {**worlds, "1%, hidden": (1.0 * (plan.rank < 0.5), 0.01)}.items():
        wrong = errors(chance, share, repeats // 3, rng)
        panels = ([], [GOOD], [USELESS], [BLIND])
        _print(name, *(score(wrong, audit(plan, wrong, rng, each, auditors)) for each in panels))


def differences(repeats: int, rng: np.random.Generator) -> None:
    print("Two agents of 200 runs each: coverage of the difference, and how often it is not noise")
    group = np.arange(400) % 2
    for rates, audited, panel in [
        ((0.25, 0.25), 0.2, []),
        ((0.35, 0.1), 0.2, []),
        ((0.35, 0.1), 0.2, [GOOD]),
        ((0.05, 0.02), 0.2, []),
        ((0.25, 0.25), 1, []),
    ]:
        wrong = rng.random((repeats, 400)) < np.array(rates)[group]
        tallies = audit(design(_risks(400, rng), audited), wrong, rng, panel, group=group)
        found = [each for pair in tallies if (each := compare(*pair))]
        covered = np.mean([each.low <= rates[0] - rates[1] <= each.high for each in found])
        real = np.mean([not each.within_noise for each in found])
        print(f"  {rates}, {audited:.0%} audited, {len(panel)} judges{covered:9.1%}{real:9.1%}")


def recorded(repeats: int, rng: np.random.Generator) -> None:
    print("Recorded judges, 1,000 runs, 100 audits: audits saved at equal width, and coverage")
    tau2 = _labels("tau2-judge")
    domains = ("airline", "retail", "telecom")
    sets = {name: [row for row in tau2 if row["task_id"].startswith(name)] for name in domains}
    plan = design(np.full(1000, 0.2), 0.1)
    for name, rows in (sets | {"devai": _labels("devai-judge")}).items():
        picks = rng.integers(len(rows), size=(repeats // 5, 1000))
        columns = {
            column: np.array([float(row[column] or "nan") for row in rows])[picks]
            for column in rows[0]
            if column.startswith("judge_") or column == "bad"
        }
        wrong, seed = columns.pop("bad") == 1, rng.integers(2**32)
        panels = {column: [_replaying(scores)] for column, scores in columns.items()}
        if len(panels) > 1:
            panels["all together"] = [each for [each] in panels.values()]
        unaided = score(wrong, audit(plan, wrong, np.random.default_rng(seed)))
        for column, panel in panels.items():
            aided = score(wrong, audit(plan, wrong, np.random.default_rng(seed), panel))
            # A width squared goes as 1 / audits - 1 / runs.
            equal = 1 / ((aided.width / unaided.width) ** 2 * (1 / 100 - 1 / 1000) + 1 / 1000)
            print(f"  {name:8}{column:32}{1 - 100 / equal:6.0%}{aided.coverage:9.1%}", flush=True)


def _labels(name: str) -> list[dict[str, str]]:
    with (TRACES / name / "labels.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def _replaying(scores: Floats) -> Judge:
    return lambda *_: scores


def ledger(repeats: int, _: np.random.Generator) -> None:
    print(f"Through the log and the view: {_HEAD}")
    world = ledger_trials.World(0.25, top_up=0.3, judge=True)
    trials = ledger_trials.simulated_trials(world, runs=400, rate=0.1, repeats=repeats // 10)
    _print("simulated, topped up, with a judge", ledger_trials.score(trials))


def real(repeats: int, rng: np.random.Generator) -> None:
    print(f"Real runs: {_HEAD}")
    with TemporaryDirectory() as folder:
        plan, labels = ledger_trials.import_real_runs(Path(folder))
    wrong = np.tile(labels, (repeats, 1))
    _print("SWE-bench Verified", score(wrong, audit(plan, wrong, rng)))


STUDIES: dict[str, Callable[[int, np.random.Generator], None]] = {
    study.__name__: study for study in (judges, prevalences, differences, recorded, real, ledger)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="*", choices=STUDIES, help="default: all")
    parser.add_argument("--repeats", type=int, default=600, help="the larger studies do fewer")
    options = parser.parse_args()
    for name in options.studies or STUDIES:
        if name not in ("recorded", "real") or TRACES.exists():
            STUDIES[name](options.repeats, np.random.default_rng(0))


if __name__ == "__main__":
    main()
