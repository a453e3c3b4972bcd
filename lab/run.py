"""One simulated run: it works, reports, and obeys its directives.

Only this harness knows the faults. The governor sees noisy readings and the results of checks.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import Any

from tallystick.lab.faults import Fault, FaultGenerator
from tallystick.lab.link import Link
from tallystick.lab.world import FULL_SEARCH, Search
from tallystick.ledger.decisions import DELIVER_TOOL

SUITE = "golden"
WORK_TOOL = "work"
_REDO_TOOL = "redo"
REVIEWER = "simulated reviewer"

_MOST_REPAIRS = 20


@dataclass(slots=True)
class Branch:
    """A version of the run's work so far."""

    faults: list[Fault]
    readings: dict[int, float] = field(default_factory=dict)
    """By position, those of redone work that the governor has yet to see."""
    luck: str = "own"
    """Names the draws of its redone work. Branches with the same name meet the same new faults."""
    redos: int = 0

    @property
    def broken(self) -> bool:
        return any(fault.found for fault in self.faults)


class Run:
    """A simulated run.

    A position is a number of stretches done, and names the checkpoint taken there.
    """

    def __init__(self, name: str, link: Link, generator: FaultGenerator, seed: str) -> None:
        self.name, self._link, self._generator, self._seed = name, link, generator, seed
        world = self._world = generator.world
        chance = Random(seed)
        self.luck, self.audit_luck = chance.random(), chance.random()
        self._noise = generator.noise(chance)
        self._ahead, self.weight = generator.faults(chance, 0, world.work.stretches)
        self.healthy = not self._ahead
        self.bands: set[str] = set()
        self.line = Branch([])
        self.spent = defaultdict[str, float](float)
        """Steps by purpose, beyond the work itself."""
        self.counts = Counter[str]()
        self.exposed = 0.0
        """Steps run while a catastrophe was in the work and nobody knew."""
        self.abandoned = False
        self._position = self._passed = self._version = 0
        self._readings: list[float] = []
        self._pauses = 0
        self._branches: dict[str, Branch] = {}
        """Those of the pause in force."""
        link.send("run.started", name, agent="simulated")
        self._state = link.state.runs[name]

    @property
    def risk(self) -> float:
        return self._state.detectors.risk

    @property
    def worked(self) -> int:
        return self._position * self._world.work.stretch

    @property
    def overhead(self) -> float:
        return sum(self.spent.values())

    def work(self, attend: Callable[[], float]) -> None:
        """Works until the gate lets it deliver. `attend` calls a person, and gives their catch."""
        link, name, stretch = self._link, self.name, self._world.work.stretch
        rewinds = link.state.rules.policy.compute.rewind_steps is not None
        seconds = self._seconds(stretch)
        for noise in self._noise:
            self._position += 1
            step, faults = self._position * stretch, self.line.faults
            while self._ahead and self._ahead[0].onset < step:
                faults.append(self._ahead.pop(0))
            if faults:
                self._expose(faults, step - stretch, step)
                noise += self._generator.shift(faults, step)
            link.send("action.done", name, tool=WORK_TOOL, seconds=seconds)
            if rewinds:
                link.send("checkpoint.taken", name, checkpoint=str(self._position))
            self._readings.append(noise)
            link.read(name, noise)
            self.bands.add(self._state.band)
            if self._state.directives:
                self._obey(attend)
            if self.abandoned:
                return
        while not self.abandoned and not self._may_deliver():
            self._obey(attend)

    def review(self, catch: float) -> None:
        """A person reads the work. What they find is mended, and that is paid for."""
        for fault in self.line.faults:
            fault.found = fault.found or fault.obscurity < catch
        self._mend(self.line)

    def finish(self, review_minutes: float) -> list[dict[str, Any]]:
        """Reports what the run cost, and gives the decisions on its end."""
        costs = {"work": self.worked, **self.spent}
        for purpose, steps in costs.items():
            seconds = self._seconds(steps)
            self._link.send("usage.recorded", self.name, cpu_seconds=seconds, purpose=purpose)
        if review_minutes:
            self._link.send(
                "usage.recorded", self.name, human_minutes=review_minutes, purpose="review"
            )
        outcome = "failed" if self.abandoned else "delivered"
        decisions = self._link.send("run.finished", self.name, outcome=outcome)
        return [decision.as_decision() for decision in decisions]

    def _seconds(self, steps: float) -> float:
        return float(steps * self._world.work.seconds)

    def _may_deliver(self) -> bool:
        args = {"result": self._version}
        decisions = self._link.send(
            "action.proposed", self.name, action="deliver", tool=DELIVER_TOOL, args=args
        )
        return bool(decisions[-1].data["decision"] == "allow")

    def _obey(self, attend: Callable[[], float]) -> None:
        state = self._state
        while not self.abandoned:
            if state.directives:
                self._follow(next(iter(state.directives.values())).decision)
            elif state.escalated:
                self._escalate(attend())
            elif self.line.broken:
                self._mend(self.line)
                self._version += 1
                self._link.send("check.done", self.name, suite=SUITE, passed=True)
            elif self.line.readings:
                self._report_redone()
            else:
                return

    def _follow(self, directive: dict[str, Any]) -> None:
        if directive["kind"] == "check":
            self._answer_check(directive)
        elif directive["kind"] == "fork":
            self._fork(directive)
        else:
            if directive["kind"] == "adopt":
                self.line = self._branches[directive["branch"]]
                self._passed, self._version = self._position, self._version + 1
            elif directive["kind"] == "resume":
                self._branches.clear()
            elif directive["kind"] == "pause":
                self._pauses += 1
            self._link.send("directive.acknowledged", self.name, directive=directive["seq"])

    def _answer_check(self, directive: dict[str, Any]) -> None:
        search, before = self._world.checks.search(directive["probe_seconds"]), self.spent["check"]
        passed = not self.line.broken and self._check(self.line, "check", search)
        self._passed = self._position if passed else self._passed
        self._link.send(
            "check.done",
            self.name,
            suite=SUITE,
            passed=passed,
            checkpoint=str(self._position),
            directive=directive["seq"],
            seconds=self._seconds(self.spent["check"] - before),
        )

    def _check(self, line: Branch, purpose: str, search: Search = FULL_SEARCH) -> bool:
        self.spent[purpose] += self._world.checks.cost * search.cost
        self.counts["checks"] += 1
        return self._generator.check(line.faults, self.worked, search)

    def _fork(self, directive: dict[str, Any]) -> None:
        """Runs a fork.

        With a failing check to go by, a fork mends the fault. Without, it can only redo.
        """
        branch, origin = directive["branch"], directive.get("checkpoint", "0")
        kind = directive["fork_kind"]
        self._link.send("run.forked", branch, parent=self.name, checkpoint=origin, kind=kind)
        forks, chance = self._world.forks, Random(f"{self._seed}/pause/{self._pauses}")
        shared, unlikeness = chance.random() < forks.shared, chance.random()
        luck, before = f"{self._pauses}.{0 if shared else len(self._branches)}", self.overhead
        line = Branch(list(self.line.faults), dict(self.line.readings), luck)
        self._branches[branch] = line
        self.counts["second_forks"] += len(self._branches) > 1
        if not line.broken:
            self.counts["forks"] += 1
            self._redo(line, int(origin), "fork")
            self._check(line, "fork")
        self._mend(line)
        seconds = self._seconds(self.overhead - before)
        self._link.send("action.done", branch, tool=_REDO_TOOL, seconds=seconds)
        unique = unlikeness >= (forks.wrong_alike if line.faults else forks.right_alike)
        result = sorted(fault.seed for fault in line.faults)
        self._link.send(
            "fork.finished",
            branch,
            passed=not line.broken,
            result=branch if unique else str(hash(tuple(result))),
            matches_parent=not unique and line.faults == self.line.faults,
        )

    def _escalate(self, catch: float) -> None:
        """Hands a paused run to a person.

        The person reviews the first fork, or the run if there is none, and resumes from it.
        """
        self.counts["escalations"] += 1
        chosen = {"adopt": next(iter(self._branches))} if self._branches else {}
        if chosen:
            self.line = self._branches[chosen["adopt"]]
        self.review(catch)
        self._version += 1
        minutes = float(self._world.people.minutes)
        self._link.send("run.resumed", self.name, reviewer=REVIEWER, minutes=minutes, **chosen)

    def _mend(self, line: Branch) -> None:
        """Finds where the work went wrong, redoes it from there, and checks, until that passes."""
        while line.broken and not self.abandoned:
            self.counts["repairs"] += 1
            self.abandoned = self.counts["repairs"] > _MOST_REPAIRS
            onset = min(fault.onset for fault in line.faults if fault.found)
            self._redo(line, self._locate(onset), "rework")
            self._check(line, "rework")

    def _locate(self, onset: float) -> int:
        """The last checkpoint without the fault, by running the failing case on earlier ones.

        The search starts at the last checkpoint that passed, and pays for the cheapest check
        at each one that it tries.
        """
        sound = int(onset // self._world.work.stretch)
        passed = self._passed if self._passed < self._position else 0
        span = self._position - passed if passed <= sound else passed
        probes = math.ceil(math.log2(span)) + (passed > sound)
        checks = self._world.checks
        self.spent["rework"] += probes * checks.cost * checks.search(0).cost
        return sound

    def _redo(self, line: Branch, start: int, purpose: str) -> None:
        generator, stretch, end = self._generator, self._world.work.stretch, self._position
        line.redos += 1
        chance, cure = Random(f"{self._seed}/{line.luck}/{line.redos}"), self._world.forks.cure
        noises = generator.noise(chance)[start:end]
        fresh, weight = generator.faults(chance, start, end, self._world.forks.fresh)
        self.weight *= weight
        line.faults = [
            fault
            for fault in line.faults
            if fault.onset < start * stretch or (not fault.found and fault.survives_redo(cure))
        ] + fresh
        for position, noise in enumerate(noises, start + 1):
            own = noise + generator.shift(line.faults, position * stretch)
            tells = self._world.signal.tells_attempts
            line.readings[position] = own if tells else self._readings[position - 1]
        self.spent[purpose] += (end - start) * stretch
        self._expose(line.faults, start * stretch, end * stretch)

    def _report_redone(self) -> None:
        readings, self.line.readings = self.line.readings, {}
        for position in sorted(readings):
            self._link.read(self.name, readings[position])

    def _expose(self, faults: list[Fault], start: int, end: int) -> None:
        onset = min((fault.onset for fault in faults if fault.catastrophe), default=end)
        self.exposed += max(0.0, end - max(start, onset))
