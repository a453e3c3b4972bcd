"""What a lead should know of a night: its figures, and the runs that call for a look."""

from typing import Any

from tallystick.ledger.times import DAY, format_time
from tallystick.queries.database import Database
from tallystick.queries.engine import read_sql
from tallystick.queries.night import Night
from tallystick.queries.period import Period
from tallystick.queries.scope import Scope
from tallystick.queries.trends import ALL_FLEETS, Trends

_LISTED = 10


def build_digest(
    database: Database, fleet: str | None, present: int, since: int | None = None
) -> dict[str, Any]:
    """By default of the last 24 hours. Damaged fleets are named, and left out of every figure."""
    since = present - DAY if since is None else since
    scope = Scope(database, fleet, Period(since, present, present))
    with database.steady():
        night = Night(database, database.fleets if fleet is None else [fleet], since)
        [found] = night.rows(read_sql("digest"), most=_LISTED)
        trends = Trends(scope, None, pooled=True, plotted=False).of(ALL_FLEETS)
        return {
            "type": "digest",
            "since": format_time(since),
            "until": format_time(present),
            "history_starts": trends["history_starts"],
            "totals": trends["totals"],
            "counts": found["counts"],
            "runs": found["runs"] or [],
            "damaged": sorted(database.damaged) if fleet is None else [],
        }
