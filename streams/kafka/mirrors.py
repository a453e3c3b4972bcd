"""Where this machine keeps its copies of a Kafka ledger. Each can be rebuilt from the topics.

Readers share one. A worker has one of its own for each partition, because a frozen worker keeps
its locks, and must not hold up the one that takes over from it.
"""

import itertools
import shutil
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from tallystick.ledger.errors import LedgerError
from tallystick.ledger.files import private_folder
from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.streams.home import home
from tallystick.streams.kafka.identity import Identity


def _folder(identity: Identity) -> Path:
    return home() / "mirrors" / f"{identity.ledger_id}-{identity.instance}"


def _open(identity: Identity, name: str) -> SqliteLog:
    private_folder(_folder(identity))
    return SqliteLog.create(_folder(identity) / name, identity.ledger_id, identity.verifier_key)


def shared_mirror(identity: Identity) -> SqliteLog:
    return _open(identity, "readers")


def has_shared_mirror(identity: Identity) -> bool:
    return (_folder(identity) / "readers").exists()


class PrivateMirror:
    """A mirror for one process alone. It reuses one that was left behind, to catch up sooner."""

    def __init__(self, identity: Identity, name: str) -> None:
        self._identity = identity
        private_folder(_folder(identity))
        for number in itertools.count():
            self._path = _folder(identity) / f"{name}-{number}"
            if lock := _try_lock(self._path.with_suffix(".lock")):
                self._lock = lock
                break
        try:
            self.log = _open(identity, self._path.name)
        except LedgerError:
            self._start_empty()

    def empty(self) -> None:
        self.log.close()
        self._start_empty()

    def close(self) -> None:
        self.log.close()
        self._lock.release()

    def delete(self) -> None:
        self.log.close()
        shutil.rmtree(self._path)
        self._lock.release()

    def _start_empty(self) -> None:
        shutil.rmtree(self._path)
        self.log = _open(self._identity, self._path.name)


def unsealed_fleets(log: SqliteLog) -> list[str]:
    query = (
        "SELECT name FROM fleets WHERE NOT EXISTS "
        "(SELECT 1 FROM seals WHERE seals.fleet = name AND seals.size = fleets.size)"
    )
    return [name for (name,) in log.select(query)]


def delete_abandoned_mirrors(identity: Identity) -> None:
    """No redaction would ever reach them."""
    for path in _folder(identity).glob("*.lock"):
        if lock := _try_lock(path):
            with suppress(FileNotFoundError):
                shutil.rmtree(path.with_suffix(""))
            lock.release()


def _try_lock(path: Path) -> FileLock | None:
    lock = FileLock(path, mode=0o600, thread_local=False)
    with suppress(Timeout):
        lock.acquire(blocking=False)
    return lock if lock.is_locked else None
