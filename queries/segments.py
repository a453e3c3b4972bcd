"""The Parquet segments of a ledger, kept in step with its log.

`segments/entries/` holds one file for each stretch of a fleet's log, and the folders beside it
hold that stretch's rollups. `manifest.json` lists the segments with the leaf hash that each
reaches and the digest of each file, so a segment and its position become visible together.
"""

import fcntl
import hashlib
import logging
import shutil
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import duckdb
import orjson

from tallystick.ledger.errors import LedgerError, noting_damage
from tallystick.ledger.files import make_private, open_private, private_folder
from tallystick.ledger.reader import Head, LogReader
from tallystick.ledger.runs import REVIEWS
from tallystick.queries.engine import open_engine, read_parquet, read_sql
from tallystick.queries.projection import PARTS, project

_log = logging.getLogger("tallystick")


@dataclass(frozen=True, slots=True)
class FileSizes:
    """How the projection is cut into files."""

    segment_entries: int = 250_000
    """A segment of this size is final. Smaller ones are merged as the log grows."""
    always_merged_entries: int = 1_000
    always_hashed_bytes: int = 2**21
    content_bytes: int = 2**23
    content_merged_below_bytes: int = 2**18


DEFAULT_SIZES = FileSizes()


@dataclass(frozen=True, slots=True)
class Segment:
    """The Parquet files of one fleet's entries from `start` up to `stop`."""

    fleet: str
    start: int
    stop: int
    leaf: str
    """Of its last entry: a restored or replaced log has another there."""
    digests: dict[str, str]
    stamps: dict[str, str]
    """Each file's size and time, which spare hashing the large ones at every query."""

    def is_full(self, sizes: FileSizes) -> bool:
        return self.stop - self.start >= sizes.segment_entries

    def path(self, folder: Path, part: str) -> Path:
        name = f"{fleet_key(self.fleet)}-{self.start:012}-{self.stop:012}-{self.leaf[:12]}"
        return folder / part / f"{name}.parquet"


def segments_folder(reader: LogReader) -> Path:
    return reader.cache.resolve() / "segments"


def fleet_key(fleet: str) -> str:
    """Stands for a fleet in file names, which cannot hold every character that its name can."""
    return hashlib.sha256(fleet.encode()).hexdigest()[:16]


