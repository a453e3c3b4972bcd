"""The figures of a report on more fleets than anyone would read in full."""

from tallystick.queries.database import Database
from tallystick.queries.engine import read_sql
from tallystick.queries.period import Grouping, Period
from tallystick.queries.report import damaged_fleets, period_entries, report_heading
from tallystick.queries.scope import Row, Scope
from tallystick.queries.trends import ALL_FLEETS, Trends

MOST_FLEETS = 8
"""With more, a report for people is a summary."""


def summary_figures(database: Database, period: Period, grouping: Grouping | None) -> Row:
    """A few figures of each fleet, dearest first, and those of all together as `overall`.

    With a damaged fleet there is no `overall`, which would pass for the whole.
    """
    scope = Scope(database, None, period)
    with database.steady():
        each = Trends(scope, None, plotted=False)
        fleets = [
            row | each.total(row["fleet"]).figures() for row in scope.rows(read_sql("report/lines"))
        ]
        overall = None
        if not database.damaged:
            overall = Trends(scope, grouping, pooled=True).of(ALL_FLEETS) | {
                "runs": sum(row["runs"] for row in fleets),
                "simulated_runs": sum(row["simulated_runs"] for row in fleets),
                "undated_runs": sum(row.get("undated_runs", 0) for row in period_entries(scope)),
            }
        fleets.sort(key=lambda row: (-(row["usd"] or 0), -row["runs"], row["fleet"]))
        found = {"overall": overall, "fleets": fleets}
        return report_heading(period, grouping) | found | damaged_fleets(database)
