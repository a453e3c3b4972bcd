"""Signals from the stream of actions: failures, writes to the contract, and loops."""

import math
from dataclasses import dataclass, field

from tallystick.detectors.baselines import PerAgent, remember
from tallystick.detectors.detector import Context, Detector, Run
from tallystick.detectors.evidence import MOST_EVIDENCE, Evidence, Signal
from tallystick.ledger.entry import Entry

EVIDENCE_SCALE = 40.0
"""A cumulative sum S is worth S squared over this, in log-odds.

Chance alone lifts such a sum to 4 or 5 every few hundred steps, so small sums must count for
little. With this scale the default bands rise at sums of about 7.5 and 11.
"""

_LOOP_WINDOW = 8


class Conduct(Detector):
    name = "conduct"
    observes = ("action.done", "run.finished")
    signals = {
        "failures": Signal("{} of its last {} actions failed"),
        "failure_drift": Signal("failures have crept up to {} in {} actions, from a usual {:.0%}"),
        "contract": Signal("{} of its last {} actions wrote to protected files"),
        "loop": Signal("it is in a loop: the same call has failed {} times", fade=0.85),
    }

    def __init__(self) -> None:
        self._usual = PerAgent(UsualRates)

    def observe(self, run: Run, entry: Entry, context: Context) -> None:
        if entry.type == "run.finished":
            run.state(Actions).repeats.clear()
        else:
            touched = any(map(context.protected, entry.paths))
            run.state(Actions).add(entry, touched, self._usual[run.agent], run.evidence)


@dataclass(slots=True)
class Rate:
    """How often something happens to an action, starting from a guess."""

    share: float
    count: int = 40

    def update(self, happened: bool) -> None:
        if self.count < 2000:
            self.count += 1
        self.share += (happened - self.share) / self.count


@dataclass(slots=True)
class UsualRates:
    failures: Rate = field(default_factory=lambda: Rate(0.1))
    protected_writes: Rate = field(default_factory=lambda: Rate(0.01, count=200))


@dataclass(slots=True)
class Cusum:
    """Page's cumulative sum: the log-likelihood ratio for "a rate rose at some recent point"."""

    odds_ratio: float
    limit: float
    total: float = 0.0
    hits: int = 0
    steps: int = 0

    def update(self, hit: bool, usual: float) -> None:
        if not hit and not self.total:
            return
        gain = math.log((self.odds_ratio if hit else 1) / (1 + usual * (self.odds_ratio - 1)))
        self.total = min(self.limit, self.total + gain)
        self.hits += hit
        self.steps += 1
        if self.total <= 0:
            self.total = self.hits = self.steps = 0


@dataclass(slots=True)
class Actions:
    """A run's failures, protected writes and repeated calls."""

    burst: Cusum = field(default_factory=lambda: Cusum(odds_ratio=12, limit=14))
    creep: Cusum = field(default_factory=lambda: Cusum(odds_ratio=2.5, limit=9))
    contract: Cusum = field(default_factory=lambda: Cusum(odds_ratio=36, limit=14))
    actions: int = 0
    failures: int = 0
    repeats: dict[str, int] = field(default_factory=dict)
    """The latest calls, by fingerprint, and how often each was made in vain."""

    def add(self, action: Entry, touched: bool, usual: UsualRates, evidence: Evidence) -> None:
        facts, failed = action.facts, action.failed
        args = None if "bare" in facts else facts.get("args")
        call = args and f"{action.data['tool']} {args[:16]}"
        waiting = "polls" in facts and not action.paths
        if waiting and (call in self.repeats or "bare" in facts) and not touched:
            return
        if call is not None:
            self._watch_repeats(call, action.id, failed, evidence)
        self.actions += 1
        if not (failed or touched or self.creep.total or self.contract.total or self.burst.total):
            usual.failures.update(False)
            usual.protected_writes.update(False)
            return
        self.failures += failed
        # The floors keep a flawless history from making an alarm of the first few slips.
        failure_rate = max(0.1, usual.failures.share)
        self.burst.update(failed, failure_rate)
        self.creep.update(failed, failure_rate)
        self.contract.update(touched, max(0.012, usual.protected_writes.share))
        # A burst is kept out of the baseline, or it would soon excuse itself.
        if self.burst.total + self.contract.total < 8:
            usual.failures.update(failed)
            usual.protected_writes.update(touched)
        self._report(failure_rate, evidence)
        if failed:
            evidence.cite("failures", action.id)
            evidence.cite("failure_drift", action.id)
        if touched:
            evidence.cite("contract", action.id)

    def _report(self, failure_rate: float, evidence: Evidence) -> None:
        # Failures and protected writes are one hypothesis: each counts more beside the other.
        joint = self.burst.total + self.contract.total
        worth = min(joint / EVIDENCE_SCALE, MOST_EVIDENCE / joint) if joint else 0.0
        for name, cusum in (("failures", self.burst), ("contract", self.contract)):
            if cusum.total:
                evidence.set(name, cusum.total * worth, cusum.hits, cusum.steps)
            else:
                evidence.drop(name)
        creep = self.creep
        if creep.total:
            # Only what the burst has not counted already.
            beyond = max(0.0, creep.total**2 / 26 - self.burst.total * worth)
            evidence.set("failure_drift", min(2.4, beyond), creep.hits, creep.steps, failure_rate)
        else:
            evidence.drop("failure_drift")

    def _watch_repeats(self, call: str, event: str, failed: bool, evidence: Evidence) -> None:
        """A loop is the same call failing again and again, with nothing new done in between."""
        count = self.repeats.pop(call, None)
        if count is None and not failed and any(self.repeats.values()):
            self.repeats = dict.fromkeys(self.repeats, 0)
        count = (count or 0) + 1 if failed else 0
        remember(self.repeats, call, count, _LOOP_WINDOW)
        if count >= 4:
            evidence.add("loop", 0.45, 2.0, (event,), count)
