"""Turns stretches of fleets' logs into Parquet: their entries, and three small rollups."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import duckdb
import orjson

from tallystick.ledger.entry import FORMAT_VERSION, Entry, newer_format
from tallystick.ledger.errors import LedgerError, noting_damage
from tallystick.ledger.reader import LogReader, damaged_fleet, intact, occurred_at
from tallystick.ledger.runs import REVIEWS
from tallystick.queries.engine import interruptible, quote, read_parquet, read_sql

PARTS = ("entries", "milestones", "runs", "costs")


@dataclass(frozen=True, slots=True)
class Stretch:
    """One fleet's entries from `start` up to `stop`."""

    fleet: str
    start: int
    stop: int
    leaf: str
    """Of its last entry: a restored or replaced log has another there."""
    root: str | None
    """Of the fleet's tree, if the log ended here. While that stands, the leaf need not be read."""

    @property
    def seqs(self) -> range:
        return range(self.start, self.stop)


def leaf_at(reader: LogReader, fleet: str, seq: int) -> str:
    return "".join(record.leaf[:16].hex() for record in reader.records(fleet, seq, seq + 1))


class Projection:
    """Writes one file a part into a folder. A fleet that is found damaged is left out of them."""

    def __init__(self, engine: duckdb.DuckDBPyConnection, reader: LogReader, folder: Path) -> None:
        self._engine, self._reader = engine, reader
        self._lines = folder / "entries.ndjson"
        self.paths = {part: folder / f"{part}.parquet" for part in PARTS}
        self.damaged: dict[str, str] = {}
        """Why, for each fleet that was left out."""

    @interruptible()
    def write(self, stretches: Sequence[Stretch], earlier: Sequence[Path] = ()) -> list[Stretch]:
        """Returns the stretches that the files hold. `earlier` hold the entries before these."""
        try:
            self._write_entries(stretches)
        except _UnreadableError:
            self._find_unreadable(self._sound(stretches))
            self._write_entries(self._sound(stretches))
        self._find_originals([*earlier, self.paths["entries"]])
        self._copy("milestones", {})
        self._copy("runs", {"reviews": sorted(REVIEWS)})
        self._copy("costs", {})
        return self._sound(stretches)

    def _sound(self, stretches: Sequence[Stretch]) -> list[Stretch]:
        return [stretch for stretch in stretches if stretch.fleet not in self.damaged]

    def _write_entries(self, stretches: Sequence[Stretch]) -> None:
        longest = 2**20
        cause_times: dict[str, int] = {}
        with self._lines.open("wb") as file:
            for stretch in stretches:
                written = file.tell()
                with noting_damage(stretch.fleet, self.damaged):
                    longest = max(longest, self._write_lines(file, stretch, cause_times) + 1)
                    written = file.tell()
                file.seek(written)
            file.truncate()
        source = {"lines": glob.escape(str(self._lines)), "longest": longest}
        try:
            self._copy("entries", source | {"cause_times": orjson.dumps(cause_times).decode()})
        except (duckdb.InvalidInputException, duckdb.ConversionException) as error:
            raise _UnreadableError from error
        self._lines.unlink()
        entries = read_parquet([self.paths["entries"]])
        self._engine.execute(f"CREATE OR REPLACE VIEW segment AS FROM {entries}")
        self._check_whole(self._sound(stretches))

    def _write_lines(self, file: BinaryIO, stretch: Stretch, cause_times: dict[str, int]) -> int:
        """Returns the length of the longest. A stretch may begin with a decision, cut off from
        the event that gives it its time, which then goes into `cause_times`.
        """
        longest = 0
        records = self._reader.records(stretch.fleet, stretch.start, stretch.stop)
        for record in intact(records, stretch.fleet, stretch.seqs):
            if not longest and (first := Entry.decode(record.body)).cause is not None:
                cause_times[f"{first.seq} {first.fleet}"] = occurred_at(self._reader, first)
            file.write(record.body + b"\n")
            longest = max(longest, len(record.body))
        return longest

    def _check_whole(self, stretches: Sequence[Stretch]) -> None:
        found = self._engine.execute(
            "SELECT fleet, min(seq), max(seq) + 1, count(*), count(DISTINCT seq), "
            "max(format_version) FROM segment GROUP BY fleet"
        ).fetchall()
        version = max((row[-1] or 0 for row in found), default=0)
        if version > FORMAT_VERSION:
            raise _UnreadableError(newer_format(version))
        expected = {(s.fleet, s.start, s.stop, len(s.seqs), len(s.seqs)) for s in stretches}
        if {row[:-1] for row in found} != expected:
            raise _UnreadableError

    def _find_unreadable(self, stretches: Sequence[Stretch]) -> None:
        """Halves the stretches until it has those that SQL cannot read, since it names none."""
        try:
            self._write_entries(stretches)
        except _UnreadableError as error:
            if len(stretches) > 1:
                self._find_unreadable(stretches[: len(stretches) // 2])
                self._find_unreadable(stretches[len(stretches) // 2 :])
                return
            with noting_damage(stretches[0].fleet, self.damaged):
                raise error.why or damaged_fleet(stretches[0].fleet) from error

    def _copy(self, part: str, parameters: dict[str, object]) -> None:
        query, path = read_sql(f"segment/{part}"), quote(self.paths[part])
        self._engine.execute(
            f"COPY ({query}) TO {path} (FORMAT parquet, COMPRESSION zstd)", parameters
        )

    def _find_originals(self, files: list[Path]) -> None:
        """Finds the first entry of each key that the segment repeats.

        A correction usually follows closely, so the search runs backward and stops early.
        """
        [(wanted,)] = self._engine.execute(
            "CREATE OR REPLACE TABLE originals AS SELECT * EXCLUDE (body) FROM segment LIMIT 0;"
            "CREATE OR REPLACE TABLE wanted AS "
            "SELECT DISTINCT fleet, type, key FROM segment WHERE repeats_key"
        ).fetchall()
        while wanted and files:
            searched = read_parquet([files.pop()])
            self._engine.execute(f"CREATE OR REPLACE VIEW searched AS FROM {searched}")
            [(wanted,)] = self._engine.execute(read_sql("segment/originals")).fetchall()


class _UnreadableError(Exception):
    """Some entry matches its hash, but is not what belongs in its place."""

    def __init__(self, why: LedgerError | None = None) -> None:
        self.why = why