def leaf_at(reader: LogReader, fleet: str, seq: int) -> str:
    return "".join(record.leaf.hex() for record in reader.records(fleet, seq, seq + 1))


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The lock on the segments.

    Readers take turns at changing the segments. Writers of the log never wait for this.
    """
    private_folder(folder)
    with open(folder / "lock", "a", opener=open_private) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


class SegmentStore:
    """Builds, merges and mends the segments in one folder."""

    def __init__(self, reader: LogReader, folder: Path, sizes: FileSizes = DEFAULT_SIZES) -> None:
        self._reader, self._sizes = reader, sizes
        self._folder = folder
        self._work = folder / "_work"
        self.damaged: dict[str, str] = {}
        """Why, for each fleet that `update` had to leave out."""

    def update(self, heads: list[Head], *, thorough: bool) -> list[Segment]:
        """Make the segments cover exactly `heads`. The caller holds the lock."""
        listed = _read_manifest(self._reader, self._folder)
        by_fleet = defaultdict(list)
        for segment in listed:
            by_fleet[segment.fleet].append(segment)
        for head in heads:
            with noting_damage(head.fleet, self.damaged):
                self._update_fleet(head, by_fleet[head.fleet], thorough)
        # What precedes the damage stays on disk, so that the next query need not project it again.
        current = [segment for head in heads for segment in by_fleet[head.fleet]]
        if current != listed:
            self._write_manifest(current)
        self._sweep(current)
        return [segment for segment in current if segment.fleet not in self.damaged]

    def _update_fleet(self, head: Head, kept: list[Segment], thorough: bool) -> None:
        while kept and (kept[-1].stop > head.size or not _in_log(self._reader, kept[-1])):
            kept.pop()
        while kept and _worth_merging(kept[-1], head.size, self._sizes):
            kept.pop()
        for place, segment in enumerate(kept):
            if not self._usable(segment, thorough):
                kept[place] = self._build(head.fleet, kept[:place], segment.stop)
        full = self._sizes.segment_entries
        for start in range(kept[-1].stop if kept else 0, head.size, full):
            kept.append(self._build(head.fleet, kept, min(start + full, head.size)))

    def _usable(self, segment: Segment, thorough: bool) -> bool:
        try:
            damaged = [part for part in PARTS if not self._intact(segment, part, thorough)]
        except FileNotFoundError:
            return False
        for part in damaged:
            path = segment.path(self._folder, part)
            _log.warning("%s is damaged; rebuilding it from the log, which loses nothing", path)
        return not damaged

    def _intact(self, segment: Segment, part: str, thorough: bool) -> bool:
        path = segment.path(self._folder, part)
        large = path.stat().st_size > self._sizes.always_hashed_bytes
        if large and not thorough and _stamp(path) == segment.stamps[part]:
            return True
        return file_digest(path) == segment.digests[part]

    @cached_property
    def _engine(self) -> duckdb.DuckDBPyConnection:
        return open_engine()

    def _build(self, fleet: str, earlier: list[Segment], stop: int) -> Segment:
        start = earlier[-1].stop if earlier else 0
        files = [segment.path(self._folder, "entries") for segment in earlier]
        private_folder(self._work)
        with TemporaryDirectory(dir=self._work) as work:
            made = project(self._engine, self._reader, fleet, range(start, stop), Path(work), files)
            for path in made.values():
                make_private(path)
            segment = Segment(
                fleet,
                start,
                stop,
                leaf_at(self._reader, fleet, stop - 1),
                {part: file_digest(path) for part, path in made.items()},
                {part: _stamp(path) for part, path in made.items()},
            )
            for part, path in made.items():
                private_folder(self._folder / part)
                path.replace(segment.path(self._folder, part))
        return segment

    def _write_manifest(self, segments: list[Segment]) -> None:
        draft = self._folder / "manifest.draft"
        draft.touch(0o600)
        draft.write_bytes(orjson.dumps(_manifest(self._reader, segments)))
        draft.replace(self._folder / "manifest.json")

    def _sweep(self, segments: list[Segment]) -> None:
        """Remove what was merged, went stale or was left by a crash."""
        shutil.rmtree(self._work, ignore_errors=True)
        for part in PARTS:
            wanted = {segment.path(self._folder, part) for segment in segments}
            for path in set((self._folder / part).glob("*.parquet")) - wanted:
                path.unlink(missing_ok=True)


def check_segments(reader: LogReader) -> list[str]:
    """Project the log again, and name each segment whose bytes or rows differ from it."""
    folder = segments_folder(reader)
    problems = []
    for _, segments in groupby(_read_manifest(reader, folder), attrgetter("fleet")):
        problems += [
            f"the segment {segment.path(folder, part)} (fleet {segment.fleet!r}, entries "
            f"{segment.start} to {segment.stop - 1}) {difference}; delete {folder} and the next "
            "query rebuilds it from the log"
            for segment, part, difference in _differences(reader, folder, segments)
        ]
    return problems


def _differences(
    reader: LogReader, folder: Path, segments: Iterable[Segment]
) -> Iterator[tuple[Segment, str, str]]:
    with open_engine() as engine, TemporaryDirectory() as work:
        earlier: list[Path] = []
        for segment in segments:
            if not _in_log(reader, segment):
                yield segment, "entries", "ends in an entry that the log lacks: was it restored?"
                return
            seqs, into = range(segment.start, segment.stop), Path(mkdtemp(dir=work))
            try:
                made = project(engine, reader, segment.fleet, seqs, into, earlier)
            except LedgerError:
                yield segment, "entries", "cannot be compared with the log, which is damaged there"
                return
            earlier.append(made["entries"])
            for part, path in made.items():
                # A file that has gone was merged or deleted, and either is allowed at any time.
                with suppress(FileNotFoundError):
                    stored = shutil.copyfile(segment.path(folder, part), into / f"stored-{part}")
                    if difference := _compare(engine, path, stored, segment.digests[part]):
                        yield segment, part, difference


def _compare(
    engine: duckdb.DuckDBPyConnection, made: Path, stored: Path, digest: str
) -> str | None:
    if file_digest(stored) != digest:
        return "has changed since it was written"
    if file_digest(made) == digest:
        return None
    try:
        [(seq,)] = engine.execute(
            f"SELECT min(coalesce(made.seq, stored.seq)) FROM {read_parquet([made])} AS made "
            f"POSITIONAL JOIN {read_parquet([stored])} AS stored WHERE made IS DISTINCT FROM stored"
        ).fetchall()
    except duckdb.Error:
        return "cannot be read as a segment"
    return None if seq is None else f"differs from the log at entry {seq}"


def _in_log(reader: LogReader, segment: Segment) -> bool:
    return leaf_at(reader, segment.fleet, segment.stop - 1) == segment.leaf


def _worth_merging(segment: Segment, log_size: int, sizes: FileSizes) -> bool:
    """Whether to rebuild a segment together with what follows it.

    Sizes fall by steps toward the log's end: few files, and each entry rewritten few times.
    """
    behind = log_size - segment.stop
    size = segment.stop - segment.start
    small = size <= max(2 * behind, sizes.always_merged_entries)
    return behind > 0 and small and not segment.is_full(sizes)


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size}:{status.st_mtime_ns}"


@cache
def _layout() -> str:
    """A digest of all that shapes a segment, so that an upgrade rebuilds them."""
    text = "".join(read_sql(f"segment/{part}") for part in (*PARTS, "originals"))
    text += " ".join(sorted(REVIEWS))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _manifest(reader: LogReader, segments: object) -> dict[str, Any]:
    return {
        "ledger": reader.ledger_id,
        "layout": _layout(),
        "digest": hashlib.sha256(orjson.dumps(segments)).hexdigest(),
        "segments": segments,
    }


def _read_manifest(reader: LogReader, folder: Path) -> list[Segment]:
    """The segments, or none if the manifest is missing, damaged or made for something else."""
    try:
        manifest = orjson.loads((folder / "manifest.json").read_bytes())
    except (OSError, ValueError):
        return []
    listed = manifest.get("segments") if isinstance(manifest, dict) else None
    if manifest != _manifest(reader, listed):
        return []
    return [Segment(**segment) for segment in manifest["segments"]]
