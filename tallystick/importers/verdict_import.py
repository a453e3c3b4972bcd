"""Records a table's verdicts in a ledger, leaving out those that it already holds."""

import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from tallystick.importers.fields import Json, digest
from tallystick.importers.verdict_table import MAX_TABLE_BYTES, read_table
from tallystick.importers.verdicts import (
    RunName,
    Verdict,
    has_decimal_point,
    match_runs,
    read_verdict,
)
from tallystick.ledger.errors import InputError, UsageError
from tallystick.queries.database import Database
from tallystick.streams.client.connection import Connection, Sender

_BATCH = 1000
_ID_PREFIX = "verdict:"
_RUNS = "SELECT fleet, run, source FROM staging.lives WHERE fleet = coalesce(?, fleet)"
_VERDICTS = "SELECT fleet, run, seq, id, wrong, basis, judge FROM staging.verdicts ORDER BY seq"


@dataclass(slots=True)
class VerdictImport:
    """One table, to `read` and then `record`. A bad row is refused alone."""

    file: str
    warn: Callable[[str], None]
    judge: str
    basis: str
    fleet: str | None
    replace: bool
    """Whether a row may change a verdict that someone else gave."""
    refused: set[int] = field(default_factory=set)
    """The line numbers of refused rows."""
    _verdicts: list[Verdict] = field(default_factory=list)
    _blank: int = 0

    def read(self, columns: list[str | None], sheet: str | None) -> None:
        """`columns` name the run, the verdict and, if there are any, the minutes."""
        is_piped = self.file == "-"
        try:
            with nullcontext(sys.stdin.buffer) if is_piped else Path(self.file).open("rb") as file:
                data = file.read(MAX_TABLE_BYTES + 1)
            rows = read_table(data, [name for name in columns if name is not None], sheet)
        except OSError as error:
            raise UsageError(f"{self.file}: {error.strerror}") from None
        except (InputError, UsageError) as error:
            raise type(error)(f"{self.file}: {error}") from None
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
            runs, earlier = database.rows(_RUNS, [self.fleet]), database.rows(_VERDICTS)
        judged = self._by_run(runs)
        changes = list(self._changes(judged, earlier))
        recorded, stale = 0, False
        for start in range(0, len(changes), _BATCH):
            lines, events = zip(*changes[start : start + _BATCH], strict=True)
            for line, receipt in zip(lines, ledger.submit(events, Sender(user)), strict=True):
                recorded += receipt.status == "recorded"
                if receipt.status == "refused":
                    self._refuse(line, receipt.error)
                    stale |= receipt.code == "conflict"
        if stale:
            self.warn("With --replace, the table's verdicts replace those that they contradict.")
        kept = [verdict.wrong for verdict in judged.values() if verdict.line not in self.refused]
        return (
            f"Runs judged: {len(kept):,}, of which wrong: {sum(kept):,}. "
            f"New verdicts: {recorded:,}. "
            f"Rows left blank: {self._blank:,}. Rows refused: {len(self.refused):,}."
        )

    def _note(self, line: int, message: object) -> None:
        self.warn(f"{self.file}, line {line}: {message}")

    def _refuse(self, line: int, cause: object) -> None:
        self.refused.add(line)
        self._note(line, cause)

    def _by_run(self, runs: list[Json]) -> dict[RunName, Verdict]:
        matches = match_runs((verdict.name for verdict in self._verdicts), runs)
        judged: dict[RunName, Verdict] = {}
        for verdict in self._verdicts:
            line, found, name = verdict.line, matches[verdict.name], repr(verdict.name[-200:])
            if not found:
                self._refuse(line, f"{name} matches no run, by id or by the end of its source")
            elif len(found) > 1:
                some = ", ".join(f"{run} in {fleet}" for fleet, run in sorted(found)[:3])
                fix = "--fleet" if len(dict(found)) > 1 else "its id or more of its path"
                self._refuse(line, f"{name} matches {len(found)} runs, such as {some}; give {fix}")
            else:
                if (above := judged.get(found[0])) and above.wrong != verdict.wrong:
                    self._note(line, f"overrules line {above.line} on {name}")
                judged[found[0]] = verdict
        return judged

    def _changes(
        self, judged: dict[RunName, Verdict], earlier: list[Json]
    ) -> Iterator[tuple[int, Json]]:
        """Each new event with its line. What this judge has said, and still stands, is not new."""
        standing = {(row["fleet"], row["run"]): row for row in earlier}
        own = {
            (row["fleet"], row["run"]): row["wrong"]
            for row in earlier
            if (row["judge"], row["basis"]) == (self.judge, self.basis)
        }
        for (fleet, run), verdict in sorted(judged.items()):
            last = standing.get((fleet, run), {})
            if last.get("wrong") == own.get((fleet, run)) == verdict.wrong:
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
            # Naming the verdict that it follows lets a verdict be changed back.
            yield verdict.line, {"id": _ID_PREFIX + digest(event, last.get("seq")), **event}
