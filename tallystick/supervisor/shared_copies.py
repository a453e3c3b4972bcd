"""Read-only copies of dependency files, which worktrees link to in place of the user's own."""

import os
import secrets
import shutil
import stat
import time
from contextlib import suppress
from pathlib import Path

from tallystick.supervisor.git import Repository
from tallystick.supervisor.state import digest

_UNUSED_SECONDS = 7 * 24 * 3600


class SharedCopies:
    """One copy of each version of a file, for all the worktrees of a repository."""

    def __init__(self, repository: Repository) -> None:
        self._folder = repository.state_folder / "dependencies"
        self._folder.mkdir(exist_ok=True)

    def copy_of(self, source: Path, name: Path) -> Path:
        """`name` is the file's path in its tree. A copy that was written to is made again."""
        version = _version(source)
        copy = self._folder / digest(str(name), version)[:32]
        mode = stat.S_IMODE(source.stat().st_mode) & ~0o222
        with suppress(FileNotFoundError):
            if _version(copy) == version:
                copy.chmod(mode)  # This also dates its last use.
                return copy
        draft = shutil.copy2(source, self._folder / f"draft-{secrets.token_hex(8)}")
        Path(draft).chmod(mode)
        return Path(draft).replace(copy)

    def replace_if_same(self, file: Path, root: Path, name: Path) -> None:
        """Makes a worktree's file a link, if it is still a copy of the one under `root`."""
        status = file.lstat()
        with suppress(FileNotFoundError, NotADirectoryError):
            alone = stat.S_ISREG(status.st_mode) and status.st_nlink == 1
            if alone and _version(file) == _version(root / name):
                draft = file.with_name(f".{secrets.token_hex(8)}")
                os.link(self.copy_of(root / name, name), draft)
                draft.replace(file)

    def drop_unused(self) -> None:
        """A worktree that has a hard link to a dropped copy keeps the file."""
        marker, oldest = self._folder / "swept", time.time() - _UNUSED_SECONDS
        if marker.exists() and marker.stat().st_mtime > time.time() - _UNUSED_SECONDS / 7:
            return
        marker.touch()
        for copy in self._folder.iterdir():
            with suppress(FileNotFoundError):
                if copy.stat().st_ctime < oldest:
                    copy.unlink()


def _version(file: Path) -> tuple[int, int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns, status.st_mode & 0o111
