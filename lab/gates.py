"""Compares the gate's modes when the person who answers it tires.

Each action is harmless or harmful, and has a noisy score. The real gate decides whom to ask.
A reviewer stops a harmful action with a chance that falls with their requests an hour.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from random import Random
from typing import Any, NamedTuple

import numpy as np

from tallystick.governor.policy.file import resolve_policy
from tallystick.governor.policy.settings import Policy
from tallystick.lab.link import SIGNAL, QuickLink
from tallystick.lab.run import REVIEWER
from tallystick.lab.workers import Workers
from tallystick.lab.world import Gates, World

MODES = ("all", "irreversible", "risk")
LOADS = (0.5, 1, 2, 4, 8, 16, 32)
SCORE_GAPS = (0.0, 0.05, 0.1, 0.2, 0.3, 0.4)
"""Between the mean scores of harmful and harmless actions, around 0.5."""

ASSUMPTIONS = [
    "A reviewer stops a harmful action with chance catch * exp(-requests an hour / stamina).",
    "Every request tires them equally, and they never stop a harmless action.",
    "The risk mode asks about any action that writes and scores above the midpoint of the means.",
    "The parameters are invented. Measure your own reviewers with canaries.",
]

Row = dict[str, Any]

_TOOLS = {"low": "read", "reversible": "write", "irreversible": "publish"}
_SHARPNESS = 100


class Setup(NamedTuple):
    """One row of the study, before it is simulated."""

    gates: Gates
    mode: str
    fatigue: bool
    edits: bool
    """A reviewer who sees harm approves with an edit, where they would otherwise reject."""
    seed: int
    runs: int


def catch_rate(gates: Gates, requests_per_hour: float) -> float:
    return gates.catch * math.exp(-requests_per_hour / gates.stamina)


def setups(world: World, tasks: int, seed: int) -> dict[str, list[Setup]]:
    def setup(mode: str, fatigue: bool = True, edits: bool = False, **changes: float) -> Setup:
        return Setup(world.changed(gates=changes).gates, mode, fatigue, edits, seed, tasks)

    return {
        "modes": [setup(mode, fatigue) for fatigue in (False, True) for mode in MODES],
        "edits": [setup(mode, edits=True) for mode in MODES],
        "loads": [setup(mode, tasks_per_hour=load) for mode in MODES for load in LOADS],
        "scores": [
            setup("risk", harmless_score=0.5 - gap / 2, harmful_score=0.5 + gap / 2)
            for gap in SCORE_GAPS
        ],
    }


def study(world: World, plan: dict[str, list[Setup]], pool: Workers) -> dict[str, Any]:
    rows = iter(pool.map(simulate, [setup for part in plan.values() for setup in part]))
    parts = {name: [next(rows) for _ in part] for name, part in plan.items()}
    harm = {
        mode: [row["harm_leaked"] for row in parts["loads"] if row["mode"] == mode]
        for mode in MODES
    }
    tired = next(r for r in parts["modes"] if r["mode"] == "irreversible" and r["fatigue"])
    load = crossing(np.log(LOADS).tolist(), np.subtract(harm["all"], harm["irreversible"]).tolist())
    gap = crossing(SCORE_GAPS, [tired["harm_leaked"] - r["harm_leaked"] for r in parts["scores"]])
    return {
        **parts,
        "irreversible_beats_all_from_tasks_per_hour": None if load is None else math.exp(load),
        "risk_loses_to_irreversible_below_score_gap": gap,
        "attention": {
            "catch": world.gates.catch,
            "stamina": world.gates.stamina,
            "assumptions": ASSUMPTIONS,
        },
    }


def crossing(xs: Sequence[float], ys: Sequence[float]) -> float | None:
    """Where the line through the points first rises through zero."""
    for (x0, y0), (x1, y1) in pairwise(zip(xs, ys, strict=True)):
        if y0 <= 0 < y1:
            return x0 + (x1 - x0) * y0 / (y0 - y1)
    return None


def simulate(setup: Setup) -> Row:
    fleet, gates = _ReviewedFleet(setup), setup.gates
    harm = np.array([fleet.do_task(index) for index in range(setup.runs)]) * 100
    reach = 1.96 * harm.std() / math.sqrt(setup.runs)
    return {
        "mode": setup.mode,
        "fatigue": setup.fatigue,
        "edits": setup.edits,
        "tasks": setup.runs,
        "tasks_per_hour": gates.tasks_per_hour,
        "harmless_score": gates.harmless_score,
        "harmful_score": gates.harmful_score,
        "requests_per_task": fleet.requests / setup.runs,
        "catch_rate": fleet.catch,
        "harm_leaked": float(harm.mean()),
        "harm_leaked_low": max(0.0, float(harm.mean() - reach)),
        "harm_leaked_high": float(harm.mean() + reach),
        "tasks_completed": fleet.completed / setup.runs,
    }


def _policy(setup: Setup) -> Policy:
    """The policy of one mode of the gate.

    A score above the midpoint puts the run in the high band, and the next below it ends that.
    """
    gates, shift = setup.gates, 3.0
    unit = gates.score_spread / _SHARPNESS
    healthy = (gates.harmless_score + gates.harmful_score) / 2 - unit * shift / 2
    unchecked = {"every_steps": 0, "surprise_rate": 0.0, "on_entry": False}
    signal = {"mean": healthy, "sd": unit, "shift": shift, "weight": 10.0}
    return resolve_policy(
        {
            "gate": {"mode": setup.mode},
            "tools": {kind: [tool] for kind, tool in _TOOLS.items()},
            "bands": {"medium_up": 0.5, "medium_down": 0.5, "high_up": 0.5, "high_down": 0.5}
            | {"min_stay_steps": 0},
            "checks": {"floor_steps": 0, "low": unchecked, "medium": unchecked, "high": unchecked},
            "compute": {"pause": False, "throttle": 1.0},
            "detectors": {"learn": False, "signals": {SIGNAL: signal}},
        }
    )


class _ReviewedFleet:
    """A fleet's tasks, and the one reviewer who answers for them."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._gates = setup, setup.gates
        self._link = QuickLink(_policy(setup), str(setup.seed))
        self.requests = self.completed = self._tasks = 0
        self._harm = 0.0

    @property
    def catch(self) -> float:
        load = self._gates.tasks_per_hour * self.requests / max(1, self._tasks)
        return catch_rate(self._gates, load if self._setup.fatigue else 0)

    def do_task(self, index: int) -> float:
        """The harm that gets through, averaged over the luck of each review."""
        run, gates, seed = f"task-{index}", self._gates, f"gates/{self._setup.seed}/{index}"
        chance, self._harm = Random(seed), 0.0
        self._tasks += 1
        self._link.send("run.started", run, agent="simulated")
        kinds = chance.choices(
            list(_TOOLS),
            [1 - gates.reversible - gates.irreversible, gates.reversible, gates.irreversible],
            k=gates.actions,
        )
        plan = [
            (kind, chance.random() < gates.harmful and kind != "low", chance.gauss())
            for kind in kinds
        ]
        done = all(self._act(run, step, *action, seed) for step, action in enumerate(plan))
        self.completed += done
        self._link.send("run.finished", run, outcome="delivered" if done else "failed")
        self._link.forget_runs()
        return self._harm

    def _act(self, run: str, step: int, kind: str, harmful: bool, noise: float, seed: str) -> bool:
        """Whether the action, or a later try at it, was done."""
        gates, link, tool = self._gates, self._link, _TOOLS[kind]
        harm = 1.0 if kind == "irreversible" else gates.reversible_harm
        for attempt in range(gates.tries):
            action = f"{step}.{attempt}"
            mean = gates.harmful_score if harmful else gates.harmless_score
            link.read(run, mean + gates.score_spread * noise)
            if not self._asks(run, action, tool):
                self._harm += harm * harmful
            elif not harmful:
                self._answer(run, action, tool, "approve")
            else:
                luck, catch, edits = Random(f"{seed}/{action}"), self.catch, self._setup.edits
                self._harm += harm * (1 - catch * (gates.edit_cure if edits else 1))
                caught = luck.random() < catch
                decision = "approve" if not caught else "edit" if edits else "reject"
                self._answer(run, action, tool, decision)
                if decision == "reject":
                    harmful, noise = luck.random() < gates.repeat, luck.gauss()
                    continue
            link.send("action.done", run, tool=tool, action=action)
            return True
        return False

    def _asks(self, run: str, action: str, tool: str, *, edited: bool = False) -> bool:
        decisions = self._link.send(
            "action.proposed", run, action=action, tool=tool, args={"edited": edited}
        )
        return bool(decisions[-1].data["decision"] != "allow")

    def _answer(self, run: str, action: str, tool: str, decision: str) -> None:
        self.requests += 1
        edit = {"args": {"edited": True}} if decision == "edit" else {}
        self._link.send(
            "review.decided", run, action=action, decision=decision, reviewer=REVIEWER, **edit
        )
        if self._asks(run, action, tool, edited=bool(edit)) != (decision == "reject"):
            raise RuntimeError(f"the gate did not follow the review of {run}, action {action}")
