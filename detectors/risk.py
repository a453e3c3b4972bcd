"""Routes a run's entries to its signals, and combines them into one risk between 0 and 1.

Everything here is deterministic and picklable, and reads no clock.
"""

import math
from collections.abc import Callable
from typing import Any

from tallystick.detectors.evidence import Evidence, Finding, remember
from tallystick.detectors.model import RiskModel, Weights, shipped_weights
from tallystick.detectors.settings import DetectorSettings
from tallystick.detectors.signals.baselines import Baseline, Drift, Norm, UsualTotal
from tallystick.detectors.signals.checks import Checks
from tallystick.detectors.signals.claims import Claims
from tallystick.detectors.signals.conduct import Action, Conduct
from tallystick.detectors.signals.own import Shift
from tallystick.detectors.signals.provenance import Provenance
from tallystick.detectors.signals.resources import TOTALS, Effort, watch_spikes, watch_tokens
from tallystick.ledger.entry import Entry, has_failed, written_paths

_MAX_AGENTS = 2000
_MAX_PROPOSALS = 8
_RUNS_FOR_OWN_NORM = 3
_WORTH_TELLING = 0.05


class RunDetectors:
    """All that the detectors keep of one run."""

    def __init__(self, agent: str, weights: Weights) -> None:
        self.agent = agent
        self.weights = weights
        self.risk = weights.risk({})
        self.typical = True
        """False once its totals cannot stand for a whole run of its agent."""
        self.provenance = Provenance()
        self.proposals: dict[str, dict[str, Any]] = {}
        self.start_afresh()

    def start_afresh(self) -> None:
        self.evidence = Evidence()
        self.conduct = Conduct()
        self.claims = Claims()
        self.checks = Checks()
        self.effort = Effort()
        self.doubts: tuple[int, str] | None = None
        """They count at the next action: the caveats of a closing answer are manners."""
        self.token_drift: Drift | None = None
        self.shifts: dict[str, Shift] = {}

    def findings(self) -> list[Finding]:
        """The signals that raise the risk, strongest first."""
        weights = self.weights.signals
        raised = [
            self.evidence.finding(name, added)
            for name, value in self.evidence.values.items()
            if (added := value * weights.get(name, 1.0)) >= _WORTH_TELLING
        ]
        return sorted(raised, key=lambda finding: -finding.weight)


