"""The entries of a run and its descendants as columns of numbers, about 50 bytes for each."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallystick.ledger.decisions import DECISION_MODELS
from tallystick.ledger.events import EVENT_MODELS

TYPES = [*EVENT_MODELS, *DECISION_MODELS]

Mask = NDArray[np.bool_]
Seqs = NDArray[np.int64]

_FLAGS = ("is_event", "is_step", "failed", "unenforced", "notable", "consequential", "steers")
_ROW = np.dtype(
    [
        *((name, np.int64) for name in ("seq", "micros")),
        *((name, np.int32) for name in ("run", "step", "scored_step")),
        ("type", np.int16),
        ("risk", np.float64),
        *((name, np.bool_) for name in _FLAGS),
    ]
)


class Outline:
    """One row for each entry, in the log's order. `sql/incident/outline.sql` defines the columns.

    `step` is added here: how many actions the entry's run had done by then.
    """

    def __init__(self) -> None:
        self._rows = np.empty(0, _ROW)
        self._size = 0
        self._numbers: dict[str, int] = {}
        self.steps = Counter[str]()
        self.failed_steps = Counter[str]()

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self._rows[column][: self._size]

    @property
    def runs(self) -> list[str]:
        """The column `run` holds a place in this list."""
        return list(self._numbers)

    def admit(self, run: str) -> None:
        self._numbers.setdefault(run, len(self._numbers))

    def extend(self, columns: Mapping[str, NDArray[Any]]) -> None:
        """Adds entries that are later than all it has. They may come in any order."""
        order = np.argsort(columns["seq"], kind="stable")
        size = self._size + len(order)
        if size > len(self._rows):
            self._rows = np.resize(self._rows, size + size // 8)
        added = self._rows[self._size : size]
        for name, values in columns.items():
            added[name] = values[order]
        runs = self.runs
        for number in np.unique(added["run"]):
            run, own = runs[number], added["run"] == number
            steps = added["is_step"][own]
            added["step"][own] = self.steps[run] + np.cumsum(steps)
            self.steps[run] += int(steps.sum())
            self.failed_steps[run] += int((steps & added["failed"][own]).sum())
        self._size = size

    def of(self, run: str) -> Mask:
        mask: Mask = self["run"] == self._numbers[run]
        return mask

    def typed(self, *types: str) -> Mask:
        chosen = np.zeros(len(TYPES) + 1, np.bool_)
        chosen[[TYPES.index(name) + 1 for name in types]] = True
        mask: Mask = chosen[self["type"]]
        return mask

    def seqs(self, mask: Mask) -> Seqs:
        return self["seq"][mask]

    def row(self, seq: int) -> np.void | None:
        # Not `searchsorted`, which would first copy the column.
        place = bisect_left(self["seq"], seq)
        found = place < self._size and self._rows["seq"][place] == seq
        return self._rows[place] if found else None

    def run_at(self, seq: int) -> str | None:
        row = self.row(seq)
        return None if row is None else self.runs[int(row["run"])]
