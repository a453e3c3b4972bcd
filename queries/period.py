"""What a report covers: a period, and how its runs are grouped."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from tallystick.ledger import times
from tallystick.ledger.errors import UsageError

When = str | datetime | None
"""A time, a date or an age, as `times.parse_when` reads them."""


@dataclass(frozen=True, slots=True)
class Period:
    """From `since` up to, but not including, `until`, in microseconds. None is no bound."""

    since: int | None = None
    until: int | None = None
    present: int = field(default_factory=times.now)
    """The instant that ages were counted from."""

    def __post_init__(self) -> None:
        if self.since is not None and self.until is not None and self.since >= self.until:
            since, until = times.format_time(self.since), times.format_time(self.until)
            raise UsageError(f"since ({since}) must be before until ({until})")

    @classmethod
    def read(cls, since: When, until: When) -> Self:
        present = times.now()
        return cls(_bound("since", since, present), _bound("until", until, present), present)

    @property
    def bounded(self) -> bool:
        return self.since is not None or self.until is not None

    @property
    def previous(self) -> "Period | None":
        """The period of the same length that ends where this one starts.

        Only the part that has passed counts, or a week on its Tuesday would always look cheap.
        """
        end = self.present if self.until is None else min(self.until, self.present)
        if self.since is None or not 0 < self.since < end:
            return None
        return Period(max(0, 2 * self.since - end), self.since, self.present)


def _bound(name: str, given: When, present: int) -> int | None:
    try:
        return None if given is None else times.parse_when(str(given), present)
    except ValueError as error:
        raise UsageError(f"{name}: {error}") from None


@dataclass(frozen=True, slots=True)
class Grouping:
    """By `agent`, `model` or `tag`. With `tag`, only by the tag of that name."""

    by: str
    tag: str | None = None

    @classmethod
    def read(cls, text: str | None) -> Self | None:
        if text is None:
            return None
        by, _, tag = text.partition(":")
        if text not in ("agent", "model", "tag") and not (by == "tag" and tag):
            raise UsageError(f"cannot group by {text[:60]!r}: use agent, model, tag or tag:NAME")
        return cls(by, tag or None)

    def __str__(self) -> str:
        return self.by if self.tag is None else f"{self.by}:{self.tag}"
