"""The Parquet segments of a ledger, kept in step with its log.

`segments/entries/` holds a file for each segment, and the folders beside it hold its rollups.
Fleets share segments, so the work follows the number of new entries, whatever fleets they are in.
"""

import fcntl
import hashlib
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from tallystick.ledger.errors import noting_damage
from tallystick.ledger.files import make_private, open_private, private_folder
from tallystick.ledger.reader import Head, LogReader
from tallystick.queries.engine import open_engine
from tallystick.queries.manifest import (
    Manifest,
    Segment,
    last_stretches,
    read_manifest,
    short_digest,
    write_manifest,
)
from tallystick.queries.projection import PARTS, Projection, Stretch, leaf_at

_log = logging.getLogger("tallystick")


@dataclass(frozen=True, slots=True)
class FileSizes:
    """How the projection is cut into files."""

    segment_entries: int = 250_000
    """A segment of this size is final. Smaller ones are merged as the log grows."""
    always_merged_entries: int = 1_000
    always_hashed_bytes: int = 2**21
    content_bytes: int = 2**23

    def is_final(self, segment: Segment) -> bool:
        return segment.entries >= self.segment_entries


DEFAULT_SIZES = FileSizes()


def segments_folder(reader: LogReader) -> Path:
    return reader.cache.resolve() / "segments"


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
    """Builds, merges and mends the segments in one folder, to cover exactly `heads`."""

    def __init__(
        self, reader: LogReader, heads: list[Head], folder: Path, sizes: FileSizes
    ) -> None:
        self._reader, self._sizes = reader, sizes
        self._heads = {head.fleet: head for head in heads}
        self._folder = folder
        self._work = folder / "_work"
        self.damaged: dict[str, str] = {}
        """Why, for each fleet that `update` could not cover. Segments may hold some of it."""

    def update(self, *, thorough: bool) -> list[Segment]:
        """The caller holds the lock. What has been built is kept if this is interrupted."""
        listed = read_manifest(self._reader, self._folder)
        kept = self._still_in_log(listed.segments)
        self._drop_those_to_merge(kept, listed.damaged)
        self._mend(kept, thorough)
        while wanted := self._next_stretches(kept):
            if segment := self._build(kept, wanted):
                kept.append(segment)
                listed = self._save(kept)
        if listed != Manifest(kept, sorted(self.damaged)):
            self._save(kept)
        self._sweep(kept)
        return kept

    def _still_in_log(self, segments: list[Segment]) -> list[Segment]:
        """The segments before the first that has an entry which the log lacks."""
        stale = {fleet for fleet, last in last_stretches(segments).items() if not self._has(last)}

        def in_log(segment: Segment) -> bool:
            return all(each.fleet not in stale or self._has(each) for each in segment.stretches)

        return list(takewhile(in_log, segments))

    def _has(self, stretch: Stretch) -> bool:
        head = self._heads.get(stretch.fleet)
        if head is None or head.size < stretch.stop:
            return False
        if (head.size, head.root.hex()) == (stretch.stop, stretch.root):
            return True
        with noting_damage(stretch.fleet, self.damaged):
            return leaf_at(self._reader, stretch.fleet, stretch.stop - 1) == stretch.leaf
        return False

    def _drop_those_to_merge(self, kept: list[Segment], damaged: list[str]) -> None:
        """Drops the last segments if they are worth rebuilding together with what follows them.

        Sizes fall by steps toward the end: few files, and each entry rewritten few times.
        """
        behind = sum(len(seqs) for fleet, seqs in self._missing(kept) if fleet not in damaged)
        while behind and kept and not self._sizes.is_final(kept[-1]):
            if kept[-1].entries > max(2 * behind, self._sizes.always_merged_entries):
                return
            behind += kept.pop().entries

    def _mend(self, kept: list[Segment], thorough: bool) -> None:
        for place, segment in enumerate(kept):
            if not self._usable(segment, thorough):
                rebuilt = self._build(kept[:place], segment.stretches)
                if rebuilt is None or rebuilt.stretches != segment.stretches:
                    del kept[place:]
                    return
                kept[place] = rebuilt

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

    def _missing(self, kept: list[Segment]) -> Iterator[tuple[str, range]]:
        """The entries of each sound fleet that no segment has."""
        last = last_stretches(kept)
        for fleet, head in self._heads.items():
            start = last[fleet].stop if fleet in last else 0
            if start < head.size and fleet not in self.damaged:
                yield fleet, range(start, head.size)

    def _next_stretches(self, kept: list[Segment]) -> list[Stretch]:
        """As much of what is missing as one segment takes."""
        stretches, room = [], self._sizes.segment_entries
        for fleet, seqs in self._missing(kept):
            stop = seqs[:room].stop
            root = self._heads[fleet].root.hex() if stop == seqs.stop else None
            with noting_damage(fleet, self.damaged):
                leaf = leaf_at(self._reader, fleet, stop - 1)
                stretches.append(Stretch(fleet, seqs.start, stop, leaf, root))
                room -= stop - seqs.start
            if not room:
                break
        return stretches

    @cached_property
    def _engine(self) -> duckdb.DuckDBPyConnection:
        return open_engine()

    def _build(self, earlier: list[Segment], wanted: list[Stretch]) -> Segment | None:
        """The segment of those stretches that are sound, if any is."""
        private_folder(self._work)
        with TemporaryDirectory(dir=self._work) as work:
            projection = Projection(self._engine, self._reader, Path(work))
            files = [segment.path(self._folder, "entries") for segment in earlier]
            stretches = projection.write(wanted, files)
            self.damaged |= projection.damaged
            if not stretches:
                return None
            made = projection.paths
            for path in made.values():
                make_private(path)
            segment = Segment(
                f"{len(earlier):06}-{short_digest(stretches)}",
                stretches,
                {part: file_digest(path) for part, path in made.items()},
                {part: _stamp(path) for part, path in made.items()},
            )
            for part, path in made.items():
                private_folder(self._folder / part)
                path.replace(segment.path(self._folder, part))
        return segment

    def _save(self, segments: list[Segment]) -> Manifest:
        manifest = Manifest(list(segments), sorted(self.damaged))
        write_manifest(self._reader, self._folder, manifest)
        return manifest

    def _sweep(self, segments: list[Segment]) -> None:
        """Remove what was merged, went stale or was left by a crash."""
        shutil.rmtree(self._work, ignore_errors=True)
        for part in PARTS:
            wanted = {segment.path(self._folder, part) for segment in segments}
            for path in set((self._folder / part).glob("*.parquet")) - wanted:
                path.unlink(missing_ok=True)


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size}:{status.st_mtime_ns}"
