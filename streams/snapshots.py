"""A disposable cache of the governor's state, which also keeps idle runs out of memory.

It holds pickles, so each is authenticated with a key that lies outside the ledger: opening someone
else's ledger never runs their code. The file is named for that key and for the code that wrote it.
"""

import hmac
import os
import pickle
import secrets
import sqlite3
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import cache
from hashlib import sha256
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

from tallystick import detectors, governor
from tallystick.detectors.plugins import installed
from tallystick.governor.state import FleetState, RunState
from tallystick.ledger import runs as lifecycle
from tallystick.ledger.files import private_folder, write_durably
from tallystick.ledger.tree import Frontier
from tallystick.streams.home import home

_UNUSED_SECONDS = 7 * 24 * 3600
_MAC_BYTES = 32
_SCHEMA = """
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS fleets (fleet TEXT PRIMARY KEY, epoch TEXT, size INTEGER, state BLOB);
CREATE TABLE IF NOT EXISTS runs (fleet TEXT, run TEXT, state BLOB, PRIMARY KEY (fleet, run));
"""


class StaleSnapshotError(Exception):
    """The state in memory cannot be continued from the cache. Load it again."""


def _user_key() -> bytes:
    path = home() / "snapshot.key"
    try:
        if not path.exists():
            private_folder(path.parent)
            write_durably(path, os.urandom(32), replace=False)
        key = path.read_bytes()
    except OSError:
        key = b""
    # With nowhere to keep a key, no other process can trust what this one caches.
    return key if len(key) == 32 else os.urandom(32)


@cache
def code_version() -> bytes:
    """A digest of the code that extracts facts and holds the state, plug-ins included."""
    plugins = installed() and (installed(), version("river"))  # Theirs may hold River's models.
    digest = sha256(f"{sys.version_info[:2]} {plugins}".encode())
    for package in (detectors, governor):
        folder = Path(package.__path__[0])
        for path in sorted([*folder.rglob("*.py"), *folder.glob("*.json")]):
            digest.update(path.read_bytes())
    digest.update(Path(lifecycle.__file__).read_bytes())
    return digest.digest()


def _pickled(value: object) -> bytes:
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except Exception as error:  # A plug-in's state can hold anything.
        warnings.warn(f"no snapshot was saved: {error}", RuntimeWarning, stacklevel=2)
        raise StaleSnapshotError(str(error)) from error


