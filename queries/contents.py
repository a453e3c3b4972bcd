"""The Parquet projection of content, made only for the queries that ask for it.

A redaction removes the whole folder while it holds the writers' lock. So a file is written only
under that lock, and only after a last look at the log for redactions that came meanwhile.
"""

import hashlib
import io
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import polars as pl

from tallystick.ledger.content import open_content
from tallystick.ledger.entry import Entry
from tallystick.ledger.errors import noting_damage
from tallystick.ledger.files import private_folder
from tallystick.ledger.reader import Head, LogReader, Record
from tallystick.queries.segments import FileSizes, file_digest, fleet_key, leaf_at

_SURROGATE = re.compile("[\ud800-\udfff]")
_FILE_NAME = re.compile(r"(?P<stop>\d+)-(?P<leaf>\w+)-(?P<digest>\w+)\.parquet")
_SCHEMA = pl.Schema(
    {"fleet": pl.String, "seq": pl.Int64}
    | dict.fromkeys(("run", "id", "type", "content", "exact"), pl.String)
)


class ContentProjection:
    """Keeps a folder of content files in step with the log."""

    def __init__(self, reader: LogReader, folder: Path, sizes: FileSizes, *, shared: bool) -> None:
        self._reader, self._sizes = reader, sizes
        self._folder = folder
        self._shared = shared
        self.damaged: dict[str, str] = {}
        """Why, for each fleet that `update` had to leave out."""
        self._seen: dict[str, int] = {}
        self._redacted: dict[str, list[int]] = {}

    def update(self, heads: list[Head], last_redactions: Mapping[str, int]) -> list[Path]:
        """The files that hold all the content up to `heads`."""
        files: list[Path] = []
        for head in heads:
            with noting_damage(head.fleet, self.damaged):
                files += list(self._update_fleet(head, last_redactions.get(head.fleet, 0)))
        for path in set(self._folder.glob("*.parquet")) - set(files):
            path.unlink(missing_ok=True)
        return files

    def _update_fleet(self, head: Head, last_redaction: int) -> Iterator[Path]:
        # With the last redaction in each name, files that a crash left behind are never reused.
        prefix = f"{fleet_key(head.fleet)}-{last_redaction}"
        start = 0
        while found := self._reusable(head, f"{prefix}-{start}-"):
            path, start = found
            yield path
        for chunk in self._chunks(head, start):
            yield self._write(head, f"{prefix}-{start}-", chunk)
            start = chunk[-1].seq + 1

    def _reusable(self, head: Head, prefix: str) -> tuple[Path, int] | None:
        for path in self._folder.glob(f"{prefix}*.parquet"):
            name = _FILE_NAME.fullmatch(path.name.removeprefix(prefix))
            if name is None or (stop := int(name["stop"])) > head.size:
                continue
            large = path.stat().st_size >= self._sizes.content_merged_below_bytes
            if (
                (large or stop == head.size)
                and leaf_at(self._reader, head.fleet, stop - 1)[:16] == name["leaf"]
                and file_digest(path)[:16] == name["digest"]
            ):
                return path, stop
        return None

    def _chunks(self, head: Head, start: int) -> Iterator[list[Record]]:
        chunk, size = [], 0
        for record in self._reader.records(head.fleet, start, head.size, content=True):
            chunk.append(record)
            size += len(record.body) + len(record.content or b"")
            if size >= self._sizes.content_bytes:
                yield chunk
                chunk, size = [], 0
        if chunk:
            yield chunk

    def _write(self, head: Head, prefix: str, chunk: list[Record]) -> Path:
        frame = pl.DataFrame(list(_rows(chunk)), schema=_SCHEMA, orient="row")
        stem = f"{prefix}{chunk[-1].seq + 1}-{chunk[-1].leaf.hex()[:16]}"
        while True:
            self._note_redactions(head)
            redacted = self._redacted.get(head.fleet, [])
            data = _parquet(frame.filter(~pl.col("seq").is_in(redacted)))
            path = self._folder / f"{stem}-{hashlib.sha256(data).hexdigest()[:16]}.parquet"
            # Every writer waits for this lock, so all that is slow has been done before it.
            with self._holding_off_redactions():
                if not self._note_redactions(head):
                    private_folder(self._folder)
                    path.touch(0o600)
                    path.write_bytes(data)
                    return path

    def _holding_off_redactions(self) -> AbstractContextManager[None]:
        return self._reader.exclusive() if self._shared else nullcontext()

    def _note_redactions(self, head: Head) -> bool:
        """Reads on from the last look, or from `head`. Whether there were any."""
        found = False
        for record in self._reader.records(head.fleet, self._seen.get(head.fleet, head.size)):
            self._seen[head.fleet] = record.seq + 1
            if b'"content.redacted"' not in record.body:
                continue
            if (entry := Entry.decode(record.body)).type == "content.redacted":
                self._redacted.setdefault(head.fleet, []).extend(entry.data["entries"])
                found = True
        return found


def _rows(records: list[Record]) -> Iterator[tuple[object, ...]]:
    for record in records:
        content = None if record.content is None else open_content(record.content)
        if content is not None:
            entry = Entry.decode(record.body)
            text = json.dumps(content, ensure_ascii=False, separators=(",", ":"))
            spelled, surrogates = _SURROGATE.subn(lambda found: rf"\\u{ord(found[0]):04x}", text)
            exact = json.dumps(content) if surrogates else None
            yield entry.fleet, entry.seq, entry.run, entry.id, entry.type, spelled, exact


def _parquet(frame: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    frame.write_parquet(buffer)
    return buffer.getvalue()
