"""Events wait on disk until every file is read, and then come back in a fixed order.

Risk depends on order, so the order must not depend on paths: it is by start time, then by a
digest of the events. Undated native events are the exception: their files may be pieces of one
stream, and nothing but the order in which they came can put those together.
"""

import hashlib
import os
import struct
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from tallystick.importers.run import Event

_NONCE_BYTES = 12
_HEADER = struct.Struct(f"<QI{_NONCE_BYTES}s")
_UNDATED = 2**63


@dataclass(slots=True)
class Unit:
    """A whole run, or the lines of one file."""

    source: str
    offset: int
    run: str | None = None
    ending: str | None = None
    size: int = 0
    start: int | None = None
    is_native: bool = False
    hasher: Any = field(default_factory=hashlib.sha256)


def _import_order(unit: Unit) -> tuple[int, int, bytes]:
    if unit.start is not None:
        # A log that repeats another starts with it and is longer. The original names the source.
        return unit.start, 0 if unit.run else unit.size, unit.hasher.digest()
    return _UNDATED, unit.offset + 1 if unit.is_native else 0, unit.hasher.digest()


class Spool:
    """A temporary, encrypted file of events."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(prefix="tallystick-")  # noqa: SIM115
        # Events are not scrubbed yet, so the disk gets them under a key that only memory holds.
        self._cipher = AESGCM(os.urandom(16))
        self._units: list[Unit] = []
        self._offset = 0
        self.added = 0

    def __len__(self) -> int:
        return sum(unit.size for unit in self._units)

    def add(
        self,
        source: str,
        events: list[Event],
        line: int,
        run: str | None = None,
        ending: str | None = None,
    ) -> None:
        """Events with no `run` join those that came before them from the same source."""
        last = self._units[-1] if self._units else None
        if run or last is None or last.run or last.source != source:
            self._units.append(last := Unit(source, self._offset, run, ending))
        for event in events:
            nonce = os.urandom(_NONCE_BYTES)
            sealed = self._cipher.encrypt(nonce, event.data, None)
            self._offset += self._file.write(_HEADER.pack(line, len(sealed), nonce) + sealed)
            last.hasher.update(event.identity)
            last.start = event.at if last.start is None else last.start
            last.is_native = event.is_native
        last.size += len(events)
        self.added += len(events)

    def discard(self, source: str) -> None:
        """Gives back their room too, because the unit before them may yet be added to."""
        while self._units and self._units[-1].source == source:
            self._offset = self._file.seek(self._units.pop().offset)

    def ordered(self) -> list[Unit]:
        return sorted(self._units, key=_import_order)

    def events(self, unit: Unit) -> Iterator[tuple[int, bytes]]:
        """Each with the line that it came from."""
        self._file.seek(unit.offset)
        for _ in range(unit.size):
            line, size, nonce = _HEADER.unpack(self._file.read(_HEADER.size))
            yield line, self._cipher.decrypt(nonce, self._file.read(size), None)

    def clear(self) -> None:
        self._file.seek(0)
        self._file.truncate()
        self._units, self._offset = [], 0

    def close(self) -> None:
        self._file.close()
