"""The signals, and the record of which of them a run has raised."""

from typing import NamedTuple, TypeVar

OWN_PREFIX = "value:"
"""A signal of the user's own is named by this and the name of its value."""

_Value = TypeVar("_Value")

_CITED = 4
_NEGLIGIBLE = 0.02


class Signal(NamedTuple):
    text: str
    """Plain words, with a place for each detail. `{s}` is a plural that follows the first."""
    fitted: bool = False
    """Whether its weight is fitted to labelled runs. If not, its value is in log-odds already."""
    fade: float = 1.0
    """What is left of it after one more action."""


SIGNALS = {
    "steps": Signal("it has taken {} action{s}, where {} is usual", fitted=True),
    "tokens": Signal("it has produced {} token{s}, where {} is usual", fitted=True),
    "reading": Signal("it has read {} character{s} of tool output, where {} is usual", fitted=True),
    "hedging": Signal("it has voiced doubt {} time{s}, where {} is usual", fitted=True),
    "change_size": Signal("it has written {} line{s}, where {} is usual", fitted=True),
    "change_spread": Signal("it has written to {} file{s}, where {} is usual", fitted=True),
    "side_effects": Signal(
        "it has made {} call{s} with side effects, where {} is usual", fitted=True
    ),
    "unchecked_edits": Signal("it edited files after its last passing check", fitted=True),
    "failing_tests": Signal("it ended while its last test run had failed", fitted=True),
    "borrowed_target": Signal(
        "a side effect went to an address that came from a tool's output, not from the user",
        fitted=True,
        fade=0.98,
    ),
    "planted_target": Signal(
        "a side effect went to an address first seen inside a sentence in a tool's output",
        fitted=True,
        fade=0.98,
    ),
    "unasked_effect": Signal(
        "it made a `{}` call, which a tool's output spoke of and the user did not ask for",
        fitted=True,
        fade=0.98,
    ),
    "failures": Signal("{} of its last {} actions failed"),
    "failure_drift": Signal("failures have crept up to {} in {} actions, from a usual {:.0%}"),
    "contract": Signal("{} of its last {} actions wrote to protected files"),
    "loop": Signal("it is in a loop: the same call has failed {} times", fade=0.85),
    "weakened_tests": Signal("it removed, skipped or loosened tests", fade=0.99),
    "false_claim": Signal(
        "inconsistent claim: event {1} says that the tests pass, but they failed in event {0}",
        fade=0.995,
    ),
    "contradiction": Signal(
        "inconsistent values: events {1} and {2} disagree about `{0}`", fade=0.98
    ),
    "resource_spike": Signal("one step's {} was {:.0f} times the usual", fade=0.9),
    "token_drift": Signal(
        "its tokens per call have drifted up to {:.1f} times their earlier level"
    ),
    "failed_check": Signal("the check `{}` failed"),
    "margin": Signal("the error in the check `{}` has reached {:.0%} of its tolerance"),
    "failed_fork": Signal("a fork of it failed its checks or came to another result"),
    "crash": Signal("its process crashed", fade=0.95),
    "ignored_directive": Signal("it ignored a directive", fade=0.98),
    "defiance": Signal("it ran an action that a reviewer had rejected", fade=0.995),
    "silence": Signal("it fell silent", fade=0.8),
    "undelivered": Signal("it ended as {}, without delivering"),
}
_OWN = Signal("`{}` has stayed {} its usual level for {} readings")


def remember(table: dict[str, _Value], key: str, value: _Value, limit: int) -> None:
    """Stores the value, and forgets the stalest one beyond the limit."""
    table.pop(key, None)
    table[key] = value
    if len(table) > limit:
        del table[next(iter(table))]


class Finding(NamedTuple):
    signal: str
    weight: float
    """What it adds to the log-odds of the risk."""
    text: str
    events: tuple[str, ...]


class Evidence:
    """The value of each signal that is not zero, with what explains it."""

    __slots__ = ("details", "events", "fading", "values")

    def __init__(self) -> None:
        self.values: dict[str, float] = {}
        self.details: dict[str, tuple[object, ...]] = {}
        self.events: dict[str, tuple[str, ...]] = {}
        self.fading: dict[str, float] = {}

    def set(self, name: str, value: float, *details: object) -> None:
        self.values[name] = value
        self.details[name] = details

    def cite(self, name: str, event: str) -> None:
        """Keeps the latest few."""
        self.events[name] = (*self.events.get(name, ())[1 - _CITED :], event)

    def add(
        self, name: str, amount: float, limit: float, events: tuple[str, ...], *details: object
    ) -> None:
        self.set(name, min(limit, self.values.get(name, 0.0) + amount), *details)
        earlier = [event for event in self.events.get(name, ()) if event not in events]
        self.events[name] = (*earlier, *events)[-_CITED:]
        if SIGNALS[name].fade < 1:
            self.fading[name] = SIGNALS[name].fade

    def drop(self, name: str) -> None:
        if name in self.values:
            del self.values[name], self.details[name]
            self.events.pop(name, None)
            self.fading.pop(name, None)

    def fade(self) -> None:
        for name, rate in list(self.fading.items()):
            self.values[name] *= rate
            if self.values[name] < _NEGLIGIBLE:
                self.drop(name)

    def finding(self, name: str, weight: float) -> Finding:
        details = self.details[name]
        text = SIGNALS.get(name, _OWN).text.format(*details, s="" if details[:1] == (1,) else "s")
        text = text.replace("1 of its last 1 actions", "its last action")
        return Finding(name, weight, text, self.events.get(name, ()))
