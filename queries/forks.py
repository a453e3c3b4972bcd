"""A paused run's forks and the checks that they fail, for a person who is to choose among them."""

from typing import Any

from tallystick.queries.database import Database
from tallystick.queries.engine import read_sql

_FAILING = """
    SELECT run, suite, max(seq) AS seq
    FROM segments.entries
    WHERE type = 'check.done' AND fleet = $fleet AND list_contains($runs, run)
    GROUP BY run, suite, role = 'agent'
    HAVING NOT arg_max(passed, seq)
    ORDER BY 3
"""


def forks_of(database: Database, fleet: str, runs: list[str]) -> list[dict[str, Any]]:
    """The forks of these runs. `passed` is None for one that has not reported."""
    return database.rows(read_sql("forks"), {"fleet": fleet, "runs": runs})


def failing_checks(database: Database, fleet: str, runs: list[str]) -> list[dict[str, Any]]:
    """Each suite whose latest check of one of these runs failed, with that check's `seq`."""
    return database.rows(_FAILING, {"fleet": fleet, "runs": runs})