class Snapshots:
    """The file of saved states. Use it only under the ledger's lock."""

    def __init__(self, folder: Path, ledger_id: str) -> None:
        self._key = hmac.digest(_user_key(), code_version() + ledger_id.encode(), "sha256")
        self._path = folder / f"state-{sha256(self._key).hexdigest()[:16]}.db"
        self._db: sqlite3.Connection | None = None

    def close(self) -> None:
        if self._db is not None:
            self._db.close()
            self._db = None

    def discard(self) -> None:
        self.close()
        for path in self._path.parent.glob(f"{self._path.name}*"):
            path.unlink(missing_ok=True)

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            if self._db is None:
                private_folder(self._path.parent)
                self._path.touch(0o600)
                self._db = sqlite3.connect(self._path, check_same_thread=False)
                self._db.executescript(_SCHEMA)
                self._remove_unused()
            with self._db:
                yield self._db
        except (sqlite3.Error, OSError) as error:
            raise StaleSnapshotError(str(error)) from error

    def _remove_unused(self) -> None:
        for path in self._path.parent.glob("state-*.db"):
            with suppress(OSError):
                if path != self._path and time.time() - path.stat().st_mtime > _UNUSED_SECONDS:
                    path.unlink()

    def _signed(self, data: bytes, *place: str) -> bytes:
        return self._mac(data, place) + data

    def _unpack(self, packed: object, *place: str) -> Any:
        if not isinstance(packed, bytes) or not hmac.compare_digest(
            packed[:_MAC_BYTES], self._mac(packed[_MAC_BYTES:], place)
        ):
            self.discard()
            raise StaleSnapshotError("a snapshot is damaged or forged")
        try:
            return pickle.loads(packed[_MAC_BYTES:])
        except Exception as error:  # A plug-in's code has changed under the same version.
            self.discard()
            raise StaleSnapshotError(f"a snapshot cannot be loaded: {error}") from error

    def _mac(self, data: bytes, place: tuple[str, ...]) -> bytes:
        return hmac.digest(self._key, "\n".join(place).encode() + b"\0" + data, "sha256")

    def position(self, fleet: str) -> tuple[str, int] | None:
        """The epoch, which changes when a snapshot is started afresh, and the entries covered."""
        with self._open() as db:
            rows = db.execute("SELECT epoch, size FROM fleets WHERE fleet = ?", (fleet,)).fetchall()
        return rows[0] if rows else None

    def load(self, fleet: str) -> "tuple[FleetState, PagedRuns, Frontier] | None":
        with self._open() as db:
            rows = db.execute(
                "SELECT epoch, state FROM fleets WHERE fleet = ?", (fleet,)
            ).fetchall()
        for epoch, packed in rows:
            state, frontier = self._unpack(packed, fleet, epoch)
            state.runs = runs = PagedRuns(self, fleet, epoch)
            return state, runs, Frontier(state.size, frontier)
        return None

    def load_run(self, fleet: str, epoch: str, name: str) -> RunState | None:
        with self._open() as db:
            rows = db.execute(
                "SELECT r.state FROM fleets AS f LEFT JOIN runs AS r ON r.fleet = f.fleet "
                "AND r.run = ? WHERE f.fleet = ? AND f.epoch = ?",
                (name, fleet, epoch),
            ).fetchall()
        if not rows:
            raise StaleSnapshotError("the snapshot was replaced")
        return None if rows[0][0] is None else self._unpack(rows[0][0], fleet, epoch, name)

    def save(self, state: FleetState, runs: "PagedRuns", tree: Frontier) -> None:
        fleet, epoch = state.name, runs.epoch or secrets.token_hex(8)
        shell = copy(state)
        shell.runs = {}
        changed = (
            (fleet, name, self._signed(data, fleet, epoch, name)) for name, data in runs.changed()
        )
        with self._open() as db:
            if runs.epoch is None:
                db.execute("DELETE FROM runs WHERE fleet = ?", (fleet,))
            db.executemany("INSERT OR REPLACE INTO runs VALUES (?, ?, ?)", changed)
            db.execute(
                "INSERT OR REPLACE INTO fleets VALUES (?, ?, ?, ?)",
                (
                    fleet,
                    epoch,
                    state.size,
                    self._signed(_pickled((shell, tree.pack())), fleet, epoch),
                ),
            )
        runs.saved(epoch)


class PagedRuns:
    """The runs used since the last snapshot, and the active ones of the time before. The rest
    are read from the snapshot when an event names them."""

    def __init__(self, snapshots: Snapshots, fleet: str, epoch: str | None = None) -> None:
        self._snapshots, self._fleet = snapshots, fleet
        self.epoch = epoch
        self.hot: dict[str, RunState] = {}
        self._warm: dict[str, RunState] = {}
        self._ready: dict[str, bytes] = {}
        """The pickles of warm runs that the next snapshot needs, until they are used again."""

    def get(self, name: str, /) -> RunState | None:
        run = self.hot.get(name)
        if run is None:
            run = self._warm.pop(name, None)
            self._ready.pop(name, None)
            if run is None and self.epoch is not None:
                run = self._snapshots.load_run(self._fleet, self.epoch, name)
            if run is not None:
                self.hot[name] = run
        return run

    def __getitem__(self, name: str, /) -> RunState:
        run = self.get(name)
        if run is None:
            self._snapshots.discard()
            raise StaleSnapshotError(f"the snapshot has lost run {name}")
        return run

    def __setitem__(self, name: str, run: RunState, /) -> None:
        self.hot[name] = run
        self._ready.pop(name, None)

    def prepare(self, count: int) -> None:
        """Pickles the runs that have been hot the longest, so that saving has less to do."""
        for name in list(islice(self.hot, count)):
            self._ready[name] = _pickled(self.hot[name])
            self._warm[name] = self.hot.pop(name)

    def changed(self) -> Iterator[tuple[str, bytes]]:
        """The pickle of each run that was used since the last snapshot."""
        yield from self._ready.items()
        yield from ((name, _pickled(run)) for name, run in self.hot.items())

    def saved(self, epoch: str) -> None:
        self.epoch = epoch
        used = {name: self._warm[name] for name in self._ready} | self.hot
        self._warm = {name: run for name, run in used.items() if run.active}
        self.hot, self._ready = {}, {}
