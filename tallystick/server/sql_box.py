"""Users' SQL, over the fleets that their token may read. It runs in a `Reader`."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from tallystick.ledger.reader import Head, LogReader, Record
from tallystick.queries.database import Database
from tallystick.queries.sandbox import Limits
from tallystick.render.tables import plain, write_csv
from tallystick.streams.client.connection import Connection

_ROWS = 10_000
_MEGABYTES = 1024
_REPLY_BYTES = 16 * 2**20
_DATABASES_KEPT = 8


class _SomeFleets:
    """A `LogReader` without the other fleets, so no file that a query can open holds them."""

    cache = Path(os.devnull)
    """The shared segments hold every fleet. Given no cache, a `Database` makes its own."""

    def __init__(self, log: LogReader, fleets: frozenset[str]) -> None:
        self._log, self._fleets = log, fleets
        self.ledger_id, self.verifier_key = log.ledger_id, log.verifier_key

    def heads(self) -> list[Head]:
        return [head for head in self._log.heads() if head.fleet in self._fleets]

    def records(
        self, fleet: str, start: int = 0, stop: int | None = None, *, content: bool = False
    ) -> Iterator[Record]:
        if fleet in self._fleets:
            yield from self._log.records(fleet, start, stop, content=content)

    def find(self, fleet: str, event_id: str) -> Record | None:
        return self._log.find(fleet, event_id) if fleet in self._fleets else None

    def seals(self, fleet: str) -> list[str]:
        return self._log.seals(fleet) if fleet in self._fleets else []

    def exclusive(self) -> AbstractContextManager[None]:
        return self._log.exclusive()


class SqlBox:
    def __init__(self, ledger: Connection) -> None:
        self._ledger = ledger
        self._databases: dict[frozenset[str] | None, Database] = {}

    @property
    def damaged(self) -> set[str]:
        return {fleet for database in self._databases.values() for fleet in database.damaged}

    def answer(self, fleets: frozenset[str] | None, query: str, seconds: float) -> bytes:
        with self._database(fleets).answer(query, Limits(seconds, _MEGABYTES, _ROWS)) as answer:
            rows, size, truncated = [], 0, answer.truncated
            for row in answer:
                text = json.dumps(plain(row))
                size += len(text)
                if size > _REPLY_BYTES:
                    truncated = True
                    break
                rows.append(text)
            head = f'"columns":{json.dumps(answer.columns)},"truncated":{json.dumps(truncated)}'
            return f'{{{head},"rows":[{",".join(rows)}]}}'.encode()

    def save(self, fleets: frozenset[str] | None, query: str, seconds: float, form: str) -> str:
        """Writes the whole result as `csv` or `parquet`. The caller deletes the file."""
        with self._database(fleets).answer(query, Limits(seconds, _MEGABYTES)) as answer:
            descriptor, path = tempfile.mkstemp()
            try:
                if form == "csv":
                    with os.fdopen(descriptor, "w", encoding="utf-8", newline="") as text:
                        write_csv(answer.columns, answer, text)
                else:
                    with os.fdopen(descriptor, "wb") as file:
                        answer.frame().write_parquet(file)
            except BaseException:
                Path(path).unlink()
                raise
        return path

    def _database(self, fleets: frozenset[str] | None) -> Database:
        log = self._ledger.reader()
        database = self._databases.pop(fleets, None) or Database(
            log if fleets is None else _SomeFleets(log, fleets)
        )
        self._databases[fleets] = database
        if len(self._databases) > _DATABASES_KEPT:
            self._databases.pop(next(iter(self._databases))).close()
        database.refresh()
        return database
