"""Finds the entries that hold a text, and the calls that wrote a file."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tallystick.governor.policy.globs import PathPatterns
from tallystick.ledger.errors import DamagedFleetError, UsageError
from tallystick.queries.period import Period

if TYPE_CHECKING:
    from tallystick.queries.database import Database

_AROUND = 70
"""The characters of its line that an excerpt keeps on each side of the text."""
_SHOWN = ("fleet", "run", "seq", "agent", "type", "tool", "failed", "occurred_at")
_ERASED = (
    "SELECT 1 FROM segments.milestones WHERE type = 'content.redacted' "
    "AND coalesce(list_contains(?::VARCHAR[], fleet), true) LIMIT 1"
)


@dataclass(frozen=True, slots=True)
class Search:
    text: str = ""
    """Taken literally."""
    path: str | None = None
    """A pattern as in `.gitignore`, for a file that the call wrote."""
    match_case: bool = False
    since: int | None = None
    until: int | None = None
    runs: int | None = None
    """The most runs to list, newest first."""
    each: int | None = None
    """The most entries to list of each."""


def search(database: "Database", wanted: Search, fleets: Collection[str] | None) -> dict[str, Any]:
    """The `matches` to list, how many `entries` and `runs` match in all, and whether any content
    was `erased`. Damaged fleets are not searched; a fleet whose content is damaged raises.
    """
    from tallystick.queries.engine import read_sql  # The server's own process loads no DuckDB.

    if not (wanted.text or wanted.path):
        raise UsageError("give a text to search for, or a pattern for the files that were written")
    Period(wanted.since, wanted.until)  # Refuses bounds in the wrong order.
    named = None if fleets is None else sorted(fleets)
    # Content spells out what is not valid Unicode in the same way.
    text = wanted.text.encode(errors="backslashreplace").decode()
    parameters = {
        "text": text,
        "match_case": wanted.match_case,
        "paths": _written(database, wanted.path) if wanted.path else None,
        "fleets": named,
        "since": wanted.since,
        "until": wanted.until,
        "runs": wanted.runs,
        "each": wanted.each,
        "around": _AROUND + 1,
        "length": len(text) + 2 * _AROUND + 2,
    }
    query = read_sql("search/entries").format(texts="contents" if text else "names WHERE false")
    rows = database.rows(query, parameters)
    for fleet, why in database.damaged_contents.items() if text else ():
        if fleet not in database.damaged and (named is None or fleet in named):
            raise DamagedFleetError(f"{why}. Name another fleet with --fleet to search that one")
    return {
        "matches": [
            {name: row[name] for name in _SHOWN}
            | {"excerpt": _excerpt(row["text"], row["place"], len(text)), "in_run": row["in_run"]}
            for row in rows
        ],
        "entries": rows[0]["all_entries"] if rows else 0,
        "runs": rows[0]["all_runs"] if rows else 0,
        "erased": bool(text and database.rows(_ERASED, [named])),
    }


def _written(database: "Database", pattern: str) -> list[str]:
    patterns = PathPatterns([pattern])
    rows = database.rows("SELECT DISTINCT unnest(paths) AS path FROM segments.entries")
    return [row["path"] for row in rows if patterns.matches(row["path"])]


def _excerpt(text: str, place: int, length: int) -> str:
    """The line around the `length` characters at `place`. With no length, all of the text."""
    if not length:
        return text
    before = text[:place].rpartition("\n")[2]
    after = text[place + length :].partition("\n")[0]
    if len(before) > _AROUND:
        before = "…" + before[-_AROUND:]
    if len(after) > _AROUND:
        after = after[:_AROUND] + "…"
    return before.lstrip() + text[place : place + length] + after.rstrip()
