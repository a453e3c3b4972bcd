"""What one run of a command did."""

import gzip
import hashlib
import io
import os
import time
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tallystick.governor.policy.globs import PathPatterns

STDOUT, STDERR = "standard output", "standard error"
BY_PRODUCTS = (
    *(".git", "__pycache__", ".pytest_cache", ".hypothesis", ".cache", ".gradle", "node_modules"),
    *("**/target/debug", "**/target/release", "**/target/.rustc_info.json", "CACHEDIR.TAG"),
    *("**/target/classes", "**/target/maven-status", "CMakeFiles"),
    *("*.o", "*.a", "*.so", "*.mod", "*.class", "*.jar"),
)
"""What compilers and interpreters leave behind. It changes with the code, and is no behaviour."""
_EXECUTABLE = (b"\x7fELF", b"\xcf\xfa\xed\xfe")
_LARGEST_TEXT_BYTES = 32 << 20


class Exit(NamedTuple):
    code: int | None
    """None if the command was stopped at its time limit."""
    stdout: str
    stderr: str = ""


@dataclass(frozen=True)
class Observation:
    code: int | None
    streams: dict[str, str]
    files: dict[str, str | bytes | None]
    """Each file that it wrote: the text, or a digest of other content. None if it removed it."""
    started: float
    ended: float


def observe(folder: Path, run: Callable[[], Exit], ignore: Sequence[str] = ()) -> Observation:
    """Calls `run`, which runs the command in `folder`. `ignore` has patterns of files."""
    ignored = PathPatterns([*BY_PRODUCTS, *ignore]).matches
    before = _listing(folder, ignored)
    started = time.time()
    ending = run()
    ended = time.time()
    after = _listing(folder, ignored)
    spellings = sorted({str(folder.absolute()), str(folder.resolve())}, key=len, reverse=True)

    def anywhere(text: str) -> str:
        for spelling in spellings:
            text = text.replace(spelling, "<folder>")
        return text

    files: dict[str, str | bytes | None] = dict.fromkeys(before.keys() - after.keys())
    for path in sorted(path for path in after if after[path] != before.get(path)):
        if (content := _content(folder / path)) is not None:
            files[path] = anywhere(content) if isinstance(content, str) else content
    streams = {STDOUT: anywhere(ending.stdout), STDERR: anywhere(ending.stderr)}
    return Observation(ending.code, streams, files, started, ended)


def _listing(folder: Path, ignored: Callable[[str], bool]) -> dict[str, tuple[int, int, int]]:
    found = {}
    for parent, folders, names in os.walk(folder):
        within = Path(parent).relative_to(folder)
        folders[:] = [name for name in folders if not ignored(f"{within / name}/")]
        for path in (within / name for name in names):
            if not ignored(str(path)) and (folder / path).is_file():
                status = (folder / path).lstat()
                found[str(path)] = (status.st_ino, status.st_size, status.st_ctime_ns)
    return found


def _content(path: Path) -> str | bytes | None:
    """None for a compiled program."""
    with path.open("rb") as file:
        data = file.read(_LARGEST_TEXT_BYTES + 1)
        if data.startswith(_EXECUTABLE):
            return None
        if len(data) > _LARGEST_TEXT_BYTES:
            file.seek(0)
            return hashlib.file_digest(file, "sha256").digest()
    data = _unpacked(data)
    if b"\0" in data or len(data) > _LARGEST_TEXT_BYTES:
        return hashlib.sha256(data).digest()
    return data.decode(errors="backslashreplace")


def _unpacked(data: bytes) -> bytes:
    """What an archive holds, without the time at which it was made."""
    try:
        if data.startswith(b"\x1f\x8b"):
            inside = gzip.GzipFile(fileobj=io.BytesIO(data)).read(_LARGEST_TEXT_BYTES + 1)
            return inside if len(inside) <= _LARGEST_TEXT_BYTES else data
        if data.startswith(b"PK\x03\x04"):
            members = zipfile.ZipFile(io.BytesIO(data)).infolist()
            return "\n".join(f"{m.filename} crc_{m.CRC:08x}" for m in members).encode()
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile):
        pass
    return data
