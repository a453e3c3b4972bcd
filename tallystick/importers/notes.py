"""What one import or OTLP request must know of earlier ones, and the ledger's entries do not say.

That is how spans hang together, which histories a run has gone through, and what each log of a
session has counted. It holds ids, digests and counts, never content. Readers write here before
their events are committed, so they repeat those events whenever they meet the same input again.
"""

import json
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import Any, Self

from tallystick.importers.fields import digest
from tallystick.ledger.entry import Entry
from tallystick.ledger.errors import LedgerUnavailableError
from tallystick.ledger.reader import LogReader
from tallystick.ledger.store.sqlite_file import IMPORTS_FILE
from tallystick.streams.client.connection import Connection
from tallystick.streams.home import home

_KEPT_NOTES = 5_000_000
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS notes (fleet TEXT, name TEXT, value TEXT, UNIQUE (fleet, name));
"""


class ImportNotes:
    """Notes by fleet and name, of which the oldest are dropped. With no ledger they do not last."""

    def __init__(self, path: Path | None = None, ledger: Connection | None = None) -> None:
        self._path, self._ledger = path, ledger
        self._lock = threading.Lock()
        self._opened: sqlite3.Connection | None = None
        self._fleets: set[str] | None = None
        self._reader: LogReader | None = None

    @classmethod
    def of(cls, ledger: Connection) -> Self:
        return cls(ledger.folder and ledger.folder / IMPORTS_FILE, ledger)

    @property
    def _database(self) -> sqlite3.Connection:
        if self._opened is None:
            if self._path is None and self._ledger:
                self._path = home() / "imports" / f"{self._ledger.reader().ledger_id}.db"
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if self._path and not self._path.exists():
                self._path.touch(mode=0o600)
            database = sqlite3.connect(self._path or "", timeout=60, check_same_thread=False)
            database.executescript(_SCHEMA)
            self._opened = database
        return self._opened

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """`get` and `put` belong inside one."""
        try:
            with self._lock, self._database as database:
                database.execute("BEGIN IMMEDIATE")
                yield
                oldest = "(SELECT max(rowid) FROM notes) - ?"
                database.execute(f"DELETE FROM notes WHERE rowid < {oldest}", [_KEPT_NOTES])
        except sqlite3.Error as error:
            raise LedgerUnavailableError(f"{self._path}: {error}") from None

    def get(self, fleet: str, name: str) -> Any:
        query = "SELECT value FROM notes WHERE fleet = ? AND name = ?"
        row = self._database.execute(query, [fleet, ascii(name)]).fetchone()
        return row and json.loads(row[0])

    def put(self, fleet: str, name: str, value: object) -> None:
        row = [fleet, ascii(name), json.dumps(value)]
        self._database.execute("INSERT OR REPLACE INTO notes VALUES (?, ?, ?)", row)

    def refresh(self) -> None:
        """The next question about the ledger sees all that it has acknowledged by then."""
        with self._lock:
            self._fleets = self._reader = None

    def is_recorded(self, fleet: str, run: str) -> bool:
        """Whether the ledger has the run, which it may though there is no note of it."""
        if self._ledger is None:
            return False
        if self._fleets is None:
            self._fleets = {head.fleet for head in self._ledger.reader().heads()}
        return fleet in self._fleets and self._ledger.status(fleet, run) is not None

    def find(self, fleet: str, event_id: str) -> Entry | None:
        record = self._log and self._log.find(fleet, event_id)
        return Entry.decode(record.body) if record else None

    def entries(self, fleet: str, start: int, holding: bytes) -> Iterator[Entry]:
        """Those from `start` on whose stored form has these bytes."""
        records = self._log.records(fleet, start) if self._log else ()
        return (Entry.decode(record.body) for record in records if holding in record.body)

    @property
    def _log(self) -> LogReader | None:
        self._reader = self._reader or (self._ledger.reader() if self._ledger else None)
        return self._reader

    def was_recorded_first(self, fleet: str, run: str) -> bool:
        """Whether the ledger had the run before there was any note of it. The answer stays."""
        with self.transaction():
            first = self.get(fleet, f"first:{run}")
            if first is None:
                first = not self.get(fleet, f"tip:{run}") and self.is_recorded(fleet, run)
                self.put(fleet, f"first:{run}", first)
            return bool(first)

    def run_with_history(self, fleet: str, own: str, stages: list[str], *, final: bool) -> str:
        """The run whose history this one continues or is the start of, or else the run `own`.

        `stages` name the history after each of its steps. Of two logs that part ways, the first
        continues their common start and the second is a run of its own.
        """
        with self.transaction():
            version = f"log:{own}:{final}"
            run: str | None = self.get(fleet, version)
            if run:
                return run
            if self.is_recorded(fleet, own):
                run = own
            elif not final and (run := self.get(fleet, f"stage:{stages[-1]}")):
                return str(run)
            run = run or self._stopped_at(fleet, stages) or own
            self.put(fleet, version, run)
            self.put(fleet, f"tip:{run}", "end" if final else stages[-1])
            for stage in reversed(stages):
                if self.get(fleet, f"stage:{stage}"):
                    break
                self.put(fleet, f"stage:{stage}", run)
            return run

    def _stopped_at(self, fleet: str, stages: list[str]) -> str | None:
        """The run whose history so far is one of these stages."""
        for stage in reversed(stages):
            if run := self.get(fleet, f"stage:{stage}"):
                return str(run) if self.get(fleet, f"tip:{run}") == stage else None
            if stage != stages[-1] and self.is_recorded(fleet, stage):
                return stage
        return None

    def branch(self, fleet: str, run: str, steps: list[str]) -> tuple[str, int]:
        """For logs that open as `run` does: this one's run, and how many steps are another's."""
        with self.transaction():
            branches = self.get(fleet, f"branches:{run}")
            if branches is None and self.is_recorded(fleet, run):
                # Its branches may be mixed in it already.
                return run, 0
            branches, shared = branches or [], 0
            for branch in branches:
                same = sum(takewhile(bool, map(eq, branch["steps"], steps)))
                if same == min(len(branch["steps"]), len(steps)):
                    branch["steps"] = max(branch["steps"], steps, key=len)
                    break
                shared = max(shared, same)
            else:
                id = f"{run}-{digest(steps[: shared + 1])[:8]}" if branches else run
                branches.append(branch := {"run": id, "shared": shared, "steps": steps})
            self.put(fleet, f"branches:{run}", branches)
            return branch["run"], branch["shared"]

    def close(self) -> None:
        with self._lock:
            if self._opened:
                self._opened.close()
            self._opened = None
