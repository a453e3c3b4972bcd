"""Messages between the driver and a worker: a length, then marshalled data."""

from __future__ import annotations

import marshal
import os
import select
from typing import Any


def send(descriptor: int, message: Any) -> None:
    data = marshal.dumps(message)
    view = memoryview(len(data).to_bytes(4, "big") + data)
    while view:
        view = view[os.write(descriptor, view) :]


def receive(descriptor: int, seconds: float | None = None) -> Any:
    """The next message. Raises EOFError if the peer has gone, and TimeoutError if it is silent."""
    size = int.from_bytes(_read(descriptor, 4, seconds), "big")
    return marshal.loads(_read(descriptor, size, seconds))


def _read(descriptor: int, size: int, seconds: float | None) -> bytes:
    data = b""
    while len(data) < size:
        if seconds is not None and not select.select([descriptor], [], [], seconds)[0]:
            raise TimeoutError
        chunk = os.read(descriptor, size - len(data))
        if not chunk:
            raise EOFError
        data += chunk
    return data
