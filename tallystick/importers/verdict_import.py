"""Records a table's verdicts in a ledger, leaving out those that it already holds."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from tallystick.importers.fields import Json, digest
from tallystick.importers.table_import import RUNS, TableImport
from tallystick.importers.verdicts import RunName, Verdict, has_decimal_point, read_verdict
from tallystick.ledger.errors import InputError
from tallystick.queries.database import Database
from tallystick.streams.client.connection import Connection

_ID_PREFIX = "verdict:"
_VERDICTS = """
    SELECT fleet, run, seq, id, wrong, basis, judge, outweighed_by
    FROM staging.verdicts ORDER BY seq
"""


@dataclass(slots=True)
class VerdictImport(TableImport):
    """One table, to `read` and then `record`."""

    judge: str
    basis: str
    fleet: str | None
    replace: bool
    """Whether a row may change a verdict that someone else gave."""
    _verdicts: list[Verdict] = field(default_factory=list)
    _blank: int = 0

    def read(self, columns: list[str | None], sheet: str | None) -> None:
        """`columns` name the run, the verdict and, if there are any, the minutes."""
        rows = self._rows([name for name in columns if name is not None], sheet)
        minutes = (cell for row in rows for cell in row.values[2:])
        point = has_decimal_point(minutes, is_localised=any(row.is_localised for row in rows))
        for row in rows:
            try:
                if row.error:
                    raise InputError(row.error)
                verdict = read_verdict(row.line, *row.values, decimal_point=point)
            except InputError as error:
                self._refuse(row.line, error)
            else:
                self._verdicts += [verdict] if verdict else []
                self._blank += verdict is None

    def record(self, ledger: Connection, user: str) -> str:
        """Returns the summary."""
        with Database(ledger.reader()) as database:
            database.require_fleet(self.fleet)
            runs, earlier = database.rows(RUNS, [self.fleet]), database.rows(_VERDICTS)
        judged = self._by_run(runs)
        receipts = self._submit(ledger, user, list(self._changes(judged, earlier)))
        recorded = sum(receipt.status == "recorded" for receipt in receipts)
        if any(receipt.code == "conflict" for receipt in receipts):
            self.warn("With --replace, the table's verdicts replace those that they contradict.")
        kept = [verdict.wrong for verdict in judged.values() if verdict.line not in self.refused]
        return (
            f"Runs judged: {len(kept):,}, of which wrong: {sum(kept):,}. "
            f"New verdicts: {recorded:,}. "
            f"Rows left blank: {self._blank:,}. Rows refused: {len(self.refused):,}."
        )

    def _by_run(self, runs: list[Json]) -> dict[RunName, Verdict]:
        verdicts = {verdict.line: verdict for verdict in self._verdicts}
        judged: dict[RunName, Verdict] = {}
        for line, run in self._matched({v.line: v.name for v in self._verdicts}, runs):
            verdict = verdicts[line]
            if (above := judged.get(run)) and above.wrong != verdict.wrong:
                self._note(line, f"overrules line {above.line} on {verdict.name[-200:]!r}")
            judged[run] = verdict
        return judged

    def _changes(
        self, judged: dict[RunName, Verdict], earlier: list[Json]
    ) -> Iterator[tuple[int, Json]]:
        """Each new event with its line. What this judge has said, and still stands, is not new."""
        latest = {(row["fleet"], row["run"]): row for row in earlier}
        given = {(row["fleet"], row["seq"]): row for row in earlier}
        standing = {
            name: given[row["fleet"], row["outweighed_by"] or row["seq"]]
            for name, row in latest.items()
        }
        own = {
            (row["fleet"], row["run"]): row["wrong"]
            for row in earlier
            if (row["judge"], row["basis"]) == (self.judge, self.basis)
        }
        for (fleet, run), verdict in sorted(judged.items()):
            last, said = standing.get((fleet, run), {}), latest.get((fleet, run), {})
            heard = last if self.replace else said
            if heard.get("wrong") == own.get((fleet, run)) == verdict.wrong:
                continue
            event = {"type": "verdict.given", "fleet": fleet, "run": run, "wrong": verdict.wrong}
            event |= {"basis": self.basis, "by": self.judge}
            if verdict.minutes is not None:
                event["minutes"] = verdict.minutes
            if last and last["wrong"] != verdict.wrong:
                is_own_table = last["judge"] == self.judge and last["id"].startswith(_ID_PREFIX)
                if self.replace or is_own_table:
                    event["replaces"] = last["seq"]
                    self._note(verdict.line, f"replaces {last['judge']}'s verdict on {run}")
            elif said != last and said["judge"] == self.judge and verdict.wrong:
                event["replaces"] = said["seq"]  # Their own audit, which a report outweighed.
            # Naming the verdict that it follows lets a verdict be changed back.
            yield verdict.line, {"id": _ID_PREFIX + digest(event, said.get("seq")), **event}