class FleetDetectors:
    """What is learned across the runs of a fleet."""

    def __init__(self) -> None:
        self._model = RiskModel(shipped_weights())
        self._baselines: dict[str, Baseline] = {}
        self._effort: dict[str, UsualTotal] = {}

    def open_run(self, agent: str) -> RunDetectors:
        return RunDetectors(agent, self._model.weights)

    def observe(
        self,
        run: RunDetectors,
        entry: Entry,
        settings: DetectorSettings,
        protected: Callable[[str], bool],
    ) -> None:
        """Brings `run.risk` up to date. Each signal scores the entry before it learns from it."""
        kind = entry.type
        if run.effort.complete and kind in ("action.done", "action.proposed", "run.started"):
            _reopen(run)
        if kind == "action.done":
            self._act(run, entry, protected)
        elif kind == "value.observed":
            self._measure(run, entry, settings)
        elif kind == "usage.recorded":
            self._spend(run, entry)
        elif kind == "message.sent":
            self._hear(run, entry)
        elif kind == "action.proposed":
            _propose(run, entry)
        elif kind == "run.finished":
            self._finish(run, entry)
        else:
            _note(run, entry)
        run.weights = self._model.weights
        run.risk = run.weights.risk(run.evidence.values)

    def learn(self, run: RunDetectors, wrong: bool, settings: DetectorSettings) -> None:
        """Takes a verdict. The run keeps the risk that it had; later runs gain."""
        self._baseline(run.agent).follow("wrong", wrong, 0.3)
        if settings.learn:
            self._model.learn(run.evidence.values, wrong)

    def drifting(self, agent: str) -> bool:
        """Whether the agent's runs have been getting worse."""
        usual = self._baselines.get(agent)
        return usual is not None and any(trend.raised for trend in usual.trends.values())

    def _baseline(self, agent: str) -> Baseline:
        usual = self._baselines.get(agent)
        if usual is None:
            usual = Baseline()
            remember(self._baselines, agent, usual, _MAX_AGENTS)
        return usual

    def _norms(self, usual: Baseline) -> dict[str, UsualTotal]:
        """A new agent is held against the whole fleet until it has a record."""
        own = usual.effort
        return own if own and own["steps"].norm.count >= _RUNS_FOR_OWN_NORM else self._effort

    def _act(self, run: RunDetectors, entry: Entry, protected: Callable[[str], bool]) -> None:
        data, facts, evidence, event = entry.data, entry.facts, run.evidence, entry.id
        proposed = run.proposals.pop(data.get("action", ""), None) if run.proposals else None
        if proposed is not None and "bare" in facts:
            facts = facts | proposed
            if "bare" not in proposed:
                del facts["bare"]
        paths = written_paths(data, facts)
        action = Action(event, data["tool"], facts, paths, has_failed(data, facts))
        usual = self._baseline(run.agent)
        norms = self._norms(usual)
        if evidence.fading:
            evidence.fade()
        run.conduct.act(action, bool(paths) and any(map(protected, paths)), usual, evidence)
        files = len(run.claims.files)
        run.claims.act(action, evidence)
        if "polls" not in facts:
            run.effort.add("steps", 1, event, norms, evidence)
        if run.doubts:
            run.effort.add("hedging", *run.doubts, norms, evidence)
            run.doubts = None
        if paths:
            lines = data.get("lines") or facts.get("lines", 0)
            run.effort.add("change_size", lines, event, norms, evidence)
            run.effort.add("change_spread", len(run.claims.files) - files, event, norms, evidence)
        if _has_effect(facts) and not action.failed:
            if "shell" not in facts:  # A shell has them all the time, and shows few.
                run.effort.add("side_effects", 1, event, norms, evidence)
            if proposed is None:
                run.provenance.act(event, facts, evidence)
        if "chars" in facts:
            run.effort.add("reading", facts["chars"], event, norms, evidence)
            run.provenance.read(event, facts)
        if "polls" not in facts and ("seconds" in data or "nano_usd" in data):
            watch_spikes(entry, usual.resources, evidence)

    def _spend(self, run: RunDetectors, entry: Entry) -> None:
        data = entry.data
        if data.get("purpose", "work") != "work":
            return
        usual = self._baseline(run.agent)
        tokens = data.get("output_tokens")
        if tokens:
            run.effort.add("tokens", tokens, entry.id, self._norms(usual), run.evidence)
        if data.get("calls", 1) != 1:
            return
        watch_spikes(entry, usual.resources, run.evidence)
        if tokens:
            run.token_drift = run.token_drift or Drift(least_spread=0.25)
            watch_tokens(entry.id, tokens, run.token_drift, run.evidence)

    def _hear(self, run: RunDetectors, entry: Entry) -> None:
        facts = entry.facts
        if entry.data["speaker"] == "user":
            run.provenance.instruct(facts)
        elif "given" in facts:
            # A system prompt speaks of every kind of action, but its addresses are trusted.
            run.provenance.trust(facts["given"])
        if "doubts" in facts:
            run.doubts = (run.doubts[0] if run.doubts else 0) + facts["doubts"], entry.id
        if "tests_pass" in facts:
            run.claims.claim_success(entry.id, run.evidence)

    def _measure(self, run: RunDetectors, entry: Entry, settings: DetectorSettings) -> None:
        name = entry.data["name"]
        spec = settings.signals.get(name)
        if spec is None:
            run.claims.state(entry, run.evidence)
            return
        value = entry.facts.get("number", entry.facts.get("truth"))
        if value is None:
            return
        norms = self._baseline(run.agent).values
        if name not in norms:
            norms[name] = Norm(horizon=5000)
        if name not in run.shifts:
            run.shifts[name] = Shift()
        run.shifts[name].observe(entry.id, name, value, spec, norms[name], run.evidence)

    def _finish(self, run: RunDetectors, entry: Entry) -> None:
        evidence, outcome = run.evidence, entry.data["outcome"]
        if "tests_pass" in entry.facts:
            run.claims.claim_success(entry.id, evidence)
        run.claims.finish(entry.id, evidence)
        evidence.drop("undelivered")
        if outcome != "delivered":
            evidence.add("undelivered", 2.0, 2.0, (entry.id,), outcome)
        usual = self._baseline(run.agent)
        run.effort.complete = True
        if run.typical:
            for name in TOTALS:
                run.effort.add(name, 0, entry.id, self._norms(usual), evidence)
            self._teach(run, usual, delivered=outcome == "delivered")
        run.typical = False
        run.token_drift = None
        run.proposals.clear()
        run.conduct.repeats.clear()
        run.provenance.finish()

    def _teach(self, run: RunDetectors, usual: Baseline, *, delivered: bool) -> None:
        remember(self._baselines, run.agent, usual, _MAX_AGENTS)
        run.effort.teach(usual.effort)
        run.effort.teach(self._effort)
        totals, conduct = run.effort.totals, run.conduct
        usual.follow("undelivered", not delivered, 0.3)
        usual.follow("steps", math.log1p(totals["steps"]), 0.25)
        usual.follow("hedging", math.log1p(totals["hedging"]), 0.5)
        if conduct.actions:
            usual.follow("failures", conduct.failures / conduct.actions, 0.03)
        if totals["tokens"]:
            usual.follow("tokens", math.log(totals["tokens"]), 0.25)


