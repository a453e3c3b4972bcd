"""A fair lock on a folder, between threads and between processes."""

import fcntl
import os
import threading
import time
from pathlib import Path

from tallystick.ledger.errors import LedgerUnavailableError

_WAIT_SECONDS = 120.0


class FolderLock:
    """Re-entrant. The kernel releases it when its holder dies.

    A waiter holds a turnstile that the holder must pass to come back, so that a busy writer
    cannot starve the others as it would under SQLite's own lock.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._threads = threading.RLock()
        self._depth = 0
        self._files: tuple[int, int] | None = None

    def __enter__(self) -> None:
        self._threads.acquire()
        try:
            if not self._depth:
                turnstile, lock = self._files = self._files or self._open()
                self._take(turnstile)
                try:
                    self._take(lock)
                finally:
                    fcntl.flock(turnstile, fcntl.LOCK_UN)
        except BaseException:
            self._threads.release()
            raise
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth and self._files:
            fcntl.flock(self._files[1], fcntl.LOCK_UN)
        self._threads.release()

    def close(self) -> None:
        with self._threads:
            for descriptor in self._files or ():
                os.close(descriptor)
            self._files = None

    def _open(self) -> tuple[int, int]:
        flags = os.O_RDONLY | os.O_CREAT
        try:
            turnstile = os.open(self._folder / "queue.lock", flags, 0o600)
            return turnstile, os.open(self._folder / "write.lock", flags, 0o600)
        except OSError as error:
            raise LedgerUnavailableError(f"{self._folder}: {error.strerror}") from None

    def _take(self, descriptor: int) -> None:
        waited, pause = 0.0, 0.0001
        while waited < _WAIT_SECONDS:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(pause)
                waited, pause = waited + pause, min(pause * 1.5, 0.002)
            else:
                return
        raise LedgerUnavailableError(
            f"{self._folder}: another process has held the ledger for {_WAIT_SECONDS:.0f} seconds"
        )
