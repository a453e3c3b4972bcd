"""A server's log, read over HTTP, and the disposable copy of it that local queries run on."""

import json
import shutil
from base64 import b64decode
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from hashlib import sha256
from pathlib import Path
from typing import Any

from tallystick.ledger.errors import LedgerError, LedgerUnavailableError, noting_damage
from tallystick.ledger.files import private_folder
from tallystick.ledger.reader import Head, Record, damaged_fleet, intact
from tallystick.ledger.store.lock import FolderLock
from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.streams.client.transport import Transport
from tallystick.streams.home import home


class RemoteLog:
    """A `LogReader` that keeps nothing."""

    def __init__(self, transport: Transport, cache: Path) -> None:
        self._transport, self.cache = transport, cache
        about = transport.ask("GET", "/v1/log")
        self.ledger_id: str = about["ledger_id"]
        self.verifier_key: str = about["verifier_key"]
        self.fleets: list[str] | None = about["fleets"]

    def heads(self) -> list[Head]:
        heads = self._transport.ask("GET", "/v1/log")["heads"]
        return [Head(head["fleet"], head["size"], b64decode(head["root"])) for head in heads]

    def pages(self, fleet: str, start: int, stop: int | None) -> Iterator[list[Record]]:
        while (stop is None or start < stop) and (
            page := self._page(fleet=fleet, start=start, stop=stop)
        ):
            yield page
            start = page[-1].seq + 1

    def records(
        self, fleet: str, start: int = 0, stop: int | None = None, *, content: bool = False
    ) -> Iterator[Record]:
        for page in self.pages(fleet, start, stop):
            yield from page if content else (record._replace(content=None) for record in page)

    def find(self, fleet: str, event_id: str) -> Record | None:
        return next(iter(self._page(fleet=fleet, id=event_id)), None)

    def seals(self, fleet: str) -> list[str]:
        notes: list[str] = self._transport.ask("GET", "/v1/seals", fleet=fleet)
        return notes

    def exclusive(self) -> AbstractContextManager[None]:
        """Nothing is kept here that a redaction would have to reach."""
        return nullcontext()

    def _page(self, **query: Any) -> list[Record]:
        return [
            Record(
                row["seq"],
                b64decode(row["leaf"]),
                b64decode(row["body"]),
                None if row["content"] is None else b64decode(row["content"]),
            )
            for row in self._transport.ask("GET", "/v1/log/records", **query)
        ]


class _MirrorLog(SqliteLog):
    """Seals are few and rarely wanted, so they are asked for and not copied."""

    remote: RemoteLog
    incomplete: Sequence[Head] = ()
    """The server's heads of the fleets that are damaged there, and so could not be copied whole."""

    def heads(self) -> list[Head]:
        """A reader finds an incomplete fleet's last entries missing, as it would at the server."""
        heads = {head.fleet: head for head in [*super().heads(), *self.incomplete]}
        return [heads[fleet] for fleet in sorted(heads)]

    def seals(self, fleet: str) -> list[str]:
        return self.remote.seals(fleet)


class Mirror:
    """One folder for each ledger and set of fleets, shared by this user's processes."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._log: _MirrorLog | None = None

    def close(self) -> None:
        if self._log is not None:
            self._log.close()
            self._log = None

    def follow(self) -> SqliteLog:
        remote = RemoteLog(self._transport, home())
        folder = self._folder(remote)
        private_folder(folder)
        with closing(FolderLock(folder)) as lock, lock:
            try:
                return self._caught_up(remote, folder / "log")
            except LedgerUnavailableError:
                raise
            except LedgerError:
                # The copy is damaged, or the server's ledger was restored from a backup.
                self.close()
                shutil.rmtree(folder / "log", ignore_errors=True)
                return self._caught_up(remote, folder / "log")

    def follow_if_kept(self) -> None:
        """Takes a redaction to this user's copies. Those of other fleets are simply deleted."""
        if not any(_mirrors().glob("http-*")):
            return
        if self._transport.ask("GET", "/v1/me")["role"] != "admin":
            return
        ours = self._folder(RemoteLog(self._transport, home()))
        for other in set(ours.parent.glob("*")) - {ours}:
            shutil.rmtree(other, ignore_errors=True)
        if ours.exists():
            self.follow()

    def _folder(self, remote: RemoteLog) -> Path:
        scope = [self._transport.url, remote.fleets]
        return _mirrors() / f"http-{_short(remote.verifier_key)}" / _short(scope)

    def _caught_up(self, remote: RemoteLog, folder: Path) -> SqliteLog:
        if self._log is None or self._log.folder != folder or not folder.exists():
            self.close()
            SqliteLog.create(folder, remote.ledger_id, remote.verifier_key).close()
            self._log = _MirrorLog(folder)
        log = self._log
        log.remote, log.incomplete = remote, ()
        heads, kept = remote.heads(), {head.fleet: head.size for head in log.heads()}
        damaged: dict[str, str] = {}
        for head in heads:
            for page in _sound_pages(remote, head, kept.get(head.fleet, 0), damaged):
                with log.transaction():
                    log.add(head.fleet, page)
        log.incomplete = [head for head in heads if head.fleet in damaged]
        if log.heads() != heads:
            raise LedgerError(
                f"the log of {self._transport.url} does not match its own hashes; "
                "run `tallystick verify`"
            )
        return log


def _sound_pages(
    remote: RemoteLog, head: Head, start: int, damaged: dict[str, str]
) -> Iterator[list[Record]]:
    """The fleet's pages from `start`, up to the first that is damaged at the server."""
    with noting_damage(head.fleet, damaged):
        for page in remote.pages(head.fleet, start, head.size):
            yield list(intact(page, head.fleet, range(start, start + len(page))))
            start += len(page)
        if start < head.size:
            raise damaged_fleet(head.fleet)


def _mirrors() -> Path:
    return home() / "mirrors"


def _short(value: object) -> str:
    return sha256(json.dumps(value).encode()).hexdigest()[:16]
