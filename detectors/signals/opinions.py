"""The weight of each judge, learned from verdicts, and the signal that judges give a live run.

A finished run is not scored again. `queries/sql/staging/opinion_shifts.sql` adds its opinions to
its last score, at the weights that are recorded here.
"""

import math
from dataclasses import dataclass, field
from statistics import fmean, pstdev
from typing import ClassVar, NamedTuple

from tallystick.detectors.baselines import remember
from tallystick.detectors.detector import Context, Detector, Learned, Run
from tallystick.detectors.evidence import Signal
from tallystick.detectors.model import shipped_weights
from tallystick.ledger.entry import Entry

_MAX_JUDGES_OF_A_RUN = 16
_MAX_EXAMPLES = 1000
_FEWEST_EXAMPLES = 20
_FEWEST_PER_ROUND = 5
_STANDARD_ERRORS = 1.5
"""Taken off each weight, which leaves none to a judge whose record could be luck."""
_SWEEPS = 25
_MOST_LIVE = 1.6
"""Enough for the medium band, and too little to pause a run of which nothing else is known."""


class Example(NamedTuple):
    log_odds: float
    """What the run's other signals said."""
    scores: dict[str, float]
    wrong: bool


@dataclass(slots=True)
class Heard:
    """A run's latest score from each judge, and its verdict. They may come in either order."""

    lasting: ClassVar[bool] = True

    scores: dict[str, float] = field(default_factory=dict)
    wrong: bool | None = None
    example: int | None = None


class Opinions(Detector):
    name = "opinions"
    observes = ("opinion.given", "run.finished")
    signals = {"opinion": Signal("the judge `{}` doubts the work so far")}

    def __init__(self) -> None:
        self._weights: dict[str, tuple[float, float]] = {}
        """For each judge, the log-odds for a unit of score, and the score that adds nothing."""
        self._examples: dict[int, Example] = {}
        self._numbered = 0
        self._unfitted = 0

    def observe(self, run: Run, entry: Entry, context: Context) -> None:
        if entry.type == "run.finished":
            run.evidence.drop("opinion")  # So no draw for audit depends on a judge's score.
            return
        heard, judge = run.state(Heard), entry.data["judge"]
        remember(heard.scores, judge, entry.data["score"], _MAX_JUDGES_OF_A_RUN)
        self._keep_example(run, heard, context)
        if run.finished:
            return
        known = [(*self._weights[j], s) for j, s in heard.scores.items() if j in self._weights]
        doubt = min(_MOST_LIVE, sum(weight * (score - centre) for weight, centre, score in known))
        # It only rises: a good opinion must not take a run out of its band.
        if doubt > run.evidence.values.get("opinion", 0):
            run.evidence.set("opinion", doubt, judge)
            run.evidence.cite("opinion", entry.id)

    def judged(self, run: Run, wrong: bool, context: Context) -> None:
        heard = run.state(Heard)
        heard.wrong = wrong
        self._keep_example(run, heard, context)

    def _keep_example(self, run: Run, heard: Heard, context: Context) -> None:
        if heard.wrong is None or not heard.scores or not context.settings.learn:
            return
        if heard.example is None:
            heard.example = self._numbered = self._numbered + 1
        log_odds = shipped_weights().log_odds(run.evidence.values)
        self._examples[heard.example] = Example(log_odds, dict(heard.scores), heard.wrong)
        if len(self._examples) > _MAX_EXAMPLES:
            del self._examples[next(iter(self._examples))]
        self._unfitted += 1

    def learn(self, run: Run, entry: Entry) -> Learned | None:
        examples = len(self._examples)
        if examples < _FEWEST_EXAMPLES or self._unfitted < max(_FEWEST_PER_ROUND, examples // 10):
            return None
        return {
            "judges": [
                {"judge": judge, "weight": round(weight, 6), "centre": round(centre, 6)}
                for judge, (weight, centre) in _fit(list(self._examples.values())).items()
            ]
        }

    def recall(self, run: Run, learned: Learned) -> None:
        self._unfitted = 0
        self._weights = {row["judge"]: (row["weight"], row["centre"]) for row in learned["judges"]}


def _fit(examples: list[Example]) -> dict[str, tuple[float, float]]:
    """A non-negative lasso logistic regression, by coordinate descent, on top of the other signals.

    The judges are fitted together, so that two who say the same thing are not counted twice. A
    free intercept takes up the base rate, and with it any excess of errors among the verdicts.
    """
    scores: dict[str, dict[int, float]] = {}
    for row, example in enumerate(examples):
        for judge, score in example.scores.items():
            scores.setdefault(judge, {})[row] = score
    scales = {
        judge: (fmean(given.values()), spread)
        for judge, given in scores.items()
        if len(given) >= _FEWEST_EXAMPLES and (spread := pstdev(given.values())) > 1e-6
    }
    columns: dict[str | None, dict[int, float]] = {None: dict.fromkeys(range(len(examples)), 1.0)}
    for judge, (centre, spread) in scales.items():
        columns[judge] = {row: (score - centre) / spread for row, score in scores[judge].items()}
    slopes = dict.fromkeys(columns, 0.0)
    log_odds = [example.log_odds for example in examples]
    for _ in range(_SWEEPS):
        moved = 0.0
        for name, column in columns.items():
            gradient, information = 0.0, 1e-9
            for row, value in column.items():
                risk = 0.5 + 0.5 * math.tanh(log_odds[row] / 2)
                gradient += (examples[row].wrong - risk) * value
                information += risk * (1 - risk) * value * value
            if name is not None:
                gradient -= _STANDARD_ERRORS * math.sqrt(max(information, 1.0))
            step = max(-1.0, min(1.0, gradient / information))
            if name is not None:
                step = max(step, -slopes[name])
            slopes[name] += step
            for row, value in column.items():
                log_odds[row] += step * value
            moved = max(moved, abs(step))
        if moved < 0.005:
            break
    return {judge: (slopes[judge] / spread, centre) for judge, (centre, spread) in scales.items()}
