"""Certifies error rates, and draws the audits that a certificate still needs."""

from tallystick.queries.certificate import Certificate, certify
from tallystick.queries.database import Database
from tallystick.streams.client.connection import Connection, Sender
from tallystick.streams.client.envelope import new_event, user_name
from tallystick.streams.client.recording import record


def certify_fleets(
    ledger: Connection, below: float, fleet: str | None, *, draw: bool
) -> list[Certificate]:
    with Database(ledger.reader()) as database:
        database.require_fleet(fleet)
        results = certify(database, below, fleet)
    top_ups = [
        new_event("audit.widened", fleet=result.fleet, probability=result.probability)
        for result in results
        if result.to_draw
    ]
    if draw and top_ups:
        record(ledger, top_ups, Sender(user_name()))
    return results
