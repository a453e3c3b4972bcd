"""Tells the operator's URL of high bands, waiting approvals and spent budgets.

It follows the log, so it also reports what other writers record, and it keeps its place in a
file: each alert arrives at least once, in its fleet's order, across restarts and outages.
"""

import asyncio
import hmac
import http.client
import json
import logging
import os
from contextlib import closing
from dataclasses import dataclass
from datetime import time
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tallystick.ledger.errors import TallystickError
from tallystick.ledger.files import write_durably
from tallystick.render.chat import alert_link, alert_text
from tallystick.server.metrics import Metrics
from tallystick.server.reading import Reader
from tallystick.streams.client.retrying import backoff
from tallystick.streams.client.transport import Address

_POLL_SECONDS = 0.5
_POST_SECONDS = 10
_LONGEST_PAUSE_SECONDS = 60

_log = logging.getLogger("tallystick")


@dataclass(frozen=True, slots=True)
class Alerting:
    address: Address
    console: str
    """The URL at which people reach the console."""
    calls: bool = True
    """Whether an alert shows the call that led to it."""
    digest_at: time | None = None
    """The local time of the daily digest."""


class Webhook:
    def __init__(self, alerting: Alerting, folder: Path, log: Reader, metrics: Metrics) -> None:
        self._alerting, self._log, self._metrics = alerting, log, metrics
        self.console = alerting.console
        self._path = folder / "webhook.json"
        self._secret = os.fsencode(os.environ.get("TALLYSTICK_WEBHOOK_SECRET", ""))
        self._places: dict[str, int] = {}

    async def find_place(self) -> None:
        """Finds where in the log to go on from.

        A new webhook starts at the end of the log: history is no news.
        """
        try:
            self._places = dict(json.loads(self._path.read_bytes()))
        except (OSError, ValueError, TypeError):
            heads = (await self._log.call("heads", None))["heads"]
            await self._save({head["fleet"]: head["size"] for head in heads})

    async def follow(self) -> None:
        while True:
            try:
                alerts, reached = await self._log.call("alerts", self._places)
                for alert in alerts:
                    key = f"{quote(alert['fleet'], safe='')}:{alert['seq']}"
                    await self.deliver(self._message(alert), key)
                    await self._save(self._places | {alert["fleet"]: alert["seq"] + 1})
                self._places = reached
            except (TallystickError, OSError) as error:
                _log.warning("the webhook cannot follow the log: %s", error)
                await asyncio.sleep(_POST_SECONDS)
            await asyncio.sleep(_POLL_SECONDS)

    async def _save(self, places: dict[str, int]) -> None:
        self._places = places
        await asyncio.to_thread(write_durably, self._path, json.dumps(places).encode())

    def _message(self, alert: dict[str, Any]) -> dict[str, Any]:
        if not self._alerting.calls:
            alert.pop("call", None)
        alert["url"] = alert_link(self._alerting.console, alert)
        return {"text": alert_text(alert), **alert}

    async def deliver(self, message: dict[str, Any], key: str) -> None:
        """Tries until the receiver has taken or refused it. `key` is the same at every try."""
        # Slack would otherwise fetch any address that an agent put into its call.
        body = json.dumps(message | {"unfurl_links": False, "unfurl_media": False}).encode()
        for pause in backoff(_POLL_SECONDS, _LONGEST_PAUSE_SECONDS):
            try:
                status = await asyncio.to_thread(self._post, body, key)
                failure = f"it answered {status}"
            except (OSError, http.client.HTTPException) as error:
                status, failure = 503, str(error)
            passing = status in (408, 429) or status >= 500
            result = "retried" if passing else "delivered" if status < 300 else "refused"
            self._metrics.webhooks.labels(result).inc()
            if result != "delivered":
                _log.warning("webhook: %s %s: %s", key, result, failure)
            if not passing:
                return
            await asyncio.sleep(pause)

    def _post(self, body: bytes, key: str) -> int:
        """Follows no redirect: alerts go to the operator's URL and nowhere else."""
        headers = {"Content-Type": "application/json", "Idempotency-Key": key}
        if self._secret:
            signature = hmac.new(self._secret, body, "sha256").hexdigest()
            headers["Tallystick-Signature"] = f"sha256={signature}"
        address = self._alerting.address
        with closing(address.connection(_POST_SECONDS)) as connection:
            connection.request("POST", address.target or "/", body, headers)
            return connection.getresponse().status
