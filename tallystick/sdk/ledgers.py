"""Where the SDK starts: a ledger, in which runs are opened."""

import functools
import secrets
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from tallystick.ledger.events import Role
from tallystick.sdk import values
from tallystick.sdk.async_run import AsyncRun
from tallystick.sdk.link import Link, Place
from tallystick.sdk.runners import Blocking, Runner, Suspending
from tallystick.sdk.steering import Steering
from tallystick.sdk.sync_run import Run
from tallystick.sdk.types import Json, RunOptions, Status
from tallystick.streams.client.envelope import new_id

if TYPE_CHECKING:
    import polars as pl

    from tallystick.queries.period import When

_STARTED = ("agent", "model", "task", "task_id", "parent", "root", "guards", "tier", "tags")


class _Base:
    def __init__(
        self,
        location: Place | None = None,
        *,
        fleet: str | None = None,
        policy: Place | None = None,
        role: Role = "agent",
        shadow: bool = False,
    ) -> None:
        """`location` is a folder, `http(s)://host:port` or `kafka://host:port/name`; by default
        $TALLYSTICK_LEDGER, else ./.tallystick. `policy` is a file to put in force in the fleet.
        """
        self._link = Link(location, fleet, policy, role, shadow)
        self._guards = [str(Path(policy).resolve())] if policy else []

    def _open(
        self,
        name: str | None,
        options: RunOptions,
        runner: Runner,
        as_run: Callable[[Steering], object],
    ) -> AsyncRun:
        if unknown := options.keys() - RunOptions.__annotations__.keys():
            raise TypeError(f"unknown option {min(unknown)!r}")
        if ("fork" in options) != ("adopt" in options):
            raise TypeError("give both fork and adopt: the governor may choose a fork's result")
        joined = self._link.supervised_run
        name = joined or name or f"{options.get('agent', 'run')}-{secrets.token_hex(6)}"
        start = None if joined else values.snapshot({key: options.get(key) for key in _STARTED})
        if start is not None and self._guards:
            start["guards"] = [*(start["guards"] or ()), *self._guards]
        return AsyncRun(Steering(self._link, runner, name, options, as_run), start)

    def _append(self, events: Iterable[Mapping[str, Any]]) -> list[Json]:
        defaults = {"fleet": self._link.fleet}
        sent = [{"id": new_id(), **defaults, **values.snapshot(e)} for e in events]
        return self._link.ask(sent)


class Ledger(_Base):
    """One fleet of a ledger. Threads may share it; each process opens its own."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self, name: str | None = None, **options: Unpack[RunOptions]) -> Run:
        """Starts a run, or resumes the one of that name. Leaving its `with` block delivers it."""
        return Run(self._open(name, options, Blocking(), lambda branch: Run(AsyncRun(branch))))

    def status(self, run: str) -> Status | None:
        return self._link.status(run)

    def append(self, events: Iterable[Mapping[str, Any]]) -> list[Json]:
        """Sends native events, such as reviews and verdicts, and returns the decisions on them."""
        return self._append(events)

    def sql(self, query: str) -> "pl.DataFrame":
        """A read-only query over the views of every fleet."""
        return self._link.sql(query)

    def report(
        self,
        *,
        since: "When" = None,
        until: "When" = None,
        by: str | None = None,
        fleet: str | None = None,
    ) -> Json:
        """What `tallystick report --format json` prints, for one `fleet` or for all."""
        return self._link.report(fleet, since, until, by)

    def extract(
        self,
        target: Place,
        *,
        fleet: str | None = None,
        with_content: bool = False,
        replace: bool = False,
    ) -> dict[str, int]:
        """Copies every view to a .duckdb file or a folder of Parquet, and gives each one's rows."""
        return self._link.extract(target, fleet, with_content, replace)

    def flush(self) -> None:
        """Sends what is spooled, or raises `LedgerUnavailableError`."""
        self._link.flush()

    def close(self) -> None:
        self._link.close()


class AsyncLedger(_Base):
    """`Ledger` for asyncio. Nothing in it blocks the event loop."""

    @functools.cached_property
    def _runner(self) -> Suspending:
        return Suspending(ThreadPoolExecutor(thread_name_prefix="tallystick"))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def run(self, name: str | None = None, **options: Unpack[RunOptions]) -> AsyncRun:
        """The run starts at `async with`, or else at its first use."""
        return self._open(name, options, self._runner, AsyncRun)

    async def status(self, run: str) -> Status | None:
        return await self._runner.io(lambda: self._link.status(run))

    async def append(self, events: Iterable[Mapping[str, Any]]) -> list[Json]:
        return await self._runner.io(lambda: self._append(events))

    async def sql(self, query: str) -> "pl.DataFrame":
        return await self._runner.io(lambda: self._link.sql(query))

    async def report(
        self,
        *,
        since: "When" = None,
        until: "When" = None,
        by: str | None = None,
        fleet: str | None = None,
    ) -> Json:
        return await self._runner.io(lambda: self._link.report(fleet, since, until, by))

    async def extract(
        self,
        target: Place,
        *,
        fleet: str | None = None,
        with_content: bool = False,
        replace: bool = False,
    ) -> dict[str, int]:
        return await self._runner.io(
            lambda: self._link.extract(target, fleet, with_content, replace)
        )

    async def flush(self) -> None:
        await self._runner.io(self._link.flush)

    async def close(self) -> None:
        await self._runner.io(self._link.close)
