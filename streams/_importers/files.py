"""Finds the files behind paths, globs, folders, archives and compression, all by content."""

import bz2
import copy
import glob
import gzip
import io
import lzma
import os
import posixpath
import re
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import IO, Any

import zstandard

from tallystick.ledger._errors import InputError, UsageError

STANDARD_INPUT = "-"
MAX_NESTING = 5
MAX_MEMBERS = 1_000_000
FREELY_UNPACKED_BYTES = 2 * 2**30
MAX_EXPANSION = 200
"""Past `FREELY_UNPACKED_BYTES`, a file may unpack to this many times its size."""

DAMAGE = (
    InputError,
    OSError,
    EOFError,
    zlib.error,
    lzma.LZMAError,
    tarfile.TarError,
    zipfile.BadZipFile,
    zstandard.ZstdError,
)
"""What reading a damaged file can raise."""

_CHUNK_BYTES = 1 << 20
_ZIP_ZSTD = 93
_NOT_WALKED = (".git", ".tallystick", "__MACOSX", "node_modules")
_ONE_EVENT = re.compile(r"(?:^|/)events/(?:event-)?(\d+)(?:-[\w-]+)?\.json$")

Chunks = Iterator[bytes]


@dataclass(slots=True)
class Member:
    """A file that may be a log. Read it before asking for the next."""

    source: str
    chunks: Chunks
    path: Path | None = None
    """Set if the bytes are those of one file that may still grow."""
    siblings: dict[str, Path] = field(default_factory=dict)
    """The files of its archive, by source."""

    def neighbour(self, relative: str) -> tuple[str, Path | None]:
        source = posixpath.normpath(posixpath.join(posixpath.dirname(self.source), relative))
        if self.siblings:
            return source, self.siblings.get(source)
        return source, Path(source) if self.source != STANDARD_INPUT else None


def cause_of(error: BaseException) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, MemoryError):
        return "there is not enough memory to read it"
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return f"it is damaged or cut short ({error})"


def find_files(words: Iterable[str], *, must_exist: bool = True) -> dict[str, list[Path]]:
    """The files that the words name, by source. One source has several if each is one event."""
    found: dict[str, Path] = {}
    for word in words:
        named = os.path.expanduser(word)  # noqa: PTH111
        matches = [named] if os.path.lexists(named) else glob.glob(named, recursive=True)  # noqa: PTH207
        if not matches and must_exist:
            raise UsageError(f"{word}: no such file or folder")
        for match in sorted(matches):
            found.update((path.as_posix(), path) for path in _walk(Path(os.path.abspath(match))))  # noqa: PTH100
    return _grouped(found)


def _walk(top: Path) -> Iterator[Path]:
    if not top.is_dir():
        yield top
        return
    unreadable: list[OSError] = []
    visited = set()
    for folder, folders, names in os.walk(top, onerror=unreadable.append, followlinks=True):
        visited.add(real := os.path.realpath(folder))
        folders[:] = [
            name
            for name in sorted(folders)
            if name not in _NOT_WALKED and os.path.realpath(Path(real, name)) not in visited
        ]
        yield from (path for name in sorted(names) if (path := Path(folder, name)).is_file())
    # Opening these fails in the same way, and is reported.
    yield from (Path(error.filename) for error in unreadable)


def _grouped(files: dict[str, Path]) -> dict[str, list[Path]]:
    """OpenHands keeps a conversation as a folder `events` with a file for each."""
    numbered: dict[str, list[tuple[int, Path]]] = {}
    for source, path in files.items():
        if (match := _ONE_EVENT.search(source)) and _is_one_event(path):
            numbered.setdefault(posixpath.dirname(source), []).append((int(match[1]), path))
        else:
            numbered[source] = [(0, path)]
    return {source: [path for _, path in sorted(held)] for source, held in numbered.items()}


