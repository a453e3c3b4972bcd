"""Finds the files behind paths, globs and folders."""

import glob
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from tallystick.ledger.errors import UsageError

NOT_WALKED = frozenset({".git", ".tallystick", "__MACOSX", "node_modules"})

_ONE_EVENT = re.compile(r"/events/(?:event-)?(\d{1,18})(?:-[\w-]+)?\.json$")


def find_files(words: Iterable[str], *, must_exist: bool = True) -> dict[str, list[Path]]:
    """The files that the words name, by source."""
    found: dict[str, Path] = {}
    missing = []
    for word in words:
        named = os.path.expanduser(word)  # noqa: PTH111
        matches = [named] if os.path.lexists(named) else glob.glob(named, recursive=True)  # noqa: PTH207
        if not matches:
            missing.append(word)
        for match in sorted(matches):
            # Links stay as they are, so that a source ends the way the user knows it.
            top = Path(os.path.abspath(match))  # noqa: PTH100
            found.update((path.as_posix(), path) for path in _walk(top))
    if missing and must_exist:
        raise UsageError(f"{', '.join(missing)}: no such file or folder, so nothing was imported")
    return grouped(found)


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
            if name not in NOT_WALKED and os.path.realpath(Path(real, name)) not in visited
        ]
        yield from (path for name in sorted(names) if (path := Path(folder, name)).is_file())
    # Opening these fails in the same way, and is reported.
    yield from (Path(error.filename) for error in unreadable)


def grouped(files: dict[str, Path]) -> dict[str, list[Path]]:
    """A source has one file, except that OpenHands keeps a folder with a file for each event."""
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
    return head.startswith(b"{") and b'"source"' in head
