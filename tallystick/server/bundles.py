"""Writes the evidence bundle that a browser downloads. It runs in a `Reader`."""

from pathlib import Path

from tallystick.operations.export import bundle
from tallystick.queries.database import Database
from tallystick.server.replies import RefusalError
from tallystick.server.run_page import require_run
from tallystick.streams.client.connection import Connection


class Bundles:
    def __init__(self, ledger: Connection) -> None:
        self._ledger = ledger
        self.damaged: dict[str, str] = {}

    def write(self, path: Path, fleet: str, run: str, content: bool) -> None:
        # The command's own refusals name the other fleets, which this caller may not know of.
        with Database(self._ledger.reader()) as database:
            if fleet not in (*database.fleets, *database.damaged):
                raise RefusalError(404, f"the ledger has no fleet {fleet}")
            database.require_fleet(fleet)
            require_run(database, fleet, run)
        with path.open("w", encoding="utf-8") as file:
            file.writelines(bundle(self._ledger, fleet, run, content=content))
