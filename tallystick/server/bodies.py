"""Request bodies, read within limits: one for each, and one for all that are held at once."""

import asyncio
import gzip
import io
import zlib
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from typing import TypeVar

from starlette.requests import ClientDisconnect, Request

from tallystick.server.limits import Limits
from tallystick.server.replies import RefusalError

T = TypeVar("T")

MAX_BODY_BYTES = 64 * 2**20
_UPLOAD_SECONDS = 120
_INLINE_BYTES = 32 * 1024


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def off_loop(size: int, work: Callable[[], T]) -> T:
    """Runs large work in a thread.

    Small jobs cost less than the trip to a thread; large ones would hold up the gate.
    """
    return work() if size <= _INLINE_BYTES else await asyncio.to_thread(work)


class Bodies:
    """Reads request bodies, and counts the bytes that are held."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.held_bytes = 0

    def check_count(self, events: int) -> None:
        if events > (most := self._limits.request_events):
            raise RefusalError(413, f"send at most {most:,} events in one request")

    @asynccontextmanager
    async def read(
        self, request: Request, types: Collection[str], limit: int = MAX_BODY_BYTES
    ) -> AsyncIterator[bytes]:
        """The body, unzipped. It counts as held until the block ends."""
        encoding = request.headers.get("content-encoding", "identity").strip().lower()
        if media_type(request) not in types:
            raise RefusalError(415, f"set Content-Type to {' or '.join(types)}")
        if encoding not in ("identity", "gzip", "deflate"):
            raise RefusalError(415, "send the body as it is, or with gzip or deflate")
        held = 0

        def hold(size: int) -> None:
            nonlocal held
            if self.held_bytes + size > self._limits.held_bytes:
                raise RefusalError(429, "the server holds too many requests; send this one again")
            held += size
            self.held_bytes += size

        try:
            body = await _received(request, limit, hold)
            if encoding != "identity":
                body = await asyncio.to_thread(_unzipped, body, encoding, limit)
                hold(len(body))
            yield body
        finally:
            self.held_bytes -= held


async def _received(request: Request, limit: int, hold: Callable[[int], None]) -> bytes:
    _check_size(int(request.headers.get("content-length", 0)), limit)
    chunks, size = [], 0
    try:
        async with asyncio.timeout(_UPLOAD_SECONDS):
            async for chunk in request.stream():
                size += len(chunk)
                _check_size(size, limit)
                hold(len(chunk))
                chunks.append(chunk)
    except (TimeoutError, ClientDisconnect):
        raise RefusalError(400, "the body did not arrive whole; nothing was recorded") from None
    return b"".join(chunks)


def _unzipped(body: bytes, encoding: str, limit: int) -> bytes:
    try:
        if encoding == "gzip":
            data = gzip.GzipFile(fileobj=io.BytesIO(body)).read(limit + 1)
        else:
            inflater = zlib.decompressobj()
            data = inflater.decompress(body, limit + 1)
            if len(data) <= limit and not inflater.eof:
                raise EOFError("it is cut short")
    except (OSError, EOFError, zlib.error) as error:
        raise RefusalError(400, f"the body is not valid {encoding}: {error}") from None
    _check_size(len(data), limit)
    return data


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise RefusalError(413, f"the body is larger than {limit / 2**20:g} MiB; send it in parts")
