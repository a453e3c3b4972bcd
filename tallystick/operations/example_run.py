"""Picks a run whose story shows what `explain` can tell."""

from tallystick.queries.database import Database
from tallystick.queries.incidents import history
from tallystick.render.incident_wording import explain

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


def example_run(database: Database, fleet: str) -> str | None:
    """A run that raised an alarm, after a good checkpoint if there is such a run."""
    runs: list[str] = [row["run"] for row in database.rows(_WORTH_EXPLAINING, {"fleet": fleet})]
    for name in runs:
        past = history.gather(database.reader, database, fleet, name, None)
        if explain(past)["last_good_checkpoint"]:
            return name
    return runs[0] if runs else None
