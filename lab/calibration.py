"""Band thresholds from pilot runs, for a stated share of false alarms."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import tomli_w

from tallystick.detectors import settings as defaults
from tallystick.lab.scope import IN_SCOPE, Scope
from tallystick.ledger.errors import InputError
from tallystick.queries.database import Database

_PRECISION = 10_000

_PILOT_RUNS = f"""
WITH peaks AS (
    SELECT fleet, run, max((body::JSON ->> '$.data.peak')::DOUBLE) AS peak
    FROM entries
    WHERE type = 'risk.scored'
    GROUP BY fleet, run
)
SELECT peak, wrong
FROM runs
JOIN peaks USING (fleet, run)
WHERE delivered AND run = root AND wrong IS NOT TRUE AND {IN_SCOPE}
ORDER BY peak
"""


@dataclass(frozen=True)
class Calibration:
    """Band thresholds, and the pilot runs that they rest on."""

    bands: dict[str, float]
    runs: int
    unjudged: int
    reaching_medium: int
    reaching_high: int

    def policy_file(self, tables: dict[str, Any], scope: Scope, medium: float, high: float) -> str:
        """The text of a policy with these tables and the new thresholds."""
        return (
            f"# Calibrated on {self.runs} {'simulated' if scope.simulated else 'pilot'} runs, for "
            f"{100 * medium:g}% of healthy runs leaving low and {100 * high:g}% reaching high.\n"
            f"# Of those runs, {self.reaching_medium} would have left low and "
            f"{self.reaching_high} reached high.\n"
        ) + tomli_w.dumps(tables | {"bands": tables.get("bands", {}) | self.bands})

    def cautions(self) -> Iterator[str]:
        if self.unjudged:
            yield (
                f"{self.unjudged} of the {self.runs} pilot runs have no verdict and were taken as "
                "healthy; any wrong ones among them make the thresholds too lax"
            )


def calibrate(database: Database, scope: Scope, medium: float, high: float) -> Calibration:
    """Thresholds from the delivered runs, taking each that was not judged wrong as healthy."""
    rows = database.rows(_PILOT_RUNS, scope.parameters)
    peaks = [row["peak"] for row in rows]
    high_up, medium_up = threshold(peaks, high), threshold(peaks, medium)
    medium_down = _below(medium_up, defaults.MEDIUM_UP, defaults.MEDIUM_DOWN)
    return Calibration(
        bands={
            "medium_up": medium_up,
            "medium_down": medium_down,
            "high_up": high_up,
            "high_down": max(medium_down, _below(high_up, defaults.HIGH_UP, defaults.HIGH_DOWN)),
        },
        runs=len(rows),
        unjudged=sum(row["wrong"] is None for row in rows),
        reaching_medium=sum(peak >= medium_up for peak in peaks),
        reaching_high=sum(peak >= high_up for peak in peaks),
    )


def threshold(peaks: list[float], budget: float) -> float:
    """The least risk that one more run like these reaches with a chance of at most `budget`.

    This is the conformal bound: that run is as likely to take any rank among them as any other.
    `peaks` is sorted.
    """
    allowed = math.floor(budget * (len(peaks) + 1) + 1e-9)
    if not allowed:
        raise InputError(
            f"a budget of {100 * budget:g}% needs at least {runs_needed(budget)} "
            f"delivered runs that are not judged wrong, and there are {len(peaks)}; "
            "record more, or allow more false alarms"
        )
    return min(1.0, (math.floor(peaks[-allowed] * _PRECISION + 1e-6) + 1) / _PRECISION)


def runs_needed(budget: float) -> int:
    return math.ceil(1 / budget - 1e-9) - 1


def _below(up: float, default_up: float, default_down: float) -> float:
    """Keeps the defaults' gap between up and down, as a ratio of odds."""
    ratio = default_down * (1 - default_up) / (default_up * (1 - default_down))
    return round(ratio * up / (ratio * up + 1 - up), 4)
