"""SQL over a ledger, as it stood when the database was opened or last refreshed."""

import json
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self, TypeVar

import duckdb

from tallystick.ledger.errors import DamagedFleetError
from tallystick.ledger.reader import CONTENT_CACHE, LogReader, unknown_fleet
from tallystick.queries.catalog import CONTENT_VIEWS, Catalog, names_in, sources_in
from tallystick.queries.engine import Parameters, interruptible
from tallystick.queries.sample import Sample
from tallystick.queries.sandbox import Answer, Limits, QueryError, explain_failure, run_sandboxed
from tallystick.queries.segments import DEFAULT_SIZES, FileSizes, locked, segments_folder
from tallystick.queries.snapshot import Snapshot, take_snapshot

if TYPE_CHECKING:
    import polars as pl

_T = TypeVar("_T")

_ATTEMPTS = 3
_DEFAULT_LIMITS = Limits()
_NOT_THE_FILES = (
    duckdb.BinderException,
    duckdb.CatalogException,
    duckdb.ConversionException,
    duckdb.InterruptException,
    duckdb.OutOfMemoryException,
    duckdb.ParserException,
    duckdb.PermissionException,
)


class Database:
    """Runs SQL over a ledger. It is safe to share between threads, which take turns."""

    def __init__(self, reader: LogReader, sizes: FileSizes = DEFAULT_SIZES) -> None:
        self.reader, self._sizes = reader, sizes
        self._lock = threading.RLock()
        self._temporary = TemporaryDirectory(prefix="tallystick-")
        self._scratch = Path(self._temporary.name).resolve()
        try:
            self._snapshot = take_snapshot(reader, self._scratch, self._sizes)
        except BaseException:
            self._temporary.cleanup()
            raise
        self._catalog = Catalog(self._snapshot)
        self.damaged_contents: dict[str, str] = {}
        """The fleets whose content the last query of content lacked, with the reason."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self._lock:
            self._catalog.close()
            self._temporary.cleanup()

    @property
    def fleets(self) -> list[str]:
        return [head.fleet for head in self._snapshot.heads]

    @property
    def damaged(self) -> dict[str, str]:
        """The fleets that cannot be read whole, with the reason. `fleets` and `rows` lack them."""
        return self._snapshot.damaged

    def require_fleet(self, fleet: str | None) -> None:
        """Raises unless the fleet exists and can be read.

        None is every fleet. A misspelt or damaged one must not pass for an empty one.
        """
        for name, why in self.damaged.items():
            if fleet == name:
                raise DamagedFleetError(why)
            if fleet is None:
                raise DamagedFleetError(f"{why}. Name another fleet with --fleet to read that one")
        if fleet is not None and fleet not in self.fleets:
            raise unknown_fleet(fleet, self.fleets)

    def refresh(self) -> None:
        """Catch up with the log. With nothing new, this costs one look at its heads."""
        with self._lock:
            if self.reader.heads() != self._snapshot.heads:  # As it is while a fleet is damaged.
                self._adopt(take_snapshot(self.reader, self._scratch, self._sizes))

    @contextmanager
    def steady(self) -> Iterator[None]:
        """Holds off other threads' refreshes, so that several queries see the same entries."""
        with self._lock:
            yield

    def rows(self, sql: str, parameters: Parameters = ()) -> list[dict[str, Any]]:
        """Run Tallystick's own SQL. A user's must go through `answer` or `frame`."""

        def attempt() -> list[dict[str, Any]]:
            if CONTENT_VIEWS.isdisjoint(sources_in(sql)):
                return self._catalog.rows(sql, parameters)
            with self._fresh_catalog(sql) as catalog, closing(catalog):
                return catalog.rows(sql, parameters)

        return self._mending(attempt)

    def arrays(self, sql: str, parameters: Parameters = ()) -> dict[str, Any]:
        """As `rows`, but each column is a NumPy array. It reads no content."""

        def attempt() -> dict[str, Any]:
            self._catalog.prepare(sql)
            return self._catalog.engine.execute(sql, parameters).fetchnumpy()

        return self._mending(attempt)

    def rows_until(self, seq: int, sql: str, parameters: Parameters = ()) -> list[dict[str, Any]]:
        """As `rows`, over `spend` as it stood at one fleet's entry, before later corrections."""

        def attempt() -> list[dict[str, Any]]:
            with closing(Catalog(self._snapshot, until=seq)) as catalog:
                return catalog.rows(sql, parameters)

        return self._mending(attempt)

    def with_catalog(self, use: Callable[[Catalog], _T], *, content: bool) -> _T:
        """Lends `use` a catalog of its own, whose views hold `content` or lack it."""

        def attempt() -> _T:
            with self._fresh_catalog("contents" if content else "") as catalog, closing(catalog):
                return use(catalog)

        return self._mending(attempt)

    def policy(self, fleet: str | None, *, imported: bool = False) -> dict[str, Any] | None:
        """The tables of a fleet's last policy, as recorded. `imported` counts an import's too."""
        rows = self.rows(
            "SELECT policy FROM segments.milestones WHERE fleet = ? AND type = 'policy.set' "
            "AND (? OR mode != 'imported') ORDER BY seq DESC LIMIT 1",
            [fleet, imported],
        )
        return json.loads(rows[0]["policy"]) if rows and rows[0]["policy"] else None

    def samples(self) -> dict[str, Sample]:
        """What each fleet's audits have shown."""
        return self._mending(lambda: self._catalog.samples)

    def samples_between(self, since: datetime | None, until: datetime | None) -> dict[str, Sample]:
        return self._mending(lambda: self._catalog.samples_between(since, until))

    def answer(self, sql: str, limits: Limits = _DEFAULT_LIMITS) -> "closing[Answer]":
        """Run a user's SQL in the sandbox. Raises `QueryError` or `QueryLimitError`."""
        if "\0" in sql or sql.encode(errors="replace").decode() != sql:
            raise QueryError("the query holds a NUL or bytes that are not UTF-8")

        def attempt() -> Answer:
            with self._fresh_catalog(sql) as catalog:
                return run_sandboxed(catalog, sql, limits)

        try:
            return closing(self._mending(attempt))
        except duckdb.Error as error:
            raise explain_failure(error, limits) from error

    def frame(self, sql: str) -> "pl.DataFrame":
        with self.answer(sql) as answer:
            return answer.frame()

    def _mending(self, attempt: Callable[[], _T]) -> _T:
        """Runs a query, and again on rebuilt files if it must.

        Anything in the cache may be deleted or damaged at any time.
        """
        with self._lock, interruptible():
            for _ in range(_ATTEMPTS - 1):
                try:
                    return attempt()
                except _NOT_THE_FILES:
                    raise
                except (duckdb.Error, FileNotFoundError) as error:
                    before = self._snapshot.segments
                    self._adopt(
                        take_snapshot(self.reader, self._scratch, self._sizes, thorough=True)
                    )
                    vanished = isinstance(error, duckdb.IOException | FileNotFoundError)
                    if not vanished and self._snapshot.segments == before:
                        raise
            return attempt()

    def _adopt(self, snapshot: Snapshot) -> None:
        self._catalog.close()
        shutil.rmtree(self._snapshot.pins, ignore_errors=True)
        self._snapshot, self._catalog = snapshot, Catalog(snapshot)

    @contextmanager
    def _fresh_catalog(self, sql: str) -> Iterator[Catalog]:
        """A catalog for one query. Content never enters the lasting one, which would cache it."""
        if CONTENT_VIEWS.isdisjoint(names_in(sql)):
            yield Catalog(self._snapshot)
            return
        from tallystick.queries.contents import ContentProjection

        redactions = self._catalog.rows(
            "SELECT fleet, max(seq) AS seq FROM segments.milestones "
            "WHERE type = 'content.redacted' GROUP BY fleet"
        )
        last = {row["fleet"]: row["seq"] for row in redactions}
        snapshot = self._snapshot
        projecting = partial(ContentProjection, self.reader, snapshot.heads, sizes=self._sizes)
        if snapshot.private:
            # No redaction can reach the scratch folder, so content lasts there for one query.
            with TemporaryDirectory(dir=self._scratch) as folder:
                projection = projecting(Path(folder), shared=False)
                files = projection.update(snapshot.segments, last)
                self.damaged_contents = projection.damaged
                yield Catalog(snapshot, files, projection.damaged)
        else:
            cache = self.reader.cache.resolve() / CONTENT_CACHE
            with locked(segments_folder(self.reader)):
                projection = projecting(cache, shared=True)
                files = projection.update(snapshot.segments, last)
            self.damaged_contents = projection.damaged
            yield Catalog(snapshot, files, projection.damaged)
