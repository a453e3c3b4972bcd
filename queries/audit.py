"""The audit queue, what an auditor sees of a run, and the canaries hidden among the runs."""

import uuid
from collections.abc import Iterator
from typing import Any

from tallystick.ledger.content import open_content
from tallystick.ledger.entry import Entry
from tallystick.ledger.errors import InputError
from tallystick.ledger.reader import LogReader
from tallystick.queries.database import Database
from tallystick.queries.engine import read_sql

_SHOWN_FIELDS = {
    "run.started": ("agent", "model", "task_id", "tags"),
    "message.sent": ("speaker",),
    "action.proposed": ("action", "tool", "paths"),
    "action.done": ("action", "tool", "ok", "exit_code", "paths"),
    "value.observed": ("name",),
    "claim.made": ("name",),
    "check.done": ("suite", "passed"),
    "run.finished": ("outcome",),
}
"""With their content, all that an auditor sees and all that a canary copies. Times, costs, ids
and risks are left out, because they would give a canary away or sway the verdict."""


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


def audit_material(reader: LogReader, database: Database, fleet: str, run: str) -> dict[str, Any]:
    """A run's `task`, its `steps` (events without envelopes) and its closing `summary`."""
    material: dict[str, Any] = {"task": None, "steps": [], "summary": None, "redacted": False}
    proposed = {}
    for entry, event in _shown_events(reader, database, fleet, run):
        material["redacted"] |= event.pop("redacted")
        match event["type"]:
            case "run.started":
                material["task"] = event.get("task", material["task"])
            case "run.finished":
                material["summary"] = event.get("summary")
            case "action.proposed":
                proposed[event["action"]] = event.get("args")
            case "action.done":
                args = proposed.pop(event.pop("action", None), None)
                material["steps"].append({"args": args, **event, "failed": entry.failed})
            case _:
                material["steps"].append(event | {"failed": entry.failed})
    return material


def known_errors(database: Database, source: str, fleet: str) -> list[str]:
    """The runs of `source` that could become canaries in `fleet`, the best first."""
    rows = database.rows(read_sql("audit/originals"), {"source": source, "fleet": fleet})
    return [row["run"] for row in rows]


def canary_events(
    reader: LogReader, database: Database, source: str, original: str, fleet: str
) -> list[dict[str, Any]] | None:
    """The events that plant a copy of a run in `fleet`; None if some of it was redacted."""
    events = [event for _, event in _shown_events(reader, database, source, original)]
    if sum(event.pop("redacted") for event in events):
        return None
    run = uuid.uuid4().hex
    return [
        {**event, "id": f"{run}:{number}", "fleet": fleet, "run": run}
        for number, event in enumerate([{"type": "canary.planted", "copy_of": original}, *events])
    ]


def _shown_events(
    reader: LogReader, database: Database, fleet: str, run: str
) -> Iterator[tuple[Entry, dict[str, Any]]]:
    parameters = {"fleet": fleet, "run": run, "types": list(_SHOWN_FIELDS)}
    for row in database.rows(read_sql("audit/material"), parameters):
        [record] = reader.records(fleet, row["seq"], row["seq"] + 1, content=True)
        entry, content = Entry.decode(record.body), open_content(record.content)
        yield (
            entry,
            {
                "type": entry.type,
                **{
                    name: entry.data[name]
                    for name in _SHOWN_FIELDS[entry.type]
                    if name in entry.data
                },
                **(content or {}),
                "redacted": entry.content is not None and content is None,
            },
        )
