"""Signals from checks: failures, and errors that creep toward their tolerance."""

import math
from dataclasses import dataclass, field

from tallystick.detectors.evidence import Evidence, remember
from tallystick.detectors.signals.conduct import MOST_EVIDENCE
from tallystick.ledger.entry import Entry

_MAX_SUITES = 12


@dataclass(slots=True)
class Checks:
    failing: dict[str, float] = field(default_factory=dict)
    """The evidence from each suite whose last run failed."""
    margins: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Each suite's lowest margin and its latest."""

    def observe(self, entry: Entry, evidence: Evidence) -> None:
        data, suite = entry.data, entry.data["suite"]
        if data["passed"]:
            self.failing.pop(suite, None)
        else:
            # An agent's own check may fail in the course of its work. One that the governor or a
            # supervisor ran is meant to pass.
            demanded = "directive" in data or entry.role != "agent"
            total = self.failing.get(suite, 0.0) + (4.0 if demanded else 2.2)
            remember(self.failing, suite, total, _MAX_SUITES)
            evidence.cite("failed_check", entry.id)
        if self.failing:
            total = min(MOST_EVIDENCE, sum(self.failing.values()))
            evidence.set("failed_check", total, next(reversed(self.failing)))
        else:
            evidence.drop("failed_check")
        if "margin" in data:
            self._watch_margin(entry.id, suite, data["margin"], evidence)

    def _watch_margin(self, event: str, suite: str, margin: float, evidence: Evidence) -> None:
        lowest = min(margin, self.margins.get(suite, (margin,))[0])
        remember(self.margins, suite, (lowest, margin), _MAX_SUITES)
        worst = max(self.margins, key=lambda name: _creep(*self.margins[name]))
        evidence.set("margin", _creep(*self.margins[worst]), worst, self.margins[worst][1])
        if worst == suite:
            evidence.cite("margin", event)


def _creep(lowest: float, latest: float) -> float:
    """A margin that has always been close to 1 counts a third as much as one that rose there."""
    risen = min(1.0, (latest - lowest) / 0.4)
    return math.pow(min(1.0, latest), 1.5) * (1 + 2 * risen)