def _is_one_event(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            head = file.read(400)
    except OSError:
        return False
    return b'"source"' in head and b'"run"' not in head.replace(b': "run"', b"")


def read_chunks(stream: IO[bytes] | io.BufferedIOBase) -> Chunks:
    read = getattr(stream, "read1", stream.read)
    while chunk := read(_CHUNK_BYTES):
        yield chunk


def file_chunks(path: Path) -> Chunks:
    with path.open("rb") as file:
        yield from read_chunks(file)


def head_of(chunks: Chunks, size: int = 512) -> tuple[bytes, Chunks]:
    """Enough of the start to tell a format by, and the whole again."""
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= size:
            break
    return head, chain([head] if head else [], chunks)


def members(source: str, paths: list[Path]) -> Iterator[Member]:
    return _Unpacker().files(source, paths, {}, 0)


def stream_members(stream: IO[bytes]) -> Iterator[Member]:
    return _Unpacker().unpack(Member(STANDARD_INPUT, read_chunks(stream)), None, 0)


def _failing(error: BaseException) -> Chunks:
    yield from ()
    raise InputError(cause_of(error))


def _joined(files: Iterable[Chunks]) -> Chunks:
    for chunks in files:
        yield from chunks
        yield b"\n"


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
    return io.BufferedReader(_Stream(chunks), _CHUNK_BYTES)


def _unzstd(chunks: Chunks) -> Chunks:
    """The library's own stream reader takes a cut-off file for a whole one."""
    file, frame, data = as_file(chunks), None, b""
    # Small sips, because a few bytes can unpack to megabytes.
    while data := data or file.read(1024):
        frame = frame or zstandard.ZstdDecompressor().decompressobj()
        if unpacked := frame.decompress(data):
            yield unpacked
        data, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
    if frame:
        raise EOFError("a zstd frame has no end")


def _decompressed(head: bytes, chunks: Chunks) -> Chunks | None:
    if head.startswith(b"\x1f\x8b"):
        return read_chunks(gzip.GzipFile(fileobj=as_file(chunks)))
    if head.startswith(b"\xfd7zXZ\0"):
        return read_chunks(lzma.LZMAFile(as_file(chunks)))  # noqa: SIM115
    if head.startswith(b"BZh") and head[4:10] == b"1AY&SY":
        return read_chunks(bz2.BZ2File(as_file(chunks)))
    return _unzstd(chunks) if head.startswith(b"\x28\xb5\x2f\xfd") else None


def _zip_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Chunks:
    try:
        if entry.compress_type != _ZIP_ZSTD:
            yield from read_chunks(archive.open(entry))
            return
        # `zipfile` learns zstd in Python 3.14. Until then it can hand over the stored bytes.
        stored = copy.copy(entry)
        stored.compress_type, stored.file_size = zipfile.ZIP_STORED, entry.compress_size
        del stored.CRC
        checksum = 0
        for chunk in _unzstd(read_chunks(archive.open(stored))):
            checksum = zlib.crc32(chunk, checksum)
            yield chunk
        if checksum != entry.CRC:
            raise zipfile.BadZipFile(f"wrong checksum for {entry.filename}")
    except (RuntimeError, ValueError) as error:
        raise InputError(f"cannot unpack {entry.filename}: {error}") from None


class _Unpacker:
    """Opens one file, and all that is packed in it, within one allowance."""

    def __init__(self) -> None:
        self._packed = 0
        self._unpacked = 0
        self._members = 0

    def files(
        self, source: str, paths: list[Path], siblings: dict[str, Path], depth: int
    ) -> Iterator[Member]:
        if len(paths) > 1:
            yield Member(source, _joined(map(file_chunks, paths)), siblings=siblings)
            return
        plain = None if depth else paths[0]
        yield from self.unpack(
            Member(source, file_chunks(paths[0]), plain, siblings), paths[0], depth
        )

    def unpack(self, member: Member, on_disk: Path | None, depth: int) -> Iterator[Member]:
        try:
            if depth > MAX_NESTING:
                raise InputError(f"it is packed more than {MAX_NESTING} times over")
            if on_disk and not stat.S_ISREG((status := on_disk.stat()).st_mode):
                on_disk = member.path = None
            if depth == 0:
                self._packed = status.st_size if on_disk else 0
                member.chunks = member.chunks if on_disk else self._received(member.chunks)
            head, member.chunks = head_of(member.chunks)
            if inner := _decompressed(head, member.chunks):
                unpacked = Member(member.source, self._counted(inner), siblings=member.siblings)
                yield from self.unpack(unpacked, None, depth + 1)
            elif head[257:262] == b"ustar" or head.startswith(b"PK\x03\x04"):
                with tempfile.TemporaryDirectory(prefix="tallystick-") as folder:
                    open_archive = self._zip if head.startswith(b"PK\x03\x04") else self._tar
                    yield from open_archive(member, on_disk, Path(folder), depth + 1)
            else:
                yield member
        except (*DAMAGE, MemoryError) as error:
            yield Member(member.source, _failing(error))

    def _tar(self, member: Member, _: Path | None, folder: Path, depth: int) -> Iterator[Member]:
        saved: dict[str, Path] = {}
        stream = as_file(member.chunks)
        try:
            with tarfile.open(fileobj=stream, mode="r|", tarinfo=_StrictTarInfo) as archive:
                for entry in archive:
                    self._admit(entry.size)
                    if entry.isfile() and (file := archive.extractfile(entry)):
                        self._save(member, entry.name, read_chunks(file), folder, saved)
            # The checksum of a compressed archive is at its very end.
            for _chunk in read_chunks(stream):
                pass
        except DAMAGE as error:
            # Until that checksum is read, nothing in the archive is known to be intact.
            raise InputError(cause_of(error)) from None
        yield from self._saved(saved, depth)

    def _zip(self, member: Member, path: Path | None, folder: Path, depth: int) -> Iterator[Member]:
        if path is None:
            _write(path := folder / "archive", member.chunks)
        try:
            archive = zipfile.ZipFile(path)
        except (NotImplementedError, ValueError) as error:
            raise zipfile.BadZipFile(error) from None
        with archive:
            entries = {entry.filename: entry for entry in archive.infolist() if not entry.is_dir()}
            self._admit(sum(entry.file_size for entry in entries.values()))
            if header := entries.get("header.json") or entries.get("_journal/start.json"):
                samples = [entries[name] for name in sorted(entries) if name.startswith("samples/")]
                if samples:
                    chunks = _joined(_zip_entry(archive, entry) for entry in (header, *samples))
                    yield Member(member.source, self._counted(chunks))
                    return
            if "[Content_Types].xml" in entries:
                yield Member(member.source, iter([b"an office document"]))
                return
            saved: dict[str, Path] = {}
            for name, entry in entries.items():
                self._admit(0)
                self._save(member, name, self._counted(_zip_entry(archive, entry)), folder, saved)
        yield from self._saved(saved, depth)

    def _save(
        self, archive: Member, name: str, chunks: Chunks, folder: Path, saved: dict[str, Path]
    ) -> None:
        """Under a number: a member's own name never decides where anything is written."""
        inside = posixpath.normpath("/" + name.replace("\\", "/"))
        if not set(inside.split("/")) & set(_NOT_WALKED):
            source = archive.source + inside
            while source in saved:
                source = posixpath.join(archive.source, "again", source[len(archive.source) + 1 :])
            _write(path := folder / str(self._members), chunks)
            saved[source] = path

    def _saved(self, saved: dict[str, Path], depth: int) -> Iterator[Member]:
        for source, paths in _grouped(saved).items():
            yield from self.files(source, paths, saved, depth)

    def _received(self, chunks: Chunks) -> Chunks:
        for chunk in chunks:
            self._packed += len(chunk)
            yield chunk

    def _counted(self, chunks: Chunks) -> Chunks:
        for chunk in chunks:
            self._unpacked += len(chunk)
            self._check(self._unpacked)
            yield chunk

    def _admit(self, declared_bytes: int) -> None:
        self._members += 1
        if self._members > MAX_MEMBERS:
            raise InputError(f"it holds more than the limit of {MAX_MEMBERS:,} files")
        self._check(declared_bytes)

    def _check(self, unpacked_bytes: int) -> None:
        if unpacked_bytes > max(FREELY_UNPACKED_BYTES, MAX_EXPANSION * self._packed):
            raise InputError(
                f"it unpacks to over the limit of {FREELY_UNPACKED_BYTES / 2**30:g} GiB and "
                f"{MAX_EXPANSION} times its size; if that is meant, unpack it first"
            )


class _StrictTarInfo(tarfile.TarInfo):
    """`tarfile` takes a damaged or missing header for the end of the archive."""

    @classmethod
    def frombuf(cls, buf: Any, encoding: str, errors: str) -> "_StrictTarInfo":
        try:
            return super().frombuf(buf, encoding, errors)
        except tarfile.HeaderError as error:
            if len(buf) == tarfile.BLOCKSIZE and not any(buf):
                raise
            raise tarfile.ReadError(str(error)) from None


def _write(path: Path, chunks: Chunks) -> None:
    with path.open("wb") as file:
        file.writelines(chunks)
