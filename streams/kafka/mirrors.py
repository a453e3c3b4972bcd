"""Where this machine keeps its copies of a Kafka ledger. Each can be rebuilt from the topics.

Readers share one. A worker has one of its own for each partition, because a frozen worker keeps
its locks, and must not hold up the one that takes over from it.
"""

import fcntl
import itertools
import shutil
from contextlib import suppress
from pathlib import Path
from typing import IO

from tallystick.ledger.errors import LedgerError
from tallystick.ledger.files import open_private, private_folder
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
    """Takes over one that was left behind under this name, and so has little to catch up."""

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
        self._lock.close()

    def delete(self) -> None:
        self.log.close()
        shutil.rmtree(self._path)
        self._lock.close()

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
            with lock, suppress(FileNotFoundError):
                shutil.rmtree(path.with_suffix(""))


def _try_lock(path: Path) -> IO[str] | None:
    lock = open(path, "a", opener=open_private)  # noqa: SIM115
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
        return None
    return lock
