"""An extract: a copy of every view, for notebooks and BI tools."""

import os
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from tallystick.ledger.errors import InputError, LedgerError, UsageError
from tallystick.ledger.files import make_private
from tallystick.queries.catalog import VIEWS
from tallystick.queries.database import Database
from tallystick.queries.extract import is_extract, write_database, write_parquet
from tallystick.streams.copies import forget_copy, note_copy

_DATABASE_SUFFIXES = (".duckdb", ".ddb", ".db")


def write_extract(
    database: Database,
    target: Path,
    fleet: str | None = None,
    *,
    content: bool = False,
    replace: bool = False,
) -> dict[str, int]:
    """Writes a DuckDB file, if `target` is named like one, or else a folder of Parquet files.

    Returns the rows of each table. Nothing is at `target` until every table is written.
    """
    target = target.resolve()
    is_database = target.suffix.lower() in _DATABASE_SUFFIXES
    _check_target(target, is_database=is_database, replace=replace)
    database.require_fleet(fleet)
    ledger_id = database.reader.ledger_id
    with TemporaryDirectory(prefix=".tallystick-extract-", dir=target.parent) as scratch:
        draft = Path(scratch, "draft")
        if not is_database:
            draft.mkdir()
        write = partial(write_database if is_database else write_parquet, content=content)
        try:
            rows = database.with_catalog(
                lambda catalog: write(catalog, draft, ledger_id, fleet), content=content
            )
        except duckdb.Error as error:
            raise LedgerError(f"{target} was not written: {error}") from error
        for path in (draft, *(() if is_database else draft.iterdir())):
            make_private(path)
        if content:
            note_copy(ledger_id, "extract", target)
        _publish(draft, target, replace=replace)
    if not content:
        forget_copy(ledger_id, "extract", target)
    return rows


def _check_target(target: Path, *, is_database: bool, replace: bool) -> None:
    if not target.parent.is_dir():
        raise InputError(f"{target.parent}: no such folder")
    if not is_database and target.suffix.lower() in (".parquet", ".csv", ".json", ".sqlite"):
        raise UsageError(
            f"{target.name}: name a .duckdb file, or a folder to hold a Parquet file for each view"
        )
    if not target.exists() or (not is_database and target.is_dir() and not any(target.iterdir())):
        return
    if target.is_dir() == is_database or not is_extract(target):
        raise InputError(f"{target} exists, and is no extract or is in use, so it is left as it is")
    if not replace:
        raise InputError(f"{target} holds an earlier extract: add --replace to write over it")


def _publish(draft: Path, target: Path, *, replace: bool) -> None:
    """Without `replace`, this fails if something has come to be at `target` meanwhile."""
    if draft.is_file():
        (os.replace if replace else os.link)(draft, target)
    elif replace and target.exists():
        # The user's own files in the folder stay.
        written = {path.name for path in draft.iterdir()}
        for name in {f"{view}.parquet" for view in VIEWS} - written:
            (target / name).unlink(missing_ok=True)
        for name in written:
            (draft / name).replace(target / name)
    else:
        draft.rename(target)
