"""Users' own detectors, found by entry point and kept apart from the governor's state.

A plug-in scores a run of its own, and its signals count only once they are recorded. So every
process reaches the same state from the ledger, whether or not it has the plug-in.
"""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from functools import cache
from importlib.metadata import entry_points
from typing import Any

import orjson

from tallystick.detectors.detector import Context, Detector, Event, Facts, Learned, Run
from tallystick.detectors.evidence import MOST_EVIDENCE
from tallystick.detectors.registry import DETECTORS
from tallystick.ledger.entry import Entry

GROUP = "tallystick.detectors"
_WORTH_RECORDING = 0.1


@contextmanager
def _warning(what: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        warnings.warn(f"{what}: {error!r}", RuntimeWarning, stacklevel=3)


@cache
def installed() -> dict[str, tuple[type[Detector], str]]:
    """Each plug-in's class and its package's version, by the name of its entry point."""
    found: dict[str, tuple[type[Detector], str]] = {}
    for point in sorted(entry_points(group=GROUP), key=lambda point: (point.name, point.value)):
        with _warning(f"the detector {point.name} ({point.value}) is left out"):
            if point.name in (*found, *(detector.name for detector in DETECTORS)):
                raise ValueError("another detector has that name")
            if not isinstance((kind := point.load())(), Detector):
                raise TypeError("it is not a tallystick.detectors.Detector")
            if not isinstance(kind.observes, tuple | list | set):
                raise TypeError("`observes` is not a tuple of types of entry")
            found[point.name] = kind, point.dist.version if point.dist else kind.version
    return found


def plugin_facts(event: Event) -> Facts:
    """Each plug-in's facts, as `name.fact`. Text is refused, since facts outlast redaction."""
    facts: Facts = {}
    digests = set()

    def digest(text: str) -> str:
        digests.add(made := event.digest(text))
        return made

    for name, (kind, _) in installed().items():
        if event.type in kind.observes and kind.extract is not Detector.extract:
            with _warning(f"the detector {name} failed to extract facts"):
                copy = deepcopy(event._replace(digest=digest))
                for fact, value in kind.extract(copy).items():
                    as_it_is = isinstance(value, bool) or value in digests
                    if not (as_it_is or math.isfinite(value)):
                        raise ValueError(f"{fact} is {value}")
                    facts[f"{name}.{fact}"] = value if as_it_is else float(value)
    return facts


def replace_signals(run: Run, plugin: str, signals: dict[str, Any]) -> None:
    for name in [name for name in run.evidence.values if name.startswith(f"{plugin}.")]:
        run.evidence.drop(name)
    for name, found in signals.items():
        run.evidence.add(name, found["value"], MOST_EVIDENCE, tuple(found["events"]), found["text"])


class _OwnRun(Run):
    error: tuple[str, str] | None = None
    """The type and message of the first one."""
    error_recorded = False


class _OwnRuns(dict[str, _OwnRun]):
    lasting = True


class Plugin:
    """Runs a user's detector. Whatever that raises, the event is still recorded and governed."""

    def __init__(self, name: str, kind: type[Detector], version: str) -> None:
        self.name, self.detector, self.version = name, kind(), version

    @contextmanager
    def _own(self, run: Run) -> Iterator[_OwnRun]:
        own = run.state(_OwnRuns).setdefault(self.name, _OwnRun(run.agent))
        try:
            yield own
        except (Exception, SystemExit) as error:
            own.error = own.error or (type(error).__name__, str(error))

    def observe(self, run: Run, entry: Entry, context: Context) -> None:
        with self._own(run) as own:
            own.advance(entry, self.detector.signals)
            if entry.type in self.detector.observes:
                self.detector.observe(own, Entry.decode(entry.encode()), context)

    def judged(self, run: Run, wrong: bool, context: Context) -> None:
        with self._own(run) as own:
            self.detector.judged(own, wrong, context)

    def reports(self, run: Run, event: Entry) -> Iterator[tuple[str, Any]]:
        """What it learned, its signals if they have moved, and its first error in the run."""
        judged = event.type == "verdict.given"
        learned = signals = None
        with self._own(run) as own:
            if judged or event.type in self.detector.observes:
                found = self.detector.learn(own, Entry.decode(event.encode()))
                learned = dict(orjson.loads(orjson.dumps(found or {})))
        if learned:
            yield "learned", learned
        with self._own(run) as own:
            signals = None if judged else self._moved(own, run)
        if signals is not None:
            yield "signals", signals
        if own.error and not own.error_recorded:
            failed = f"the detector {self.name} failed in run {event.run}: {': '.join(own.error)}"
            warnings.warn(failed, RuntimeWarning, stacklevel=2)
            yield "error", own.error[0]

    def _moved(self, own: Run, run: Run) -> Learned | None:
        signals: Learned = {}
        for name, value in own.evidence.values.items():
            if not math.isfinite(value):
                raise ValueError(f"the signal {name} is {value}")
            if abs(value := max(-MOST_EVIDENCE, min(MOST_EVIDENCE, value))) >= _WORTH_RECORDING:
                _, _, text, events = own.evidence.finding(name, value, self.detector.signals)
                cited = [*map(str, events)]
                found = {"value": round(float(value), 3), "text": text[:300], "events": cited}
                signals[f"{self.name}.{name}"] = found
        recorded = {n: v for n, v in run.evidence.values.items() if n.startswith(f"{self.name}.")}
        same = signals.keys() == recorded.keys() and all(
            abs(signals[name]["value"] - value) < _WORTH_RECORDING
            for name, value in recorded.items()
        )
        return None if same else orjson.loads(orjson.dumps(signals))

    def recall(self, run: Run, report: dict[str, Any]) -> None:
        with self._own(run) as own:
            if "error" in report:
                own.error_recorded = True
            else:
                self.detector.recall(own, deepcopy(report["learned"]))
