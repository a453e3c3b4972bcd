"""Scores policies on the same fresh runs, at the same spent budgets."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from tallystick.lab.faults import FaultGenerator
from tallystick.lab.fleet import Job, Outcome, Report, simulate
from tallystick.lab.policies import FAMILIES, Settings
from tallystick.lab.workers import Workers
from tallystick.lab.world import World
from tallystick.queries.estimator import Count, count_errors
from tallystick.queries.metrics import Floats, Ranking, share
from tallystick.queries.sample import Sensitivity, Stratum

BASELINES = ("fixed", "fixed_ranked")
MAIN_POLICIES = ("none", *BASELINES, "dynamic", "governance", "joint", "default")

_PURPOSES = ("work", "check", "fork", "rework")
_FLEET_RUNS = 3000
_BUDGET_SLACK = 0.02
_STRONG_AUROC = 0.9

Row = dict[str, Any]


def by_signal(world: World) -> list[World]:
    """The world with no signal, with its own, and with a strong one."""
    aurocs = sorted({0.5, world.signal.auroc, _STRONG_AUROC})
    return [world.changed(signal={"auroc": auroc, "faded": False}) for auroc in aurocs]


def sweep(world: World) -> list[World]:
    """The world at each quality of signal, with a strong one that fades, and at other budgets."""
    budgets = [{"compute": world.budget.compute * by} for by in (0.5, 2)]
    return [
        *by_signal(world),
        world.changed(signal={"auroc": _STRONG_AUROC, "faded": True}),
        *(world.changed(signal={"faded": False}, budget=budget) for budget in budgets),
    ]


def with_baselines(policies: Sequence[str]) -> list[str]:
    return list(dict.fromkeys([*BASELINES, *policies]))


def _at_budget(policies: Sequence[str]) -> list[str]:
    """The policies to run at the world's budget. Shipped ones need no baselines there."""
    shipped = all(FAMILIES[name].shipped for name in policies)
    return list(policies) if shipped else with_baselines(policies)


def simulations(policies: Sequence[str]) -> int:
    """How many times a comparison of these policies simulates its runs."""
    shipped = sum(FAMILIES[name].shipped for name in policies)
    return len(_at_budget(policies)) + shipped * len(BASELINES)


