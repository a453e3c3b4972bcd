"""Tells a file's format by its content, and feeds the file to that format's reader."""

import json
import re
from collections.abc import Callable
from typing import Any

from tallystick.importers.fields import Json
from tallystick.importers.native import Native
from tallystick.importers.otlp import Otlp
from tallystick.importers.reader import ListReader, Reader
from tallystick.importers.registry import plugin_faults, reader_for
from tallystick.importers.run import Log
from tallystick.importers.unpack import MAX_DOCUMENT_BYTES
from tallystick.ledger.errors import InputError
from tallystick.ledger.json import unique_members
from tallystick.streams.text import JsonValues, Line

_MOST_UNRECOGNISED_RECORDS = 500
_MOST_LINES_NOT_JSON = 5
_LIKE_JSON = re.compile(rb'\{\s*(["\0]|\Z)')


class NotALogError(Exception):
    """The file is skipped, for the reason given."""


# Python writes NaN into logs. As text it is harmless in a score, and is refused as a count.
_DECODER = json.JSONDecoder(object_pairs_hook=unique_members, parse_constant=str)


def parse_log_json(data: bytes, first_line: int = 1) -> Any:
    try:
        return _DECODER.decode(data.decode())
    except json.JSONDecodeError as error:
        if error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated"):
            raise InputError("the JSON is cut short") from None
        line = f"line {first_line + error.lineno - 1}, " if error.lineno > 1 else ""
        cause = error.msg.removesuffix(" at").lower()
        raise InputError(f"not JSON: {cause} at {line}column {error.colno}") from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None
    except ValueError:
        raise InputError("a number has too many digits") from None


def _record(line: Line) -> Json:
    if line.data is None:
        raise InputError(line.error)
    record = parse_log_json(line.data, line.number)
    if not isinstance(record, dict):
        raise InputError("not a JSON object")
    return record


class LogFile:
    """Turns one file's bytes into events as they arrive.

    `feed` and `end` raise `InputError` or `NotALogError` to give up on the file.
    """

    def __init__(
        self,
        log: Log,
        drain: Callable[[Log, int], None],
        refuse: Callable[[int, str], None],
        longest_document: int,
    ) -> None:
        self.reader: Reader | None = None
        self.log = log
        self._drain = drain
        self._refuse = refuse
        self.longest_document = longest_document
        self._values = JsonValues(self.longest_document)
        self._unread: list[Line] = []
        """The records that came before the format was known."""
        self._held_bytes = 0

    def feed(self, chunk: bytes) -> None:
        for line in self._values.feed(chunk):
            self._take(line)
        if self.reader is None and self._values.is_over_limit:
            raise self.too_long("its first record")

    def too_long(self, what: str) -> InputError:
        is_packed = self.longest_document < MAX_DOCUMENT_BYTES
        return InputError(
            f"{what} is over the limit of {self.longest_document >> 20} MiB"
            + (" for a packed file of this size; if that is meant, unpack it first" * is_packed)
        )

    def restart(self) -> None:
        """The file was rotated: the same log goes on from the start of another."""
        self.feed(b"")
        self._values = JsonValues(self.longest_document)

    def feed_protobuf(self, request: bytes) -> None:
        reader = self.reader = self.reader if isinstance(self.reader, Otlp) else Otlp(self.log)
        try:
            reader.read_protobuf(request)
        except InputError as error:
            self._refuse(0, str(error))
        self._drain(self.log, 0)

    def pause(self) -> None:
        if self.reader:
            with plugin_faults(self.reader):
                self.reader.pause()
            self._drain(self.log, 0)

    def stop(self) -> None:
        """Leave a file that is still being written. Its last line may well be partial."""
        self._refuse = lambda *_: None
        self.end()

    def end(self) -> None:
        self.feed(b"")
        if self.reader is None:
            raise self._unknown()
        try:
            with plugin_faults(self.reader):
                self.reader.end()
        except RecursionError:
            raise InputError("the JSON is nested too deeply") from None
        self._drain(self.log, 0)

    def _take(self, line: Line) -> None:
        if self.reader:
            self._read(self.reader, line)
            return
        try:
            record = _record(line)
        except InputError:
            record = {}
        if kind := reader_for(record):
            self.reader = kind(self.log)
            for earlier in self._unread:
                self._read(self.reader, earlier)
            self._unread, self._held_bytes = [], 0
            self._read(self.reader, line, record)
            return
        self._unread.append(line)
        self._held_bytes += len(line.data or b"")
        junk = sum(not (earlier.data or b"{").startswith(b"{") for earlier in self._unread)
        too_much = (
            len(self._unread) > _MOST_UNRECOGNISED_RECORDS
            or self._held_bytes > self.longest_document
        )
        if too_much or junk > _MOST_LINES_NOT_JSON:
            raise self._unknown()

    def _read(self, reader: Reader, line: Line, record: Json | None = None) -> None:
        whole = isinstance(reader, ListReader)
        try:
            if isinstance(reader, Native):
                reader.written = line.data or b""
            if line.opens_array and isinstance(reader, ListReader):
                reader.break_list()
            with plugin_faults(reader):
                reader.read(record or _record(line))
        except (InputError, RecursionError) as error:
            cause = str(error) if isinstance(error, InputError) else "nested too deeply"
            if whole:
                raise InputError(f"line {line.number}: {cause}") from None
            self._refuse(line.number, cause)
        self._drain(self.log, line.number)
        self._held_bytes += len(line.data or b"") if whole else 0
        if self._held_bytes > self.longest_document:
            raise self.too_long("one run")

    def _unknown(self) -> Exception:
        if not self._unread:
            return NotALogError("empty")
        if _LIKE_JSON.match(self._unread[0].data or b"{"):
            for line in (self._unread[0], self._unread[-1]):
                try:
                    _record(line)
                except InputError as error:
                    return InputError(f"line {line.number}: {error}")
        return NotALogError("not a log in a known format")
