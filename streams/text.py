"""Text as people save it, and streams of JSON values however they are laid out."""

import codecs
import io
import json
import re
import select
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tallystick.ledger.errors import UsageError
from tallystick.ledger.json import MAX_EVENT_BYTES

CHUNK_BYTES = 1 << 20

_BATCH = 500
_ERRORS = "tallystick-windows-1252"
_HEAD_BYTES = 4
_OPENS, _CLOSES = b"{}"

_GAP = re.compile(rb"(?:[ \t\n,\x1a\x1e]|\xef\xbb\xbf)*+")
_ARRAY_START = re.compile(rb"\[[ \t\n]*+(?P<inner>\[[ \t\n]*+)?(?:[{\]]|(?P<cut>\Z))")
_STRING_REST = re.compile(rb'(?:[^"\\\n]++|\\[^\n])*+')
_STRUCTURE = re.compile(rb'(?:[^"{}\[\]\n]++|"(?:[^"\\\n]++|\\[^\n])*+"|\n(?=[^{]))*+')


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeDecodeError):
        raise error
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# Detection libraries choose one encoding for a file, so one stray byte garbles all of its UTF-8.
codecs.register_error(_ERRORS, _as_windows_1252)


def _decoder(head: bytes) -> codecs.IncrementalDecoder:
    """For the text that starts with these bytes. NULs alone are the hole that a crash leaves."""
    encoding = json.detect_encoding(head if any(head[:_HEAD_BYTES]) else b"")
    return codecs.getincrementaldecoder(encoding)(_ERRORS)


def decode_text(data: bytes) -> str:
    """UTF-8, -16 or -32, with or without a byte-order mark. Other bytes are Windows-1252."""
    return _decoder(data).decode(data, final=True)


def read_text(path: Path) -> str:
    try:
        return decode_text(path.read_bytes())
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


class Line(NamedTuple):
    """One JSON value in UTF-8, not yet parsed, or the reason why there is none."""

    number: int
    """The line on which it starts, from 1."""
    data: bytes | None
    error: str | None
    opens_array: bool = False
    """Whether it is the first item of an array."""


def read_events(stream: BinaryIO, limit: int = MAX_EVENT_BYTES) -> Iterator[list[Line]]:
    """Batches of whatever has arrived: JSON Lines, a JSON array, or pretty-printed objects."""
    return (lines for lines in EventStream(stream, limit) if lines)


class EventStream:
    """The batches of `read_events`, with an empty one for each read that completes no value."""

    def __init__(self, stream: BinaryIO, limit: int = MAX_EVENT_BYTES) -> None:
        self._stream, self._values = stream, JsonValues(limit)
        self._left = 0

    def __iter__(self) -> Iterator[list[Line]]:
        read = getattr(self._stream, "read1", self._stream.read)
        while True:
            chunk = read(CHUNK_BYTES)
            lines = self._values.feed(chunk)
            for start in range(0, len(lines) or 1, _BATCH):
                self._left = len(lines) - start - _BATCH
                yield lines[start : start + _BATCH]
            if not chunk:
                return

    def has_more(self) -> bool:
        """Whether the next batch, or the end, is sure to come without a wait."""
        if self._left > 0:
            return True
        try:
            return bool(select.select([self._stream], [], [], 0)[0])
        except (OSError, ValueError):  # It is no file.
            return False


class JsonValues:
    """Turns bytes into values as they arrive. An empty chunk ends the input."""

    def __init__(self, limit: int) -> None:
        self._splitter = _Splitter(limit)
        self._head = b""
        self._decoder: io.IncrementalNewlineDecoder | None = None

    @property
    def is_over_limit(self) -> bool:
        """Whether the value that is now arriving is too long, and is being passed over."""
        return self._splitter.too_long_from is not None

    def feed(self, chunk: bytes) -> list[Line]:
        last = not chunk
        if self._decoder is None:
            chunk = self._head = self._head + chunk
            if len(chunk) < _HEAD_BYTES and not last:
                return []
            self._decoder = io.IncrementalNewlineDecoder(_decoder(chunk), translate=True)
            self._head = b""
        text = self._decoder.decode(chunk, final=last)
        return self._splitter.feed((text + "\n" if last else text).encode(), last)


