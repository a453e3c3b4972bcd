"""A run's totals, such as its steps and tokens, held against its agent's finished runs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from tallystick.detectors import prose
from tallystick.detectors.baselines import Norm, PerAgent
from tallystick.detectors.calls import has_effect
from tallystick.detectors.detector import Context, Detector, Event, Facts, Run
from tallystick.detectors.evidence import Signal
from tallystick.detectors.signals.claims import Record
from tallystick.ledger.entry import Entry

_TOTALS = {
    "steps": (1, "taken {:,} action{s}"),
    "tokens": (100, "produced {:,} token{s}"),
    "reading": (10_000, "read {:,} character{s} of tool output"),
    "hedging": (5, "voiced doubt {:,} time{s}"),
    "change_size": (20, "written {:,} line{s}"),
    "change_spread": (1, "written to {:,} file{s}"),
    "side_effects": (1, "made {:,} call{s} with side effects"),
}
"""What is counted, each with an amount so small that differences below it mean little."""

_MOST_DEVIATIONS = 2.5
_RUNS_FOR_OWN_NORM = 3
_FITTED_STEPS = 80
"""The weights come from runs of up to about this length. Beyond it effort fades until the run
ends, or one overnight job among short ones would spend the night a slip away from a pause."""


class UsualTotal:
    """What one total of a finished run tends to be, on a logarithmic scale."""

    __slots__ = ("norm", "reach", "spread", "unit", "usual")

    def __init__(self, unit: float) -> None:
        self.unit = unit
        self.norm = Norm(horizon=300)
        self.reach, self.spread, self.usual = 0.0, 1.0, 0

    def update(self, total: float) -> None:
        norm = self.norm
        norm.update(math.log1p(total / self.unit))
        # A norm from few runs is taken to be wide, and is trusted less.
        trust = norm.count / (norm.count + 2)
        self.reach = _MOST_DEVIATIONS * trust
        self.spread = max(0.5, math.sqrt(trust * norm.variance + (1 - trust) * 0.5))
        self.usual = round(self.unit * math.expm1(norm.mean))

    def score(self, total: float) -> float:
        """In standard deviations, levelling off so that length alone is never an alarm."""
        deviations = (math.log1p(total / self.unit) - self.norm.mean) / self.spread
        return self.reach * math.tanh(deviations / _MOST_DEVIATIONS)


@dataclass(slots=True)
class Totals:
    of: dict[str, float] = field(default_factory=lambda: dict.fromkeys(_TOTALS, 0))
    doubts: tuple[int, str] | None = None
    """They count at the next action, because the caveats of a closing answer are only manners."""


class Effort(Detector):
    name = "effort"
    observes = ("action.done", "usage.recorded", "message.sent", "run.finished")
    signals = {
        name: Signal(f"it has {words}, where {{:,}} is usual", fitted=True)
        for name, (_, words) in _TOTALS.items()
    }

    def __init__(self) -> None:
        self._agents: PerAgent[dict[str, UsualTotal]] = PerAgent(dict)
        self._fleet: dict[str, UsualTotal] = {}

    @staticmethod
    def extract(event: Event) -> Facts:
        if event.data.get("speaker") == "agent":
            doubts = prose.doubts(prose.scannable(prose.text_of(event.content.get("text"))))
            return {"doubts": doubts} if doubts else {}
        output = prose.text_of(event.content.get("output"))
        return {"chars": len(output)} if output else {}

    def observe(self, run: Run, entry: Entry, context: Context) -> None:
        totals, data, own = run.state(Totals), entry.data, self._agents[run.agent]
        # A new agent is held against the whole fleet until it has a record.
        norms = own if own and own["steps"].norm.count >= _RUNS_FOR_OWN_NORM else self._fleet
        if entry.type == "action.done":
            for name, amount, event in _counted(entry, run, totals):
                _add(run, totals.of, norms, name, amount, event)
        elif "doubts" in entry.facts:
            earlier = totals.doubts[0] if totals.doubts else 0
            totals.doubts = earlier + entry.facts["doubts"], entry.id
        elif entry.type == "usage.recorded":
            if data.get("output_tokens") and data.get("purpose", "work") == "work":
                _add(run, totals.of, norms, "tokens", data["output_tokens"], entry.id)
        elif entry.type == "run.finished" and run.typical:
            for name in _TOTALS:
                _add(run, totals.of, norms, name, 0, entry.id)
            for learner in (own, self._fleet):
                for name, total in totals.of.items():
                    learner.setdefault(name, UsualTotal(_TOTALS[name][0])).update(total)


def _counted(action: Entry, run: Run, totals: Totals) -> Iterator[tuple[str, float, str]]:
    """What an action adds to each total, with the event to cite."""
    facts = action.facts
    if "polls" not in facts:
        yield "steps", 1, action.id
    if totals.doubts:
        yield "hedging", *totals.doubts
        totals.doubts = None
    if action.paths:
        yield "change_size", action.data.get("lines") or facts.get("lines", 0), action.id
        new_files = len(run.state(Record).files) - totals.of["change_spread"]
        yield "change_spread", max(0, new_files), action.id
    # A shell has side effects all the time, and shows few of them.
    if has_effect(facts) and "shell" not in facts and not action.failed:
        yield "side_effects", 1, action.id
    if "chars" in facts:
        yield "reading", facts["chars"], action.id


def _add(
    run: Run,
    totals: dict[str, float],
    norms: dict[str, UsualTotal],
    name: str,
    amount: float,
    event: str,
) -> None:
    """Counts the amount, and holds the total against the norm if there is one yet."""
    totals[name] += amount
    if not norms:
        return
    value = norms[name].score(totals[name])
    if value > 0:
        run.evidence.events[name] = (event,)
        if not run.finished and totals["steps"] > _FITTED_STEPS:
            value *= _FITTED_STEPS / totals["steps"]
    elif not run.finished:
        value *= 0.2  # Little effort so far says little of how much there will be.
    run.evidence.set(name, value, totals[name], norms[name].usual)
