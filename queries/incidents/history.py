"""Gathers what a ledger holds of a run, its forks and its child runs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from itertools import islice, takewhile
from typing import Any

import numpy as np

from tallystick.ledger.content import open_content
from tallystick.ledger.entry import Entry
from tallystick.ledger.errors import InputError, UsageError
from tallystick.ledger.reader import LogReader, Record, intact, record_at
from tallystick.ledger.runs import OPINIONS, RunSummary, summarise
from tallystick.ledger.times import parse_time, to_datetime
from tallystick.queries.database import Database
from tallystick.queries.engine import read_sql
from tallystick.queries.incidents.outline import TYPES, Mask, Outline

_FAMILY = """
WITH RECURSIVE family(run) AS (
    SELECT $run
    UNION
    SELECT runs.run FROM staging.runs JOIN family ON runs.parent = family.run WHERE fleet = $fleet
)
SELECT run, first_seq, risk, reason FROM staging.runs SEMI JOIN family USING (run)
WHERE fleet = $fleet
ORDER BY first_seq
"""
_LAST = """
SELECT max(seq) AS seq FROM segments.entries
WHERE fleet = $fleet AND seq >= $start AND seq <= $until
"""
_AWAITING_AUDIT = "SELECT run FROM audits WHERE fleet = $fleet AND pending"
_SPEND = """
SELECT run, purpose, sum(nano_usd)::DOUBLE / 1e9 AS usd, sum(cpu_seconds) AS cpu_seconds,
    sum(gpu_seconds) AS gpu_seconds, sum(human_minutes) AS human_minutes,
    bool_or(usd_estimated) AS usd_estimated, bool_or(usd_incomplete) AS usd_incomplete
