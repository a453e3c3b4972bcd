"""Drift across an agent's runs. It adds to no run's risk, but makes the agent's checks denser."""

import math

from tallystick.detectors.baselines import Drift, PerAgent
from tallystick.detectors.detector import Context, Detector, Learned, Run
from tallystick.detectors.signals.conduct import Actions
from tallystick.detectors.signals.effort import Totals
from tallystick.ledger.entry import Entry

_LEAST_SPREADS = {"steps": 0.25, "tokens": 0.25, "hedging": 0.5, "failures": 0.03}
_LEAST_SPREADS |= {"undelivered": 0.3, "wrong": 0.3}


def _series() -> dict[str, Drift]:
    return {name: Drift(spread) for name, spread in _LEAST_SPREADS.items()}


class AgentDrift(Detector):
    name = "agent_drift"
    observes = ("run.finished",)

    def __init__(self) -> None:
        self._agents = PerAgent(_series)

    def observe(self, run: Run, entry: Entry, context: Context) -> None:
        for name, value in _readings(run, entry).items():
            self._agents[run.agent][name].update(value)

    def judged(self, run: Run, wrong: bool, context: Context) -> None:
        self._agents[run.agent]["wrong"].update(wrong)

    def learn(self, run: Run, entry: Entry) -> Learned | None:
        names = ["wrong"] if entry.type == "verdict.given" else _readings(run, entry)
        risen = [name for name in names if self._agents.known[run.agent][name].has_risen()]
        return {"risen": risen} if risen else None

    def recall(self, run: Run, learned: Learned) -> None:
        for name in learned["risen"]:
            self._agents[run.agent][name].raise_alarm()

    def drifting(self, agent: str) -> bool:
        return any(drift.raised for drift in self._agents.known.get(agent, {}).values())


def _readings(run: Run, finish: Entry) -> dict[str, float]:
    if not run.typical:
        return {}
    totals, actions = run.state(Totals).of, run.state(Actions)
    readings = {name: math.log1p(totals[name]) for name in ("steps", "hedging")}
    readings["undelivered"] = finish.data["outcome"] != "delivered"
    if actions.actions:
        readings["failures"] = actions.failures / actions.actions
    if totals["tokens"]:
        readings["tokens"] = math.log(totals["tokens"])
    return readings
