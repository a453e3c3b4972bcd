"""Searches, in a `Reader` of their own: the first one reads all the ledger's content."""

import json

from tallystick.operations.search import Search, search
from tallystick.queries.database import Database
from tallystick.render.tables import plain
from tallystick.server.replies import no_such_fleet
from tallystick.streams.client.connection import Connection


class Searches:
    def __init__(self, ledger: Connection) -> None:
        self._ledger = ledger
        self._database = Database(ledger.reader())

    @property
    def damaged(self) -> dict[str, str]:
        return self._database.damaged

    def find(self, fleets: frozenset[str] | None, fleet: str | None, wanted: Search) -> bytes:
        """Searches `fleet`, or else all the caller's `fleets` but those listed as `damaged`."""
        self._ledger.reader()  # A mirror catches up here.
        self._database.refresh()
        if fleet is not None:
            if fleet not in self._database.fleets and fleet not in self.damaged:
                raise no_such_fleet(fleet)
            self._database.require_fleet(fleet)
            fleets = frozenset([fleet])
        damaged = [name for name in self.damaged if fleets is None or name in fleets]
        found = search(self._database, wanted, fleets)
        return json.dumps(plain(found | {"damaged": damaged})).encode()
