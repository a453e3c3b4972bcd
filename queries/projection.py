"""Turns a stretch of one fleet's log into Parquet: its entries, and three small rollups."""

import glob
from collections.abc import Sequence
from pathlib import Path

import duckdb

from tallystick.ledger.entry import FORMAT_VERSION, Entry, newer_format
from tallystick.ledger.reader import LogReader, damaged_fleet, intact, occurred_at
from tallystick.ledger.runs import REVIEWS
from tallystick.queries.engine import interruptible, quote, read_parquet, read_sql

PARTS = ("entries", "milestones", "runs", "costs")


@interruptible()
def project(
    engine: duckdb.DuckDBPyConnection,
    reader: LogReader,
    fleet: str,
    seqs: range,
    folder: Path,
    earlier: Sequence[Path] = (),
) -> dict[str, Path]:
    """Write one file a part into `folder`. `earlier` are the fleet's entries before these."""
    lines = folder / "entries.ndjson"
    longest, first_at = 0, None
    records = reader.records(fleet, seqs.start, seqs.stop) if seqs else ()
    with lines.open("wb") as file:
        for record in intact(records, fleet, seqs):
            if first_at is None:
                first_at = occurred_at(reader, Entry.decode(record.body))
            file.write(record.body + b"\n")
            longest = max(longest, len(record.body))

    paths = {part: folder / f"{part}.parquet" for part in PARTS}
    source = {"lines": glob.escape(str(lines)), "longest": max(longest + 1, 2**20)}
    try:
        _write(engine, "entries", paths["entries"], source | {"first_at": first_at})
    except (duckdb.InvalidInputException, duckdb.ConversionException) as error:
        raise damaged_fleet(fleet) from error
    lines.unlink()
    engine.execute(f"CREATE OR REPLACE VIEW segment AS FROM {read_parquet([paths['entries']])}")
    _check_whole(engine, fleet, seqs)
    _find_originals(engine, [*earlier, paths["entries"]])
    _write(engine, "milestones", paths["milestones"], {})
    _write(engine, "runs", paths["runs"], {"reviews": sorted(REVIEWS)})
    _write(engine, "costs", paths["costs"], {})
    return paths


def _write(
    engine: duckdb.DuckDBPyConnection, part: str, path: Path, parameters: dict[str, object]
) -> None:
    query = read_sql(f"segment/{part}")
    engine.execute(
        f"COPY ({query}) TO {quote(path)} (FORMAT parquet, COMPRESSION zstd)", parameters
    )


def _find_originals(engine: duckdb.DuckDBPyConnection, files: list[Path]) -> None:
    """Finds the first entry of each key that the segment repeats.

    A correction usually follows closely, so the search runs backward and stops early.
    """
    [(wanted,)] = engine.execute(
        "CREATE OR REPLACE TABLE originals AS SELECT * EXCLUDE (body) FROM segment LIMIT 0;"
        "CREATE OR REPLACE TABLE wanted AS SELECT DISTINCT type, key FROM segment WHERE repeats_key"
    ).fetchall()
    while wanted and files:
        engine.execute(f"CREATE OR REPLACE VIEW searched AS FROM {read_parquet([files.pop()])}")
        [(wanted,)] = engine.execute(read_sql("segment/originals")).fetchall()


def _check_whole(engine: duckdb.DuckDBPyConnection, fleet: str, seqs: range) -> None:
    [(rows, in_place, version)] = engine.execute(
        "SELECT count(*), count(DISTINCT seq) FILTER (fleet = ? AND seq >= ? AND seq < ?),"
        " coalesce(max(format_version), 0) FROM segment",
        [fleet, seqs.start, seqs.stop],
    ).fetchall()
    if version > FORMAT_VERSION:
        raise newer_format(version)
    if not rows == in_place == len(seqs):
        raise damaged_fleet(fleet)
