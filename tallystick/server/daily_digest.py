"""Posts the digest to the webhook once a day, and keeps in a file when it last did."""

import asyncio
import logging
from datetime import datetime, time, timedelta
from pathlib import Path

from tallystick.ledger.errors import TallystickError
from tallystick.ledger.files import write_durably
from tallystick.server.reading import Reader
from tallystick.server.webhook import Webhook

_POLL_SECONDS = 30

_log = logging.getLogger("tallystick")


async def post_digests(at: time, webhook: Webhook, views: Reader, folder: Path) -> None:
    """One that fell due while the server was down is posted late, and covers all since the last."""
    path = folder / "digest.txt"
    while True:
        try:
            await _post_if_due(at, webhook, views, path)
        except (TallystickError, OSError) as error:
            _log.warning("cannot post the digest: %s", error)
        await asyncio.sleep(_POLL_SECONDS)


async def _post_if_due(at: time, webhook: Webhook, views: Reader, path: Path) -> None:
    present = datetime.now().astimezone()
    due = datetime.combine(present.date(), at)
    due = (due if due.astimezone() <= present else due - timedelta(days=1)).astimezone()
    try:
        last = datetime.fromisoformat(path.read_text())
    except (FileNotFoundError, ValueError):
        last = None  # The first is due at the next such time.
    if last is not None and last >= due:
        return
    if last is not None:
        since = min(last, present - timedelta(days=1))
        message = await views.call("digest", round(since.timestamp() * 1e6), webhook.console)
        await webhook.deliver(message, f"digest:{due.date()}")
    await asyncio.to_thread(write_durably, path, present.isoformat().encode())
