"""What waits for a person, riskiest first."""

from typing import Any

from tallystick.ledger.content import open_content
from tallystick.ledger.entry import NANO, Entry
from tallystick.ledger.reader import LogReader, record_at
from tallystick.queries.database import Database
from tallystick.queries.findings import add_findings

Item = dict[str, Any]

PROSE = ("reason", "evidence", "undo")
"""The fields in which an agent argues for a call."""
_WAITING = """
    SELECT * FROM inbox
    WHERE coalesce(fleet = $fleet, true)
    ORDER BY risk DESC NULLS LAST, waiting_since, fleet, seq
"""
_OUT_OF_MINUTES = """
    SELECT fleet, agent, cap FROM budgets
    WHERE resource = 'human_minutes' AND remaining = 0 AND coalesce(fleet = $fleet, true)
"""


def waiting(database: Database, fleet: str | None) -> list[Item]:
    rows = database.rows(_WAITING, {"fleet": fleet})
    items = [{**row, "request": _request(database.reader, row)} for row in rows]
    add_findings(database, items)
    return items


def out_of_minutes(database: Database, fleet: str | None) -> list[Item]:
    """The caps on reviewer minutes that are used up."""
    return database.rows(_OUT_OF_MINUTES, {"fleet": fleet})


def _request(reader: LogReader, row: Item) -> Item | None:
    """What the agent asked for; None if it is no request, or its content was redacted."""
    if row["proposal"] is None:
        return None
    record = record_at(reader, row["fleet"], row["proposal"])
    entry, content = Entry.decode(record.body), open_content(record.content)
    if entry.content is not None and content is None:
        return None
    estimate = entry.data.get("estimate_nano_usd")
    return {
        **dict.fromkeys(PROSE),
        "args": {},
        **(content or {}),
        "paths": entry.data.get("paths"),
        "estimate_usd": None if estimate is None else estimate / NANO,
    }
