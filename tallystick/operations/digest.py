"""What a lead should know of a night: its figures, and the runs that call for a look."""

from typing import Any

from tallystick.governor.policy.settings import Bands
from tallystick.ledger.times import DAY, format_time, parse_time, to_datetime
from tallystick.queries.database import Database
from tallystick.queries.night import over_night
from tallystick.queries.period import Period
from tallystick.queries.scope import Scope
from tallystick.queries.trends import ALL_FLEETS, Trends

_LISTED = 10
_COUNTS = """
    SELECT
        count(DISTINCT fleet) FILTER (lately) AS fleets,
        count(*) FILTER (lately AND 'simulated' IN tags) AS simulated,
        count(item) AS waiting,
        count(*) FILTER (wrong_lately) AS wrong,
        count(*) FILTER (risky_lately) AS risky,
        count(*) FILTER (stopped_lately) AS stopped,
        count(*) FILTER (open) AS open,
        count(*) FILTER (notable) AS notable
    FROM night
"""
_RUNS = f"""
    SELECT
        fleet, run, agent, risk, item, state, outcome,
        CASE
            WHEN item IS NOT NULL THEN 'waiting' WHEN wrong_lately THEN 'wrong'
            WHEN risky_lately THEN 'risky' ELSE 'stopped'
        END AS why,
        coalesce(wait_reason, stop_reason, if(risky_lately, reason, NULL)) AS reason
    FROM night
    WHERE notable
    ORDER BY gravity, risk DESC NULLS LAST, fleet, run
    LIMIT {_LISTED}
"""
_AUDITS = "SELECT count(*) AS n FROM staging.tickets WHERE pending AND coalesce(fleet = ?, true)"


def build_digest(
    database: Database, fleet: str | None, present: int, since: int | None = None
) -> dict[str, Any]:
    """By default of the last 24 hours. Damaged fleets are named, and left out of every figure."""
    since = present - DAY if since is None else since
    night = {
        "since": to_datetime(since),
        "high_up": Bands().high_up,
        "fleets": database.fleets if fleet is None else [fleet],
    }
    scope = Scope(database, fleet, Period(since, present, present))
    with database.steady():
        [counts] = database.rows(over_night(_COUNTS), night)
        trends = Trends(scope, None, pooled=True).of(ALL_FLEETS)
        totals, first = trends["totals"], trends["history_starts"]
        # A period that the history covers only in part would make any figure look like a rise.
        if first is None or parse_time(first) > since - (present - since):
            totals |= {"previous": None, "change": None}
        return {
            "type": "digest",
            "since": format_time(since),
            "until": format_time(present),
            "totals": totals,
            "counts": counts | {"audits": database.rows(_AUDITS, [fleet])[0]["n"]},
            "runs": database.rows(over_night(_RUNS), night),
            "damaged": sorted(database.damaged) if fleet is None else [],
        }
