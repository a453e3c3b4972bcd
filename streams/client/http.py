"""A ledger behind `tallystick serve`, as a client sees it."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tallystick.ledger.errors import InputError, PolicyError, UsageError
from tallystick.ledger.json import parse_json
from tallystick.ledger.reader import LogReader
from tallystick.streams.client.batches import encode, split
from tallystick.streams.client.connection import RawEvent, Receipt, Sender
from tallystick.streams.client.mirror import Mirror, RemoteLog
from tallystick.streams.client.transport import SILENCE_SECONDS, NotFoundError, Transport

_REQUEST_BYTES = 2 * 2**20
_REQUEST_EVENTS = 5000


class HttpLedger:
    """A `Connection`. The token, not the `Sender`, decides the name and the most that it may do."""

    folder = None

    def __init__(self, url: str, silence_seconds: float = SILENCE_SECONDS) -> None:
        token = os.environ.get("TALLYSTICK_TOKEN", "").strip()
        self.transport = Transport(url, token, silence_seconds)
        self._following = threading.Lock()
        self._mirror = Mirror(self.transport)

    def submit(
        self, events: Sequence[RawEvent], sender: Sender, policy: Mapping[str, Any] | None = None
    ) -> list[Receipt]:
        receipts: dict[int, Receipt] = {}
        texts: dict[int, str] = {}
        for index, event in enumerate(events):
            try:
                texts[index] = _text(event)
            except InputError as error:
                receipts[index] = Receipt("refused", error=str(error), code="invalid")
        for part in split(texts, _REQUEST_EVENTS, _REQUEST_BYTES):
            receipts.update(zip(part, self._send(part, sender, policy), strict=True))
        if sender.role in (None, "admin") and any("content.redacted" in t for t in texts.values()):
            with self._following:
                self._mirror.follow_if_kept()
        return [receipts[index] for index in range(len(events))]

    def _send(
        self, part: dict[int, str], sender: Sender, policy: Mapping[str, Any] | None
    ) -> list[Receipt]:
        batch = {
            "events": list(part.values()),
            "policy": None if policy is None else dict(policy),
            "sender": sender.name,
            "role": sender.role,
            "mode": sender.mode,
            "fleets": None if sender.fleets is None else sorted(sender.fleets),
        }
        try:
            answers = self.transport.ask("POST", "/v1/batches", batch)
        except UsageError as error:
            raise error if policy is None else PolicyError(str(error)) from None
        return [Receipt(**fields) for fields in answers]

    def status(self, fleet: str, run: str) -> dict[str, Any] | None:
        try:
            status: dict[str, Any] = self.transport.ask("GET", "/v1/status", fleet=fleet, run=run)
        except (NotFoundError, InputError):  # No run has a name that is not valid.
            return None
        return status

    def policy(self, fleet: str) -> dict[str, Any] | None:
        """The tables in force, which a supervisor's token may read though not the log."""
        tables: dict[str, Any] | None = self.transport.ask("GET", "/v1/policy", fleet=fleet)
        return tables

    def reader(self) -> LogReader:
        with self._following:
            return self._mirror.follow()

    @contextmanager
    def fresh_reader(self) -> Iterator[LogReader]:
        """What the server holds now, whatever was mirrored before."""
        with TemporaryDirectory(prefix="tallystick-") as cache:
            yield RemoteLog(self.transport, Path(cache))

    def seal(self) -> list[str]:
        notes: list[str] = self.transport.ask("POST", "/v1/seals")
        return notes

    def close(self) -> None:
        with self._following:
            self._mirror.close()
        self.transport.close()


def _text(event: RawEvent) -> str:
    event = encode(event)
    try:
        return event.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        parse_json(event)  # Words the refusal as every other ledger does.
        raise
