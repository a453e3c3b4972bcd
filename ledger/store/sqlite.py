"""The embedded log: entries, content, tree heads and seals in one SQLite file."""

import os
import shutil
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import orjson

from tallystick.ledger.entry import OWN_ID_PREFIX, Entry
from tallystick.ledger.errors import DamagedFleetError, ErasureHeldUpError, LedgerError
from tallystick.ledger.files import private_folder
from tallystick.ledger.reader import CONTENT_CACHE, Head, Record
from tallystick.ledger.store.lock import FolderLock
from tallystick.ledger.store.spare import put_back
from tallystick.ledger.store.sqlite_file import (
    LOG_FILE,
    create_file,
    explain,
    explained,
    open_file,
    tighten,
)
from tallystick.ledger.tree import HASH_BYTES, Frontier, leaf_hash

_PAGE_ROWS = 2000
_PAGE_BYTES = 16 * 1024 * 1024
_ROWS_PER_INSERT = 64
_READERS_WAIT_MS = 5000
_FLEET = "(SELECT number FROM fleets WHERE name = ?)"
_META_UNDER = "SELECT value FROM meta WHERE name >= ?1 AND name < ?1 || '~'"
_REDACTS = b'"type":"content.redacted","recorded_at":'
_TUNING = {
    False: ("cache_size = -2000", "wal_autocheckpoint = 1000"),
    True: ("cache_size = -16000", "wal_autocheckpoint = 10000"),
}
"""By whether a commit is in bulk. Ids are random, so a large commit changes pages all over their
index. With a longer journal, each page goes back to the file once for several commits. A small
commit would rather overwrite a short journal, which syncs faster and is emptied without a stall."""
_RECORD = "seq, CAST(leaf AS BLOB), CAST(body AS BLOB)"


class Row(NamedTuple):
    """A record with the names by which it is looked up."""

    seq: int
    id: str | None
    key: str | None
    leaf: bytes
    body: bytes
    content: bytes | None

    @staticmethod
    def of(entry: Entry, body: bytes, content: bytes | None) -> "Row":
        event_id = None if entry.id.startswith(OWN_ID_PREFIX) else entry.id
        fields = entry.seq, event_id, entry.data.get("key"), leaf_hash(body), body, content
        return tuple.__new__(Row, fields)  # In a third of the time of `Row(...)`.


