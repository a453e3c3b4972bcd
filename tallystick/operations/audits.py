"""An auditor's work: the queue, verdicts, canaries, and the estimate for a period."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from tallystick.ledger.errors import UsageError
from tallystick.queries.audit import (
    audit_queue,
    canary_events,
    find_ticket,
    known_errors,
)
from tallystick.queries.database import Database
from tallystick.queries.estimator import summarise
from tallystick.queries.material import audit_material
from tallystick.queries.sample import Sample, Sensitivity
from tallystick.streams.client.connection import Connection, Sender
from tallystick.streams.client.envelope import new_event
from tallystick.streams.client.recording import record

Item = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Auditor:
    """One person's view of the audits of a fleet, or of all fleets."""

    ledger: Connection
    database: Database
    name: str
    fleet: str | None
    confirm: bool = False
    """Whether the queue holds the errors that one person found, for a second opinion."""

    def queue(self) -> list[Item]:
        return audit_queue(self.database, self.fleet, self.name, confirm=self.confirm)

    def withheld(self) -> int:
        """How many audits wait that only someone else may do."""
        return len(audit_queue(self.database, self.fleet, confirm=self.confirm)) - len(self.queue())

    def find(self, name: str) -> Item:
        return find_ticket(self.database, name, self.fleet)

    def material(self, item: Item) -> Item:
        return audit_material(self.ledger.reader(), self.database, item["fleet"], item["run"])

    def refresh(self) -> None:
        """Takes in what others have judged. Asking for the reader catches up with a remote log."""
        self.ledger.reader()
        self.database.refresh()

    def judge(self, item: Item, *, wrong: bool, **verdict: object) -> None:
        if self.confirm and not wrong:  # A second opinion overturns the verdict that stands.
            query = "SELECT seq FROM staging.judgements WHERE fleet = ? AND run = ?"
            [standing] = self.database.rows(query, [item["fleet"], item["run"]])
            verdict["replaces"] = standing["seq"]
        where = {"fleet": item["fleet"], "run": item["run"]}
        event = new_event("verdict.given", **where, by=self.name, wrong=wrong, **verdict)
        record(self.ledger, [event], Sender(self.name))

    def plant(self, count: int, source: str | None) -> tuple[int, str]:
        """Hides up to `count` copies of known errors. Returns how many, and from which fleet."""
        database = self.database
        if self.fleet is None and len(database.fleets) != 1:
            raise UsageError("say with --fleet where to plant")
        fleet = self.fleet or database.fleets[0]
        source = source or fleet
        database.require_fleet(source)
        reader, planted = self.ledger.reader(), 0
        for original in known_errors(database, source, fleet):
            if planted < count and (
                events := canary_events(reader, database, source, original, fleet)
            ):
                # As history, a canary meets no gate, cap or timer.
                record(self.ledger, events, Sender(self.name, mode="imported"))
                planted += 1
        return planted, source

    def estimate(
        self, since: datetime | None, until: datetime | None, sensitivity: float | None
    ) -> list[Item]:
        """For each fleet, the silent errors among the runs delivered in the period."""
        assumed = Sensitivity(sensitivity) if sensitivity else None
        samples = {
            fleet: Sample(sample.strata, assumed or sample.sensitivity)
            for fleet, sample in self.database.samples_between(since, until).items()
            if self.fleet in (None, fleet)
        }
        return [
            {"fleet": fleet, **summarise([sample]), "sensitivity": sample.sensitivity.value}
            for fleet, sample in samples.items()
        ]
