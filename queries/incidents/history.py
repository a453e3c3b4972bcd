"""Gathers the entries of a run, its forks and its child runs."""

from dataclasses import asdict, dataclass
from functools import partial
from itertools import takewhile
from typing import Any

from tallystick.ledger.content import open_content
from tallystick.ledger.entry import Entry
from tallystick.ledger.errors import InputError, UsageError
from tallystick.ledger.reader import LogReader, record_at
from tallystick.ledger.runs import summarise
from tallystick.ledger.times import parse_time, to_datetime
from tallystick.queries.database import Database

_RELATIVES = """
WITH RECURSIVE family(run) AS (
    SELECT $run
    UNION
    SELECT runs.run FROM runs JOIN family ON runs.parent = family.run WHERE fleet = $fleet
)
SELECT run FROM family
"""
_ENTRIES = """
SELECT body FROM entries
WHERE fleet = $fleet AND seq <= $until
    AND (list_contains($runs, run) OR type IN ('policy.set', 'content.redacted'))
ORDER BY seq
"""
_SPEND = """
SELECT run, purpose, sum(nano_usd)::DOUBLE / 1e9 AS usd, sum(cpu_seconds) AS cpu_seconds,
    sum(gpu_seconds) AS gpu_seconds, sum(human_minutes) AS human_minutes,
    bool_or(usd_estimated) AS usd_estimated, bool_or(usd_incomplete) AS usd_incomplete
FROM spend
WHERE fleet = $fleet AND list_contains($runs, run) AND seq <= $until
GROUP BY ALL
ORDER BY run, purpose
"""
_LAST_EVENT = """
SELECT max(seq) AS seq FROM entries
WHERE fleet = $fleet AND occurred_at <= $moment AND list_contains($runs, run)
"""
_NOW = 2**62


@dataclass(frozen=True, slots=True)
class History:
    """What a ledger holds of one run and its descendants."""

    fleet: str
    run: str
    until: int | None
    """The last entry that counts, when looking at the past."""
    entries: list[Entry]
    """Of the run and its descendants, with the fleet's policies and redactions, in order."""
    spend: list[dict[str, Any]]
    log: LogReader

    def of(self, run: str) -> list[Entry]:
        return [entry for entry in self.entries if entry.run == run]

    def summary(self, run: str) -> dict[str, Any]:
        """The run's `RunSummary` as data, in which a finished run's state says how it ended."""
        summary = summarise(run, self.entries)
        ended = {"state": summary.outcome} if summary.state == "finished" else {}
        return asdict(summary) | ended

    def content(self, entry: Entry) -> dict[str, Any] | None:
        """An entry's content, or None if it was redacted."""
        if entry.content is None:
            return {}
        return open_content(record_at(self.log, self.fleet, entry.seq).content)


def find_run(database: Database, name: str, fleet: str | None) -> tuple[str, str]:
    """The fleet and id of a run named by its id, or by the end of the file that it came from."""
    if fleet is not None:
        database.require_fleet(fleet)
    for match in ("run = $name", "ends_with('/' || source, '/' || $name)"):
        rows = database.rows(
            f"SELECT fleet, run FROM runs WHERE {match} AND fleet = coalesce($fleet, fleet) "
            "ORDER BY ALL LIMIT 6",
            {"name": name.encode(errors="replace").decode(), "fleet": fleet},
        )
        if len(rows) == 1:
            return rows[0]["fleet"], rows[0]["run"]
        if rows:
            found = ", ".join(f"{row['run']} in {row['fleet']}" for row in rows)
            raise UsageError(f"{name} could be {found}; give the run's id and --fleet")
    database.require_fleet(fleet)  # It may be in a fleet that is damaged.
    raise InputError(f"there is no run {name}; `tallystick sql 'select run from runs'` lists them")


def gather(database: Database, fleet: str, run: str, as_of: str | None = None) -> History:
    runs = [row["run"] for row in database.rows(_RELATIVES, {"fleet": fleet, "run": run})]
    until = None if as_of is None else _position(database, fleet, runs, as_of)
    scope = {"fleet": fleet, "runs": runs, "until": _NOW if until is None else until}
    entries = [Entry.decode(row["body"].encode()) for row in database.rows(_ENTRIES, scope)]
    if not any(entry.run == run for entry in entries):
        raise InputError(f"run {run} had not begun as of {as_of}")
    read = database.rows if until is None else partial(database.rows_until, until)
    return History(fleet, run, until, entries, read(_SPEND, scope), database.reader)


def _position(database: Database, fleet: str, runs: list[str], as_of: str) -> int:
    """The last `seq` that `as_of` takes in.

    A number is a `seq`. An event's id, or a time, takes in the decisions on that event.
    """
    if as_of.isascii() and as_of.isdigit():
        return min(int(as_of), _NOW)
    if record := database.reader.find(fleet, as_of):
        seq: int | None = record.seq
    else:
        try:
            moment = to_datetime(parse_time(as_of))
        except ValueError as error:
            raise UsageError(f"--as-of takes a seq, an event's id or a time: {error}") from None
        seq = database.rows(_LAST_EVENT, {"fleet": fleet, "runs": runs, "moment": moment})[0]["seq"]
    if seq is None:
        return -1
    following = (Entry.decode(later.body) for later in database.reader.records(fleet, seq + 1))
    return seq + sum(1 for _ in takewhile(lambda entry: entry.cause is not None, following))
