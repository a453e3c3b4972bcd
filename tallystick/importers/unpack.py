"""Opens compression and archives, told by their content, within limits."""

import copy
import posixpath
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import IO, Any, Self

from tallystick.importers.chunks import (
    DAMAGE,
    Chunks,
    as_file,
    decompressed,
    failing,
    file_chunks,
    head_of,
    joined,
    read_chunks,
    unbzip2,
    unlzma,
    unzstd,
)
from tallystick.importers.files import NOT_WALKED, grouped
from tallystick.ledger.errors import InputError

STANDARD_INPUT = "-"
MAX_NESTING = 5
MAX_MEMBERS = 1_000_000
FREELY_UNPACKED_BYTES = 2 * 2**30
MAX_EXPANSION = 200
"""Past `FREELY_UNPACKED_BYTES`, a file may unpack to this many times its size."""
MAX_DOCUMENT_BYTES = 256 * 2**20
"""Of one JSON value, or of a list that is one run. A file of lines may be any size."""
FREELY_HELD_BYTES = 32 * 2**20
"""A document is held in memory. Past this, one in a packed file keeps to `MAX_EXPANSION` too."""

_ZIP = b"PK\x03\x04"
_ZIP_ZSTD = 93


@dataclass(slots=True)
class Member:
    """A file that may be a log. Read it before asking for the next."""

    source: str
    chunks: Chunks
    path: Path | None = None
    """Set if the bytes are those of one file that may still grow."""
    siblings: dict[str, Path] = field(default_factory=dict)
    """The files of its archive, by source."""
    longest_document: int = field(default_factory=lambda: MAX_DOCUMENT_BYTES)

    def neighbour(self, relative: str) -> tuple[str, Path | None]:
        source = posixpath.normpath(posixpath.join(posixpath.dirname(self.source), relative))
        if self.siblings:
            return source, self.siblings.get(source)
        return source, Path(source) if self.source != STANDARD_INPUT else None


class _LimitError(InputError):
    pass


def members(source: str, paths: list[Path]) -> Iterator[Member]:
    return _Unpacker().files(source, paths, {}, 0)


def stream_members(stream: IO[bytes]) -> Iterator[Member]:
    return _Unpacker().unpack(Member(STANDARD_INPUT, read_chunks(stream)), None, 0)


class _Extracted:
    """An archive's files on disk, each under a number: a member's name never picks a path."""

    def __init__(self, source: str, folder: Path) -> None:
        self.folder = folder
        self.files: dict[str, Path] = {}
        self._source = source

    def source(self, name: str) -> str:
        inside = posixpath.normpath("/" + name.replace("\\", "/").lstrip("/"))
        is_repeat = self._source + inside in self.files
        return self._source + (f"/({len(self.files)})" if is_repeat else "") + inside

    def save(self, name: str, chunks: Chunks) -> None:
        if NOT_WALKED.isdisjoint(name.split("/")):
            self.files[self.source(name)] = _write(self.folder / str(len(self.files)), chunks)


