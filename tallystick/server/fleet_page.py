"""The Fleet page: the runs of a period that call for a look, then those that are open or ended."""

from datetime import UTC, datetime

from tallystick.governor.policy.settings import Bands
from tallystick.ledger import times
from tallystick.queries.database import Database
from tallystick.queries.night import over_night
from tallystick.server.entries import Row
from tallystick.server.page_sql import page_sql
from tallystick.server.replies import RefusalError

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
    period = {"since": _start(since), "high_up": Bands().high_up}
    totals = database.rows(over_night(page_sql("night_totals")), period | {"fleets": fleets})
    others = [row for row in totals if row["fleet"] != fleet and row["notable"]]
    chosen = {
        "fleet": fleet,
        "fleets": [fleet],
        "show": show,
        "words": search.split(),
        "more": more,
    }
    return {
        "since": since,
        "show": show,
        "search": search.strip(),
        "totals": next((row for row in totals if row["fleet"] == fleet), None),
        "elsewhere": [
            {"fleet": row["fleet"], "notable": row["notable"]} for row in others[:_OTHER_FLEETS]
        ],
        "more_elsewhere": len(others[_OTHER_FLEETS:]),
        "runs": database.rows(over_night(page_sql("night_runs")), period | chosen),
        "budgets": database.rows(
            "FROM budgets WHERE fleet = $fleet AND (scope = 'fleet' OR agent IS NOT NULL) "
            "ORDER BY scope DESC, spent / cap DESC NULLS LAST, resource, agent LIMIT 6",
            {"fleet": fleet},
        ),
    }


def _start(since: str) -> datetime:
    if since == _ALL_TIME:
        return datetime.min.replace(tzinfo=UTC)
    try:
        return times.to_datetime(times.parse_when(since))
    except ValueError as error:
        raise RefusalError(422, f"since: {error}") from None


def _fitting_period(database: Database, fleet: str) -> str:
    """The shortest period with live work in it. Imported history alone is shown whole."""
    [row] = database.rows(
        "SELECT max(last_event_at) AS last FROM staging.runs "
        "WHERE fleet = ? AND mode != 'imported'",
        [fleet],
    )
    return next((p for p in _PERIODS if row["last"] and row["last"] >= _start(p)), _ALL_TIME)
