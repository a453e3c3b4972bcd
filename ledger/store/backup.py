"""A consistent copy of a folder ledger, taken while it is in use."""

import fcntl
import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tallystick.ledger.errors import UsageError
from tallystick.ledger.files import (
    hide_from_git,
    make_private,
    open_private,
    private_folder,
    sync_folder,
)
from tallystick.ledger.keys import KEYS_FILE
from tallystick.ledger.store.sqlite_file import IMPORTS_FILE, LOG_FILE, explained, open_file

_DRAFT = ".unfinished-backup"


@contextmanager
def backing_up(source: Path, target: Path, *, keys: bool) -> Iterator[Path]:
    """Yields a draft of the copy, to check and add to. It then takes the target's place.

    The keys come last. A backup that is interrupted leaves no ledger, and the next one clears it.
    """
    secret = (source / KEYS_FILE).read_bytes() if keys else None
    if target.exists() and not target.is_dir():
        raise UsageError(f"{target} is not an empty folder")
    private_folder(target)
    with _alone_in(target):
        draft = _start(target)
        try:
            with closing(open_file(source)) as log, explained(target):
                _copy(log, draft / LOG_FILE)
                # An import notes its pieces before it records them, so the notes are copied second.
                if (source / IMPORTS_FILE).exists():
                    with closing(sqlite3.connect(source / IMPORTS_FILE, timeout=60)) as notes:
                        _copy(notes, draft / IMPORTS_FILE)
            yield draft
        except BaseException:
            shutil.rmtree(draft)
            raise
        hide_from_git(target)
        for path in sorted(draft.iterdir(), key=lambda path: path.name == LOG_FILE):
            path.replace(target / path.name)
        if secret is not None:
            with open(target / KEYS_FILE, "wb", opener=open_private) as file:
                file.write(secret)
                file.flush()
                os.fsync(file.fileno())
        draft.rmdir()
        sync_folder(target)


def _copy(database: sqlite3.Connection, path: Path) -> None:
    path.touch(0o600)
    with closing(sqlite3.connect(path)) as copy:
        database.backup(copy)


@contextmanager
def _alone_in(target: Path) -> Iterator[None]:
    descriptor = os.open(target, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"another backup is being written to {target}") from None
        yield
    finally:
        os.close(descriptor)


def _start(target: Path) -> Path:
    draft = target / _DRAFT
    left = set(target.iterdir()) - {draft}
    ours = {".gitignore", "tokens.json", "tokens.lock", IMPORTS_FILE, LOG_FILE}
    if left and not (draft.exists() and {path.name for path in left} <= ours):
        raise UsageError(f"{target} is not an empty folder")
    for path in left:
        path.unlink()
    shutil.rmtree(draft, ignore_errors=True)
    make_private(target)
    private_folder(draft)
    return draft
