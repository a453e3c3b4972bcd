"""The tags of an import.

They are events of their own, apart from what the logs say. So the same logs give the same events
under any tags, and importing them again can tag or retag runs that the ledger already has.
"""

import json
from collections.abc import Iterable, Mapping
from itertools import count

from tallystick.importers.fields import digest
from tallystick.ledger.entry import Entry
from tallystick.ledger.events import DEFAULT_FLEET
from tallystick.ledger.json import dump_json
from tallystick.ledger.reader import LogReader
from tallystick.streams.client.connection import Connection


class Tagger:
    """Makes the `run.tagged` events for one import."""

    def __init__(self, ledger: Connection, tags: Mapping[str, str]) -> None:
        self._ledger, self._tags = ledger, dict(tags)
        self._met: set[tuple[str, str]] = set()

    def events_for(self, accepted: Iterable[bytes]) -> list[bytes]:
        """One for each run of these events that an earlier import has not tagged alike."""
        runs = dict.fromkeys(
            (str(event.get("fleet") or DEFAULT_FLEET), str(event["run"]))
            for event in map(json.loads, accepted)
            if event.get("run") is not None
        )
        if not (new := [run for run in runs if run not in self._met]):
            return []
        self._met.update(new)
        log = self._ledger.reader()
        return [event for fleet, run in new if (event := self._event(log, fleet, run))]

    def _event(self, log: LogReader, fleet: str, run: str) -> bytes | None:
        """A run's taggings are numbered, so that a tag can go back to a value that it once had."""
        standing: dict[str, str] = {}
        for number in count():
            event_id = f"tags-{digest(run)}-{number}"
            if (record := log.find(fleet, event_id)) is None:
                break
            standing |= Entry.decode(record.body).data.get("tags", {})
        if self._tags.items() <= standing.items():
            return None
        event = {"id": event_id, "type": "run.tagged", "fleet": fleet, "run": run}
        return dump_json(event | {"tags": self._tags})
