"""Signals from checks: failures, and errors that creep toward their tolerance."""

import math
from dataclasses import dataclass, field

from tallystick.detectors.baselines import remember
from tallystick.detectors.detector import Context, Detector, Run
from tallystick.detectors.evidence import MOST_EVIDENCE, Evidence, Signal
from tallystick.ledger.entry import Entry

_MAX_SUITES = 12


@dataclass(slots=True)
class Suites:
    failing: dict[str, float] = field(default_factory=dict)
    """The evidence from each suite whose last run failed."""
    margins: dict[str, tuple[float, float]] = field(default_factory=dict)
    """Each suite's lowest margin and its latest."""


class Checks(Detector):
    name = "checks"
    observes = ("check.done",)
    signals = {
        "failed_check": Signal("the check `{}` failed"),
        "margin": Signal("the error in the check `{}` has reached {:.0%} of its tolerance"),
    }

    def observe(self, run: Run, entry: Entry, context: Context) -> None:
        data, suite = entry.data, entry.data["suite"]
        failing, evidence = run.state(Suites).failing, run.evidence
        if data["passed"]:
            failing.pop(suite, None)
        else:
            # An agent's own check may fail in the course of its work. One that the governor or a
            # supervisor ran is meant to pass.
            demanded = "directive" in data or entry.role != "agent"
            total = failing.get(suite, 0.0) + (4.0 if demanded else 2.2)
            remember(failing, suite, total, _MAX_SUITES)
            evidence.cite("failed_check", entry.id)
        if failing:
            total = min(MOST_EVIDENCE, sum(failing.values()))
            evidence.set("failed_check", total, next(reversed(failing)))
        else:
            evidence.drop("failed_check")
        if "margin" in data:
            _watch_margin(entry, run.state(Suites).margins, evidence)


def _watch_margin(
    entry: Entry, margins: dict[str, tuple[float, float]], evidence: Evidence
) -> None:
    suite, margin = entry.data["suite"], entry.data["margin"]
    remember(margins, suite, (min(margin, margins.get(suite, (margin,))[0]), margin), _MAX_SUITES)
    worst = max(margins, key=lambda name: _creep(*margins[name]))
    evidence.set("margin", _creep(*margins[worst]), worst, margins[worst][1])
    if worst == suite:
        evidence.cite("margin", entry.id)


def _creep(lowest: float, latest: float) -> float:
    """A margin that has always been close to 1 counts a third as much as one that rose there."""
    risen = min(1.0, (latest - lowest) / 0.4)
    return math.pow(min(1.0, latest), 1.5) * (1 + 2 * risen)
