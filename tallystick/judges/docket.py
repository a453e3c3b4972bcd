"""The ledger's side of judging: the runs that wait for a judge, and its answers as events.

All progress is in the ledger, so judging can stop at any time and go on from another machine.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

from tallystick.judges.judge import Answer
from tallystick.ledger.decisions import BANDS, Band
from tallystick.ledger.times import to_datetime
from tallystick.queries.database import Database
from tallystick.queries.engine import read_sql
from tallystick.queries.material import audit_material
from tallystick.streams.client.connection import Connection, Sender
from tallystick.streams.client.envelope import new_event
from tallystick.streams.client.recording import record


class Case(NamedTuple):
    fleet: str
    run: str
    failures: int
    """How often the judge has failed on the run as it stands."""


@dataclass(frozen=True, slots=True)
class Docket:
    """One judge's work in a fleet, or in all fleets."""

    ledger: Connection
    database: Database
    judge: str
    sender: str
    fleet: str | None = None
    since: int | None = None
    share: float = 1.0
    """Of the delivered runs."""
    live_from: Band | None = None
    """The lowest band in which a run that is under way gets an opinion."""

    def waiting(self) -> list[Case]:
        self.ledger.reader()  # Catches up with a remote log.
        self.database.refresh()
        bands = BANDS[BANDS.index(self.live_from) :] if self.live_from else ()
        chosen = {"share": self.share, "bands": list(bands), "salt": self.database.reader.ledger_id}
        rows = self.database.rows(read_sql("judges/waiting"), self._scope | chosen)
        return [Case(**row) for row in rows]

    def spent(self) -> tuple[float, int]:
        """The judge's recorded cost, and the number of its calls whose cost is not known."""
        [row] = self.database.rows(read_sql("judges/spent"), self._scope)
        return row["usd"], row["unpriced"]

    @property
    def _scope(self) -> dict[str, Any]:
        since = None if self.since is None else to_datetime(self.since)
        return {"judge": self.judge, "fleet": self.fleet, "since": since}

    def material(self, case: Case) -> dict[str, Any]:
        return audit_material(self.database.reader, self.database, case.fleet, case.run)

    def event(self, case: Case, answer: Answer) -> dict[str, Any]:
        return new_event(
            "opinion.failed" if answer.score is None else "opinion.given",
            fleet=case.fleet,
            run=case.run,
            judge=self.judge,
            score=answer.score,
            reason=answer.reason and answer.reason.encode(errors="replace").decode(),
            **answer.cost._asdict(),
        )

    def record(self, event: dict[str, Any]) -> None:
        record(self.ledger, [event], Sender(self.sender))
