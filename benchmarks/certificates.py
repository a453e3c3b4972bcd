"""How often `audit certify` is wrong when asked after every audit, and how soon it is right.

The fleets are simulated. In the first table exactly the limit's share of the runs is wrong at the
end, and at least that share at every moment, so any certificate is false.
"""

import argparse
import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from benchmarks.audit_trials import Design, design
from tallystick.queries.betting import clean_audits, least_sensitivity
from tallystick.queries.sample import Sensitivity
from tallystick.queries.watch import Bets, Draws, Flags, Floats

Habit = Literal["in order", "right ones first", "skips errors", "stops at an error"]


class Case(NamedTuple):
    habit: Habit = "in order"
    arrivals: int = 1
    """The runs are delivered in this many parts."""
    audits_between: int = 10**9
    hidden: bool = False
    """Whether the errors are in the runs that are least likely to be drawn."""
    sensitivity: float = 1
    canaries: int = 0
    top_up: float = 0


FALSE = {
    "in order": Case(),
    "errors in the least risky runs": Case(hidden=True),
    "right ones first": Case("right ones first"),
    "never answers a wrong one": Case("skips errors"),
    "growing fleet": Case(arrivals=20),
    "growing, with a backlog": Case(arrivals=20, audits_between=4),
    "growing, never answers a wrong one": Case("skips errors", arrivals=20),
    "growing, waits at the first wrong one": Case("stops at an error", arrivals=20),
    "topped up": Case(top_up=0.5),
    "catches 70%, declared": Case(sensitivity=0.7),
    "catches 70%, 30 canaries": Case(sensitivity=0.7, canaries=30),
}


def bounds(
    plan: Design, wrong: Flags, case: Case, rng: np.random.Generator
) -> Iterator[tuple[int, int, int]]:
    """After each audit: the audits so far, the runs delivered, and the most that are wrong."""
    runs, base = len(wrong), plan.probability
    least = np.array([base[max(0, run - 99) : run + 1].min() for run in range(runs)])
    position, caught = rng.random(runs) / base, wrong & (rng.random(runs) < case.sensitivity)
    measured = Sensitivity(
        case.sensitivity, case.canaries, int(rng.binomial(case.canaries, case.sensitivity))
    )
    sensitivity, risk = least_sensitivity(measured)
    seq, settled = np.zeros(runs), np.full(runs, np.inf)
    top_ups: list[tuple[float, float]] = []
    clock = audits = size = 0
    ends = np.linspace(0, runs, case.arrivals + 1, dtype=int)[1:].tolist()
    for end in ends + [runs] * bool(case.top_up):
        seq[size:end], clock = clock + np.arange(end - size), clock + end - size
        if end == size:
            top_ups.append((clock, case.top_up))
        size = end
        reach = np.maximum(1, case.top_up / least[:size]) if top_ups else 1
        waiting = (position[:size] < reach) & np.isinf(settled[:size])
        for run in _order(case.habit, waiting, position, wrong)[: case.audits_between]:
            clock, audits = clock + 2, audits + 1
            settled[run] = clock - 1
            done = np.isfinite(settled)
            columns = (seq, base, least, np.ones(runs), position, settled)
            verdicts = (done & caught, done & ~caught)
            draws = Draws(*(each[:size] for each in columns + verdicts), top_ups)  # type: ignore[call-arg, arg-type]
            yield audits, size, Bets(draws, sensitivity, risk, measured.perfect).most_errors()


def _order(habit: Habit, waiting: Flags, position: Floats, wrong: Flags) -> list[int]:
    queue: list[int] = sorted(np.flatnonzero(waiting).tolist(), key=position.__getitem__)
    if habit == "right ones first":
        return sorted(queue, key=lambda run: bool(wrong[run]))
    if habit == "skips errors":
        return [run for run in queue if not wrong[run]]
    if habit == "stops at an error":
        return queue[: next((place for place, run in enumerate(queue) if wrong[run]), None)]
    return queue


def false_share(case: Case, repeats: int, runs: int = 400, limit: float = 0.1) -> float:
    rng = np.random.default_rng(0)
    plan = design(rng.beta(3, 9, runs), 0.25)
    wrong = np.arange(runs) % round(1 / limit) == 0
    if case.hidden:
        wrong = plan.probability.argsort().argsort() < limit * runs
    false = (
        any(most < limit * size for _, size, most in bounds(plan, wrong, case, rng))
        for _ in range(repeats)
    )
    return sum(false) / repeats


def audits_needed(plan: Design, rate: float, limit: float, repeats: int) -> float:
    """The median number of audits at the first certificate."""
    rng, runs = np.random.default_rng(0), len(plan.risk)
    needed = []
    for _ in range(repeats):
        looks = bounds(plan, rng.permutation(runs) < rate * runs, Case(), rng)
        needed.append(next((n for n, size, most in looks if most < limit * size), math.inf))
    return float(np.median(needed))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=400, help="for each row")
    repeats = parser.parse_args().repeats
    print("False certificates: 400 runs, a tenth wrong, a quarter drawn, --below 0.1")
    for name, case in FALSE.items():
        print(f"  {name:40}{false_share(case, repeats):6.1%}", flush=True)
    print("Audits until the certificate: 2,000 runs, half drawn, --below 0.05")
    print(f"  one look needs 59 clean audits, and `tallystick plan` says {clean_audits(0.05)}")
    varied = np.random.default_rng(0).beta(3, 9, 2000)
    for name, risks in {"like risks": np.full(2000, 0.2), "varied risks": varied}.items():
        for rate in (0, 0.01, 0.02):
            needed = audits_needed(design(risks, 0.5), rate, 0.05, max(repeats // 16, 1))
            print(f"  {f'{name}, {rate:.0%} wrong':40}{needed:6.0f}", flush=True)


if __name__ == "__main__":
    main()
