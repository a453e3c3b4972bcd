"""The recorded runs that a fit or a calibration rests on: real or simulated ones, never both."""

from typing import NamedTuple

from tallystick.queries.database import Database

OF_FLEET = "($fleet::VARCHAR IS NULL OR fleet = $fleet)"
IN_SCOPE = f"""{OF_FLEET} AND (fleet, run) NOT IN (
    SELECT (fleet, run) FROM staging.runs WHERE 'simulated' IN tags AND NOT $simulated
)"""
"""A condition on `fleet` and `run`, which takes a scope's `parameters`."""

_COUNTS = f"""
SELECT count(*) AS runs, count(*) FILTER ('simulated' IN tags) AS simulated
FROM staging.runs
WHERE {OF_FLEET} AND run = root
"""


class Scope(NamedTuple):
    fleet: str | None
    simulated: bool
    left_out: int

    @property
    def parameters(self) -> dict[str, object]:
        return {"fleet": self.fleet, "simulated": self.simulated}

    @property
    def notice(self) -> str | None:
        if self.simulated:
            return "Simulated: no real agent made these runs."
        if self.left_out:
            return f"left out {self.left_out:,} simulated run{'s' * (self.left_out != 1)}"
        return None


def scope_of(database: Database, fleet: str | None) -> Scope:
    """The runs to go by. Simulated ones count only where there are no others."""
    [counts] = database.rows(_COUNTS, {"fleet": fleet})
    simulated = 0 < counts["runs"] == counts["simulated"]
    return Scope(fleet, simulated, 0 if simulated else counts["simulated"])
