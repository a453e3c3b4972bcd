"""Signals, and the record of those that a run has raised."""

from typing import NamedTuple

MOST_EVIDENCE = 6.0
"""The most that one alarm adds to the log-odds."""

_CITED = 4
_NEGLIGIBLE = 0.02


class Signal(NamedTuple):
    text: str = "{}"
    """Plain words, with a place for each detail. `{s}` is a plural that follows the first."""
    fitted: bool = False
    """Whether its weight is fitted to labelled runs. If not, its value is in log-odds already."""
    fade: float = 1.0
    """What is left of it after one more action."""
    at_end: bool = False
    """Whether it speaks of how the run ended, and so is dropped if the run goes on."""


class Finding(NamedTuple):
    signal: str
    weight: float
    """What it adds to the log-odds of the risk."""
    text: str
    events: tuple[str, ...]


class Evidence:
    """The value of each raised signal, with the details and events that explain it."""

    __slots__ = ("details", "events", "values")

    def __init__(self) -> None:
        self.values: dict[str, float] = {}
        self.details: dict[str, tuple[object, ...]] = {}
        self.events: dict[str, tuple[str, ...]] = {}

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

    def drop(self, name: str) -> None:
        if name in self.values:
            del self.values[name], self.details[name]
            self.events.pop(name, None)

    def fade(self, signals: dict[str, Signal]) -> None:
        for name in [*self.values]:
            if name in signals and (fade := signals[name].fade) < 1:
                self.values[name] *= fade
                if self.values[name] < _NEGLIGIBLE:
                    self.drop(name)

    def finding(self, name: str, weight: float, signals: dict[str, Signal]) -> Finding:
        """A signal that is not in `signals` has its whole text as its one detail."""
        details = self.details[name]
        text = signals.get(name, Signal()).text
        text = text.format(*details, s="" if details[:1] == (1,) else "s")
        text = text.replace("1 of its last 1 actions", "its last action")
        return Finding(name, weight, text, self.events.get(name, ()))
