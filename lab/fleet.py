"""A simulated fleet under one policy: shifts of runs, with reviewers, audits and a budget."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tallystick.governor.policy.file import resolve_policy
from tallystick.governor.policy.settings import Policy
from tallystick.lab.faults import FaultGenerator
from tallystick.lab.link import Link, QuickLink
from tallystick.lab.policies import FAMILIES, Floors, Rung, Settings, ladder, simulated
from tallystick.lab.run import Run
from tallystick.lab.world import World
from tallystick.queries.metrics import Floats

_RUNS_PER_RUNG = 20
_PAYBACK_RUNS = 200
_GUESS_RUNS = 20


class Job(NamedTuple):
    """One simulation to run: a world, a policy's settings and a number of runs."""

    world: World
    policy: str
    settings: Settings
    seed: str
    """Jobs with the same seed meet the same faults and the same noise."""
    runs: int
    tilted: bool = False


class Outcome(NamedTuple):
    """What became of a run. Costs are in steps."""

    weight: float
    delivered: bool
    wrong: bool
    catastrophe: bool
    cause: str | None
    """Why a wrong run's fault got through: `missed` by checks, `hidden` from them, or `unseen`."""
    error_chance: float
    """`wrong`, averaged over the luck of its final review."""
    exposed: float
    work: float
    check: float
    fork: float
    rework: float
    attention: int
    """Reviews, escalations and audits."""
    risk: float
    faulty: bool
    """Whether it had a fault when the risk was read, before its final review."""
    stratum: str | None
    probability: float | None
    verdict: bool | None


@dataclass(slots=True)
class Report:
    """The outcomes and totals of one simulation."""

    outcomes: list[Outcome] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)
    rungs: Counter[Rung] = field(default_factory=Counter)

    def __add__(self, other: "Report") -> "Report":
        return Report(
            self.outcomes + other.outcomes, self.counts + other.counts, self.rungs + other.rungs
        )

    def column(self, name: str) -> Floats:
        return np.array([getattr(outcome, name) for outcome in self.outcomes], dtype=float)


def simulate(job: Job, link: type[Link] = QuickLink) -> Report:
    return Fleet(job, link).run()


class _FloorController:
    """Moves a floor so that every policy spends the same, whatever its alarms cost."""

    def __init__(self, job: Job, final_checks: int) -> None:
        world = job.world
        rungs = ladder(FAMILIES[job.policy], final_checks, world)
        self._costs = {rung: rung.cost(world, job.settings.search) for rung in rungs}
        self.allowance = world.budget.compute * world.work.steps
        self._runs, self._unscheduled = float(_GUESS_RUNS), _GUESS_RUNS * self.allowance / 3
        self.rung = rungs[0]
        self.adjust(0, job.runs)

    def note(self, run: Run) -> None:
        self._runs += run.weight
        self._unscheduled += run.weight * (run.overhead - self._costs[self.rung])

    def adjust(self, debt: float, runs_left: int) -> bool:
        """Chooses the floor for the next runs.

        Leaves room for what else runs have cost, and pays back any overspend.
        """
        wanted = self.allowance - self._unscheduled / self._runs
        wanted -= debt / min(_PAYBACK_RUNS, runs_left)
        before = self.rung
        self.rung = min(self._costs, key=lambda rung: abs(self._costs[rung] - wanted))
        return self.rung != before


