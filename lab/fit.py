"""Estimates what a ledger can tell of a world, and of how its reviewers tire."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tallystick.lab.gates import catch_rate
from tallystick.lab.scope import IN_SCOPE, OF_FLEET, Scope
from tallystick.lab.world import Gates, World
from tallystick.ledger.errors import UsageError
from tallystick.queries.database import Database
from tallystick.queries.metrics import Ranking, share

_FEWEST = 10
_STRETCHES = 30

_RUNS = f"""
SELECT
    tool_calls, runs.risk, runs.wrong, runs.delivered, probability,
    drawn AND NOT pending AS audited,
    errors.run IS NOT NULL AND caught_by IN ('check', 'fork', 'review') AS caught,
    errors.kind
FROM runs
LEFT JOIN audits USING (fleet, run)
LEFT JOIN errors USING (fleet, run)
WHERE {IN_SCOPE} AND outcome IS NOT NULL AND coalesce(root, run) = run
ORDER BY fleet, run
"""

# The report's figures. They are a whole fleet's, so one that is partly simulated has none to give.
_SILENT_ERRORS = f"""
SELECT
    sum(estimate) / nullif(sum(delivered), 0) AS share,
    coalesce(sum(if(judged = delivered, judged, audited)), 0) AS verdicts
FROM silent_errors
WHERE {OF_FLEET} AND estimate IS NOT NULL AND fleet NOT IN (
    SELECT fleet FROM staging.runs WHERE 'simulated' IN tags AND NOT $simulated
)
"""

_COSTS = f"""
WITH checks AS (
    SELECT sum(seconds) AS seconds
    FROM segments.entries
    WHERE {IN_SCOPE} AND type = 'check.done' AND directive IS NOT NULL AND seconds IS NOT NULL
    GROUP BY fleet, run, directive
)
SELECT
    (SELECT count(*) FROM checks) AS checks,
    (SELECT avg(seconds)::DOUBLE FROM checks) AS check_seconds,
    (
        SELECT avg(seconds)::DOUBLE
        FROM segments.entries
        WHERE {IN_SCOPE} AND type = 'action.done'
            AND (fleet, run) NOT IN (SELECT (fleet, run) FROM staging.runs WHERE run != root)
    ) AS action_seconds,
    (SELECT sum(cpu_seconds) FROM spend WHERE {IN_SCOPE} AND purpose = 'work')
        / (SELECT nullif(sum(tool_calls), 0) FROM runs WHERE {IN_SCOPE}) AS work_seconds
"""

_PEOPLE = f"""
SELECT
    count(minutes) AS timed,
    median(minutes) AS minutes,
    count(*) FILTER (canary) AS canaries,
    count(*) FILTER (canary AND decision = 'wrong') AS caught
FROM reviews
WHERE {IN_SCOPE} AND kind = 'audit'
"""

_CATCHES = f"""
SELECT
    avg(recent_load) AS load,
    count(*) AS canaries,
    count(*) FILTER (decision IN ('wrong', 'reject', 'edit')) AS caught
