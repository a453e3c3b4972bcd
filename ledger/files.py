"""Files that are whole or absent, even after a crash, and that only their owner can read."""

import os
import secrets
import stat
from contextlib import suppress
from pathlib import Path


def write_durably(path: Path, data: bytes, *, mode: int = 0o600, replace: bool = True) -> None:
    """Writes a private file so that it is whole or absent after a crash.

    Without `replace`, a file that is already there stays: the first of two racers wins.
    """
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with os.fdopen(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if replace:
            scratch.replace(path)
        else:
            os.link(scratch, path)
    except FileExistsError:
        pass
    finally:
        scratch.unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def hide_from_git(folder: Path) -> None:
    """Makes git ignore the folder.

    A ledger in a working tree would otherwise be committed, with its private keys.
    """
    write_durably(folder / ".gitignore", b"*\n")


def open_private(path: str | Path, flags: int) -> int:
    """An `opener` for `open`."""
    return os.open(path, flags, 0o600)


def private_folder(folder: Path) -> None:
    """Makes a folder that only its owner can read, with any that is missing above it."""
    if not folder.parent.exists():
        private_folder(folder.parent)
    folder.mkdir(mode=0o700, exist_ok=True)


def make_private(path: Path) -> bool:
    """Takes away what others may do with a file or folder of ours. Whether there was anything."""
    with suppress(OSError):  # It is gone, or its disk is read-only or has no modes.
        found = path.lstat()
        if found.st_mode & 0o077 and found.st_uid == os.geteuid() and not path.is_symlink():
            path.chmod(stat.S_IMODE(found.st_mode) & ~0o077)
            return True
    return False
