"""DuckDB connections, and the SQL files that they run."""

import glob
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from functools import cache
from pathlib import Path
from typing import Any

import duckdb

SQL = Path(__file__).with_name("sql")

_UNSOUND_OPTIMISERS = "statistics_propagation"
"""Turned off. Once it proves one side of an outer join empty, DuckDB 2.0.1 takes the join to have
no rows either, and drops a LIMIT above it as needless. The views are full of such joins."""

Parameters = Sequence[Any] | Mapping[str, Any]


def open_engine() -> duckdb.DuckDBPyConnection:
    """An in-memory database in UTC that fetches nothing and writes nothing unasked."""
    engine = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "disabled_optimizers": _UNSOUND_OPTIMISERS,
            "temp_directory": "",
        }
    )
    engine.execute(
        "SET TimeZone = 'UTC'; SET python_enable_replacements = false;"
        "SET enable_progress_bar = false; SET parquet_metadata_cache = true"
    )
    return engine


@contextmanager
def interruptible() -> Iterator[None]:
    """Lets Ctrl-C through as `KeyboardInterrupt`, which DuckDB wraps in an error of its own."""
    try:
        yield
    except RuntimeError as error:
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        raise


@cache
def read_sql(name: str) -> str:
    return (SQL / f"{name}.sql").read_text(encoding="utf-8")


def fetch_rows(
    engine: duckdb.DuckDBPyConnection, sql: str, parameters: Parameters = ()
) -> list[dict[str, Any]]:
    result = engine.execute(sql, parameters)
    names = [column[0] for column in result.description]
    return [dict(zip(names, map(_number, row), strict=True)) for row in result.fetchall()]


def _number(value: object) -> object:
    """A decimal as a plain number. Amounts are fixed point in SQL, where sums must be exact."""
    if not isinstance(value, Decimal):
        return value
    return int(value) if value.as_tuple().exponent == 0 else float(value)


def quote(text: object) -> str:
    """A string literal, for the places where SQL takes no parameter."""
    return "'" + str(text).replace("'", "''") + "'"


def read_parquet(paths: Iterable[Path]) -> str:
    """The call that reads exactly these files, whatever their folders are named."""
    literal = (quote(glob.escape(str(path))) for path in paths)
    return f"read_parquet([{', '.join(literal)}], hive_partitioning = false)"
