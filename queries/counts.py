"""Silent errors in any sets of delivered runs, and the difference between two such sets."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from tallystick.queries.database import Database
from tallystick.queries.engine import Parameters, read_sql
from tallystick.queries.estimator import Sample, Stratum, summarise


@dataclass(frozen=True, slots=True)
class Tally:
    """The silent errors of a set of delivered runs. The fields are those of `silent_errors`."""

    delivered: int = 0
    judged: int = 0
    found: int = 0
    estimate: float | None = 0
    low: int = 0
    high: int = 0
    audited: int = 0
    pending: int = 0
    unsampled: int = 0


@dataclass(frozen=True, slots=True)
class Difference:
    """One error rate minus another, with a 95% interval. All three are shares, from -1 to 1."""

    estimate: float | None
    low: float
    high: float
    within_noise: bool
    """Whether the interval holds zero."""


def count_groups(database: Database, members: str, parameters: Parameters = ()) -> dict[Any, Tally]:
    """The tally of each group that has a delivered run.

    `members` is a query with the columns `fleet`, `run` and `grp`, any value that names a group.
    A group may span fleets, and a run may be in several groups.
    """
    with database.steady():
        fleets = database.samples()
        rows = database.rows(f"WITH members AS ({members})\n{read_sql('audit/strata')}", parameters)
    groups: dict[Any, dict[str, list[Stratum]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        groups[row.pop("grp")][row.pop("fleet")].append(Stratum(**row))
    return {
        group: _tally([Sample(part, fleets[fleet].sensitivity) for fleet, part in strata.items()])
        for group, strata in groups.items()
    }


def _tally(samples: list[Sample]) -> Tally:
    parts = [summarise(sample.strata, sample.sensitivity) for sample in samples]
    sums = {
        name: None if any(part[name] is None for part in parts) else sum(p[name] for p in parts)
        for name in Tally.__slots__
    }
    return Tally(**sums)  # type: ignore[arg-type]


def compare(first: Tally, second: Tally) -> Difference | None:
    """The error rate of `first` minus that of `second`, or None if either has no run.

    The limits combine the two intervals as Newcombe's do for two proportions.
    """
    if not first.delivered or not second.delivered:
        return None
    low = first.low / first.delivered - second.high / second.delivered
    high = first.high / first.delivered - second.low / second.delivered
    estimate = None
    if first.estimate is not None and second.estimate is not None:
        estimate = first.estimate / first.delivered - second.estimate / second.delivered
        # Runs that no audit speaks for are a bound, not noise, and bounds do not cancel.
        if not first.unsampled and not second.unsampled:
            (first_down, first_up), (second_down, second_up) = _margins(first), _margins(second)
            low = estimate - math.hypot(first_down, second_up)
            high = estimate + math.hypot(first_up, second_down)
    return Difference(estimate, low, high, low <= 0 <= high)


def _margins(tally: Tally) -> tuple[float, float]:
    """How far the interval of the rate reaches below the estimate, and above it."""
    estimate = tally.estimate or 0
    return (estimate - tally.low) / tally.delivered, (tally.high - estimate) / tally.delivered