FROM {costs}
WHERE fleet = $fleet AND list_contains($runs, run)
GROUP BY ALL
ORDER BY run, purpose
"""
_SUMMED_SPEND = """(
    SELECT *, pricing IS NOT DISTINCT FROM 'estimated' AS usd_estimated,
        pricing IS NOT DISTINCT FROM 'unknown' AS usd_incomplete
    FROM staging.cost_totals
    WHERE tool_calls = 0 OR nano_usd IS NOT NULL
)"""
_LAST_EVENT = """
SELECT max(seq) AS seq FROM entries
WHERE fleet = $fleet AND occurred_at <= $moment AND list_contains($runs, run)
"""
_NOW = 2**62
_READ_TOGETHER = 64
_SPARSEST = 4
"""Entries are read as one stretch of the log if at least one in this many of it is wanted."""


@dataclass(slots=True)
class Checkpoint:
    seq: int | None = None
    """Where it was first taken. None if only a check names it."""
    clean: bool | None = None
    """Whether every check of it passed and found nothing. None if it was not checked."""


class History:
    """What a ledger holds of one run and its descendants. It keeps no content.

    Every entry is in the `outline`, and only the landmarks are held whole: the few entries on which
    a run's state and the analysis rest. The others are read from the log when they are shown.
    """

    def __init__(self, database: Database, fleet: str, run: str, until: int | None = None) -> None:
        """`until` is the last entry that counts, when looking at the past."""
        self.fleet, self.run, self.until = fleet, run, until
        self._database = database
        self._forget()
        self.catch_up()

    def _forget(self) -> None:
        self.outline = Outline()
        self.landmarks: list[Entry] = []
        """In order, with the fleet's policies and redactions."""
        self.checkpoints = defaultdict[str, Checkpoint](Checkpoint)
        """The run's own, by name."""
        self.writes = defaultdict[str, dict[str, int]](dict)
        """For each run, the `seq` of its last write to each file."""
        self.evidence: dict[int, list[int]] = {}
        """For the `seq` of each change of band, those of the events that it cites."""
        self.awaiting_audit: set[str] = set()
        self._by_run = defaultdict[str | None, list[Entry]](list)
        self._last: Record | None = None

    @property
    def log(self) -> LogReader:
        return self._database.reader

    def catch_up(self) -> None:
        """Takes in the entries that the database has gained, and reads none of the others again."""
        self._family = _family(self._database, self.fleet, self.run)
        if not self._continues():
            self._forget()
        for run in (self.run, *self._family):
            self.outline.admit(run)
        start = 0 if self._last is None else self._last.seq + 1
        until = _NOW if self.until is None else self.until
        last = self._rows(_LAST, start=start, until=until)[0]["seq"]
        if last is None:
            return
        # Whatever interrupts the reading leaves nothing to continue from.
        self._last = None
        self._read(start, last + 1)
        self._last = record_at(self.log, self.fleet, last)._replace(content=None)

    def _continues(self) -> bool:
        """Whether the log still has what was read, and no earlier entry has joined the family."""
        if self._last is None:
            return False
        seq, known = self._last.seq, set(self.outline.runs)
        return (
            [*self.log.records(self.fleet, seq, seq + 1)] == [self._last]
            and known <= self._family.keys()
            and all(self._family[run]["first_seq"] > seq for run in self._family.keys() - known)
        )

    def _read(self, start: int, stop: int) -> None:
        stretch, runs = {"start": start, "stop": stop}, self.outline.runs
        given = stretch | {"fleet": self.fleet, "runs": runs, "types": TYPES}
        self.outline.extend(self._database.arrays(read_sql("incident/outline"), given))
        taken = self.latest("checkpoint.taken")
        latest = taken and taken.data["checkpoint"]
        for row in self._rows(
            read_sql("incident/checkpoints"), run=self.run, latest=latest, **stretch
        ):
            checkpoint = self.checkpoints[row["name"]]
            checkpoint.seq = row["seq"] if checkpoint.seq is None else checkpoint.seq
            if checkpoint.clean is not False and row["clean"] is not None:
                checkpoint.clean = row["clean"]
        for row in self._rows(read_sql("incident/files"), runs=runs, **stretch):
            self.writes[row["run"]][row["path"]] = row["seq"]
        rows = self._rows(read_sql("incident/landmarks"), runs=runs, **stretch)
        for record in self.records((row["seq"] for row in rows), content=False):
            entry = Entry.decode(record.body)
            self.landmarks.append(entry)
            self._by_run[entry.run].append(entry)
            if entry.type == "band.changed":
                self.evidence[entry.seq] = self.seqs_of(entry.data["evidence"])
        if any(entry.type in OPINIONS for entry in self.landmarks):
            self.awaiting_audit = {row["run"] for row in self._rows(_AWAITING_AUDIT)} & {*runs}

    def _rows(self, sql: str, **parameters: object) -> list[dict[str, Any]]:
        return self._database.rows(sql, {"fleet": self.fleet, **parameters})

    def of(self, run: str | None) -> list[Entry]:
        """A run's landmarks. Those of None are the fleet's."""
        return self._by_run[run]

    def latest(self, *types: str) -> Entry | None:
        """The run's last landmark of these types."""
        return next((entry for entry in reversed(self.of(self.run)) if entry.type in types), None)

    def seqs_of(self, ids: Iterable[str]) -> list[int]:
        """Where those of these events are that belong to the family, in order."""
        found = filter(None, (self.log.find(self.fleet, name) for name in ids))
        return sorted({r.seq for r in found if self.outline.row(r.seq) is not None})

    def records(self, seqs: Iterable[int], *, content: bool = True) -> Iterator[Record]:
        """The entries at these places, which ascend."""
        left = map(int, seqs)
        while batch := list(islice(left, _READ_TOGETHER)):
            whole = range(batch[0], batch[-1] + 1)
            dense = len(whole) <= _SPARSEST * len(batch)
            for part in [whole] if dense else [range(seq, seq + 1) for seq in batch]:
                read = self.log.records(self.fleet, part.start, part.stop, content=content)
                yield from (r for r in intact(read, self.fleet, part) if r.seq in batch)

    def entry(self, seq: int) -> Entry:
        return Entry.decode(record_at(self.log, self.fleet, seq).body)

    def content(self, entry: Entry) -> dict[str, Any] | None:
        """An entry's content, or None if it was redacted."""
        if entry.content is None:
            return {}
        return open_content(record_at(self.log, self.fleet, entry.seq).content)

    def withheld(self) -> set[int]:
        """The opinions of runs that await an audit. Their auditor must not learn of them."""
        entries = (entry for run in self.awaiting_audit for entry in self.of(run))
        return {entry.seq for entry in entries if entry.type in OPINIONS}

    def disclosed(self) -> Mask:
        return ~np.isin(self.outline["seq"], [*self.withheld()])

    def fold(self, run: str) -> RunSummary:
        entries = sorted([*self.of(None), *self.of(run)], key=lambda entry: entry.seq)
        return replace(
            summarise(run, entries),
            steps=self.outline.steps[run],
            failed_steps=self.outline.failed_steps[run],
            files=sorted(self.writes[run]),
        )

    def summary(self, run: str) -> dict[str, Any]:
        """The run's `RunSummary` as data, in which a finished run's state says how it ended."""
        summary = self.fold(run)
        ended = {"state": summary.outcome} if summary.state == "finished" else {}
        return asdict(summary) | ended | {"risk": self.risk(run)[0]}

    def risk(self, run: str) -> tuple[float | None, str | None]:
        """A run's risk and the reason for it, as in the view `runs`, or as scored in the past."""
        if self.until is None:
            return self._family[run]["risk"], self._family[run]["reason"]
        scores = [entry for entry in self.of(run) if entry.type == "risk.scored"]
        return (scores[-1].data["risk"], scores[-1].reason) if scores else (None, None)

    def spend(self) -> list[dict[str, Any]]:
        """By run and purpose. The present has sums ready; the past is added up from its entries."""
        scope = {"fleet": self.fleet, "runs": self.outline.runs}
        if self.until is None:
            return self._database.rows(_SPEND.format(costs=_SUMMED_SPEND), scope)
        return self._database.rows_until(self.until, _SPEND.format(costs="spend"), scope)

    def seqs(self) -> list[int]:
        """Every entry of the family, and the fleet's policies and redactions."""
        return sorted([*self.outline["seq"].tolist(), *(entry.seq for entry in self.of(None))])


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
    until = None
    if as_of is not None:
        until = _position(database, fleet, list(_family(database, fleet, run)), as_of)
    history = History(database, fleet, run, until)
    if not history.outline.of(run).any():
        raise InputError(f"run {run} had not begun as of {as_of}")
    return history


def _family(database: Database, fleet: str, run: str) -> dict[str, dict[str, Any]]:
    """A run and its descendants, each with its `first_seq`, and its `risk` and `reason` today."""
    rows = database.rows(_FAMILY, {"fleet": fleet, "run": run})
    return {row["run"]: row for row in rows}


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
