"""Which runs call for a look, for the Fleet page and the digest alike."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from tallystick.ledger.times import to_datetime
from tallystick.queries.database import Database
from tallystick.queries.engine import read_sql


@dataclass(frozen=True, slots=True)
class Night:
    """The runs of some fleets, and what happened to them from `since` on. None is all time."""

    database: Database
    fleets: list[str]
    since: int | None

    def rows(self, sql: str, **values: object) -> list[dict[str, Any]]:
        """`sql` may read `night`, whose columns are those of sql/night.sql."""
        since = datetime.min.replace(tzinfo=UTC) if self.since is None else to_datetime(self.since)
        whole = f"WITH night AS ({read_sql('night')}) FROM ({sql})"
        return self.database.rows(whole, values | {"fleets": self.fleets, "since": since})