def _has_effect(facts: dict[str, Any]) -> bool:
    """The policy's word on a tool comes before a guess from its name."""
    effect = facts.get("effect")
    return effect == "irreversible" or (effect != "low" and "does" in facts)


def _propose(run: RunDetectors, entry: Entry) -> None:
    """A side effect is judged before it happens, so that the gate can still hold it."""
    facts = entry.facts
    if _has_effect(facts):
        run.provenance.act(entry.id, facts, run.evidence)
    reported = {name: entry.data[name] for name in ("paths", "lines") if name in entry.data}
    remember(run.proposals, entry.data["action"], facts | reported, _MAX_PROPOSALS)


def _reopen(run: RunDetectors) -> None:
    run.effort.complete = False
    for name in ("undelivered", "failing_tests", "unchecked_edits"):
        run.evidence.drop(name)


def _note(run: RunDetectors, entry: Entry) -> None:
    """The rarer entries."""
    kind, data, evidence, cited = entry.type, entry.data, run.evidence, (entry.id,)
    if kind == "run.started":
        run.provenance.instruct(entry.facts)
    elif kind == "claim.made":
        run.claims.state(entry, evidence)
    elif kind == "check.done":
        run.checks.observe(entry, evidence)
        if not data["passed"] or not run.checks.failing:
            run.claims.tested(entry.id, data["passed"], evidence)
    elif kind == "run.forked":
        run.typical = False
    elif kind == "fork.finished":
        if not data["passed"] or data.get("matches_parent") is False:
            evidence.add("failed_fork", 1.5, 3.0, cited)
    elif kind == "job.crashed":
        evidence.add("crash", 0.8, 2.4, cited)
    elif kind == "gate.bypassed":
        if data["rejected"]:
            evidence.add("defiance", 4.0, 6.0, (entry.cause or entry.id,))
    elif kind == "run.silent":
        evidence.add("silence", 2.0, 2.0, cited)
    elif kind == "directive.ignored":
        if data["obeyed_before"]:
            evidence.add("ignored_directive", 2.0, 4.0, cited)
    elif kind == "run.resumed" or (kind == "forks.resolved" and data["outcome"] != "escalate"):
        run.typical = False
        run.start_afresh()
