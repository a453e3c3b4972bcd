"""Keeps the writes of checks and forks out of ignored paths that variables name, as `$RESULTS`."""

import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path

from tallystick.ledger.store.sqlite_file import LOG_FILE
from tallystick.supervisor.dependencies import is_build_folder, is_dependency_folder
from tallystick.supervisor.relocation import Relocation

_ONLY_READ = {
    *("PATH", "PWD", "OLDPWD", "_", "MANPATH", "PYTHONPATH", "NODE_PATH", "CLASSPATH", "CPATH"),
    *("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "LIBRARY_PATH", "PKG_CONFIG_PATH"),
}
_MOST_BYTES, _MOST_FILES = 50_000_000, 2000
_LARGEST_WRITTEN, _LARGEST_UNWRITTEN = 10**9, 10**6
_MOST_UNWRITTEN_BYTES = 10**9
_MOST_SEARCHED = 100_000


def worth_copying(root: Path, worktree: Path, env: Mapping[str, str]) -> Iterator[str]:
    """The small ones, each with the ignored folders above it, as `bin` needs its `lib`."""
    relocation = Relocation(root, worktree)
    for path in _named(relocation, env):
        if can_be_copied(root / (top := _top(relocation, path)), _MOST_BYTES, _MOST_FILES):
            yield str(top)


def written(root: Path, worktree: Path, env: Mapping[str, str], since: int) -> list[Path]:
    """Those that have changed during the run, and that the worktree has no copy of."""
    relocation = Relocation(root, worktree)
    changed = (path for path in _named(relocation, env) if _has_changed(root / path, since))
    return sorted({_top(relocation, path) for path in changed})


def overlay_written(root: Path, worktree: Path, env: Mapping[str, str], since: int) -> None:
    """Gives a fork its own of each that has changed during the run, which the fork will repeat."""
    # A folder goes first, or an overlay of one of its parts would stand for the whole.
    for path in sorted(_named(Relocation(root, worktree), env)):
        if not os.path.lexists(worktree / path) and _is_written(root / path, since):
            with suppress(OSError):
                (worktree / path).parent.mkdir(parents=True, exist_ok=True)
                _Overlay((root / path).resolve(), worktree / path, since).make()


def _named(relocation: Relocation, env: Mapping[str, str]) -> Iterator[Path]:
    return relocation.left_behind({name: env[name] for name in env if name not in _ONLY_READ})


def _top(relocation: Relocation, path: Path) -> Path:
    """The outermost ignored folder that a path lies in, or the path itself."""
    return next(filter(relocation.is_only_in_tree, reversed(path.parents[:-1])), path)


class _Overlay:
    """Copies what was written, and small files. The rest is linked, to be read.

    Folders are made anew, since `rm` or a new file in a linked one would reach the user's.
    """

    def __init__(self, source: Path, target: Path, since: int) -> None:
        self._source, self._target, self._since = source, target, since
        self._spare_bytes, self._spare_files = _MOST_UNWRITTEN_BYTES, _MOST_SEARCHED

    def make(self) -> None:
        self._copy_written(self._source)

    def _place(self, path: Path) -> Path:
        return self._target / path.relative_to(self._source)

    def _copy_written(self, path: Path) -> None:
        if path.is_dir():
            self._copy_folder(path, is_written=True)
        elif path.stat().st_size <= _LARGEST_WRITTEN:
            shutil.copy2(path, self._place(path))

    def _copy_folder(self, folder: Path, *, is_written: bool) -> None:
        children = sorted(folder.iterdir())
        self._place(folder).mkdir()
        self._spare_files -= len(children)
        for child in children:
            with suppress(OSError):
                status, place = child.lstat(), self._place(child)
                is_cheap = status.st_size <= _LARGEST_UNWRITTEN and len(children) <= _MOST_FILES
                if stat.S_ISLNK(status.st_mode):
                    end = Path(os.path.realpath(child))
                    place.symlink_to(self._place(end) if end.is_relative_to(self._source) else end)
                elif is_written and _is_written(child, self._since):
                    self._copy_written(child)
                elif child.is_dir() and self._spare_files > 0 and not _is_bound(child):
                    self._copy_folder(child, is_written=False)
                elif child.is_file() and is_cheap and (is_written or self._spare_bytes > 0):
                    shutil.copy2(child, place)
                    self._spare_bytes -= status.st_size
                else:
                    place.symlink_to(child)


def _is_written(top: Path, since: int) -> bool:
    return not _is_bound(top) and any(status.st_mtime >= since for status in _files(top))


def _has_changed(top: Path, since: int) -> bool:
    """Also if a file came with its old date, or is in a repository. A cache holds no results."""
    is_cache = is_dependency_folder(top) or is_build_folder(top)
    return not is_cache and any(status.st_ctime >= since for status in _files(top))


def _files(top: Path) -> Iterator[os.stat_result]:
    for file, status in islice(_contents(top), _MOST_SEARCHED):
        if stat.S_ISREG(status.st_mode) and file.suffix != ".pyc":
            yield status


def can_be_copied(top: Path, most_bytes: int, most_files: int) -> bool:
    """A socket would not be copied, and compiled objects may be of other code."""
    size = 0
    for count, (path, status) in enumerate(_contents(top), 1):
        size += status.st_size
        is_left = not _is_plain(status) or path.suffix in (".o", ".class") or _is_bound(path)
        if is_left or size > most_bytes or count > most_files:
            return False
    return True


def is_in_use(top: Path) -> bool:
    """Whether it holds a socket, a pipe or a ledger, through which processes reach one another."""
    contents = islice(_contents(top), _MOST_SEARCHED)
    return any(not _is_plain(status) or path.name == LOG_FILE for path, status in contents)


def is_all_ours(top: Path, above: Path) -> bool:
    """Whether all of it, and each folder between it and `above`, has our owner and group."""
    statuses = [folder.stat() for folder in top.parents if above in folder.parents]
    statuses += [status for _, status in islice(_contents(top), _MOST_SEARCHED)]
    return {(status.st_uid, status.st_gid) for status in statuses} == {(os.getuid(), os.getgid())}


def _is_plain(status: os.stat_result) -> bool:
    return stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)


def _is_bound(path: Path) -> bool:
    """Whether it works only where it is: an environment, a build, a repository or a ledger.

    To copy a ledger's file would also release this process's locks on it.
    """
    holds_one = any(os.path.lexists(path / name) for name in (".git", LOG_FILE))
    return holds_one or path.name == LOG_FILE or is_dependency_folder(path) or is_build_folder(path)


def _contents(top: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """The run may be removing files meanwhile."""
    with suppress(OSError):
        yield top, top.stat()
    for folder, folders, files in os.walk(top):
        for name in (*files, *folders):
            with suppress(OSError):
                yield (path := Path(folder, name)), path.lstat()
