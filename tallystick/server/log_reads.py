"""Reads of the log itself, for mirrors and the webhook. They run in a `Reader`."""

import json
from base64 import b64encode
from collections.abc import Iterable
from typing import Any

from tallystick.ledger.errors import noting_damage
from tallystick.ledger.reader import Record
from tallystick.ledger.seals import parse_seals
from tallystick.server.alerts import find_alerts
from tallystick.streams.client.connection import Connection

Fleets = frozenset[str] | None

_PAGE_RECORDS = 5000
_PAGE_BYTES = 4 * 2**20
_SCANNED_RECORDS = 20_000


class LogReads:
    def __init__(self, ledger: Connection) -> None:
        self._ledger = ledger
        self.damaged: dict[str, str] = {}

    def heads(self, fleets: Fleets) -> dict[str, Any]:
        log = self._ledger.reader()
        heads = [
            {"fleet": head.fleet, "size": head.size, "root": b64encode(head.root).decode()}
            for head in log.heads()
            if fleets is None or head.fleet in fleets
        ]
        return {"ledger_id": log.ledger_id, "verifier_key": log.verifier_key, "heads": heads}

    def records(self, fleet: str, start: int, stop: int | None, event_id: str | None) -> bytes:
        log = self._ledger.reader()
        if event_id is None:
            return _page(log.records(fleet, start, stop, content=True))
        return _page(filter(None, [log.find(fleet, event_id)]))

    def seals(self, fleet: str) -> list[str]:
        return self._ledger.reader().seals(fleet)

    def seal(self, fleets: Fleets) -> list[str]:
        notes = self._ledger.seal()
        return [n for n in notes if fleets is None or parse_seals(n)[0].head.fleet in fleets]

    def alerts(self, places: dict[str, int]) -> tuple[list[dict[str, Any]], dict[str, int]]:
        """What a person should hear of after these places in each fleet, and the places reached."""
        log = self._ledger.reader()
        found, reached = list[dict[str, Any]](), {}
        for head in log.heads():
            start = places.get(head.fleet, 0)
            reached[head.fleet], stop = start, min(head.size, start + _SCANNED_RECORDS)
            if start == stop:
                continue
            with noting_damage(head.fleet, self.damaged):
                found += find_alerts(log, head.fleet, range(start, stop))
                reached[head.fleet] = stop
        return found, reached


def _page(records: Iterable[Record]) -> bytes:
    """A page of records. Base64 carries the stored bytes unchanged, even if they are damaged."""
    page, size = [], 0
    for seq, leaf, body, content in records:
        page.append(
            {
                "seq": seq,
                "leaf": b64encode(leaf).decode(),
                "body": b64encode(body).decode(),
                "content": None if content is None else b64encode(content).decode(),
            }
        )
        size += len(body) + len(content or b"")
        if len(page) == _PAGE_RECORDS or size > _PAGE_BYTES:
            break
    return json.dumps(page).encode()
