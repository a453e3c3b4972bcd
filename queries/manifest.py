"""The list of a ledger's Parquet segments, and of what each holds.

It is replaced whole, so a segment and its position become visible together.
"""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import orjson

from tallystick.ledger.reader import LogReader
from tallystick.ledger.runs import REVIEWS
from tallystick.queries.engine import read_sql
from tallystick.queries.projection import PARTS, Stretch


@dataclass(frozen=True, slots=True)
class Segment:
    """A set of Parquet files, with one stretch each of any number of fleets."""

    name: str
    stretches: list[Stretch]
    digests: dict[str, str]
    stamps: dict[str, str]
    """Each file's size and time, which spare hashing the large ones at every query."""

    @property
    def entries(self) -> int:
        return sum(len(stretch.seqs) for stretch in self.stretches)

    def path(self, folder: Path, part: str) -> Path:
        return folder / part / f"{self.name}.parquet"


@dataclass(frozen=True, slots=True)
class Manifest:
    segments: list[Segment] = field(default_factory=list)
    """Oldest first. Each fleet's stretches follow on from one another, starting at 0."""
    damaged: list[str] = field(default_factory=list)
    """The fleets that could not be projected to their ends."""


def last_stretches(segments: Iterable[Segment]) -> dict[str, Stretch]:
    return {stretch.fleet: stretch for segment in segments for stretch in segment.stretches}


def short_digest(value: object) -> str:
    return hashlib.sha256(orjson.dumps(value)).hexdigest()[:16]


def write_manifest(reader: LogReader, folder: Path, manifest: Manifest) -> None:
    draft = folder / "manifest.draft"
    draft.touch(0o600)
    draft.write_bytes(orjson.dumps(_stored(reader, manifest)))
    draft.replace(folder / "manifest.json")


def read_manifest(reader: LogReader, folder: Path) -> Manifest:
    """An empty one, if the file is missing, damaged or made for something else."""
    try:
        stored = orjson.loads((folder / "manifest.json").read_bytes())
    except (OSError, ValueError):
        return Manifest()
    if not isinstance(stored, dict) or stored != _stored(reader, stored.get("manifest")):
        return Manifest()
    segments = [
        Segment(**segment | {"stretches": [Stretch(**each) for each in segment["stretches"]]})
        for segment in stored["manifest"]["segments"]
    ]
    return Manifest(segments, stored["manifest"]["damaged"])


def _stored(reader: LogReader, manifest: object) -> dict[str, Any]:
    return {
        "ledger": reader.ledger_id,
        "layout": _layout(),
        "digest": short_digest(manifest),
        "manifest": manifest,
    }


@cache
def _layout() -> str:
    """A digest of all that shapes a segment, so that an upgrade rebuilds them."""
    return short_digest(
        [*(read_sql(f"segment/{p}") for p in (*PARTS, "originals")), sorted(REVIEWS)]
    )
