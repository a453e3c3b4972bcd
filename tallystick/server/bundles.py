"""Writes the evidence bundle that a browser downloads. It runs in a `Reader`."""

from pathlib import Path

from tallystick.operations.export import bundle
from tallystick.queries.database import Database
from tallystick.server.replies import no_such_fleet
from tallystick.server.run_page import require_run
from tallystick.streams.client.connection import Connection


class Bundles:
    def __init__(self, ledger: Connection) -> None:
        self._ledger = ledger
        self.damaged: dict[str, str] = {}

    def write(self, path: Path, fleet: str, run: str, content: bool) -> None:
        # Checked here, since the refusals of `bundle` name other fleets.
        with Database(self._ledger.reader()) as database:
            if fleet not in (*database.fleets, *database.damaged):
                raise no_such_fleet(fleet)
            database.require_fleet(fleet)
            require_run(database, fleet, run)
        with path.open("w", encoding="utf-8") as file:
            file.writelines(bundle(self._ledger, fleet, run, content=content))
