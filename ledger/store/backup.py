"""A consistent copy of a folder ledger, taken while it is in use."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from tallystick.ledger.errors import UsageError
from tallystick.ledger.files import hide_from_git, sync_folder
from tallystick.ledger.keys import KEYS_FILE
from tallystick.ledger.store.sqlite_file import LOG_FILE, explained, open_file


def back_up(source: Path, target: Path, *, keys: bool) -> None:
    """The log appears last, so an interrupted backup is not mistaken for a ledger."""
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise UsageError(f"{target} is not an empty folder")
    target.mkdir(parents=True, exist_ok=True)
    hide_from_git(target)
    if keys:
        shutil.copy2(source / KEYS_FILE, target / KEYS_FILE)
    partial = target / f".{LOG_FILE}.partial"
    with closing(open_file(source)) as log, explained(target):
        with closing(sqlite3.connect(partial)) as copy:
            log.backup(copy)
        partial.replace(target / LOG_FILE)
    sync_folder(target)
