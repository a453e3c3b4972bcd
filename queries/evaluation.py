"""How well the risks that a ledger recorded agree with its verdicts, beside plain step count."""

from typing import Any

import numpy as np

from tallystick.ledger.errors import InputError
from tallystick.queries.database import Database
from tallystick.queries.metrics import (
    Bootstrap,
    Flags,
    Floats,
    Measure,
    Ranking,
    mean,
    median,
    share,
)

Row = dict[str, Any]

_NEARLY_ALL = 0.95
_BIN_EDGES = (0.0, 0.1, 0.2, 0.3, 0.5, 0.7, 0.85, 1.0)

_FINISHED = "outcome IS NOT NULL AND risk IS NOT NULL AND coalesce(fleet = $1::TEXT, true)"
_JUDGED_RUNS = f"""
WITH judged AS (
    SELECT fleet, run, task_id, risk, wrong, delivered, tool_calls AS steps
    FROM runs
    WHERE {_FINISHED} AND wrong IS NOT NULL
),
early AS (
    SELECT
        fleet,
        run,
        arg_min(risks.risk, seq) AS first,
        arg_max(risks.risk, seq) FILTER (step <= steps * 0.25 AND NOT final) AS quarter,
        arg_max(risks.risk, seq) FILTER (step <= steps * 0.5 AND NOT final) AS half
    FROM risks
    JOIN judged USING (fleet, run)
    GROUP BY fleet, run
),
flagged AS (
    SELECT fleet, run, min(step) AS flagged_at FROM band_changes GROUP BY fleet, run
),
drawn AS (
    SELECT fleet, run, probability FROM audits WHERE drawn AND NOT pending
)
SELECT
    judged.*,
    coalesce(quarter, first) AS quarter,
    coalesce(half, first) AS half,
    flagged_at,
    probability
FROM judged
JOIN early USING (fleet, run)
LEFT JOIN flagged USING (fleet, run)
LEFT JOIN drawn USING (fleet, run)
ORDER BY fleet, run
"""


def evaluate(database: Database, fleet: str | None, budget: float) -> dict[str, Any]:
    """The measures, as JSON. `budget` is the share of runs that can be reviewed."""
    judged = database.rows(_JUDGED_RUNS, [fleet])
    (counted,) = database.rows(f"SELECT count(*) AS runs FROM runs WHERE {_FINISHED}", [fleet])
    sample, rows, weights = _sample(judged, counted["runs"])
    wrong = np.array([row["wrong"] for row in rows], dtype=bool)
    if wrong.all() or not wrong.any():
        raise InputError(
            f"need verdicts on both wrong and right runs; of {counted['runs']} finished runs, "
            f"{wrong.sum()} can be used as wrong and {(~wrong).sum()} as right. "
            "`tallystick audit` and `tallystick verdicts` record them"
        )
    runs = _Runs(rows, wrong, weights)
    return {
        "finished": counted["runs"],
        "judged": len(judged),
        "sample": sample,
        "runs": len(rows),
        "wrong": int(wrong.sum()),
        "auroc": runs.aurocs(),
        "review_budget": budget,
        "catch_rate": runs.catch_rate(budget),
        "calibration": runs.calibration(),
        "lead_time": runs.lead_time(),
    }


def _sample(judged: list[Row], finished: int) -> tuple[str, list[Row], Floats]:
    """The judged runs, each with its weight.

    Audits are drawn by risk, so unweighted they would misstate how good the risk is.
    """
    if len(judged) >= _NEARLY_ALL * finished:
        return "all", judged, np.ones(len(judged))
    audited = [row for row in judged if row["probability"]]
    if 2 * len(audited) > len(judged):
        return "audits", audited, np.array([1 / row["probability"] for row in audited])
    return "chosen", judged, np.ones(len(judged))


class _Runs:
    def __init__(self, rows: list[Row], wrong: Flags, weights: Floats) -> None:
        self._rows, self._wrong, self._weights = rows, wrong, weights
        tasks = [row["task_id"] or f"{row['fleet']}\n{row['run']}" for row in rows]
        self._bootstrap = Bootstrap(tasks, weights)
        self._risk, self._steps = self._column("risk"), self._column("steps")
        self._by_steps = Ranking(self._steps, wrong)

    def aurocs(self) -> Row:
        delivered = self._column("delivered")
        at_end = Ranking(self._risk, self._wrong).auroc
        by_steps = self._by_steps.auroc
        return {
            "end": self._beside(at_end, by_steps),
            "half": self._beside(Ranking(self._column("half"), self._wrong).auroc, by_steps),
            "quarter": self._beside(Ranking(self._column("quarter"), self._wrong).auroc, by_steps),
            "end_delivered": self._beside(
                lambda weights: at_end(weights * delivered),
                lambda weights: by_steps(weights * delivered),
            ),
        }

    def catch_rate(self, budget: float) -> Row:
        by_risk = Ranking(self._risk, self._wrong)
        return self._beside(
            lambda weights: by_risk.catch_rate(weights, budget),
            lambda weights: self._by_steps.catch_rate(weights, budget),
        )

    def calibration(self) -> Row:
        wrong, weights, everyone = self._wrong, self._weights, np.ones_like(self._wrong)
        base_rate = mean(wrong, everyone)
        places = np.digitize(self._risk, _BIN_EDGES[1:-1])
        return {
            "brier": self._figure(mean((self._risk - wrong) ** 2, everyone)),
            "brier_of_base_rate": self._figure(lambda w: base_rate(w) * (1 - base_rate(w))),
            "bins": [
                {
                    "from": _BIN_EDGES[place],
                    "to": _BIN_EDGES[place + 1],
                    "runs": int(inside.sum()),
                    "mean_risk": mean(self._risk, inside)(weights),
                    "wrong": share(wrong[inside], weights[inside])._asdict(),
                }
                for place in range(len(_BIN_EDGES) - 1)
                if (inside := places == place).any()
            ],
        }

    def lead_time(self) -> Row:
        """How early the bands flagged the wrong runs.

        The baseline is a limit on steps that flags no more right runs than the bands did.
        """
        right, steps = ~self._wrong, self._steps
        flagged_at = self._column("flagged_at")
        false_alarms = mean(~np.isnan(flagged_at), right)(self._weights)
        limit = np.quantile(
            steps[right], 1 - false_alarms, weights=self._weights[right], method="inverted_cdf"
        )
        by_risk = self._warnings(flagged_at)
        by_steps = self._warnings(np.where(steps > limit, limit + 1, np.nan))
        return {
            "step_limit": int(limit),
            **{name: self._beside(by_risk[name], by_steps[name]) for name in by_risk},
        }

    def _warnings(self, flagged_at: Floats) -> dict[str, Measure]:
        flagged = ~np.isnan(flagged_at)
        ahead = np.maximum(0, self._steps - flagged_at)
        return {
            "wrong_flagged": mean(flagged, self._wrong),
            "right_flagged": mean(flagged, ~self._wrong),
            "median_steps_ahead": median(ahead, flagged & self._wrong),
        }

    def _column(self, name: str) -> Floats:
        return np.array([row[name] for row in self._rows], dtype=float)

    def _figure(self, measure: Measure) -> Row:
        return self._bootstrap.figure(measure)._asdict()

    def _beside(self, by_risk: Measure, by_steps: Measure) -> Row:
        return {
            "risk": self._figure(by_risk),
            "steps": self._figure(by_steps),
            "gain": self._figure(lambda weights: by_risk(weights) - by_steps(weights)),
        }
