"""Adds the simulated fleet to a ledger, and picks a run that shows what `explain` can tell."""

from collections.abc import Callable

from tallystick.lab.demo import FLEET, RUNS, stage, stream
from tallystick.ledger.errors import LedgerError
from tallystick.ledger.seals import parse_seals
from tallystick.ledger.verify import verify_ledger
from tallystick.queries.database import Database
from tallystick.queries.incidents import history
from tallystick.queries.incidents.incident import Incident
from tallystick.streams.client.connection import Connection, Progress

# Surprise checks are drawn with the ledger's key, so a run's story differs between ledgers.
_WORTH_EXPLAINING = """
    WITH rolled_back AS (
        SELECT parent FROM segments.entries
        WHERE fleet = $fleet AND type = 'run.forked' AND checkpoint != 'start'
    )
    SELECT run
    FROM runs
    LEFT JOIN (SELECT fleet, run, caught_by FROM errors) USING (fleet, run)
    WHERE fleet = $fleet AND run = root AND peak_band = 'high'
    ORDER BY
        run IN (FROM rolled_back) DESC, delivered DESC, caught_by = 'check' DESC NULLS LAST, run
"""


def add_fleet(ledger: Connection, warn: Callable[[str], None], progress: Progress) -> None:
    """Streams whatever of the fleet is missing, then seals and verifies the ledger."""
    reached = stage(ledger)
    if reached == "complete":
        warn(f"The ledger already has the fleet {FLEET}.")
    else:
        doing = "Streaming a" if reached == "absent" else "Finishing the interrupted"
        warn(f"{doing} simulated fleet of {RUNS} runs; its auditor is simulated too.")
        try:
            with progress("Simulating", RUNS) as advance:
                stream(ledger, advance)
        except KeyboardInterrupt:
            warn("Interrupted. The same command finishes the fleet.")
            raise
    anchors = parse_seals("".join(ledger.seal()))
    results = verify_ledger(ledger.reader(), anchors)
    if any(result.problems for result in results):
        raise LedgerError("the ledger does not verify; run `tallystick verify`")
    warn(f"Sealed and verified {sum(result.entries for result in results):,} entries.\n")


def example_run(database: Database, fleet: str) -> str | None:
    """A run that raised an alarm, after a good checkpoint if there is such a run."""
    runs: list[str] = [row["run"] for row in database.rows(_WORTH_EXPLAINING, {"fleet": fleet})]
    for name in runs:
        if Incident(history.gather(database, fleet, name)).last_good_checkpoint is not None:
            return name
    return runs[0] if runs else None