class _Unpacker:
    """Opens one file, and all that is packed in it, within one allowance."""

    def __init__(self) -> None:
        self._packed = self._unpacked = self._declared = self._members = 0

    def files(
        self, source: str, paths: list[Path], siblings: dict[str, Path], depth: int
    ) -> Iterator[Member]:
        if len(paths) > 1:
            member = Member(source, joined(map(file_chunks, paths)), siblings=siblings)
            yield self._bounded(member) if depth else member
            return
        regular = paths[0] if paths[0].is_file() else None
        member = Member(source, file_chunks(paths[0]), None if depth else regular, siblings)
        yield from self.unpack(member, regular, depth)

    def unpack(self, member: Member, on_disk: Path | None, depth: int) -> Iterator[Member]:
        try:
            if depth > MAX_NESTING:
                raise InputError(f"it is packed over the limit of {MAX_NESTING} levels deep")
            if depth == 0 and on_disk:
                self._packed = on_disk.stat().st_size
            elif depth == 0:
                # Enough of a stream to know how long its documents may be.
                enough = MAX_DOCUMENT_BYTES // MAX_EXPANSION + 1
                _, member.chunks = head_of(self._received(member.chunks), enough)
            head, member.chunks = head_of(member.chunks, tarfile.BLOCKSIZE)
            if inner := decompressed(head, member.chunks):
                unpacked = Member(member.source, self._counted(inner), siblings=member.siblings)
                yield from self.unpack(unpacked, None, depth + 1)
            elif head.startswith(_ZIP) or head[257:263] in (b"ustar\0", b"ustar "):
                with tempfile.TemporaryDirectory(prefix="tallystick-") as folder:
                    extracted = _Extracted(member.source, Path(folder))
                    if head.startswith(_ZIP):
                        path = on_disk or _write(Path(folder, "archive"), member.chunks)
                        yield from self._unzip(member, path, extracted)
                    else:
                        yield from self._untar(member, extracted)
                    for source, paths in grouped(extracted.files).items():
                        yield from self.files(source, paths, extracted.files, depth + 1)
            else:
                yield self._bounded(member) if depth else member
        except DAMAGE as error:
            yield Member(member.source, failing(error))

    def _bounded(self, member: Member) -> Member:
        allowed = max(FREELY_HELD_BYTES, MAX_EXPANSION * self._packed >> 20 << 20)
        member.longest_document = min(allowed, MAX_DOCUMENT_BYTES)
        return member

    def _untar(self, member: Member, extracted: _Extracted) -> Iterator[Member]:
        """Yields the archive itself if it breaks off. The files before the break are kept."""
        stream = as_file(member.chunks)
        try:
            try:
                with tarfile.open(fileobj=stream, mode="r|", tarinfo=_StrictTarInfo) as archive:
                    for entry in archive:
                        self._admit(entry.size)
                        if entry.isfile() and (file := archive.extractfile(entry)):
                            extracted.save(entry.name, read_chunks(file))
            except tarfile.ReadError as error:
                yield Member(member.source, failing(error))
            # The checksum is at the very end. If it is wrong, none of the files can be trusted.
            for _ in read_chunks(stream):
                pass
        except EOFError as error:
            yield Member(member.source, failing(error))

    def _unzip(self, member: Member, path: Path, extracted: _Extracted) -> Iterator[Member]:
        """Yields what is not an archive of files after all, and each file that is damaged."""
        try:
            archive = zipfile.ZipFile(path)
        except (NotImplementedError, ValueError) as error:
            raise zipfile.BadZipFile(error) from None
        with archive:
            entries = [entry for entry in archive.infolist() if not entry.filename.endswith("/")]
            for entry in entries:
                self._admit(entry.file_size)
            if "[Content_Types].xml" in archive.namelist():
                yield Member(member.source, iter([b"an office document"]))
            elif log := _inspect_log(entries):
                chunks = joined(_zip_entry(archive, entry) for entry in log)
                yield self._bounded(Member(member.source, self._counted(chunks)))
            else:
                for entry in entries:
                    try:
                        extracted.save(entry.filename, self._counted(_zip_entry(archive, entry)))
                    except _LimitError:
                        raise
                    except DAMAGE as error:
                        yield Member(extracted.source(entry.filename), failing(error))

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
            raise _LimitError(f"it holds over the limit of {MAX_MEMBERS:,} files")
        self._declared += declared_bytes
        self._check(self._declared)

    def _check(self, unpacked_bytes: int) -> None:
        if unpacked_bytes > max(FREELY_UNPACKED_BYTES, MAX_EXPANSION * self._packed):
            raise _LimitError(
                f"it unpacks to over the limit of {FREELY_UNPACKED_BYTES / 2**30:g} GiB and "
                f"{MAX_EXPANSION} times its size; if that is meant, unpack it first"
            )


class _StrictTarInfo(tarfile.TarInfo):
    """`tarfile` takes a damaged or missing header for the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: Any) -> Self:
        try:
            return super().fromtarfile(archive)
        except (tarfile.HeaderError, ValueError) as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from None


def _inspect_log(entries: list[zipfile.ZipInfo]) -> list[zipfile.ZipInfo]:
    """The header and samples of an `.eval` file. Of two entries with one name, the later stands."""
    named = {entry.filename: entry for entry in entries}
    header = named.get("header.json") or named.get("_journal/start.json")
    samples = [named[name] for name in sorted(named) if name.startswith("samples/")]
    return [header, *samples] if header and samples else []


def _zip_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Chunks:
    try:
        if entry.compress_type not in (zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, _ZIP_ZSTD):
            yield from read_chunks(archive.open(entry))
            return
        # `zipfile` lacks zstd, and unpacks the others with no limit. It can hand over the bytes.
        stored = copy.copy(entry)
        stored.compress_type, stored.file_size = zipfile.ZIP_STORED, entry.compress_size
        del stored.CRC
        checksum = 0
        for chunk in _unpacked(entry, archive.open(stored)):
            checksum = zlib.crc32(chunk, checksum)
            yield chunk
        if checksum != entry.CRC:
            raise zipfile.BadZipFile(f"wrong checksum for {entry.filename}")
    except (RuntimeError, ValueError, EOFError) as error:
        raise InputError(f"cannot unpack {entry.filename}: {str(error) or 'cut short'}") from None


def _unpacked(entry: zipfile.ZipInfo, stored: IO[bytes]) -> Chunks:
    if entry.compress_type != zipfile.ZIP_LZMA:
        return (unzstd if entry.compress_type == _ZIP_ZSTD else unbzip2)(read_chunks(stored))
    # Bare LZMA has zip's five bytes of properties, then the size or a promise of an end marker.
    size = b"\xff" * 8 if entry.flag_bits & 2 else entry.file_size.to_bytes(8, "little")
    return unlzma(chain([stored.read(9)[4:] + size], read_chunks(stored)))


def _write(path: Path, chunks: Chunks) -> Path:
    with path.open("wb") as file:
        file.writelines(chunks)
    return path
