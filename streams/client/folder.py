"""The embedded ledger: a folder with the log, its keys and disposable caches."""

import secrets
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tallystick.ledger import times
from tallystick.ledger.errors import LedgerError
from tallystick.ledger.files import hide_from_git, make_private, private_folder
from tallystick.ledger.keys import KEYS_FILE, LedgerKeys
from tallystick.ledger.store.lock import FolderLock
from tallystick.ledger.store.spare import put_back
from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.ledger.store.sqlite_file import LOG_FILE, create_file
from tallystick.streams.client.connection import RawEvent, Receipt, Sender, unless_all_damaged
from tallystick.streams.sealing import seal_fleets

if TYPE_CHECKING:
    from tallystick.streams.fleets import SnapshotLimits
    from tallystick.streams.intake import Submission
    from tallystick.streams.writer import Writer

_TEND_SECONDS = 600


class FolderLedger:
    """A `Connection`. It loads the governor only when it first writes."""

    def __init__(
        self,
        folder: Path,
        *,
        create: bool = False,
        clock: Callable[[], int] = times.now,
        limits: "SnapshotLimits | None" = None,
    ) -> None:
        put_back(folder)
        if create and not (folder / LOG_FILE).exists():
            _create(folder)
        self.folder, self._clock, self._limits = folder, clock, limits
        self._log = SqliteLog(folder)
        self._starting = threading.Lock()
        self._writer: Writer | None = None
        self._tend_at = time.monotonic() + _TEND_SECONDS

    def keys(self) -> LedgerKeys:
        keys = LedgerKeys.load(self.folder / KEYS_FILE)
        if keys.verifier_key != self._log.verifier_key:
            raise LedgerError(f"{self.folder / KEYS_FILE} holds the keys of another ledger")
        return keys

    @property
    def writer(self) -> "Writer":
        with self._starting:
            if self._writer is None:
                from tallystick.streams.writer import Writer

                self._writer = Writer(self._log, self.keys(), self._clock, self._limits)
            return self._writer

    def submit(
        self, events: Sequence[RawEvent], sender: Sender, policy: Mapping[str, Any] | None = None
    ) -> list[Receipt]:
        [receipts] = self.commit([self.writer.admit(events, sender, policy)])
        return unless_all_damaged(receipts)

    def commit(self, submissions: "Sequence[Submission]") -> list[list[Receipt]]:
        """Each submission's receipts, once all are durable."""
        answers = self.writer.commit(submissions)
        if time.monotonic() > self._tend_at:
            self._tend(self.writer)
        return answers

    def _tend(self, writer: "Writer") -> None:
        """A folder has no process of its own, so those who write it see to its retention."""
        self._tend_at = time.monotonic() + _TEND_SECONDS
        if writer.limits_retention:
            from tallystick.streams.retention import sweep_if_due

            sweep_if_due(str(self.folder.resolve()))

    def status(self, fleet: str, run: str) -> dict[str, Any] | None:
        from tallystick.streams.writer import StatusQuery

        answer: dict[str, Any] | None = self.writer.commit([StatusQuery(fleet, run)])[0]
        return answer

    def reader(self) -> SqliteLog:
        return self._log

    def seal(self) -> list[str]:
        return seal_fleets(self._log, self.keys())

    @property
    def closed(self) -> bool:
        """Whether `copy` has moved the ledger elsewhere."""
        return self._log.meta("closed") is not None

    def erase_while_closed(self, chosen: Mapping[str, Sequence[int]]) -> None:
        """`chosen` has the entries of each fleet. A signed note stands in for the redaction."""
        keys, log = self.keys(), self._log
        if log.meta("copying"):
            raise LedgerError(f"{self.folder} is half copied: run `tallystick copy` again first")
        with log.transaction():
            for fleet, seqs in chosen.items():
                log.erase(fleet, seqs)
                log.set_meta(f"erasure/{secrets.token_hex(8)}", keys.sign_erasure(fleet, seqs))

    def close(self) -> None:
        writer, self._writer = self._writer, None
        try:
            if writer is not None:
                self._tend(writer)
                writer.close()
        finally:
            self._log.close()


def _create(folder: Path) -> None:
    try:
        private_folder(folder)
    except OSError as error:
        raise LedgerError(f"cannot make a ledger at {folder}: {error.strerror}") from None
    with closing(FolderLock(folder)) as lock, lock:
        if (folder / LOG_FILE).exists():
            return
        # Keys without a log are kept: they may be all that is left of a ledger to be restored.
        if not (folder / KEYS_FILE).exists():
            LedgerKeys.generate().save(folder / KEYS_FILE)
        keys = LedgerKeys.load(folder / KEYS_FILE)
        if {path.name for path in folder.iterdir()} <= {KEYS_FILE, "queue.lock", "write.lock"}:
            make_private(folder)
            hide_from_git(folder)
        create_file(folder, keys.ledger_id, keys.verifier_key)
