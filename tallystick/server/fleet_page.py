"""The Fleet page: the runs of a period that call for a look, then those that are open or ended."""

from tallystick.ledger.times import parse_when
from tallystick.queries.database import Database
from tallystick.queries.night import Night
from tallystick.queries.period import Period
from tallystick.server.entries import Row
from tallystick.server.page_sql import page_sql

_ALL_TIME = "all"
_PERIODS = ("24h", "7d", "30d")
_OTHER_FLEETS = 8


def fleet_page(
    database: Database,
    fleets: list[str],
    fleet: str,
    since: str | None,
    show: str | None,
    search: str,
    more: int,
) -> Row:
    since = since or _fitting_period(database, fleet)
    start = None if since == _ALL_TIME else Period.read(since, None).since
    totals = Night(database, fleets, start).rows(page_sql("night_totals"))
    others = [row for row in totals if row["fleet"] != fleet and row["notable"]]
    runs = Night(database, [fleet], start).rows(
        page_sql("night_runs"), fleet=fleet, show=show, words=search.split(), more=more
    )
    return {
        "since": since,
        "show": show,
        "search": search.strip(),
        "totals": next((row for row in totals if row["fleet"] == fleet), None),
        "elsewhere": [
            {"fleet": row["fleet"], "notable": row["notable"]} for row in others[:_OTHER_FLEETS]
        ],
        "more_elsewhere": len(others[_OTHER_FLEETS:]),
        "runs": runs,
        "budgets": database.rows(
            "FROM budgets WHERE fleet = $fleet AND (scope = 'fleet' OR agent IS NOT NULL) "
            "ORDER BY scope DESC, spent / cap DESC NULLS LAST, resource, agent LIMIT 6",
            {"fleet": fleet},
        ),
    }


def _fitting_period(database: Database, fleet: str) -> str:
    """The shortest period with live work in it. Imported history alone is shown whole."""
    [row] = database.rows(
        "SELECT epoch_us(max(last_event_at)) AS last FROM staging.runs "
        "WHERE fleet = ? AND mode != 'imported'",
        [fleet],
    )
    return next((p for p in _PERIODS if row["last"] and row["last"] >= parse_when(p)), _ALL_TIME)