class Fleet:
    """Runs a job against the real governor."""

    def __init__(self, job: Job, link: type[Link]) -> None:
        self._job, self._world, self._family = job, job.world, FAMILIES[job.policy]
        self._generator = FaultGenerator(job.world, tilted=job.tilted)
        self._usual = _FloorController(job, job.settings.final_checks)
        self._fallback = _FloorController(job, job.settings.fallback_finals)
        self._policies: dict[Floors, Policy] = {}
        self._report = Report()
        self._weight = self._spent = self._attention = self._load = 0.0
        self._started = 0
        self.link = link(self._policy(), job.seed)

    def run(self) -> Report:
        while left := self._job.runs - self._started:
            self._load = 0
            shift = [self._work() for _ in range(min(left, self._world.people.shift))]
            self._deliver(shift)
            self.link.forget_runs()
        return self._report

    def _policy(self) -> Policy:
        floors = Floors(self._usual.rung, self._fallback.rung)
        if floors not in self._policies:
            tables = simulated(self._family, self._job.settings, floors, self._world)
            if self._job.tilted:  # The governor would count the added faults against its signal.
                tables["trust"]["enabled"] = False
            self._policies[floors] = resolve_policy(tables)
        return self._policies[floors]

    def _work(self) -> Run:
        job, index = self._job, self._started
        controller = self._fallback if self.link.state.trust.lost else self._usual
        debt = self._spent - controller.allowance * self._weight
        if not index % _RUNS_PER_RUNG and controller.adjust(debt, job.runs - index):
            self.link.fleet.set_policy(self._policy())
        self._started += 1
        run = Run(f"run-{index}", self.link, self._generator, f"{job.seed}/{index}")
        run.work(lambda: self._attend(run))
        self._weight += run.weight
        self._spent += run.weight * run.overhead
        controller.note(run)
        self._report.rungs[self._usual.rung] += 1
        counts = self._report.counts
        counts["distrusted"] += self.link.state.trust.lost
        if run.healthy:
            counts["healthy"] += 1
            counts["healthy_medium"] += run.bands != {"low"}
            counts["healthy_high"] += "high" in run.bands
        return run

    def _attend(self, run: Run) -> float:
        """Charges a review, and gives its chance of catching a fault, which falls with load."""
        people = self._world.people
        catch = people.catch * math.exp(-self._load / people.stamina)
        self._load += run.weight
        self._attention += run.weight
        return catch

    def _deliver(self, shift: list[Run]) -> None:
        """Gives finished runs their final review.

        Reviews get the minutes that escalations and audits leave, and go in order of arrival.
        """
        budget, ranked = self._world.budget, self._family.ranked
        room = (budget.reviews + budget.audits) * self._weight - self._attention
        room -= budget.audits * sum(run.weight for run in shift)
        chosen = set()
        for run in sorted(shift, key=lambda run: (-run.risk if ranked else 0, run.luck)):
            if room >= run.weight / 2 and not run.abandoned:
                chosen.add(run.name)
                room -= run.weight
        for run in shift:
            self._report.outcomes.append(self._finish(run, run.name in chosen))
            self._report.counts += run.counts

    def _finish(self, run: Run, reviewed: bool) -> Outcome:
        world, risk, faulty = self._world, run.risk, bool(run.line.faults)
        error_chance = float(faulty)
        if reviewed:
            catch, before = self._attend(run), run.overhead
            error_chance = 1 - catch ** len(run.line.faults)
            run.review(catch)
            self._spent += run.weight * (run.overhead - before)
        decisions = run.finish(float(world.people.minutes) if reviewed else 0)
        draw: dict[str, Any] = next((d for d in decisions if d["type"] == "audit.drawn"), {})
        faults = [] if run.abandoned else run.line.faults
        return Outcome(
            weight=run.weight,
            delivered=not run.abandoned,
            wrong=bool(faults),
            catastrophe=any(fault.catastrophe for fault in faults),
            cause=self._cause(run) if faults else None,
            error_chance=1.0 if run.abandoned else error_chance,
            exposed=run.exposed,
            work=run.worked,
            check=run.spent["check"],
            fork=run.spent["fork"],
            rework=run.spent["rework"],
            attention=reviewed + run.counts["escalations"] + draw.get("drawn", 0),
            risk=risk,
            faulty=faulty,
            stratum=draw.get("stratum"),
            probability=draw.get("probability"),
            verdict=self._audit(run) if draw.get("drawn") else None,
        )

    def _cause(self, run: Run) -> str:
        """The cause of a wrong result. A run with several faults goes by the hardest."""
        hidden = [fault for fault in run.line.faults if not fault.visible]
        if not hidden:
            return "missed"
        return "hidden" if self._generator.strength and all(f.signals for f in hidden) else "unseen"

    def _audit(self, run: Run) -> bool:
        people, faults = self._world.people, run.line.faults
        wrong = bool(faults) and run.audit_luck < people.audit_catch
        kind = "catastrophe" if any(fault.catastrophe for fault in faults) else "drift"
        self._attention += run.weight
        self.link.send(
            "verdict.given",
            run.name,
            wrong=wrong,
            by="simulated auditor",
            minutes=float(people.minutes),
            **({"kind": kind} if wrong else {}),
        )
        return wrong
