"""Checks the parts of a SQLite log that no hash covers: its pages, indexes and look-up columns."""

import sqlite3
from contextlib import closing
from pathlib import Path

from tallystick.ledger.entry import OWN_ID_PREFIX
from tallystick.ledger.store.sqlite_file import LOG_FILE, open_file

_MOST = 20

# One pass, and one parse of each body. A changed body is the tree's to report.
_MISFILED = f"""
SELECT f.name, e.seq, f.name IS NULL OR e.seq < 0 OR e.seq >= f.size
FROM entries AS e LEFT JOIN fleets AS f ON f.number = e.fleet
WHERE f.name IS NULL OR e.seq < 0 OR e.seq >= f.size
OR CASE WHEN json_valid(CAST(body AS TEXT)) THEN
    coalesce(e.id, '{OWN_ID_PREFIX}' || e.seq) IS NOT json_extract(CAST(body AS TEXT), '$.id')
    OR e.key IS NOT json_extract(CAST(body AS TEXT), '$.data.key') END
LIMIT {_MOST}
"""


def storage_problems(folder: Path) -> list[str]:
    """What is wrong with the file.

    It has a connection of its own, so it can run beside the check of the hashes.
    """
    problems = []
    with closing(open_file(folder)) as db:
        db.text_factory = lambda data: data.decode(errors="replace")
        try:
            for (fault,) in db.execute(f"PRAGMA integrity_check({_MOST})"):
                if fault != "ok":
                    problems.append(f"{LOG_FILE} is damaged: {fault}")
            for fleet, seq, outside in db.execute(_MISFILED):
                what = "lies outside its tree" if outside else "is filed under another id or key"
                problems.append(f"fleet {fleet or '(deleted)'}: entry {seq} {what}")
            query = "SELECT DISTINCT fleet FROM seals WHERE fleet NOT IN (SELECT name FROM fleets)"
            problems += [f"fleet {name}: sealed, but gone" for (name,) in db.execute(query)]
        except sqlite3.Error as error:
            problems.append(f"{LOG_FILE} is damaged: {error}")
    return problems
