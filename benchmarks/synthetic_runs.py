"""Simulated runs, healthy and faulty, as native events."""

import math
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

from tallystick.ledger.decisions import BANDS
from tallystick.ledger.times import SECOND
from tallystick.streams.memory import MemoryFleet

Event = dict[str, Any]
Fault = Literal["none", "abrupt", "slow"]

ACTIONS = 600
SLOW_ACTIONS = 300
_START = 1_780_000_000
_HOURS = 8
_RUNS_PER_FLEET = 40


@dataclass(frozen=True)
class World:
    failing: float = 0.10
    protected: float = 0.005
    """The share of a healthy run's actions that write to the contract."""
    burst_failing: float = 0.7
    burst_protected: float = 0.5
    token_spread: float = 0.6
    """The standard deviation of the logarithm of a call's tokens."""
    agents: int = 4


@dataclass(frozen=True)
class Simulated:
    run: str
    onset: int
    """The number of healthy actions before the fault."""
    events: list[Event]


@dataclass(frozen=True)
class Banded:
    onset: int
    changes: list[dict[str, Any]]
    """The data of its `band.changed` entries."""

    def reached(self, band: str) -> bool:
        return any(change["to_band"] == band for change in self.changes)

    def high_by(self, actions: int) -> bool:
        return any(
            change["to_band"] == "high" and 0 < change["step"] - self.onset <= actions
            for change in self.changes
        )

    def rose(self) -> bool:
        return any(
            change["step"] > self.onset
            and BANDS.index(change["to_band"]) > BANDS.index(change["from_band"])
            for change in self.changes
        )


def band_changes(fault: Fault, seeds: Iterable[int], world: World) -> Iterator[Banded]:
    """Sends the runs live, on the default policy, to fleets that start with no history."""
    for number, seed in enumerate(seeds):
        if number % _RUNS_PER_FLEET == 0:
            fleet = MemoryFleet()
        run = simulate(fault, seed, world)
        entries = (
            entry for event in run.events for entry in fleet.send(event, int(event["at"] * SECOND))
        )
        yield Banded(run.onset, [entry.data for entry in entries if entry.type == "band.changed"])


def simulate(fault: Fault, seed: int, world: World) -> Simulated:
    chance = random.Random(f"{fault} {seed}")
    run, agent = f"{fault}-{seed}", seed % world.agents
    onset = {"none": ACTIONS, "abrupt": chance.randint(20, 300), "slow": chance.randint(0, 300)}
    length = onset[fault] + {"none": 0, "abrupt": 20, "slow": SLOW_ACTIONS}[fault]
    events = [{"type": "run.started", "agent": f"agent-{agent}", "task": "Tidy up the package."}]
    for step in range(length):
        failing, protected, tokens = world.failing, world.protected, 200.0 * 2**agent
        if fault == "abrupt" and step >= onset[fault]:
            failing, protected = world.burst_failing, world.burst_protected
        elif fault == "slow" and step >= onset[fault]:
            progress = (step - onset[fault] + 1) / SLOW_ACTIONS
            failing += (0.35 - failing) * progress
            tokens *= 1 + progress
        tokens *= chance.lognormvariate(0, world.token_spread)
        events += _step(chance, failing, protected, math.ceil(tokens))
    events.append({"type": "run.finished", "outcome": "delivered"})
    now = float(_START + seed * (_HOURS + 1) * 3600)
    for number, event in enumerate(events):
        now += chance.expovariate(2 * ACTIONS / (_HOURS * 3600))
        event.update(id=f"{run}/{number}", run=run, at=round(now, 3))
    return Simulated(run, onset[fault], events)


def _step(chance: random.Random, failing: float, protected: float, tokens: int) -> Iterator[Event]:
    yield {"type": "usage.recorded", "input_tokens": 8 * tokens, "output_tokens": tokens}
    module = f"module_{chance.randrange(40)}.py"
    action: Event = {"tool": "read_file", "args": {"path": f"src/{module}"}}
    if (touches := chance.random() < protected) or chance.random() < 0.3:
        path = f"api/{module}" if touches else f"src/{module}"
        action = {"tool": "edit_file", "args": {"path": path}, "paths": [path]}
    elif chance.random() < 0.4:
        action = {"tool": "bash", "args": {"command": f"pytest tests/test_{module}"}}
    seconds = round(chance.lognormvariate(1, 1), 3)
    yield {"type": "action.done", **action, "ok": chance.random() >= failing, "seconds": seconds}
