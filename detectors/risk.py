"""Shows a fleet's entries to its detectors, and adds each run's signals up to one risk."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, cast

from tallystick.detectors.baselines import remember
from tallystick.detectors.detector import Context, Facts, Run
from tallystick.detectors.evidence import Finding
from tallystick.detectors.model import RiskModel, Weights
from tallystick.detectors.plugins import Plugin, installed, replace_signals
from tallystick.detectors.registry import DETECTORS, LEARNERS, OBSERVERS, SIGNALS
from tallystick.detectors.signals.agent_drift import AgentDrift
from tallystick.detectors.signals.precedents import Precedents
from tallystick.ledger.entry import Entry

_MAX_PROPOSALS = 8
_WORTH_TELLING = 0.05


class ScoredRun(Run):
    """All that the detectors keep of one run."""

    def __init__(self, agent: str, weights: Weights) -> None:
        super().__init__(agent)
        self.weights = weights
        self.risk = weights.risk({})
        self.shown: int | None = None
        """The `seq` of the last event that detectors were shown."""
        self.proposals: dict[str, Facts] = {}
        self.reporters: dict[str, None] = {}
        """The plug-ins whose recorded signals are in the evidence."""

    def findings(self) -> list[Finding]:
        """The signals that raise the risk, strongest first."""
        raised = [
            self.evidence.finding(name, added, SIGNALS)
            for name, value in self.evidence.values.items()
            if (added := value * self.weights.signals.get(name, 1.0)) >= _WORTH_TELLING
        ]
        return sorted(raised, key=lambda finding: -finding.weight)

    def reassurances(self) -> list[Finding]:
        """The precedent that lowers the risk, if there is one."""
        added = self.evidence.values.get("precedent", 0) * self.weights.signals.get("precedent", 1)
        return (
            [self.evidence.finding("precedent", added, SIGNALS)] if added < -_WORTH_TELLING else []
        )

    def with_proposal(self, entry: Entry) -> Entry:
        """Marks a result as `proposed`. If it has no arguments, it takes its proposal's facts."""
        data, facts = entry.data, entry.facts
        if entry.type == "action.proposed":
            reported = {name: data[name] for name in ("paths", "lines") if name in data}
            remember(self.proposals, data["action"], facts | reported, _MAX_PROPOSALS)
        elif entry.type == "run.finished":
            self.proposals.clear()
        elif entry.type == "action.done" and data.get("action") in self.proposals:
            proposed = self.proposals.pop(data["action"])
            if "bare" in facts:
                facts = {name: fact for name, fact in facts.items() if name != "bare"} | proposed
            return replace(entry, facts=facts | {"proposed": True})
        return entry


class FleetDetectors:
    """A fleet's detectors, with what they know across its runs."""

    def __init__(self) -> None:
        self._shipped = {detector.name: detector() for detector in DETECTORS}
        self._plugins = {name: Plugin(name, *found) for name, found in installed().items()}
        self._model = cast(RiskModel, self._shipped[RiskModel.name])
        self.precedents = cast(Precedents, self._shipped[Precedents.name])
        self.versions = {name: d.version for name, d in self._shipped.items()}
        """Those of the detectors that this process has."""
        self.versions |= {name: plugin.version for name, plugin in self._plugins.items()}
        self.recorded: dict[str, str] = {}
        """The versions that the ledger names at this point."""
        self._shown: Entry | None = None
        """The last event, as the detectors saw it."""

    def lacking(self, recorded: dict[str, str]) -> str:
        """In words, the recorded detectors that this process does not have at that version."""
        return ", ".join(
            f"{name} {version} (here: {self.versions.get(name, 'not installed')})"
            for name, version in recorded.items()
            if self.versions.get(name) != version
        )

    def open_run(self, agent: str) -> ScoredRun:
        return ScoredRun(agent, self._model.weights)

    def observe(self, run: ScoredRun, entry: Entry, context: Context) -> None:
        """Brings `run.risk` up to date."""
        entry = run.with_proposal(entry)
        if entry.cause is None:
            run.shown, self._shown = entry.seq, entry
        run.advance(entry, SIGNALS)
        for name in OBSERVERS.get(entry.type, ()):
            self._shipped[name].observe(run, entry, context)
        for plugin in self._plugins.values():
            plugin.observe(run, entry, context)
        for name in run.reporters:
            if name not in self.recorded:
                replace_signals(run, name, {})
        run.weights = self._model.weights
        run.risk = run.weights.risk(run.evidence.values)

    def opined(self, run: ScoredRun, opinion: Entry, context: Context) -> None:
        """Takes an opinion. It is no step of the run, so it ages nothing and swaps no weights."""
        run.shown, self._shown = opinion.seq, opinion
        for name in OBSERVERS[opinion.type]:
            self._shipped[name].observe(run, opinion, context)
        for plugin in self._plugins.values():
            if opinion.type in plugin.detector.observes:
                plugin.observe(run, opinion, context)
        run.risk = run.weights.risk(run.evidence.values)

    def judged(self, run: ScoredRun, verdict: Entry, context: Context) -> None:
        """Takes a verdict on a finished run. That run keeps its risk; later runs gain."""
        run.shown, self._shown = verdict.seq, verdict
        for detector in self._shipped.values():
            detector.judged(run, verdict.data["wrong"], context)
        for plugin in self._plugins.values():
            plugin.judged(run, verdict.data["wrong"], context)

    def learn(self, run: ScoredRun, seq: int) -> Iterator[tuple[str, str, Any]]:
        """What detectors have to record after the event at `seq`: name, field and value."""
        if (event := self._shown) is None or run.shown != seq:
            return
        for name in (
            self._shipped if event.type == "verdict.given" else LEARNERS.get(event.type, ())
        ):
            if learned := self._shipped[name].learn(run, event):
                yield name, "learned", learned
        for name, plugin in self._plugins.items():
            if self.recorded.get(name) == plugin.version:
                yield from ((name, *report) for report in plugin.reports(run, event))

    def recall(self, run: ScoredRun, entry: Entry) -> None:
        """Applies a `detector.reported` entry. What another version learned is passed over."""
        data, name = entry.data, entry.data["detector"]
        if "signals" in data:
            run.reporters[name] = None
            replace_signals(run, name, data["signals"])
        elif self.versions.get(name) == data["version"]:
            if name in self._plugins:
                self._plugins[name].recall(run, data)
            else:
                self._shipped[name].recall(run, data["learned"])
        run.risk = run.weights.risk(run.evidence.values)

    def drifting(self, agent: str) -> bool:
        """Whether the agent's runs have been getting worse."""
        return cast(AgentDrift, self._shipped[AgentDrift.name]).drifting(agent)