class _Splitter:
    """Finds where values end, without parsing them. A damaged value costs no other."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._buffer = bytearray()
        self._number = 1
        self._arrays: list[int] = []
        """The lines on which the open arrays start: one, or two in an array of arrays."""
        self._is_nested = self._opens_array = False
        self._reset()

    def _reset(self) -> None:
        """Forget the value at the start of the buffer."""
        self._scanned = 0
        self._brackets = bytearray()
        self._in_string = False
        self.too_long_from: int | None = None

    def feed(self, chunk: bytes, last: bool) -> list[Line]:
        self._buffer += chunk
        lines: list[Line] = []
        while self._scanned or self.too_long_from or self._reach_value(last):
            if not (self._scanned or self.too_long_from or self._arrays) and (
                plain := self._take_plain_lines()
            ):
                lines += plain
                continue
            end = self._value_end()
            if end is None and not last:
                self._bound_buffer()
                break
            lines.append(self._take(len(self._buffer) if end is None else end))
        if last and self._arrays:
            cause = "the array that starts here is never closed, so the input was cut short"
            lines.append(Line(self._arrays[-1], None, cause))
        return lines

    def _take_plain_lines(self) -> list[Line]:
        """The usual case in bulk: the lines at the start that each hold one object."""
        buffer, start = self._buffer, 0
        lines: list[Line] = []
        with memoryview(buffer) as view:
            while (
                0 < (end := buffer.find(b"\n", start)) - start <= self._limit
                and buffer[start] == _OPENS
                and buffer[end - 1] == _CLOSES
            ):
                data = view[start:end].tobytes()
                lines.append(Line(self._number + len(lines), data, None, self._opens_array))
                self._opens_array, start = False, end + 1
        self._number += len(lines)
        del buffer[:start]
        return lines

    def _reach_value(self, last: bool) -> bool:
        """Drop blank space and the punctuation of an outer array."""
        while True:
            self._drop(_match_end(_GAP, self._buffer, 0))
            may_open = len(self._arrays) <= self._is_nested
            if self._arrays and self._buffer.startswith(b"]"):
                self._arrays.pop()
            elif may_open and (opening := _ARRAY_START.match(self._buffer)):
                if opening["cut"] is not None and not last:
                    return False
                self._is_nested = bool(self._arrays or opening["inner"])
                self._arrays.append(self._number)
                self._opens_array = True
            else:
                return bool(self._buffer)
            self._drop(1)

    def _value_end(self) -> int | None:
        if self._brackets:
            return self._closing_bracket()
        is_object = self.too_long_from is None and self._buffer.startswith(b"{")
        if is_object and self._arrays:
            return self._closing_bracket()
        end = self._buffer.find(b"\n", self._scanned)
        if end < 0:
            self._scanned = len(self._buffer)
            return None
        if is_object and not self._buffer.endswith(b"}", 0, end):
            self._scanned = 0
            return self._closing_bracket()
        return end

    def _closing_bracket(self) -> int | None:
        buffer = self._buffer
        while True:
            pattern = _STRING_REST if self._in_string else _STRUCTURE
            at = self._scanned = _match_end(pattern, buffer, self._scanned)
            mark = bytes(buffer[at : at + 2])
            if mark in (b"", b"\\") or (mark == b"\n" and not self._in_string):
                return None
            if mark[0] in b"\\\n" and (self._in_string or not self._awaits_item(at)):
                # The line was cut: it ends inside a string, or the next event starts below it.
                return at + mark.index(b"\n")
            self._scanned += 1
            if mark[0] in b'"':
                self._in_string = not self._in_string
            elif mark[0] in b"{[":
                self._brackets.append(mark[0])
            elif mark[0] in b"}]":
                self._brackets.pop()
                if not self._brackets:
                    return self._scanned

    def _awaits_item(self, at: int) -> bool:
        before = self._buffer[max(at - 80, 0) : at].rstrip()
        return self._brackets.endswith(b"[") and before.endswith((b"[", b","))

    def _bound_buffer(self) -> None:
        if self._scanned > self._limit or self.too_long_from:
            self.too_long_from = self.too_long_from or self._number
            self._drop(self._scanned)
            self._scanned = 0

    def _take(self, end: int) -> Line:
        if self.too_long_from or end > self._limit:
            cause = f"longer than the limit of {self._limit / 2**20:g} MiB"
            line = Line(self.too_long_from or self._number, None, cause)
        else:
            line = Line(self._number, bytes(self._buffer[:end]), None, self._opens_array)
        self._opens_array = False
        self._drop(end)
        self._reset()
        return line

    def _drop(self, size: int) -> None:
        self._number += self._buffer.count(b"\n", 0, size)
        del self._buffer[:size]


def _match_end(pattern: re.Pattern[bytes], buffer: bytearray, start: int) -> int:
    match = pattern.match(buffer, start)
    return match.end() if match else start
