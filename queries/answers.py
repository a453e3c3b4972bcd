"""Answers that a reviewer may want to correct: approvals and verdicts."""

from typing import Any

from tallystick.queries.database import Database
from tallystick.queries.engine import read_sql

_OWN_ANSWERS = 20


def answered(
    database: Database, fleet: str | None, reviewer: str, opened: str | None = None
) -> list[dict[str, Any]]:
    """Anyone's unused approvals, the reviewer's last answers, and the one whose `seq` is `opened`.

    Show a reviewer `name`, never `run`, which would give a canary away.
    """
    parameters = {"fleet": fleet, "reviewer": reviewer, "opened": opened, "most": _OWN_ANSWERS}
    return database.rows(read_sql("audit/answers"), parameters)
