"""The SQLite file of a folder ledger: its schema, how it is made and opened, and its errors."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from tallystick.ledger.entry import FORMAT_VERSION, newer_format
from tallystick.ledger.errors import LedgerError, LedgerUnavailableError
from tallystick.ledger.files import make_private, sync_folder
from tallystick.ledger.store.spare import put_back

LOG_FILE = "log.db"
IMPORTS_FILE = "imports.db"

_OUR_FILES = re.compile(
    r"log\.db(-\w+)?|(keys|tokens|webhook.*)\.json|(queue|write|tokens)\.lock|cache|\.gitignore"
)

# Rows of `entries` are only ever added at the end, and erased content is overwritten in place with
# as many zeros. So SQLite never moves a row, and leaves no stale copy of content in a page.
_SCHEMA = f"""
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE meta (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE fleets (
    number INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE,
    size INTEGER NOT NULL,
    frontier BLOB NOT NULL
);
CREATE TABLE entries (
    fleet INTEGER NOT NULL,
    seq INTEGER NOT NULL,
    id TEXT,
    key TEXT,
    leaf BLOB NOT NULL,
    body BLOB NOT NULL,
    content BLOB
);
CREATE UNIQUE INDEX entries_by_seq ON entries (fleet, seq);
CREATE UNIQUE INDEX entries_by_id ON entries (fleet, id) WHERE id IS NOT NULL;
CREATE INDEX entries_by_key ON entries (fleet, key) WHERE key IS NOT NULL;
CREATE TABLE seals (
    fleet TEXT NOT NULL,
    size INTEGER NOT NULL,
    frontier BLOB NOT NULL,
    note TEXT NOT NULL,
    PRIMARY KEY (fleet, size)
);
PRAGMA journal_mode = WAL;
"""

_PASSING = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_BUSY", "SQLITE_READONLY", "SQLITE_CANTOPEN")


def create_file(folder: Path, ledger_id: str, verifier_key: str) -> None:
    """Makes the file, whole or not at all. The caller holds the folder's lock."""
    scratch = folder / f".{LOG_FILE}.new"
    for leftover in folder.glob(f"{scratch.name}*"):
        leftover.unlink()
    scratch.touch(0o600)  # SQLite gives its journals the same mode.
    with explained(folder), closing(sqlite3.connect(scratch, isolation_level=None)) as db:
        db.executescript(_SCHEMA)
        db.execute("INSERT INTO meta VALUES ('id', ?), ('key', ?)", (ledger_id, verifier_key))
    scratch.replace(folder / LOG_FILE)
    sync_folder(folder)
    sync_folder(folder.parent)


def tighten(folder: Path) -> None:
    """Makes a ledger private, if it is ours. A folder that has other files too keeps its mode."""
    if not any([make_private(folder / LOG_FILE), make_private(folder / "cache")]):
        return
    with suppress(OSError):
        everything = list(folder.iterdir())
        ours = [path for path in everything if _OUR_FILES.fullmatch(path.name)]
        for path in [*ours, *(folder / "cache").rglob("*")]:
            make_private(path)
        if ours == everything:
            make_private(folder.resolve())


def open_file(folder: Path) -> sqlite3.Connection:
    db = _connect(folder)
    while put_back(folder):  # It was being removed, so this may not be the others' journal.
        db.close()
        db = _connect(folder)
    return db


def _connect(folder: Path) -> sqlite3.Connection:
    path = folder.resolve() / LOG_FILE
    if os.access(folder, os.W_OK):
        options = "mode=rw"
    else:
        options = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    with explained(folder):
        db = sqlite3.connect(
            f"{path.as_uri()}?{options}",
            uri=True,
            timeout=30,
            isolation_level=None,
            check_same_thread=False,
            cached_statements=256,
        )
        try:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise newer_format(version)
            if version < 1:
                raise LedgerError(f"{path} is empty, or is not a Tallystick log")
            for pragma in ("synchronous = FULL", "fullfsync = ON", "secure_delete = ON"):
                db.execute(f"PRAGMA {pragma}")
            db.execute("PRAGMA trusted_schema = OFF")
        except BaseException:
            db.close()
            raise
    return db


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, UnicodeDecodeError) as error:
        raise explain(folder, error) from error


def explain(folder: Path, error: Exception) -> LedgerError:
    if getattr(error, "sqlite_errorname", "").startswith(_PASSING):
        return LedgerUnavailableError(
            f"{folder}: {error}; all that was acknowledged is safe, and the rest can be sent again"
        )
    return LedgerError(f"{folder / LOG_FILE} is damaged ({error}); restore it from a backup")
