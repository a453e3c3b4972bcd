"""Runs a user's SQL, which can read the projection and nothing else, and can write nothing."""

import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import duckdb

from tallystick.ledger.errors import DamagedFleetError, TallystickError, UsageError
from tallystick.queries.catalog import VIEWS, Catalog
from tallystick.queries.engine import quote

if TYPE_CHECKING:
    import polars as pl

_BATCH_ROWS = 2048
_OUR_STATEMENT = re.compile(r"\s*LINE \d+: (CREATE TABLE staging|[^\n]*FROM query\().*", re.DOTALL)
_EXPLAIN = re.compile(r"\s*EXPLAIN\b(\s+ANALY[SZ]E\b)?", re.IGNORECASE | re.ASCII)


class QueryError(UsageError):
    """A query is not valid, or asks for something that queries may not do."""


class QueryLimitError(TallystickError):
    """A query needed more time or memory than it was given."""


@dataclass(frozen=True, slots=True)
class Limits:
    seconds: float = 300
    megabytes: int = 4096
    rows: int | None = None
    """More rows than this are left out, and the answer says so."""


class Answer:
    """The whole result of a query, held within its memory limit until it is closed."""

    def __init__(self, engine: duckdb.DuckDBPyConnection, limits: Limits) -> None:
        self._engine = engine
        self._select = "FROM staging.answer" + (
            "" if limits.rows is None else f" LIMIT {limits.rows}"
        )
        described = engine.execute("DESCRIBE staging.answer").fetchall()
        self.columns: list[str] = [name for name, *_ in described]
        self.types: list[str] = [kind for _, kind, *_ in described]
        [(count,)] = engine.execute("SELECT count(*) FROM staging.answer").fetchall()
        self.truncated: bool = limits.rows is not None and count > limits.rows

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        try:
            result = self._engine.execute(self._select)
            while batch := result.fetchmany(_BATCH_ROWS):
                yield from batch
        except (duckdb.Error, OverflowError) as error:
            raise QueryError(f"cannot show the result: {error}") from error

    def frame(self) -> "pl.DataFrame":
        import polars as pl

        columns = ", ".join(self._portable(place) for place in range(len(self.columns)))
        try:
            frame = pl.DataFrame(self._engine.sql(f"SELECT {columns} FROM ({self._select})"))
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            raise QueryError(f"cannot make a frame of the result: {error}") from error
        intervals = [place for place, kind in enumerate(self.types) if kind == "INTERVAL"]
        return frame.with_columns(pl.nth(intervals).cast(pl.Duration("us")))

    def _portable(self, place: int) -> str:
        """A column as a frame can hold it.

        A frame has plain numbers in place of decimals, and cannot hold DuckDB's intervals.
        """
        name = '"' + self.columns[place].replace('"', '""') + '"'
        if self.types[place].startswith("DECIMAL") and self.types[place].endswith(")"):
            return f"{name}::DOUBLE AS {name}"
        if self.types[place] == "INTERVAL":
            return f"epoch_us({name}) AS {name}"
        if self.types[place] == "HUGEINT":
            fits = f"SELECT count({name}) = count(try_cast({name} AS BIGINT)) FROM staging.answer"
            if self._engine.execute(fits).fetchall()[0][0]:
                return f"{name}::BIGINT AS {name}"
        return name

    def close(self) -> None:
        self._engine.close()


def run_sandboxed(catalog: Catalog, sql: str, limits: Limits) -> Answer:
    """Runs a query. It takes over the catalog, whose settings cannot be changed again."""
    engine = catalog.engine
    catalog.prepare(sql)
    reasons = _guard_damaged_fleets(catalog)
    paths = {name for path in catalog.files for name in (str(path), glob.escape(str(path)))}
    engine.execute(
        f"SET allowed_paths = [{', '.join(map(quote, paths))}];"
        f"SET memory_limit = '{limits.megabytes}MB';"
        f"SET max_execution_time = {max(1, round(limits.seconds * 1000))};"
        "SET enable_external_access = false; SET lock_configuration = true"
    )
    try:
        _store_answer(engine, sql)
    except duckdb.InvalidInputException as error:
        for why in reasons:
            if why in str(error):
                raise DamagedFleetError(
                    f"{why}. The query covers that fleet; add `where fleet = ...` to read another"
                ) from None
        raise
    return Answer(engine, limits)


def _guard_damaged_fleets(catalog: Catalog) -> set[str]:
    """Makes a query fail if it needs a damaged fleet's rows. Returns the reasons it can fail with.

    Each view gets a row for that fleet which raises when it is read. A filter on `fleet` removes
    the row before the query runs; nothing else can, since its other columns are unknown.
    """
    engine = catalog.engine
    reasons = {why for view in catalog.views for why in catalog.missing_from(view).values()}
    if not reasons:
        return reasons
    engine.execute("CREATE SCHEMA guarded")
    for view in catalog.views:
        columns = engine.execute(f"DESCRIBE main.{view}").fetchall()
        parts = [f"FROM main.{view}"]
        for fleet, why in catalog.missing_from(view).items():
            fail = f"error({quote(why)})"
            row = (
                quote(fleet) if name == "fleet" else f"{fail}::{kind}" for name, kind, *_ in columns
            )
            parts.append(f"SELECT {', '.join(row)} WHERE {fail}")
        engine.execute(f"CREATE VIEW guarded.{view} AS {' UNION ALL '.join(parts)}")
    engine.execute("SET search_path = 'guarded'")
    return reasons


def _store_answer(engine: duckdb.DuckDBPyConnection, sql: str) -> None:
    # Allowed paths are writable too, and a COPY can hide inside a SELECT. query() refuses both.
    if explain := _EXPLAIN.match(sql):
        select = quote(sql[explain.end() :])
        [(_, plan)] = engine.execute(f"{explain[0]} FROM query({select})").fetchall()
        engine.execute(
            "CREATE TABLE staging.answer AS SELECT unnest(?) AS plan", [plan.splitlines()]
        )
    else:
        engine.execute("CREATE TABLE staging.answer AS FROM query(?)", [sql])


def explain_failure(error: duckdb.Error, limits: Limits) -> TallystickError:
    message = _OUR_STATEMENT.sub("", str(error))
    if isinstance(error, duckdb.OutOfMemoryException):
        return QueryLimitError(f"the query needs more than its {limits.megabytes} MB of memory")
    if isinstance(error, duckdb.InterruptException):
        return QueryLimitError(f"the query was stopped after its {limits.seconds:g} seconds")
    if isinstance(error, duckdb.PermissionException):
        return QueryError("a query can read the ledger's views and no other file")
    if "single SELECT statement" in message:
        return QueryError("give one SELECT statement: queries cannot write or change settings")
    if missing := re.match(r"Catalog Error: (Table with name .* does not exist)", message):
        return QueryError(f"{missing[1]}; the views are {', '.join(VIEWS)}")
    return QueryError(message)