FROM reviews
WHERE {OF_FLEET} AND canary AND recent_load IS NOT NULL
GROUP BY (recent_load >= 10)::INTEGER + (recent_load >= 30)::INTEGER
ORDER BY load
"""


class Estimate(NamedTuple):
    key: str
    value: float
    basis: str


def fit(database: Database, scope: Scope, base: World) -> list[Estimate]:
    """The keys that at least ten observations speak to, and the lengths that follow from them."""
    asked = scope.parameters
    runs = database.rows(_RUNS, asked)
    if len(runs) < _FEWEST:
        where = "the ledger" if scope.fleet is None else f"fleet {scope.fleet}"
        raise UsageError(f"a fit needs {_FEWEST} finished runs, and {where} has {len(runs)}")
    length = max(1, round(float(np.median([run["tool_calls"] for run in runs]))))
    stretch = math.ceil(length / _STRETCHES)
    steps = stretch * round(length / stretch)
    return [
        Estimate("work.steps", steps, f"the median tool calls of {len(runs)} runs"),
        Estimate("work.stretch", stretch, f"so that a run has at most {_STRETCHES} stretches"),
        *_lengths(base, steps, database.rows(_COSTS, asked)[0]),
        *_faults(runs, database.rows(_SILENT_ERRORS, asked)[0], base),
        *_signal(runs),
        *_people(database.rows(_PEOPLE, asked)[0]),
    ]


def _lengths(base: World, steps: int, costs: dict[str, Any]) -> Iterator[Estimate]:
    scale, assumed = steps / base.work.steps, "not measured: the default, scaled to the run"
    step_seconds = costs["action_seconds"] or costs["work_seconds"]
    if step_seconds:
        yield Estimate("work.seconds", _rounded(step_seconds), "the mean seconds of an action")
    if costs["checks"] >= _FEWEST and step_seconds and costs["check_seconds"]:
        basis = f"the seconds of {costs['checks']} checks over those of an action"
        yield Estimate("checks.cost", _rounded(costs["check_seconds"] / step_seconds), basis)
    else:
        yield Estimate("checks.cost", _rounded(base.checks.cost * scale), assumed)
    yield Estimate("signal.ramp", _rounded(base.signal.ramp * scale), assumed)
    yield Estimate("signal.burst_steps", _rounded(base.signal.burst_steps * scale), assumed)


def _judged(runs: list[dict[str, Any]]) -> list[tuple[dict[str, Any], float]]:
    """The runs whose verdicts stand for all, each with its weight. Picked-out runs do not."""
    delivered = [run for run in runs if run["delivered"]]
    if all(run["wrong"] is not None for run in delivered):
        return [(run, 1.0) for run in delivered]
    return [(run, 1 / run["probability"]) for run in delivered if run["audited"]]


def _faults(runs: list[dict[str, Any]], silent: dict[str, Any], base: World) -> Iterator[Estimate]:
    """Estimates how often faults arise.

    A run had a fault if one was caught on the way, or else if it was delivered wrong.
    """
    if silent["verdicts"] < _FEWEST:
        return
    caught = sum(bool(run["caught"]) for run in runs) / len(runs)
    wrong = silent["share"]
    rate = -math.log(max(1 - caught, 0.01) * max(1 - wrong, 0.01))
    basis = f"{caught:.1%} of runs had a fault caught, and {wrong:.1%} were delivered wrong"
    kinds = [run["kind"] for run in runs if run["kind"] in ("drift", "catastrophe")]
    if len(kinds) >= _FEWEST:
        grave = kinds.count("catastrophe") / len(kinds)
        split = f"{kinds.count('catastrophe')} of {len(kinds)} verdicts that give a kind"
    else:
        grave = base.faults.catastrophes / (base.faults.drifts + base.faults.catastrophes)
        split = "not measured: the default share of faults"
    yield Estimate("faults.drifts", _rounded(min(2.0, rate * (1 - grave))), basis)
    yield Estimate("faults.catastrophes", _rounded(min(0.5, rate * grave)), split)


def _signal(runs: list[dict[str, Any]]) -> Iterator[Estimate]:
    scored = [(run, weight) for run, weight in _judged(runs) if run["risk"] is not None]
    wrong = np.array([run["wrong"] for run, _ in scored], dtype=bool)
    if min(wrong.sum(), (~wrong).sum()) < _FEWEST:
        return
    ranking = Ranking(np.array([run["risk"] for run, _ in scored]), wrong)
    auroc = ranking.auroc(np.array([weight for _, weight in scored]))
    basis = (
        f"the risk of {wrong.sum()} wrong and {(~wrong).sum()} right deliveries ({auroc:.2f}); "
        "too low if alarms were acted on"
    )
    yield Estimate("signal.auroc", round(min(0.96, max(0.5, auroc)), 2), basis)


def _people(audits: dict[str, Any]) -> Iterator[Estimate]:
    if audits["timed"] >= _FEWEST and audits["minutes"]:
        basis = f"the median of {audits['timed']} audits"
        yield Estimate("people.minutes", _rounded(min(1e4, audits["minutes"])), basis)
    if audits["canaries"] >= _FEWEST:
        rate = (audits["caught"] + 1) / (audits["canaries"] + 1)
        basis = f"{audits['caught']} of {audits['canaries']} canaries were caught"
        yield Estimate("people.audit_catch", _rounded(rate), basis)


def _rounded(value: float) -> float:
    return float(f"{value:.3g}")


def world_file(estimates: list[Estimate], scope: Scope) -> str:
    source = "simulated runs" if scope.simulated else "a ledger"
    lines = [f"# A world fitted to {source}. Every other key is the measured world's."]
    for table in dict.fromkeys(estimate.key.split(".")[0] for estimate in estimates):
        lines += ["", f"[{table}]"]
        lines += [
            f"{key.removeprefix(f'{table}.')} = {value}  # {basis}"
            for key, value, basis in estimates
            if key.startswith(f"{table}.")
        ]
    return "\n".join(lines) + "\n"


def measured_attention(database: Database, fleet: str | None, gates: Gates) -> list[dict[str, Any]]:
    """The catch rate on canaries at light, busy and heavy load, beside what the model says."""
    rows = []
    for row in database.rows(_CATCHES, {"fleet": fleet}):
        rate = share(np.arange(row["canaries"]) < row["caught"], np.ones(row["canaries"]))
        rows.append(
            {
                "requests_per_hour": row["load"],
                "canaries": row["canaries"],
                "catch_rate": rate.value,
                "catch_rate_low": rate.low,
                "catch_rate_high": rate.high,
                "model": catch_rate(gates, row["load"]),
            }
        )
    return rows
