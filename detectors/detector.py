"""The protocol that every detector follows, and what a detector is handed."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, TypeVar

from tallystick.detectors.evidence import Evidence, Signal
from tallystick.detectors.settings import DetectorSettings
from tallystick.ledger.entry import Entry

Digest = Callable[[str], str]
Facts = dict[str, Any]
Learned = dict[str, Any]

_State = TypeVar("_State")
_GOING_ON = ("action.done", "action.proposed", "run.started")


class Event(NamedTuple):
    """An event at intake, the only place where its content can be read."""

    type: str
    data: dict[str, Any]
    content: dict[str, Any]
    facts: Facts
    """Those extracted so far."""
    digest: Digest


class Context(NamedTuple):
    """What the policy in force tells the detectors."""

    settings: DetectorSettings
    protected: Callable[[str], bool]


class Run:
    """A run as a detector sees it."""

    def __init__(self, agent: str) -> None:
        self.agent = agent
        self.evidence = Evidence()
        self.finished = False
        self.typical = True
        """False once it cannot stand for a whole run of its agent: a fork, or a second attempt."""
        self.canary = False
        """True for a copy of a known error, planted to test auditors."""
        self._states: dict[type, Any] = {}

    def state(self, kind: type[_State]) -> _State:
        """This run's instance of `kind`, made when first asked for.

        It is forgotten along with the evidence, unless its class has `lasting = True`.
        """
        if (state := self._states.get(kind)) is None:
            state = self._states[kind] = kind()
        return state

    def forget(self, kind: type) -> None:
        self._states.pop(kind, None)

    def advance(self, entry: Entry, signals: dict[str, Signal]) -> None:
        """Ages the evidence before detectors see the entry, or clears it if the run is resumed."""
        kind = entry.type
        if self.finished:
            self.typical = False
            if kind in _GOING_ON or kind == "run.finished":
                self.finished = False
                for name in [name for name, signal in signals.items() if signal.at_end]:
                    self.evidence.drop(name)
        if kind == "action.done":
            self.evidence.fade(signals)
        elif kind == "run.finished":
            self.finished = True
        elif kind == "run.forked":
            self.typical = False
        elif kind == "run.resumed" or (
            kind == "forks.resolved" and entry.data["outcome"] != "escalate"
        ):
            self.evidence, self.finished, self.typical = Evidence(), False, False
            self._states = {k: v for k, v in self._states.items() if getattr(k, "lasting", False)}


class Detector:
    """Extracts facts from events, observes entries, and gives signals. Every method is optional.

    A fleet has one instance, whose attributes are what it knows across runs. It must be
    deterministic and picklable, and read no clock: opening a ledger shows it the entries again.
    """

    name: ClassVar[str]
    version: ClassVar[str] = "1"
    """Recorded in the ledger. Raise it when the same entries would give other signals."""
    observes: ClassVar[tuple[str, ...]] = ()
    """The types of entry that `observe` is shown. A verdict is never among them."""
    signals: ClassVar[dict[str, Signal]] = {}

    @staticmethod
    def extract(event: Event) -> Facts:
        """Numbers, flags and digests for an entry of a type that it observes to keep."""
        return {}

    def observe(self, run: Run, entry: Entry, context: Context) -> None:
        """Scores the entry into `run.evidence`, and only then adds it to any baseline."""

    def judged(self, run: Run, wrong: bool, context: Context) -> None:
        """Takes the verdict on a finished run, which keeps the risk that it had."""

    def learn(self, run: Run, entry: Entry) -> Learned | None:
        """Does the costly work, such as River's, on an event or verdict that was just shown.

        It changes nothing. What it returns is recorded as JSON and handed to `recall`, so it runs
        only in the process that writes the event, and not when a ledger is opened.
        """
        return None

    def recall(self, run: Run, learned: Learned) -> None:
        """Applies what `learn` returned."""
