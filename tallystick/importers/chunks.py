"""Streams of bytes, and the compression that they come in."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

import zstandard

from tallystick.ledger.errors import InputError

DAMAGE = (
    InputError,
    OSError,
    EOFError,
    MemoryError,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zstandard.ZstdError,
)
"""What reading a file can raise. After `EOFError`, the bytes that came before are still good."""

_CHUNK_BYTES = 1 << 20
_ZSTD_SIP_BYTES = 128
"""Four bytes can unpack to 128 KiB, and the library takes no limit on its output."""
_MOST_WINDOW_BYTES = 1 << 27
"""The window that a file may ask for: zstd's own default, and twice what `xz -9` uses."""

Chunks = Iterator[bytes]


def cause_of(error: BaseException) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return "there is not enough memory to read it"
    if isinstance(error, EOFError):
        return "it is cut short"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"it is damaged ({error})"


def read_chunks(stream: IO[bytes] | io.BufferedIOBase) -> Chunks:
    read = getattr(stream, "read1", stream.read)
    while chunk := read(_CHUNK_BYTES):
        yield chunk


def file_chunks(path: Path) -> Chunks:
    with path.open("rb") as file:
        yield from read_chunks(file)


def failing(error: BaseException) -> Chunks:
    yield from ()
    raise error


def joined(files: Iterable[Chunks]) -> Chunks:
    for chunks in files:
        yield from chunks
        yield b"\n"


def head_of(chunks: Chunks, size: int) -> tuple[bytes, Chunks]:
    """Enough of the start to tell a format by, and the whole again."""
    head = b""
    try:
        while len(head) < size and (chunk := next(chunks, b"")):
            head += chunk
    except EOFError as error:
        chunks = failing(error)
    return head, chain([head] if head else [], chunks)


class _Stream(io.RawIOBase):
    def __init__(self, chunks: Chunks) -> None:
        self._chunks = chunks
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def as_file(chunks: Chunks) -> IO[bytes]:
    return io.BufferedReader(_Stream(chunks))


def unzstd(chunks: Chunks) -> Chunks:
    """The library's own stream reader takes a cut-off file for a whole one."""
    file, frame, data = as_file(chunks), None, b""
    while data := data or file.read(_ZSTD_SIP_BYTES):
        frame = frame or zstandard.ZstdDecompressor().decompressobj()
        if unpacked := frame.decompress(data):
            yield unpacked
        data, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
    if frame:
        raise EOFError


def unlzma(chunks: Chunks) -> Chunks:
    """Streams of xz or bare LZMA. `LZMAFile` would take whatever memory a header asks for."""
    file, stream, data = as_file(chunks), None, b""
    while (stream and not stream.needs_input) or (data := data or file.read(1 << 16)):
        if stream is None and not (data := data.lstrip(b"\0")):
            continue
        stream = stream or lzma.LZMADecompressor(memlimit=_MOST_WINDOW_BYTES)
        if unpacked := stream.decompress(data, _CHUNK_BYTES):
            yield unpacked
        data, stream = (stream.unused_data, None) if stream.eof else (b"", stream)
    if stream:
        raise EOFError


def unbzip2(chunks: Chunks) -> Chunks:
    return read_chunks(bz2.BZ2File(as_file(chunks)))


def decompressed(head: bytes, chunks: Chunks) -> Chunks | None:
    if head.startswith(b"\x1f\x8b"):
        return read_chunks(gzip.GzipFile(fileobj=as_file(chunks)))
    if head.startswith(b"\xfd7zXZ\0"):
        return unlzma(chunks)
    if head.startswith(b"BZh") and head[4:10] == b"1AY&SY":
        return unbzip2(chunks)
    return unzstd(chunks) if head.startswith(b"\x28\xb5\x2f\xfd") else None
