"""Runs the report's queries over the runs and costs of one period."""

import re
from dataclasses import dataclass
from typing import Any

from tallystick.queries.database import Database
from tallystick.queries.period import Period

Row = dict[str, Any]

_FOREVER = 2**62
_PARAMETER = re.compile(r"\$([a-z_]+)")


def within(source: str, start: str = "$since") -> str:
    """A query for the rows of `source`, which have a `fleet` and a `moment`, that are in scope."""
    chosen = f"fleet = coalesce($fleet, fleet) AND moment >= {start} AND moment < $until"
    return f"SELECT * FROM {source} WHERE {chosen}"


@dataclass(frozen=True, slots=True)
class Scope:
    """A period, in one fleet or in all."""

    database: Database
    fleet: str | None
    period: Period

    def costs(self, *, by_run: bool = False) -> str:
        """The cheapest source of costs that will do. Rollups know only the day, or not the run."""
        if self.period.bounded:
            return "staging.dated_costs"
        if by_run:
            return "(SELECT *, epoch_us(day) AS moment FROM staging.cost_totals)"
        return "(SELECT *, NULL AS run, epoch_us(day) AS moment FROM staging.agent_costs)"

    def query(self, sql: str, *steps: str, **values: object) -> tuple[str, dict[str, object]]:
        """`sql` after the named `steps` and `chosen_runs`, with the parameters that they use.

        `$start` is where the period before begins, or else `$since`.
        """
        chosen = f"chosen_runs AS ({within('staging.dated_runs')})"
        whole = "WITH " + ",\n".join([chosen, *steps]) + f"\nSELECT * FROM (\n{sql}\n)"
        period, previous = self.period, self.period.previous
        since = -_FOREVER if period.since is None else period.since
        values |= {
            "fleet": self.fleet,
            "start": previous.since if previous else since,
            "since": since,
            "until": _FOREVER if period.until is None else period.until,
        }
        return whole, {name: values[name] for name in _PARAMETER.findall(whole)}

    def rows(self, sql: str, *steps: str, **values: object) -> list[Row]:
        return self.database.rows(*self.query(sql, *steps, **values))
