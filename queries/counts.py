"""Silent errors in any sets of delivered runs."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from tallystick.queries.database import Database
from tallystick.queries.engine import Parameters, read_sql
from tallystick.queries.estimator import summarise
from tallystick.queries.sample import Sample, Stratum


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


def count_groups(database: Database, members: str, parameters: Parameters = ()) -> dict[Any, Tally]:
    """The tally of each group that has a delivered run.

    `members` is a query with the columns `fleet`, `run` and `grp`, any value that names a group.
    A group may span fleets, and a run may be in several groups.
    """
    with database.steady():
        fleets = database.samples()
        rows = database.rows(f"WITH members AS ({members})\n{read_sql('audit/strata')}", parameters)
    groups: dict[Any, list[Sample]] = defaultdict(list)
    for row in rows:
        group, fleet = row.pop("grp"), row.pop("fleet")
        groups[group].append(Sample([Stratum.of_row(row)], fleets[fleet].sensitivity))
    return {group: Tally(**summarise(samples)) for group, samples in groups.items()}
