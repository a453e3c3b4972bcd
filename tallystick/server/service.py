"""The parts of a running server, and its regular chores."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from fastapi import Depends, Request

from tallystick.importers.notes import ImportNotes
from tallystick.ledger.errors import LedgerUnavailableError, TallystickError
from tallystick.server.bodies import Bodies
from tallystick.server.daily_digest import post_digests
from tallystick.server.limits import Limits
from tallystick.server.metrics import Metrics
from tallystick.server.reading import Reader
from tallystick.server.spans import RecentSpans
from tallystick.server.tokens import Tokens, state_folder
from tallystick.server.webhook import Alerting, Webhook
from tallystick.server.writing import writes_for
from tallystick.streams.client.connect import absolute_location
from tallystick.streams.client.connection import Connection
from tallystick.streams.retention import sweep_if_due

SQL_SECONDS = 20

_log = logging.getLogger("tallystick")


class Service:
    """What the routes share: tokens, metrics, the way to write and the readers."""

    def __init__(
        self,
        ledger: Connection,
        location: str,
        alerting: Alerting | None = None,
        limits: Limits | None = None,
    ) -> None:
        self._limits = limits = limits or Limits()
        self.location = location
        folder = state_folder(ledger)
        self.tokens = Tokens(folder)
        self.metrics = Metrics()
        self.bodies = Bodies(limits)
        self.spans = RecentSpans(ImportNotes.of(ledger))
        self.writes = writes_for(ledger, self.metrics, limits)
        # Several, so that a slow query delays neither the inbox nor an alert.
        self.log = Reader(location, "log_reads.LogReads", limits)
        self.views = Reader(location, "views.Views", limits)
        self.sql = Reader(location, "sql_box.SqlBox", limits)
        self.search = Reader(location, "searches.Searches", limits)
        self.bundles = Reader(location, "bundles.Bundles", limits)
        self.trouble: str | None = None
        self._folder, self._digest_at = folder, alerting.digest_at if alerting else None
        self._webhook = alerting and Webhook(alerting, folder, self.log, self.metrics)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        chores = []
        try:
            if self._webhook:
                await self._webhook.find_place()
                chores.append(asyncio.create_task(self._webhook.follow()))
            if self._webhook and self._digest_at is not None:
                daily = post_digests(self._digest_at, self._webhook, self.views, self._folder)
                chores.append(asyncio.create_task(daily))
            await self._tick()
            chores.append(asyncio.create_task(self._keep_time()))
            chores.append(asyncio.create_task(self._erase_expired()))
            yield
        finally:
            for chore in chores:
                chore.cancel()
            await asyncio.gather(*chores, return_exceptions=True)
            for part in (
                self.writes,
                self.log,
                self.views,
                self.sql,
                self.search,
                self.bundles,
                self.spans.notes,
            ):
                part.close()

    async def _keep_time(self) -> None:
        while True:
            await asyncio.sleep(self._limits.tick_seconds)
            await self._tick()

    async def _erase_expired(self) -> None:
        while True:
            await asyncio.sleep(self._limits.retention_seconds)
            await asyncio.to_thread(sweep_if_due, absolute_location(self.location))

    async def _tick(self) -> None:
        """Ticks once, and notes whether the ledger can be written.

        A tick queues as any write does, so its fate is the server's health.
        """
        seconds = self._limits.stalled_seconds
        stalled = LedgerUnavailableError(
            f"writes have waited for {seconds} seconds; is another process holding it?"
        )
        alarm = asyncio.get_running_loop().call_later(seconds, self._troubled, stalled)
        try:
            await self.writes.tick()
            await self.spans.finish_quiet_runs(self.writes, self._limits.quiet_seconds)
        except Exception as error:
            self._troubled(error)
        else:
            self.trouble = None
        finally:
            alarm.cancel()

    def _troubled(self, error: Exception) -> None:
        if self.trouble != str(error):
            unforeseen = not isinstance(error, TallystickError)
            _log.error("cannot write the ledger: %s", error, exc_info=unforeseen)
        self.trouble = str(error)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Served = Annotated[Service, Depends(_service)]
