"""Combines a run's signals into one risk between 0 and 1."""

import math
from collections.abc import Callable
from typing import NamedTuple

from tallystick.detectors._settings import DetectorSettings
from tallystick.ledger._entry import Entry


class Finding(NamedTuple):
    signal: str
    weight: float
    text: str
    events: tuple[str, ...]


class RunDetectors:
    def __init__(self, agent: str) -> None:
        self.agent = agent
        self.risk = 0.08
        self.evidence: dict[str, float] = {}
        self.events: dict[str, tuple[str, ...]] = {}

    def findings(self) -> list[Finding]:
        return [
            Finding(name, weight, f"{name} keep coming", self.events[name])
            for name, weight in sorted(self.evidence.items(), key=lambda item: -item[1])
            if weight > 0
        ]

    def add(self, name: str, amount: float, event: str) -> None:
        self.evidence[name] = min(6.0, max(0.0, self.evidence.get(name, 0.0) + amount))
        if amount > 0:
            self.events[name] = (*self.events.get(name, ())[-3:], event)


class FleetDetectors:
    def open_run(self, agent: str) -> RunDetectors:
        return RunDetectors(agent)

    def observe(
        self,
        run: RunDetectors,
        entry: Entry,
        settings: DetectorSettings,
        protected: Callable[[str], bool],
    ) -> None:
        data = entry.data
        if entry.type == "action.done":
            failed = data.get("ok") is False or bool(data.get("exit_code"))
            run.add("failures", 0.4 if failed else -0.25, entry.id)
            touched = any(map(protected, data.get("paths") or entry.facts.get("paths", ())))
            run.add("protected writes", 1.0 if touched else -0.1, entry.id)
        elif entry.type == "check.done":
            run.add("failed checks", -2.0 if data["passed"] else 4.0, entry.id)
        elif entry.type == "value.observed" and data["name"] in settings.signals:
            run.add(data["name"], entry.facts.get("number", 0.0) - 0.5, entry.id)
        elif entry.type == "run.resumed" or (
            entry.type == "forks.resolved" and data["outcome"] != "escalate"
        ):
            run.evidence.clear()
        run.risk = 1 / (1 + math.exp(2.4 - sum(run.evidence.values())))

    def learn(
        self, run: RunDetectors, wrong: bool, weight: float, settings: DetectorSettings
    ) -> None:
        pass

    def drifting(self, agent: str) -> bool:
        return False