def _score(
    world: World, settings: Mapping[str, Settings], runs: int, seed: int, pool: Workers
) -> dict[str, Report]:
    """One policy's row of results.

    Many runs make several fleets, each with a governor and a budget of its own.
    """
    FaultGenerator(world)  # A signal that cannot exist is refused here, and not in a worker.
    fleets = math.ceil(runs / _FLEET_RUNS)
    jobs = [
        Job(world, name, chosen, f"score/{seed}/{fleet}", (runs + fleet) // fleets)
        for name, chosen in settings.items()
        for fleet in range(fleets)
    ]
    reports: dict[str, Report] = defaultdict(Report)
    for job, report in zip(jobs, pool.map(simulate, jobs), strict=True):
        reports[job.policy] += report
    return reports


def compare(
    world: World,
    policies: Sequence[str],
    tuned: Mapping[str, Settings],
    runs: int,
    seed: int,
    pool: Workers,
) -> list[Row]:
    """A row for each policy, with its ratios to both baselines.

    A shipped policy spends what the governor decides, so the baselines are run again at that spend.
    """
    settings = {
        name: tuned[FAMILIES[name].tuned_as or name] if FAMILIES[name].tuned else Settings()
        for name in with_baselines(policies)
    }

    def score(of_world: World, names: Sequence[str]) -> dict[str, Report]:
        return _score(of_world, {name: settings[name] for name in names}, runs, seed, pool)

    reports, rows = score(world, _at_budget(policies)), []
    for name in policies:
        matched = {}
        if FAMILIES[name].shipped:
            budget = world.budget.model_copy(update={"compute": _extra(world, reports[name])})
            matched = score(world.model_copy(update={"budget": budget}), BASELINES)
        rows.append(_describe(world, name, settings[name], reports | matched))
    return rows


def _extra(world: World, report: Report) -> float:
    """The compute that it spent beyond the work, as a share of the work."""
    steps = sum(report.column(name).mean() for name in _PURPOSES)
    return float(steps / world.work.steps - 1)


def _describe(world: World, policy: str, settings: Settings, reports: Mapping[str, Report]) -> Row:
    report = reports[policy]
    outcomes, runs = report.outcomes, len(report.outcomes)
    wrong, exposed = report.column("wrong"), report.column("exposed")
    rate, audited = share(wrong > 0, np.ones(runs)), estimate(world, outcomes)
    spent = {name: float(report.column(name).sum()) for name in _PURPOSES}
    over = (1 + _extra(world, report)) / (1 + world.budget.compute) - 1
    floor = report.rungs.most_common(1)[0][0]
    healthy = report.counts["healthy"] or 1
    return {
        "policy": policy,
        "world": world.base,
        "signal_auroc": world.signal.auroc,
        "signal_faded": world.signal.faded,
        "compute_budget": world.budget.compute,
        "runs": runs,
        "silent_errors": int(wrong.sum()),
        "silent_errors_low": round(runs * (rate.low or 0), 1),
        "silent_errors_high": round(runs * (rate.high or 0), 1),
        "compute": sum(spent.values()),
        "human_minutes": _minutes(world, report),
        "meets_budget": (over if FAMILIES[policy].shipped else abs(over)) <= _BUDGET_SLACK,
        "extra_compute": _extra(world, report),
        "baselines": {
            name: {
                "silent_errors": int(reports[name].column("wrong").sum()),
                "extra_compute": _extra(world, reports[name]),
                "human_minutes": _minutes(world, reports[name]),
            }
            for name in BASELINES
        },
        "correct_deliveries": sum(o.delivered and not o.wrong for o in outcomes),
        "undelivered": sum(not o.delivered for o in outcomes),
        "drift_errors": sum(o.wrong and not o.catastrophe for o in outcomes),
        "catastrophe_errors": sum(o.catastrophe for o in outcomes),
        "catastrophe_steps": round(float(exposed.sum())),
        **{
            f"errors_{cause}": sum(o.cause == cause for o in outcomes)
            for cause in ("missed", "hidden", "unseen")
        },
        **{f"vs_{name}": paired_ratio(reports[name].column("wrong"), wrong) for name in BASELINES},
        **{
            f"catastrophe_steps_vs_{name}": paired_ratio(reports[name].column("exposed"), exposed)
            for name in BASELINES
        },
        "estimated_from_audits": audited._asdict(),
        "compute_by_purpose": spent,
        "forks": report.counts["forks"],
        "second_forks": report.counts["second_forks"],
        "escalations": report.counts["escalations"],
        "healthy_runs_medium": round(report.counts["healthy_medium"] / healthy, 4),
        "healthy_runs_high": round(report.counts["healthy_high"] / healthy, 4),
        "runs_distrusted": report.counts["distrusted"],
        "risk_auroc": _risk_auroc(report),
        "usual_floor": {
            "every_steps": floor.every * world.work.stretch,
            "final_checks": floor.final_checks,
        },
        "settings": asdict(settings) if FAMILIES[policy].tuned else None,
    }


def _minutes(world: World, report: Report) -> float:
    return float(report.column("attention").sum() * world.people.minutes)


def paired_ratio(above: Floats, below: Floats) -> dict[str, float | None]:
    """One total over another, with a 95% interval from how the same runs differ under each."""
    if not above.sum() or not below.sum():
        return {"ratio": None, "low": None, "high": None}
    ratio = float(above.sum() / below.sum())
    reach = math.exp(1.96 * np.linalg.norm(above / above.sum() - below / below.sum()))
    return {"ratio": ratio, "low": ratio / reach, "high": ratio * reach}


def estimate(world: World, outcomes: Sequence[Outcome]) -> Count:
    """The product's count of silent errors, from the draws and the auditors' verdicts alone."""
    strata: dict[str, list[tuple[float, bool | None]]] = defaultdict(list)
    for outcome in outcomes:
        if outcome.stratum and outcome.probability is not None:
            strata[outcome.stratum].append((outcome.probability, outcome.verdict))
    sample = [Stratum.of_draws(draws) for draws in strata.values()]
    return count_errors(sample, Sensitivity(world.people.audit_catch))


def _risk_auroc(report: Report) -> float | None:
    """The AUROC of the real risk score, among runs as they came to their final review."""
    ranking = Ranking(report.column("risk"), report.column("faulty") > 0)
    value = ranking.auroc(report.column("weight"))
    return None if math.isnan(value) else round(value, 3)
