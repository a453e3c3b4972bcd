"""What the console's Run page reads. It runs in a `Reader`."""

from functools import cache
from pathlib import Path

from tallystick.governor.policy.settings import Bands
from tallystick.ledger.decisions import BANDS, UNDISCLOSED
from tallystick.ledger.reader import LogReader, record_at
from tallystick.queries.database import Database
from tallystick.server.entries import Row, shown
from tallystick.server.replies import RefusalError

_TIMELINE_ENTRIES = 150
_ALARMS = 20


@cache
def _sql(name: str) -> str:
    return (Path(__file__).with_name("sql") / f"{name}.sql").read_text(encoding="utf-8")


class RunPages:
    """Answers the reads of the Run page. The caller has checked that it may read the fleet."""

    def __init__(self, database: Database) -> None:
        self._database = database

    @property
    def _log(self) -> LogReader:
        return self._database.reader

    def _rows(self, sql: str, **parameters: object) -> list[Row]:
        return self._database.rows(sql, parameters)

    def page(self, fleet: str, run: str, before: int | None) -> Row:
        found = self._rows("FROM runs WHERE fleet = $fleet AND run = $run", fleet=fleet, run=run)
        if not found:
            raise RefusalError(404, f"fleet {fleet} has no run {run}")
        policy = self._database.policy(fleet, imported=found[0]["mode"] == "imported") or {}
        timeline = self._entries(
            fleet,
            run,
            "NOT list_contains($hidden, type) AND coalesce(seq < $before, true)",
            _TIMELINE_ENTRIES + 1,
            hidden=sorted(UNDISCLOSED),
            before=before,
        )
        changes = self._entries(fleet, run, "type = 'band.changed'", _ALARMS)
        score = self._entries(fleet, run, "type = 'risk.scored'", 1)
        return {
            "run": found[0],
            "task": self._task(fleet, found[0]["root"]),
            "bands": Bands().model_dump() | policy.get("bands", {}),
            "course": self._rows(_sql("course"), fleet=fleet, run=run),
            "alarms": [self._with_evidence(fleet, c) for c in changes if _rose(c)],
            "score": self._with_evidence(fleet, score[0]) if score else None,
            "family": self._rows(_sql("family"), fleet=fleet, runs=[run]),
            "timeline": timeline[:_TIMELINE_ENTRIES],
            "earlier": len(timeline) > _TIMELINE_ENTRIES,
        }

    def _entries(self, fleet: str, run: str, where: str, most: int, **given: object) -> list[Row]:
        """A run's entries as the console shows them, latest first."""
        rows = self._rows(
            "SELECT seq FROM segments.entries WHERE fleet = $fleet AND run = $run "
            f"AND {where} ORDER BY seq DESC LIMIT {most}",
            fleet=fleet,
            run=run,
            **given,
        )
        return [shown(self._log, record_at(self._log, fleet, row["seq"])) for row in rows]

    def _task(self, fleet: str, run: str) -> str:
        starts = self._entries(fleet, run, "type = 'run.started'", _ALARMS)
        return next((start["preview"] for start in starts if start["preview"]), "")

    def _with_evidence(self, fleet: str, decision: Row) -> Row:
        cited = (self._log.find(fleet, event_id) for event_id in decision["data"]["evidence"])
        return decision | {"evidence": [shown(self._log, record) for record in cited if record]}


def _rose(change: Row) -> bool:
    return BANDS.index(change["data"]["to_band"]) > BANDS.index(change["data"]["from_band"])
