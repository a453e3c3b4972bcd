"""The Parquet projection of content, made only for the queries that ask for it.

Each segment's content is in a chain of files. A redaction removes the whole folder while it holds
the writers' lock. So a file is written only under that lock, and only after a last look at the log
for redactions that came meanwhile.
"""

import hashlib
import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple

import polars as pl

from tallystick.ledger.commands import shell_command
from tallystick.ledger.content import open_content
from tallystick.ledger.entry import Entry
from tallystick.ledger.errors import noting_damage
from tallystick.ledger.files import private_folder
from tallystick.ledger.reader import Head, LogReader, Record
from tallystick.ledger.text import uncoloured
from tallystick.queries.manifest import Segment, short_digest
from tallystick.queries.segments import FileSizes, file_digest

_LAYOUT = 2
_SURROGATE = re.compile("[\ud800-\udfff]")
_FILE_NAME = re.compile(r"(?P<chain>.+)-(?P<start>\d+)-(?P<stop>\d+)-(?P<digest>\w+)\.parquet")
_SCHEMA = pl.Schema(
    {"fleet": pl.String, "seq": pl.Int64}
    | dict.fromkeys(("run", "id", "type", "content", "exact", "command", "text"), pl.String)
)

_Row = tuple[object, ...]


class _File(NamedTuple):
    """Holds the content of its segment's entries up to the one in place `stop`."""

    path: Path
    stop: int
    digest: str


class ContentProjection:
    """Keeps a folder of content files in step with the segments, which reach to `heads`."""

    def __init__(
        self, reader: LogReader, heads: list[Head], folder: Path, sizes: FileSizes, *, shared: bool
    ) -> None:
        self._reader, self._sizes = reader, sizes
        self._folder = folder
        self._shared = shared
        self.damaged: dict[str, str] = {}
        """Why, for each fleet whose content `update` could not read whole."""
        self._seen = {head.fleet: head.size for head in heads}
        self._redacted: set[tuple[str, int]] = set()

    def update(self, segments: list[Segment], last_redactions: Mapping[str, int]) -> list[Path]:
        """The files that hold all the content of the segments."""
        present = {
            (name["chain"], int(name["start"])): _File(path, int(name["stop"]), name["digest"])
            for path in self._folder.glob("*.parquet")
            if (name := _FILE_NAME.fullmatch(path.name))
        }
        files = []
        for segment in segments:
            # With the last redactions in each name, files that a crash left are never reused.
            redactions = [last_redactions.get(stretch.fleet) for stretch in segment.stretches]
            chain = f"{segment.name}-{short_digest([_LAYOUT, redactions])}"
            start = 0
            while (file := present.get((chain, start))) and _is_intact(file):
                files.append(file.path)
                start = file.stop
            for rows, stop in self._chunks(segment, start):
                # A file that lacks a damaged fleet's content must not pass for a whole one later.
                partial = any(stretch.fleet in self.damaged for stretch in segment.stretches)
                files.append(self._write(f"{chain}{'-partial' * partial}-{start}-{stop}", rows))
                start = stop
        for path in set(self._folder.glob("*.parquet")) - set(files):
            path.unlink(missing_ok=True)
        return files

    def _chunks(self, segment: Segment, start: int) -> Iterator[tuple[list[_Row], int]]:
        """The rows from place `start` on, a file's worth at a time, with the place reached."""
        rows: list[_Row] = []
        size, reached, offset = 0, start, 0
        for stretch in segment.stretches:
            seqs = stretch.seqs[max(0, start - offset) :]
            if seqs and stretch.fleet in self._seen:
                with noting_damage(stretch.fleet, self.damaged):
                    records = self._reader.records(
                        stretch.fleet, seqs.start, seqs.stop, content=True
                    )
                    for record in records:
                        if record.content is not None:
                            rows.append(_row(record))
                            size += len(record.content)
                        if size >= self._sizes.content_bytes:
                            reached = offset + record.seq + 1 - stretch.start
                            yield rows, reached
                            rows, size = [], 0
            elif seqs:
                self.damaged.setdefault(stretch.fleet, f"the fleet {stretch.fleet!r} is damaged")
            offset += len(stretch.seqs)
        if reached < offset:
            yield rows, offset

    def _write(self, stem: str, rows: list[_Row]) -> Path:
        while True:
            self._note_redactions()
            data = _parquet([row for row in rows if row[:2] not in self._redacted])
            path = self._folder / f"{stem}-{hashlib.sha256(data).hexdigest()[:16]}.parquet"
            # Every writer waits for this lock, so all that is slow has been done before it.
            with self._holding_off_redactions():
                if not self._note_redactions():
                    private_folder(self._folder)
                    path.touch(0o600)
                    path.write_bytes(data)
                    return path

    def _holding_off_redactions(self) -> AbstractContextManager[None]:
        return self._reader.exclusive() if self._shared else nullcontext()

    def _note_redactions(self) -> bool:
        """Reads on from the last look at each fleet. Whether there were any."""
        before = len(self._redacted)
        for head in self._reader.heads():
            seen = self._seen.get(head.fleet, head.size)
            if seen < head.size:
                self._seen[head.fleet] = head.size
                for record in self._reader.records(head.fleet, seen, head.size):
                    self._redacted.update((head.fleet, seq) for seq in _erased_by(record))
        return len(self._redacted) > before


def _is_intact(file: _File) -> bool:
    return file_digest(file.path).startswith(file.digest)


def _erased_by(record: Record) -> list[int]:
    if b'"content.redacted"' not in record.body:
        return []
    entry = Entry.decode(record.body)
    return entry.data["entries"] if entry.type == "content.redacted" else []


def _row(record: Record) -> _Row:
    entry, content = Entry.decode(record.body), open_content(record.content) or {}
    whole = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
    command = shell_command(entry.facts, content.get("args"))
    texts = list(_texts(content))
    if command and command not in texts:
        texts.insert(0, command)
    text = uncoloured("\n".join(texts))
    exact = None
    if not whole.isascii() and _SURROGATE.search(whole):
        exact, whole = json.dumps(content), _spelled(whole, r"\\u")
        command, text = _spelled(command, r"\u"), _spelled(text, r"\u")
    return (
        entry.fleet,
        entry.seq,
        entry.run,
        entry.id,
        entry.type,
        whole,
        exact,
        command or None,
        text,
    )


def _texts(value: object) -> Iterator[str]:
    """Every string and number in a piece of content, in order."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            pending += reversed(value.values())
        elif isinstance(value, list):
            pending += reversed(value)
        elif value is not None and not isinstance(value, bool):
            yield str(value)


def _spelled(text: str, escape: str) -> str:
    return _SURROGATE.sub(lambda found: f"{escape}{ord(found[0]):04x}", text)


def _parquet(rows: list[_Row]) -> bytes:
    buffer = io.BytesIO()
    pl.DataFrame(rows, schema=_SCHEMA, orient="row").write_parquet(buffer)
    return buffer.getvalue()
