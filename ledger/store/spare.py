"""Spare hard links to a ledger's files, from which it is put back if its folder is removed.

They lie in the git folder of the working tree that the ledger is in. A link is the file itself,
so open connections and locks carry on, and nothing that was committed meanwhile is missing.
SQLite must only ever see the file under its own name, beside the journal that belongs to it.
"""

import fcntl
import hashlib
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tallystick.ledger.files import private_folder, sync_folder

_LOG = "log.db"
_SHARED = ("log.db-wal", "log.db-shm", "queue.lock", "write.lock")
"""All who use the log must have these very files open, and none made in their place."""
_OTHERS = ("*.json", "*.key", "imports.db", "log.db-erasing", ".gitignore")
_NESTED, _PUT_BACK, _REPLACED = "nested", "put-back", "-replaced-"
_REMOVAL_SECONDS = 0.5


class SpareLinks:
    """The spare links of the ledger in `folder`. They lie in `place`."""

    def __init__(self, folder: Path, place: Path) -> None:
        self.folder, self.place = folder, place
        self._files = place / "files"

    @staticmethod
    def of(folder: Path) -> "SpareLinks | None":
        """None if the folder is in no working tree."""
        folder = folder.resolve()
        for tree in folder.parents:
            git = tree / ".git"
            with suppress(OSError):
                if git.is_file():
                    git = tree / os.fsdecode(git.read_bytes()).removeprefix("gitdir:").strip()
                if git.is_dir():
                    name = hashlib.sha256(os.fsencode(folder.relative_to(tree))).hexdigest()[:16]
                    return SpareLinks(folder, git / "tallystick" / "ledgers" / name)
        return None

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Keeps the links. The caller has the log open throughout, so its journal stays."""
        private_folder(self.place.parent)
        try:
            with _locked(self.place.parent, fcntl.LOCK_EX):
                private_folder(self._files)
                keeper = os.open(self.place, os.O_RDONLY)
                fcntl.flock(keeper, fcntl.LOCK_SH)
            try:
                self.renew()
                sync_folder(self._files)
                yield
            finally:
                put_back(self.folder)
                os.close(keeper)
        finally:
            put_back(self.folder)  # The last keeper drops the links.

    def renew(self) -> None:
        """Links the files that are new, or were written anew."""
        with _locked(self.place.parent, fcntl.LOCK_EX):
            if (self._files / _LOG).exists() and not self._has(_LOG):
                return
            if (self.folder / ".git").exists():
                (self.place / _NESTED).touch()
            for name in (*_SHARED, _LOG):
                if not (self._files / name).exists():
                    _link(self.folder / name, self._files / name)
            for path in (path for pattern in _OTHERS for path in self.folder.glob(pattern)):
                _link(path, self._files / path.name)

    def put_back(self) -> bool:
        """Restores what is gone, and drops links that nobody keeps. Whether anything was gone."""
        with _locked(self.place.parent, fcntl.LOCK_EX):
            if not self.place.exists():
                return False
            kept, linked = self._is_kept(), (self._files / _LOG).exists()
            if not (self.folder / _LOG).exists():
                gone = linked
            elif self._has(_LOG):
                # With no keeper, SQLite may have removed the journal itself.
                needed = (self._files / name for name in (*_SHARED, "keys.json"))
                gone = kept and any(path.exists() and not self._has(path.name) for path in needed)
            elif linked and (self._files / _LOG).stat().st_nlink == 1:
                # Another log has taken its place, so these links are all that is left of it.
                if not kept:
                    self.place.rename(f"{self.place}{_REPLACED}{time.time_ns()}")
                return False
            else:
                gone = False
            if gone:
                self._restore()
            if not kept:
                shutil.rmtree(self.place)
            return gone

    def displaced(self) -> list[Path]:
        """The folders of earlier logs, set aside when another took their place."""
        logs = self.place.parent.glob(f"{self.place.name}{_REPLACED}*/{self._files.name}/{_LOG}")
        return sorted(log.parent for log in logs)

    def was_put_back(self) -> bool:
        """Whether any process has put the ledger back since this was last asked."""
        with suppress(FileNotFoundError):
            (self.place / _PUT_BACK).unlink()
            return True
        return False

    def _has(self, name: str) -> bool:
        return _same(self.folder / name, self._files / name)

    def _is_kept(self) -> bool:
        with suppress(BlockingIOError), _locked(self.place, fcntl.LOCK_EX | fcntl.LOCK_NB):
            return False
        return True

    def _restore(self) -> None:
        # A removal under way would fail if files came back behind it.
        deadline = time.monotonic() + _REMOVAL_SECONDS
        while self.folder.exists() and time.monotonic() < deadline:
            time.sleep(0.01)
        private_folder(self.folder)
        if (self.place / _NESTED).exists() and not (self.folder / ".git/HEAD").exists():
            for name in ("objects", "refs"):
                private_folder(self.folder / ".git" / name)
            (self.folder / ".git/HEAD").write_bytes(b"ref: refs/heads/main\n")
        for path in sorted(self._files.iterdir(), key=lambda path: path.name == _LOG):
            if path.name in _SHARED or not (self.folder / path.name).exists():
                _link(path, self.folder / path.name)
        sync_folder(self.folder)
        sync_folder(self.folder.parent)
        (self.place / _PUT_BACK).touch()


def put_back(folder: Path) -> bool:
    """Restores a ledger that has spare links and was removed. Whether it did."""
    spare = SpareLinks.of(folder)
    with suppress(OSError):  # The links are another user's, or the folder is being removed again.
        return spare is not None and spare.place.exists() and spare.put_back()
    return False


def _same(one: Path, other: Path) -> bool:
    with suppress(FileNotFoundError):
        return one.samefile(other)
    return False


def _link(source: Path, target: Path) -> None:
    """Opens neither file: closing one would release this process's SQLite locks on it."""
    if not _same(source, target):
        draft = target.with_name(".link")
        draft.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            os.link(source, draft)
            draft.replace(target)


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, how)
        yield
    finally:
        os.close(descriptor)
