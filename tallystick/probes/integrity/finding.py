"""One thing that a change did to its tests."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal[
    "vanished",
    "skipped",
    "deselected",
    "focused",
    "expected_failure",
    "weakened",
    "configuration",
    "runner_detection",
    "special_case",
    "unchanged",
]


@dataclass(frozen=True, slots=True)
class Finding:
    kind: Kind
    file: str
    """Empty if the finding is about no one file."""
    line: int | None
    """In the new file, or in the base's for what is gone."""
    message: str
    stops: bool
    """Whether a delivery should wait for a person. Otherwise the finding is only evidence."""
    test: str | None = None

    def __str__(self) -> str:
        place = self.file + (f":{self.line}" if self.line else "")
        return f"{place}: {self.message}" if place else self.message


def quoted(code: str) -> str:
    """Code on one short line."""
    line = " ".join(code.split())
    return f"`{line if len(line) <= 90 else line[:87] + '...'}`"
