"""Writes every view to a DuckDB file or to Parquet files, which need nothing of Tallystick."""

from collections.abc import Iterator
from pathlib import Path

import duckdb

from tallystick.ledger.errors import DamagedFleetError
from tallystick.queries.catalog import VIEWS, Catalog
from tallystick.queries.engine import quote

INFO = "extract_info"
"""The table that says where and when an extract was made, and marks it as one."""


def write_database(
    catalog: Catalog, path: Path, ledger_id: str, fleet: str | None, *, content: bool
) -> dict[str, int]:
    """Returns the rows of each table. The file has the format that DuckDB 1.0 and later read."""
    engine, rows = catalog.engine, {}
    path.unlink(missing_ok=True)
    queries = dict(_queries(catalog, ledger_id, fleet, content))
    engine.execute(f"ATTACH {quote(path)} AS target (STORAGE_VERSION 'v1.0.0')")
    for name, query in queries.items():
        [(rows[name],)] = engine.execute(f"CREATE TABLE target.{name} AS {query}").fetchall()
    engine.execute("DETACH target")
    return rows


def write_parquet(
    catalog: Catalog, folder: Path, ledger_id: str, fleet: str | None, *, content: bool
) -> dict[str, int]:
    """Returns the rows of each file."""
    engine, rows = catalog.engine, {}
    for name, query in _queries(catalog, ledger_id, fleet, content):
        described = engine.execute(f"DESCRIBE {query}").fetchall()
        columns = ", ".join(
            _portable(engine, query, column, kind) for column, kind, *_ in described
        )
        [(rows[name],)] = engine.execute(
            f"COPY (SELECT {columns} FROM ({query})) TO {quote(folder / f'{name}.parquet')} "
            "(FORMAT parquet, COMPRESSION zstd)"
        ).fetchall()
    return rows


def _queries(
    catalog: Catalog, ledger_id: str, fleet: str | None, content: bool
) -> Iterator[tuple[str, str]]:
    where = "" if fleet is None else f" WHERE fleet = {quote(fleet)}"
    for view in VIEWS:
        for name, why in catalog.missing_from(view).items():
            if fleet in (None, name):
                raise DamagedFleetError(why)
        if content or view != "contents":
            catalog.prepare(view)
            yield view, f"SELECT * FROM {view}{where}"
    catalog.prepare("segments.heads")
    about = f"{quote(ledger_id)} AS ledger, now() AS extracted_at, {content} AS with_content"
    yield INFO, f"SELECT fleet, entries, {about} FROM segments.heads{where}"


def _portable(engine: duckdb.DuckDBPyConnection, query: str, column: str, kind: str) -> str:
    """A column in the type that `sql --format parquet` gives it, which every reader knows."""
    name = f'"{column}"'
    if kind == "HUGEINT":
        fits = f"SELECT count({name}) = count(try_cast({name} AS BIGINT)) FROM ({query})"
        kind = "BIGINT" if engine.execute(fits).fetchall()[0][0] else "DECIMAL(38, 0)"
    elif kind == "JSON":
        kind = "VARCHAR"
    elif kind.startswith("DECIMAL") and kind.endswith(")"):
        kind = "DOUBLE"
    else:
        return name
    return f"{name}::{kind} AS {name}"


def is_extract(path: Path) -> bool:
    """Whether an extract is there, and no other program has it open for writing."""
    if path.is_dir():
        return (path / f"{INFO}.parquet").is_file()
    try:
        settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        with duckdb.connect(config=dict(settings)) as engine:
            engine.execute(f"ATTACH {quote(path)} AS earlier (TYPE duckdb, READ_ONLY)")
            engine.execute(f"FROM earlier.{INFO} LIMIT 0")
    except duckdb.Error:
        return False
    return not path.with_name(f"{path.name}.wal").exists()