class SqliteLog:
    """A `LogReader`. Its writing methods are called inside `transaction`."""

    def __init__(self, folder: Path) -> None:
        if not (folder / LOG_FILE).exists():
            raise LedgerError(
                f"there is no ledger at {folder}; name one with --ledger, or start one with "
                "`tallystick import`, `append` or `demo`"
            )
        tighten(folder)
        self.folder = folder
        self.cache = folder / "cache"
        self._lock = FolderLock(folder)
        self._reading = threading.Lock()
        self._reader = open_file(folder)
        self._path = folder.resolve() / LOG_FILE
        self._inode = self._path.stat().st_ino
        self._writer: sqlite3.Connection | None = None
        self._bulk = self._erased = False
        self._unfinished_erasure = folder / f"{LOG_FILE}-erasing"
        self.ledger_id = self.meta("id") or ""
        self.verifier_key = self.meta("key") or ""

    @classmethod
    def create(cls, folder: Path, ledger_id: str, verifier_key: str) -> "SqliteLog":
        """Opens the log in `folder`, making an empty one first if there is none."""
        private_folder(folder)
        with closing(FolderLock(folder)) as lock, lock:
            if not (folder / LOG_FILE).exists():
                create_file(folder, ledger_id, verifier_key)
        return cls(folder)

    def close(self) -> None:
        with self._reading:
            self._reader.close()
        if self._writer is not None:
            self._writer.close()
        self._lock.close()

    # Reading: what is committed, from any thread.

    def select(self, query: str, *parameters: object) -> list[Any]:
        with self._reading, explained(self.folder):
            return self._reader.execute(query, parameters).fetchall()

    def meta(self, name: str) -> str | None:
        rows = self.select("SELECT value FROM meta WHERE name = ?", name)
        return str(rows[0][0]) if rows else None

    def heads(self) -> list[Head]:
        return [Head(name, tree.size, tree.root()) for name, tree in self.trees().items()]

    def trees(self) -> dict[str, Frontier]:
        rows = self.select("SELECT name, size, CAST(frontier AS BLOB) FROM fleets ORDER BY name")
        return {name: Frontier(size, packed) for name, size, packed in rows}

    def records(
        self, fleet: str, start: int = 0, stop: int | None = None, *, content: bool = False
    ) -> Iterator[Record]:
        query = (
            f"SELECT {_RECORD}, {'CAST(content AS BLOB)' if content else 'NULL'} FROM entries "
            f"WHERE fleet = {_FLEET} AND seq >= ? AND seq < ? ORDER BY seq LIMIT {_PAGE_ROWS}"
        )
        while page := self._page(query, (fleet, start, 2**62 if stop is None else stop)):
            yield from page
            start = page[-1].seq + 1

    def _page(self, query: str, parameters: tuple[object, ...]) -> list[Record]:
        page, size = [], 0
        with self._reading, explained(self.folder):
            cursor = self._reader.execute(query, parameters)
            for seq, leaf, body, content in cursor:
                if content is not None:
                    size += len(content)
                    content = _unless_erased(content)
                page.append(Record(seq, leaf, body, content))
                if size > _PAGE_BYTES:
                    break
            cursor.close()
        return page

    def find(self, fleet: str, event_id: str) -> Record | None:
        query = f"SELECT seq FROM entries WHERE fleet = {_FLEET} AND id = ?"
        for (seq,) in self.select(query, fleet, event_id):
            return next(self.records(fleet, seq, seq + 1, content=True), None)
        return None

    def seals(self, fleet: str) -> list[str]:
        rows = self.select("SELECT note FROM seals WHERE fleet = ? ORDER BY size", fleet)
        return [str(note) for (note,) in rows]

    def erasures(self) -> list[str]:
        """The signed notes of what was erased after the log was closed."""
        return [note for (note,) in self.select(_META_UNDER, "erasure/")]

    def exclusive(self) -> FolderLock:
        return self._lock

    # Writing.

    @contextmanager
    def transaction(self, *, bulk: bool = False) -> Iterator[None]:
        """Durable on a normal exit, and without effect otherwise.

        The lock also covers SQLite's checkpoints, which run inside a commit: before SQLite 3.51.3,
        one that races with another connection's commit can lose data.
        """
        if self._writer is None:
            put_back(self.folder)
        with self._lock:
            db = self._writer = self._writer or open_file(self.folder)
            try:
                if bulk != self._bulk:
                    for pragma in _TUNING[bulk]:
                        db.execute(f"PRAGMA {pragma}")
                    self._bulk = bulk
                db.execute("BEGIN IMMEDIATE")
                yield
                self._check_still_there()
                if self._erased:
                    self._unfinished_erasure.touch(0o600)
                    self._drop_projected_content()
                db.execute("COMMIT")
                if self._erased:
                    self.finish_erasure()
                elif os.access(self._unfinished_erasure, os.F_OK):
                    self._empty_journal(wait_ms=0)
            except sqlite3.Error as error:
                raise explain(self.folder, error) from error
            finally:
                self._erased = False
                if db.in_transaction:
                    db.rollback()

    def _check_still_there(self) -> None:
        """Raises if the file was deleted or replaced, since SQLite would go on committing to it."""
        while not self._is_there():
            if not put_back(self._path.parent) and not self._is_there():
                raise LedgerError(f"{self.folder} was deleted or replaced while it was in use")

    def _is_there(self) -> bool:
        try:
            return self._path.stat().st_ino == self._inode
        except FileNotFoundError:
            return False

    def _execute(self, query: str, parameters: Sequence[object]) -> list[Any]:
        if self._writer is None or not self._writer.in_transaction:
            raise RuntimeError("the log is written only inside a transaction")
        return self._writer.execute(query, parameters).fetchall()

    def tree(self, fleet: str) -> tuple[int | None, Frontier]:
        """The fleet's number in this file, if it has one, and its tree."""
        rows = self._execute(
            "SELECT number, size, frontier, (SELECT value FROM meta WHERE name = 'closed') "
            "FROM (SELECT 1) LEFT JOIN fleets ON name = ?",
            (fleet,),
        )
        number, size, packed, closed = rows[0]
        if closed is not None:
            raise LedgerError(f"{self.folder} is closed to writes: {closed}")
        if number is None:
            return None, Frontier()
        if len(packed) != size.bit_count() * HASH_BYTES:
            raise DamagedFleetError(
                f"the head of fleet {fleet} is damaged; run `tallystick verify`"
            )
        return number, Frontier(size, packed)

    def known(self, number: int, event_ids: Sequence[str]) -> dict[str, int]:
        """The `seq` of each of these events that the fleet already has."""
        if len(event_ids) == 1:
            query = "SELECT id, seq FROM entries WHERE fleet = ? AND id = ?"
            return dict(self._execute(query, (number, event_ids[0])))
        return dict(
            self._execute(
                "SELECT e.id, e.seq FROM json_each(?2) AS wanted "
                "CROSS JOIN entries AS e ON e.fleet = ?1 AND e.id = wanted.value",
                (number, orjson.dumps(event_ids).decode()),
            )
        )

    def used_keys(self, number: int, keys: Sequence[str]) -> set[str]:
        """Those of these keys that some entry of the fleet has."""
        query = (
            "SELECT wanted.value FROM json_each(?2) AS wanted "
            "WHERE EXISTS (SELECT 1 FROM entries WHERE fleet = ?1 AND key = wanted.value)"
        )
        return {key for (key,) in self._execute(query, (number, orjson.dumps(keys).decode()))}

    def keyed(self, number: int, key: str) -> list[bytes]:
        query = "SELECT body FROM entries WHERE fleet = ? AND key = ?"
        return [body for (body,) in self._execute(query, (number, key))]

    def answered(self, number: int, seq: int) -> list[bytes]:
        """The entry at `seq` and those that follow it, up to the next event."""
        rows = self._execute(
            "SELECT body FROM entries WHERE fleet = ?1 AND seq >= ?2 AND seq < coalesce("
            "(SELECT seq FROM entries INDEXED BY entries_by_seq WHERE fleet = ?1 AND seq > ?2 "
            "AND id IS NOT NULL ORDER BY seq LIMIT 1), 1 << 62) ORDER BY seq",
            (number, seq),
        )
        return [body for (body,) in rows]

    def redactions(self, number: int) -> list[bytes]:
        """The fleet's `content.redacted` entries."""
        seqs = [int(seq) for (seq,) in self._execute(_META_UNDER, (f"redaction/{number}/",))]
        query = "SELECT body FROM entries WHERE fleet = ? AND seq = ?"
        return [body for seq in seqs for (body,) in self._execute(query, (number, seq))]

    def content(self, number: int, seq: int) -> bytes | None:
        query = "SELECT content FROM entries WHERE fleet = ? AND seq = ?"
        [(content,)] = self._execute(query, (number, seq))
        return None if content is None else _unless_erased(content)

    def insert(self, fleet: str, number: int | None, rows: Sequence[Row], tree: Frontier) -> int:
        """Appends rows, and returns the fleet's number. `tree` already has them in it."""
        if number is None:
            query = "INSERT INTO fleets (name, size, frontier) VALUES (?, ?, ?)"
            self._execute(query, (fleet, tree.size, tree.pack()))
            number = int(self._execute("SELECT last_insert_rowid()", ())[0][0])
        else:
            query = "UPDATE fleets SET size = ?, frontier = ? WHERE number = ?"
            self._execute(query, (tree.size, tree.pack(), number))
        for start in range(0, len(rows), _ROWS_PER_INSERT):
            chunk = rows[start : start + _ROWS_PER_INSERT]
            values = ",".join([f"({number},?,?,?,?,?,?)"] * len(chunk))
            # Any error rolls back the transaction, so the statement needs no journal of its own.
            query = f"INSERT OR FAIL INTO entries VALUES {values}"
            self._execute(query, list(chain.from_iterable(chunk)))
        for row in rows:
            if _REDACTS in row.body:
                self.set_meta(f"redaction/{number}/{row.seq}", str(row.seq))
        return number

    def erase(self, fleet: str, seqs: Iterable[int]) -> None:
        for seq in seqs:
            self._execute(
                "UPDATE entries SET content = zeroblob(length(content)) "
                f"WHERE fleet = {_FLEET} AND seq = ? AND content IS NOT NULL",
                (fleet, seq),
            )
        self._erased = True

    def add(self, fleet: str, records: Iterable[Record]) -> None:
        """Copy in records that another log holds, unchanged, and apply their redactions.

        Records that this log already has are passed over.
        """
        number, tree = self.tree(fleet)
        rows, redacted = [], []
        for record in records:
            if record.seq < tree.size:
                continue
            if record.seq != tree.size:
                raise LedgerError(f"fleet {fleet}: entry {tree.size} is missing from the source")
            entry = Entry.decode(record.body)
            rows.append(Row.of(entry, record.body, record.content)._replace(leaf=record.leaf))
            tree.append(record.leaf)
            if entry.type == "content.redacted":
                redacted += entry.data["entries"]
        if rows:
            self.insert(fleet, number, rows, tree)
        if redacted:
            self.erase(fleet, redacted)

    def add_seal(self, fleet: str, tree: Frontier, note: str) -> None:
        query = "INSERT OR IGNORE INTO seals VALUES (?, ?, ?, ?)"
        self._execute(query, (fleet, tree.size, tree.pack(), note))

    def set_meta(self, name: str, value: str | None) -> None:
        """Stores a named value. While `closed` is set, to the reason, nothing is appended."""
        self._execute("DELETE FROM meta WHERE name = ?", (name,))
        if value is not None:
            self._execute("INSERT INTO meta VALUES (?, ?)", (name, value))

    def _drop_projected_content(self) -> None:
        projected = self.cache / CONTENT_CACHE
        if projected.exists():
            shutil.rmtree(projected)

    def finish_erasure(self) -> bool:
        """Whether one was unfinished. Until then, the files hold the pages as they were before."""
        with self._lock, explained(self.folder):
            unfinished = self._unfinished_erasure.exists()
            if not self._empty_journal(_READERS_WAIT_MS if unfinished else 0) and unfinished:
                raise ErasureHeldUpError(
                    f"{self.folder}: the redaction is recorded, but a program that is reading "
                    f"{LOG_FILE} keeps the old content there; redact again once it has finished"
                )
        return unfinished

    def _empty_journal(self, wait_ms: int) -> bool:
        db = self._writer = self._writer or open_file(self.folder)
        (usual,) = db.execute("PRAGMA busy_timeout").fetchone()
        db.execute(f"PRAGMA busy_timeout = {wait_ms}")
        try:
            busy = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
        finally:
            db.execute(f"PRAGMA busy_timeout = {usual}")
        if not busy:
            self._unfinished_erasure.unlink(missing_ok=True)
        return not busy


def _unless_erased(content: bytes) -> bytes | None:
    return content if content[-1:] == b"}" or any(content) else None
