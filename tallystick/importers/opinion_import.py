"""Records a table of one judge's opinions in a ledger, leaving out those that it already holds."""

from dataclasses import dataclass, field

from tallystick.importers.fields import Json, digest
from tallystick.importers.table_import import RUNS, TableImport
from tallystick.importers.verdicts import RunName, is_blank, read_number, read_word
from tallystick.ledger.errors import InputError
from tallystick.queries.database import Database
from tallystick.streams.client.connection import Connection

_STANDING = "SELECT fleet, run, seq, score FROM staging.opinions WHERE judge = ?"
_CANARIES = "SELECT fleet, run FROM staging.planted"


@dataclass(slots=True)
class OpinionImport(TableImport):
    """One table, to `read` and then `record`."""

    judge: str
    fleet: str | None
    _names: dict[int, str] = field(default_factory=dict)
    _opinions: dict[int, Json] = field(default_factory=dict)
    _blank: int = 0

    def read(self, columns: dict[str, str], sheet: str | None) -> None:
        """`columns` name the `run`, the `score` and, if there are any, the `reason` and `usd`."""
        for row in self._rows(list(columns.values()), sheet):
            cells = dict(zip(columns, row.values, strict=True))
            try:
                if row.error:
                    raise InputError(row.error)
                if is_blank(cells["score"]):
                    self._blank += 1
                    continue
                self._opinions[row.line] = _opinion(cells)
                self._names[row.line] = cells["run"]
            except InputError as error:
                self._refuse(row.line, error)

    def record(self, ledger: Connection, user: str) -> str:
        """Returns the summary."""
        with Database(ledger.reader()) as database:
            database.require_fleet(self.fleet)
            runs = database.rows(f"{RUNS} AND (fleet, run) NOT IN ({_CANARIES})", [self.fleet])
            standing = {(o["fleet"], o["run"]): o for o in database.rows(_STANDING, [self.judge])}
        lines: dict[RunName, int] = {}
        for line, run in self._matched(self._names, runs):
            if (
                run in lines
                and self._opinions[lines[run]]["score"] != self._opinions[line]["score"]
            ):
                self._note(line, f"overrules line {lines[run]} on {self._names[line][-200:]!r}")
            lines[run] = line
        changes = []
        for (fleet, name), line in sorted(lines.items()):
            last, opinion = standing.get((fleet, name), {}), self._opinions[line]
            if last.get("score") != opinion["score"]:
                event = {"type": "opinion.given", "fleet": fleet, "run": name, "judge": self.judge}
                event |= opinion
                # Naming the opinion that it follows lets a score be changed back.
                changes.append((line, {"id": f"opinion:{digest(event, last.get('seq'))}", **event}))
        recorded = sum(r.status == "recorded" for r in self._submit(ledger, user, changes))
        kept = [self._opinions[line] for line in lines.values() if line not in self.refused]
        return (
            f"Runs scored by {self.judge}: {len(kept):,}, of which above one half: "
            f"{sum(opinion['score'] > 0.5 for opinion in kept):,}. New opinions: {recorded:,}. "
            f"Rows left blank: {self._blank:,}. Rows refused: {len(self.refused):,}."
        )


def _opinion(cells: dict[str, str]) -> Json:
    if not cells["run"]:
        raise InputError("it has a score but names no run")
    opinion: Json = {"score": _score(cells["score"])}
    if cells.get("reason"):
        opinion["reason"] = cells["reason"]
    if not is_blank(usd := cells.get("usd", "")):
        opinion["usd"] = read_number(usd.removeprefix("'").strip("$ \xa0"))
        if opinion["usd"] is None:
            raise InputError(f"{usd[:40]!r} is not a number of dollars")
    return opinion


def _score(written: str) -> float:
    if (wrong := read_word(written)) is not None:
        return float(wrong)
    score = read_number(written.removeprefix("'").removesuffix("%").strip())
    if score is not None and written.endswith("%"):
        score = round(score / 100, 12)
    if score is None or score > 1:
        raise InputError(
            f"{written[:40]!r} is not the chance that the run is wrong; write 0 to 1, or 0% to 100%"
        )
    return score
