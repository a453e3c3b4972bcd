"""What an import read, skipped and refused."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

NO_RUN = "it holds no run of an agent"

_REFUSALS_SHOWN_A_FILE = 50
_EXAMPLES = 3


@dataclass(slots=True)
class Summary:
    warn: Callable[[str], None]
    read: dict[str, str] = field(default_factory=dict)
    """The format, by source."""
    skipped: dict[str, str] = field(default_factory=dict)
    """Why, by source."""
    companions: set[str] = field(default_factory=set)
    """Files that were read as part of a log beside them."""
    refused: Counter[str] = field(default_factory=Counter)
    """Refusals, by source."""
    recorded: int = 0
    already_there: int = 0
    copies: int = 0
    tagged: int = 0
    left_open: bool = False
    left_a_copy: bool = False
    """Whether a redaction among the events was recorded, but could not finish."""
    unpriced: Counter[str] = field(default_factory=Counter)
    estimated: Counter[str] = field(default_factory=Counter)

    def refuse(self, source: str, line: int, cause: str) -> None:
        self.refused[source] += 1
        if self.refused[source] <= _REFUSALS_SHOWN_A_FILE:
            self.warn(f"refused {_located(source, line, cause)}")
        elif self.refused[source] == _REFUSALS_SHOWN_A_FILE + 1:
            self.warn(f"refused {source}: more lines, which are counted below")

    def leave_copy(self, source: str, line: int, why: str) -> None:
        self.left_a_copy = True
        self.warn(_located(source, line, why))

    @property
    def found_a_log(self) -> bool:
        return bool(self.read or self.refused) or NO_RUN in self.skipped.values()

    def notes(self) -> list[str]:
        by_reason: dict[str, list[str]] = {}
        for source, reason in self._skipped().items():
            by_reason.setdefault(reason, []).append(source)
        notes = []
        for reason, sources in by_reason.items():
            shown = sources if len(sources) <= 4 * _EXAMPLES else sources[:_EXAMPLES]
            notes += [f"skipped {source}: {reason}" for source in shown]
            if more := len(sources) - len(shown):
                notes.append(f"skipped {more:,} more files: {reason}")
        return notes

    def lines(self) -> list[str]:
        formats = ", ".join(
            f"{n:,} {name}" for name, n in Counter(self.read.values()).most_common()
        )
        rows = {
            "Read": _many(len(self.read), "file") + (f" ({formats})" if formats else ""),
            "Recorded": _many(self.recorded, "new event"),
            "Known": self.already_there
            and f"{_many(self.already_there, 'event')}, not added again",
            "Copies": self.copies
            and f"{_many(self.copies, 'log')} the same as another, taken once",
            "Tagged": self.tagged
            and f"{_many(self.tagged, 'run')}, in place of any earlier tag of the same name",
            "Skipped": self._skipped() and _many(len(self._skipped()), "file"),
            "Refused": self.refused
            and f"{_many(self.refused.total(), 'item')} in {_many(len(self.refused), 'file')}",
            "Estimated": self.estimated and f"the cost of {', '.join(sorted(self.estimated))}",
            "No price": self.unpriced
            and f"for {', '.join(sorted(map(self._unpriced_part, self.unpriced)))}: "
            "that cost is unknown (see --prices)",
            "Open": self.left_open
            and "sessions count as delivered only once they are imported with --finished",
        }
        return [f"{title:<10} {about}" for title, about in rows.items() if about]

    def _unpriced_part(self, model: str) -> str:
        return f"some use of {model}" if model in self.estimated else model

    def _skipped(self) -> dict[str, str]:
        unused = self.skipped.keys() - self.companions - self.read.keys()
        return {source: self.skipped[source] for source in sorted(unused)}


def _located(source: str, line: int, cause: str) -> str:
    return f"{source}: {f'line {line}: ' if line else ''}{cause}"


def _many(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
