"""Keeps up with logs that are still being written."""

import os
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, BinaryIO

from tallystick.importers.chunks import DAMAGE, cause_of, read_chunks
from tallystick.importers.collect import Collector, is_protobuf
from tallystick.importers.files import find_files
from tallystick.importers.formats import LogFile, NotALogError
from tallystick.importers.reader import ListReader
from tallystick.importers.unpack import STANDARD_INPUT, Member, members
from tallystick.ledger.errors import InputError

_OPEN_FILES = 100
_MARK_BYTES = 512
_SECONDS_TO_FINISH_WRITING = 30


class _Tail:
    """How far one file has been read. Its handle stays open, to outlast a rotation."""

    def __init__(self, path: Path, open_log: Callable[[], LogFile]) -> None:
        self.log = open_log()
        self._path, self._open_log = path, open_log
        self._file: BinaryIO | None = None
        self._offset = 0
        self._first = self._last = b""

    def drain(self) -> None:
        if self._file and self._is_continued(self._file):
            self._file.seek(self._offset)
            for chunk in read_chunks(self._file):
                self._offset += len(chunk)
                self._first += chunk[: _MARK_BYTES - len(self._first)]
                self._last = (self._last + chunk[-_MARK_BYTES:])[-_MARK_BYTES:]
                self.log.feed(chunk)
            if not isinstance(self.log.reader, ListReader):
                self.log.pause()

    def advance(self) -> None:
        self.drain()
        self.close()
        self._file = file = self._path.open("rb", buffering=0)
        if not self._is_continued(file):
            if self._holds(file, 0, self._first[:100]) or not self._last.endswith(b"\n"):
                self.log.stop()
                self.log = self._open_log()
            else:
                self.log.restart()
            self._offset, self._first, self._last = 0, b"", b""
        self.drain()

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file = None

    def _is_continued(self, file: BinaryIO) -> bool:
        return self._holds(file, 0, self._first) and self._holds(
            file, self._offset - len(self._last), self._last
        )

    @staticmethod
    def _holds(file: BinaryIO, offset: int, expected: bytes) -> bool:
        file.seek(offset)
        return file.read(len(expected)) == expected


class Follower:
    """A file of lines is read on from where it was left; any other, again when it changes."""

    def __init__(self, collector: Collector, words: list[str]) -> None:
        self._collector, self._words = collector, words
        self._seen: dict[str, object] = {}
        self._tails: dict[str, _Tail] = {}
        self._open: OrderedDict[str, _Tail] = OrderedDict()
        self._unreadable: dict[str, tuple[float, str]] = {}
        """Since when and why. Such a file may only be half written."""

    def poll(self) -> None:
        for source in list(self._open):
            self._tailing(source, _Tail.drain)
        for source, paths in find_files(self._words, must_exist=False).items():
            with suppress(OSError):
                state = [(s.st_ino, s.st_size, s.st_mtime_ns) for s in map(os.stat, paths)]
                if self._seen.get(source) != state:
                    self._seen[source] = state
                    self._read(source, paths)
        self._report(time.monotonic() - _SECONDS_TO_FINISH_WRITING)

    def stop(self) -> None:
        self.poll()
        for source in list(self._tails):
            self._tailing(source, lambda tail: tail.log.stop())
        for tail in self._open.values():
            tail.close()
        self._report(time.monotonic())

    def _read(self, source: str, paths: list[Path]) -> None:
        if source in self._tails and self._tailing(source, _Tail.advance):
            return
        for member in members(source, paths):
            self._unreadable.pop(member.source, None)
            if member.path and self._begin_tail(member, member.path):
                continue
            if cause := self._collector.read(member):
                self._unreadable[member.source] = (time.monotonic(), cause)

    def _begin_tail(self, member: Member, path: Path) -> bool:
        with path.open("rb") as file:
            if is_protobuf(file.read(_MARK_BYTES)):
                return False
        self._tails[member.source] = _Tail(path, lambda: self._collector.open(member))
        return self._tailing(member.source, _Tail.advance)

    def _tailing(self, source: str, step: Callable[[_Tail], None]) -> bool:
        """Whether the file is, so far, one that can be read line by line."""
        tail = self._tails[source]
        with suppress(NotALogError, *DAMAGE):
            step(tail)
            if (reader := tail.log.reader) and not isinstance(reader, ListReader):
                self._collector.summary.read[source] = reader.name
                if step is _Tail.advance:
                    self._keep_open(source, tail)
                return True
        # Reading it whole will say what is wrong with it, if anything is.
        self._tails.pop(source).close()
        self._open.pop(source, None)
        return False

    def _keep_open(self, source: str, tail: _Tail) -> None:
        self._open[source] = tail
        self._open.move_to_end(source)
        if len(self._open) > _OPEN_FILES:
            self._open.popitem(last=False)[1].close()

    def _report(self, before: float) -> None:
        for source, (since, cause) in list(self._unreadable.items()):
            if since <= before:
                del self._unreadable[source]
                self._collector.summary.refuse(source, 0, cause)


def follow_stream(collector: Collector, stream: IO[bytes], record: Callable[[], None]) -> None:
    """Records what a pipe brings as it comes, until the pipe is closed."""
    log, summary = collector.open(Member(STANDARD_INPUT, iter(()))), collector.summary
    try:
        for chunk in read_chunks(stream):
            log.feed(chunk)
            log.pause()
            record()
        log.end()
    except NotALogError as reason:
        summary.skipped[STANDARD_INPUT] = str(reason)
    except InputError as error:
        summary.refuse(STANDARD_INPUT, 0, cause_of(error))
    if log.reader:
        summary.read[STANDARD_INPUT] = log.reader.name
    record()
