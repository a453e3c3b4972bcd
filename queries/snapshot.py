"""The files that answer queries as of one moment, safe from other readers' merges."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import duckdb

from tallystick.ledger.errors import LedgerUnavailableError
from tallystick.ledger.reader import Head, LogReader
from tallystick.queries.engine import open_engine
from tallystick.queries.manifest import Segment
from tallystick.queries.projection import PARTS, Projection
from tallystick.queries.segments import (
    DEFAULT_SIZES,
    FileSizes,
    SegmentStore,
    locked,
    segments_folder,
)


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The Parquet files of a ledger as of one moment."""

    heads: list[Head]
    """Of the fleets that could be read whole."""
    damaged: dict[str, str]
    """Why, for each of the others. The views leave out what the files hold of them."""
    segments: list[Segment]
    files: dict[str, list[Path]]
    pins: Path
    """A private folder with a link to each segment that another reader may merge away."""
    private: bool
    """The ledger's cache cannot be written, so the segments are in the scratch folder."""


def take_snapshot(
    reader: LogReader, scratch: Path, sizes: FileSizes = DEFAULT_SIZES, *, thorough: bool = False
) -> Snapshot:
    shared, private = segments_folder(reader), scratch / "segments"
    try:
        return _take(reader, shared, scratch, sizes, thorough)
    except (OSError, duckdb.IOException):
        # A read-only folder or a full disk must not keep anyone from reading the ledger.
        if not private.exists():
            _borrow(shared, private)
    try:
        return _take(reader, private, scratch, sizes, thorough)
    except (OSError, duckdb.IOException) as error:
        raise LedgerUnavailableError(
            f"cannot write the files that queries read, in {shared} or in {scratch}: {error}"
        ) from error


def _take(
    reader: LogReader, folder: Path, scratch: Path, sizes: FileSizes, thorough: bool
) -> Snapshot:
    pins = Path(mkdtemp(dir=scratch))
    files: dict[str, list[Path]] = {part: [] for part in PARTS}
    with locked(folder):
        heads = reader.heads()
        store = SegmentStore(reader, heads, folder, sizes)
        segments = store.update(thorough=thorough)
        for segment in segments:
            for part in PARTS:
                path = segment.path(folder, part)
                if not sizes.is_final(segment):
                    path = _link(path, pins / f"{part}-{path.name}")
                files[part].append(path)
    if not segments:
        with open_engine() as engine:
            empty = Projection(engine, reader, pins)
            empty.write([])
        files = {part: [path] for part, path in empty.paths.items()}
    sound = [head for head in heads if head.fleet not in store.damaged]
    return Snapshot(sound, store.damaged, segments, files, pins, private=folder.parent == scratch)


def _borrow(shared: Path, private: Path) -> None:
    """Start from the segments that can be read. Whatever is missing or stale gets rebuilt."""
    for source in [*shared.glob("manifest.json"), *shared.glob("*/*.parquet")]:
        target = private / source.relative_to(shared)
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            _link(source, target)
        except OSError:
            target.unlink(missing_ok=True)


def _link(source: Path, target: Path) -> Path:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)
    return target
