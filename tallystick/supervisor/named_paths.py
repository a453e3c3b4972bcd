"""Keeps a worktree's writes out of the ignored paths that variables name, such as `$RESULTS`."""

import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tallystick.ledger.store.sqlite_file import LOG_FILE
from tallystick.supervisor.dependencies import is_dependency_folder
from tallystick.supervisor.relocation import Relocation

_MOST_BYTES, _MOST_FILES = 50_000_000, 2000
_MOST_SEARCHED = 100_000
_NEVER_COPIED = (".git", LOG_FILE)
"""Closing a ledger's file after copying it would release this process's locks on it."""


def worth_copying(root: Path, worktree: Path, env: Mapping[str, str]) -> Iterator[str]:
    """The small ones, each with the ignored folders above it, as `bin` needs its `lib`."""
    relocation = Relocation(root, worktree)
    for path in relocation.left_behind(env):
        for above in [*reversed(path.parents[:-1]), path]:
            if relocation.is_only_in_tree(above):
                if _is_small(root / above):
                    yield str(above)
                break


def part_from_written(root: Path, worktree: Path, env: Mapping[str, str], since: int) -> None:
    """Gives a fork its own of each that the run has written to, since the fork will do the same.

    A folder starts empty, as it would if the command named it by a relative path.
    """
    for path in Relocation(root, worktree).left_behind(env):
        source, target = root / path, worktree / path
        with suppress(OSError):
            if any(
                stat.S_ISREG(status.st_mode) and status.st_mtime >= since and file.suffix != ".pyc"
                for file, status in islice(_contents(source), _MOST_SEARCHED)
            ):
                (target if source.is_dir() else target.parent).mkdir(parents=True, exist_ok=True)
                if source.is_file() and source.name not in _NEVER_COPIED:
                    shutil.copy2(source, target)


def _is_small(top: Path) -> bool:
    """A copy of a socket, an environment, a repository or a ledger would not work."""
    size = 0
    for count, (path, status) in enumerate(_contents(top), 1):
        size += status.st_size
        is_plain = stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)
        is_bound = not is_plain or path.name in _NEVER_COPIED or is_dependency_folder(path)
        if is_bound or size > _MOST_BYTES or count > _MOST_FILES:
            return False
    return True


def _contents(top: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """The run may be removing files meanwhile."""
    with suppress(OSError):
        yield top, top.stat()
    for folder, folders, files in os.walk(top):
        for name in (*files, *folders):
            with suppress(OSError):
                yield (path := Path(folder, name)), path.lstat()
