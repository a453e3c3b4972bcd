"""Reads of the log itself, for mirrors and the webhook. They run in a `Reader`."""

import json
from base64 import b64encode
from collections.abc import Iterable
from typing import Any

from tallystick.ledger.entry import Entry
from tallystick.ledger.reader import Record
from tallystick.ledger.seals import parse_seals
from tallystick.ledger.times import format_time
from tallystick.streams.client.connection import Connection

Fleets = frozenset[str] | None

_PAGE_RECORDS = 5000
_PAGE_BYTES = 4 * 2**20
_SCANNED_RECORDS = 20_000
_ALERT_MARKS = (b'"band.changed"', b'"approval.requested"', b'"run.escalated"', b'"budget.exh')
_ALERT_TYPES = ("approval.requested", "run.escalated", "budget.exhausted")


class LogReads:
    def __init__(self, ledger: Connection) -> None:
        self._ledger = ledger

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
        found, reached = [], {}
        for head in log.heads():
            start = places.get(head.fleet, 0)
            reached[head.fleet] = stop = min(head.size, start + _SCANNED_RECORDS)
            for record in log.records(head.fleet, start, stop):
                if any(mark in record.body for mark in _ALERT_MARKS):
                    entry = Entry.decode(record.body)
                    if _is_alert(entry):
                        when = format_time(entry.written_at)
                        found.append(entry.as_decision() | {"mode": entry.mode, "at": when})
        return found, reached


def _is_alert(entry: Entry) -> bool:
    high = entry.type == "band.changed" and entry.data["to_band"] == "high"
    return entry.mode != "imported" and (high or entry.type in _ALERT_TYPES)


def _page(records: Iterable[Record]) -> bytes:
    """Base64 carries the stored bytes unchanged, even if they are damaged."""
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
