"""The audit queue, and the canaries hidden among the runs."""

import uuid
from typing import Any

from tallystick.ledger.errors import InputError
from tallystick.ledger.reader import LogReader
from tallystick.queries.database import Database
from tallystick.queries.engine import read_sql
from tallystick.queries.material import shown_events


def audit_queue(
    database: Database,
    fleet: str | None = None,
    reviewer: str | None = None,
    *,
    confirm: bool = False,
) -> list[dict[str, Any]]:
    """The drawn runs and canaries that await a verdict. Show a reviewer `name`, never `run`."""
    parameters = {"fleet": fleet, "reviewer": reviewer, "confirm": confirm}
    return database.rows(read_sql("audit/queue"), parameters)


def find_ticket(database: Database, name: str, fleet: str | None = None) -> dict[str, Any]:
    """The run or canary that a ticket or a run's id stands for."""
    found = database.rows(
        "SELECT fleet, run, ticket, name FROM staging.tickets "
        "WHERE $name IN (ticket, run) AND coalesce(fleet = $fleet, true) "
        "UNION ALL SELECT fleet, run, run, run FROM staging.runs "
        "WHERE run = $name AND NOT delivered AND coalesce(fleet = $fleet, true) ORDER BY fleet",
        {"name": name.encode(errors="replace").decode(), "fleet": fleet},
    )
    if not found:
        raise InputError(f"no ticket or run is named {name!r}; `tallystick audit` lists the queue")
    if len(found) > 1:
        fleets = ", ".join(repr(row["fleet"]) for row in found)
        raise InputError(f"{name!r} is in several fleets ({fleets}); name one with --fleet")
    return found[0]


def known_errors(database: Database, source: str, fleet: str) -> list[str]:
    """The runs of `source` that could become canaries in `fleet`, the best first."""
    rows = database.rows(read_sql("audit/originals"), {"source": source, "fleet": fleet})
    return [row["run"] for row in rows]


def canary_events(
    reader: LogReader, database: Database, source: str, original: str, fleet: str
) -> list[dict[str, Any]] | None:
    """The events that plant a copy of a run in `fleet`; None if some of it was redacted."""
    events = [event for _, event in shown_events(reader, database, source, original)]
    if sum(event.pop("redacted") for event in events):
        return None
    run = uuid.uuid4().hex
    return [
        {**event, "id": f"{run}:{number}", "fleet": fleet, "run": run}
        for number, event in enumerate([{"type": "canary.planted", "copy_of": original}, *events])
    ]
