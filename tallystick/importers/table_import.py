"""What tables of verdicts and of opinions share: the file, refused rows, and finding the runs."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path

from tallystick.importers.fields import Json
from tallystick.importers.verdict_table import MAX_TABLE_BYTES, Row, read_table
from tallystick.importers.verdicts import RunName, match_runs
from tallystick.ledger.errors import InputError, UsageError
from tallystick.streams.client.connection import Connection, Receipt, Sender

RUNS = "SELECT fleet, run, source FROM staging.lives WHERE fleet = coalesce(?, fleet)"

_BATCH = 1000


@dataclass(slots=True)
class TableImport:
    """One table, whose rows each name a run. A bad row is refused alone."""

    file: str
    warn: Callable[[str], None]
    refused: set[int] = field(default_factory=set, kw_only=True)
    """The line numbers of refused rows."""

    def _rows(self, columns: list[str], sheet: str | None) -> list[Row]:
        is_piped = self.file == "-"
        try:
            with nullcontext(sys.stdin.buffer) if is_piped else Path(self.file).open("rb") as file:
                data = file.read(MAX_TABLE_BYTES + 1)
            return read_table(data, columns, sheet)
        except OSError as error:
            raise UsageError(f"{self.file}: {error.strerror}") from None
        except (InputError, UsageError) as error:
            raise type(error)(f"{self.file}: {error}") from None

    def _note(self, line: int, message: object) -> None:
        self.warn(f"{self.file}, line {line}: {message}")

    def _refuse(self, line: int, cause: object) -> None:
        self.refused.add(line)
        self._note(line, cause)

    def _matched(self, names: dict[int, str], runs: list[Json]) -> Iterator[tuple[int, RunName]]:
        """Given the name on each line, the lines that name exactly one run."""
        matches = match_runs(names.values(), runs)
        for line, written in names.items():
            found, name = matches[written], repr(written[-200:])
            if not found:
                self._refuse(line, f"{name} matches no run, by id or by the end of its source")
            elif len(found) > 1:
                some = ", ".join(f"{run} in {fleet}" for fleet, run in sorted(found)[:3])
                fix = "--fleet" if len(dict(found)) > 1 else "its id or more of its path"
                self._refuse(line, f"{name} matches {len(found)} runs, such as {some}; give {fix}")
            else:
                yield line, found[0]

    def _submit(
        self, ledger: Connection, user: str, changes: Sequence[tuple[int, Json]]
    ) -> list[Receipt]:
        """Records the event of each line."""
        receipts = []
        for start in range(0, len(changes), _BATCH):
            lines, events = zip(*changes[start : start + _BATCH], strict=True)
            for line, receipt in zip(lines, ledger.submit(events, Sender(user)), strict=True):
                receipts.append(receipt)
                if receipt.status == "refused":
                    self._refuse(line, receipt.error)
        return receipts
