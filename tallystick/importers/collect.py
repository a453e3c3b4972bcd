"""The first half of an import: files become events, with no ledger involved."""

import json
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from tallystick.importers.chunks import DAMAGE, Chunks, as_file, cause_of, head_of
from tallystick.importers.fields import Json
from tallystick.importers.files import find_files
from tallystick.importers.formats import (
    LogFile,
    NotALogError,
    parse_log_json,
)
from tallystick.importers.notes import ImportNotes
from tallystick.importers.reader import ListReader
from tallystick.importers.run import Log, OpenEnding
from tallystick.importers.spool import Spool
from tallystick.importers.summary import NO_RUN, Summary
from tallystick.importers.unpack import Member, members
from tallystick.ledger.errors import InputError
from tallystick.ledger.events import DEFAULT_FLEET
from tallystick.streams.prices import Prices
from tallystick.streams.text import decode_text

_LONGEST_SOURCE = 4096
_BYTES_TO_FIND_JSON = 1 << 16
_TRACE_ID_FIELD = b"\x0a\x10"


class Collector:
    """Reads each file with the reader of its format, and keeps the events in a spool."""

    def __init__(
        self, summary: Summary, fleet: str, prices: Prices, notes: ImportNotes | None = None
    ) -> None:
        self.spool = Spool()
        self.summary = summary
        self.fleet = fleet
        self.endings: dict[str, tuple[str, OpenEnding]] = {}
        """By open session, the source that holds the most of it, and what would finish it."""
        self._prices = prices
        self._notes = notes or ImportNotes()

    def open(self, member: Member) -> LogFile:
        source = member.source.encode(errors="backslashreplace").decode()[-_LONGEST_SOURCE:]
        log = Log(
            source,
            self.fleet,
            self._prices,
            partial(self._beside, member),
            self._notes,
            unpriced=self.summary.unpriced,
            estimated=self.summary.estimated,
        )
        refuse = partial(self.summary.refuse, member.source)
        return LogFile(log, partial(self._drain, member.source), refuse, member.longest_document)

    def read(self, member: Member) -> str | None:
        """Returns the cause, if the file is refused whole."""
        file, summary = self.open(member), self.summary
        refusals, events = summary.refused[member.source], self.spool.added
        try:
            _feed(file, member.chunks)
        except NotALogError as reason:
            summary.skipped[member.source] = str(reason)
        except EOFError as error:
            if file.reader and not isinstance(file.reader, ListReader):
                file.stop()
                summary.read[member.source] = file.reader.name
            return cause_of(error)
        except DAMAGE as error:
            # Bytes that a failed checksum covers may be wrong, however well they parsed.
            self.spool.discard(member.source)
            return cause_of(error)
        else:
            self._keep_endings(member.source, file.log)
            if self.spool.added > events and file.reader:
                summary.read[member.source] = file.reader.name
            elif summary.refused[member.source] == refusals:
                summary.skipped[member.source] = NO_RUN
        return None

    def read_all(self, files: Iterable[Member]) -> None:
        for member in files:
            if cause := self.read(member):
                self.summary.refuse(member.source, 0, cause)

    def close(self) -> None:
        self._notes.close()
        self.spool.close()

    def _keep_endings(self, source: str, log: Log) -> None:
        for run, ending in log.endings.items():
            known = self.endings.get(run)
            if known is None or ending > known[1]:
                self.endings[run] = (source, ending)

    def _drain(self, source: str, log: Log, line: int) -> None:
        if log.events:
            self.spool.add(source, log.events, line)
            log.events.clear()
        for run in log.runs:
            self.spool.add(source, run.events, line, run.id, run.ending)
        log.runs.clear()

    def _beside(self, member: Member, relative: str) -> Any:
        source, path = member.neighbour(relative)
        if path is None or not path.is_file() or path.stat().st_size > member.longest_document:
            return None
        try:
            value = parse_log_json(decode_text(path.read_bytes()).encode())
        except InputError as error:
            raise InputError(f"{relative}, which belongs to it: {error}") from None
        self.summary.companions.add(source)
        return value


def is_protobuf(head: bytes) -> bool:
    """One request, or the Collector's file of requests, each after its length."""
    starts_with_field = head[:1] == b"\n" or (head[:1] == b"\0" and head[4:5] == b"\n")
    return starts_with_field and b"\x12" in head and _TRACE_ID_FIELD in head


def _feed(file: LogFile, chunks: Chunks) -> None:
    head, chunks = head_of(chunks, _BYTES_TO_FIND_JSON)
    if is_protobuf(head):
        for request in _protobuf_requests(file, head, chunks):
            file.feed_protobuf(request)
    elif len(head) >= _BYTES_TO_FIND_JSON and b"{" not in head and any(head):
        raise NotALogError("not a log in a known format")
    else:
        for chunk in chunks:
            file.feed(chunk)
    file.end()


def _protobuf_requests(file: LogFile, head: bytes, chunks: Chunks) -> Iterator[bytes]:
    stream = as_file(chunks)
    if head.startswith(b"\n"):
        request = stream.read(file.longest_document)
        if stream.read(1):
            raise file.too_long("one request")
        yield request
    while length := stream.read(4):
        size = int.from_bytes(length)
        if (
            len(length) < 4
            or size > file.longest_document
            or len(request := stream.read(size)) < size
        ):
            raise EOFError
        yield request


def read_runs(
    path: str | Path, fleet: str = DEFAULT_FLEET, *, finished: bool = False
) -> Iterator[list[Json]]:
    """The native events under a path, a list for each run or file of lines, in import order.

    With `finished`, a chat that could go on gets its ending. Raises `InputError` if anything is
    refused.
    """
    refusals: list[str] = []
    with closing(Collector(Summary(refusals.append), fleet, Prices())) as collector:
        for source, paths in find_files([str(path)]).items():
            collector.read_all(members(source, paths))
        if refusals:
            raise InputError(refusals[0])
        for unit in collector.spool.ordered():
            events = [json.loads(data) for _, data in collector.spool.events(unit)]
            if finished and unit.run in collector.endings:
                events.append(json.loads(collector.endings[unit.run][1].event.data))
            yield events
