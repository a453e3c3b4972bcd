"""Tells the operator's URL of high bands, waiting approvals and spent budgets.

It follows the log, so it also reports what other writers record, and it keeps its place in a
file: each alert arrives at least once, in its fleet's order, across restarts and outages.
"""

import asyncio
import hmac
import html
import http.client
import json
import logging
import os
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tallystick.ledger.errors import TallystickError
from tallystick.ledger.files import write_durably
from tallystick.server.metrics import Metrics
from tallystick.server.reading import Reader
from tallystick.streams.client.retrying import backoff
from tallystick.streams.client.transport import Address

_POLL_SECONDS = 0.5
_POST_SECONDS = 10
_LONGEST_PAUSE_SECONDS = 60
_HEADLINES = {
    "band.changed": "entered the high band",
    "approval.requested": "waits for an approval",
    "run.escalated": "is paused and waits for a person",
    "budget.exhausted": "reached a budget",
}

_log = logging.getLogger("tallystick")


class Webhook:
    def __init__(self, address: Address, folder: Path, log: Reader, metrics: Metrics) -> None:
        self._address, self._log, self._metrics = address, log, metrics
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
                    await self._deliver(alert)
                    await self._save(self._places | {alert["fleet"]: alert["seq"] + 1})
                self._places = reached
            except (TallystickError, OSError) as error:
                _log.warning("the webhook cannot follow the log: %s", error)
                await asyncio.sleep(_POST_SECONDS)
            await asyncio.sleep(_POLL_SECONDS)

    async def _save(self, places: dict[str, int]) -> None:
        self._places = places
        await asyncio.to_thread(write_durably, self._path, json.dumps(places).encode())

    async def _deliver(self, alert: dict[str, Any]) -> None:
        for pause in backoff(_POLL_SECONDS, _LONGEST_PAUSE_SECONDS):
            try:
                status = await asyncio.to_thread(self._post, alert)
                failure = f"it answered {status}"
            except (OSError, http.client.HTTPException) as error:
                status, failure = 503, str(error)
            passing = status in (408, 429) or status >= 500
            result = "retried" if passing else "delivered" if status < 300 else "refused"
            self._metrics.webhooks.labels(result).inc()
            if result != "delivered":
                _log.warning("webhook: alert %s %s: %s", alert["seq"], result, failure)
            if not passing:
                return
            await asyncio.sleep(pause)

    def _post(self, alert: dict[str, Any]) -> int:
        """Sends one alert.

        Follows no redirect: alerts go to the operator's URL and nowhere else.
        """
        text = f"Run {alert['run']} in fleet {alert['fleet']} {_HEADLINES[alert['type']]}"
        # Chat tools show `text`, and read links and mentions from its angle brackets.
        text = html.escape(f"{text}: {alert['reason']}", quote=False)
        body = json.dumps({"text": text, **alert}).encode()
        headers = {
            "Content-Type": "application/json",
            "Idempotency-Key": f"{quote(alert['fleet'], safe='')}:{alert['seq']}",
        }
        if self._secret:
            signature = hmac.new(self._secret, body, "sha256").hexdigest()
            headers["Tallystick-Signature"] = f"sha256={signature}"
        with closing(self._address.connection(_POST_SECONDS)) as connection:
            connection.request("POST", self._address.target or "/", body, headers)
            return connection.getresponse().status
