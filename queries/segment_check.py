"""Holds the Parquet segments against the log that they were made from."""

import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import duckdb

from tallystick.ledger.reader import LogReader
from tallystick.queries.engine import open_engine, read_parquet
from tallystick.queries.manifest import Segment, read_manifest
from tallystick.queries.projection import Projection, leaf_at
from tallystick.queries.segments import file_digest, segments_folder


def check_segments(reader: LogReader) -> list[str]:
    """Project the log again, and name each segment whose bytes or rows differ from it."""
    folder = segments_folder(reader)
    return [
        f"the segment {segment.path(folder, part)} {difference}; delete {folder} and the next "
        "query rebuilds it from the log"
        for segment, part, difference in _differences(reader, folder)
    ]


def _differences(reader: LogReader, folder: Path) -> Iterator[tuple[Segment, str, str]]:
    segments = read_manifest(reader, folder).segments
    if not segments:
        return
    with open_engine() as engine, TemporaryDirectory() as work:
        earlier: list[Path] = []
        for segment in segments:
            into = Path(mkdtemp(dir=work))
            projection = Projection(engine, reader, into)
            if why := _cannot_compare(reader, segment, projection, earlier):
                yield segment, "entries", why
                return
            earlier.append(projection.paths["entries"])
            for part, path in projection.paths.items():
                # A file that has gone was merged or deleted, and either is allowed at any time.
                with suppress(FileNotFoundError):
                    stored = shutil.copyfile(segment.path(folder, part), into / f"stored-{part}")
                    if difference := _compare(engine, path, stored, segment.digests[part]):
                        yield segment, part, difference


def _cannot_compare(
    reader: LogReader, segment: Segment, projection: Projection, earlier: list[Path]
) -> str | None:
    """Projects the segment's stretches, or says why the log does not give them."""
    for stretch in segment.stretches:
        if leaf_at(reader, stretch.fleet, stretch.stop - 1) != stretch.leaf:
            return (
                f"has an entry {stretch.stop - 1} of the fleet {stretch.fleet!r} that the log "
                "lacks: was it restored?"
            )
    projection.write(segment.stretches, earlier)
    if projection.damaged:
        fleets = ", ".join(map(repr, projection.damaged))
        return f"cannot be compared with the log, which is damaged in {fleets}"
    return None


def _compare(
    engine: duckdb.DuckDBPyConnection, made: Path, stored: Path, digest: str
) -> str | None:
    if file_digest(stored) != digest:
        return "has changed since it was written"
    if file_digest(made) == digest:
        return None
    try:
        first = engine.execute(
            "SELECT coalesce(made.seq, stored.seq), coalesce(made.fleet, stored.fleet) "
            f"FROM {read_parquet([made])} AS made POSITIONAL JOIN {read_parquet([stored])} "
            "AS stored WHERE made IS DISTINCT FROM stored ORDER BY 2, 1 LIMIT 1"
        ).fetchone()
    except duckdb.Error:
        return "cannot be read as a segment"
    if first is None:
        return None
    return f"differs from the log at entry {first[0]} of the fleet {first[1]!r}"
