"""The random part of a world: faults, noise, and how loudly a fault signals."""

import math
from dataclasses import dataclass
from functools import cache
from random import Random

import numpy as np

from tallystick.lab.world import FULL_SEARCH, Faults, Search, Signal, Work, World
from tallystick.ledger.errors import UsageError
from tallystick.queries.metrics import Floats, Ranking

_SILENT_BY_AUROC = ([0.76, 0.89, 0.96], [0.3, 0.15, 0.0])
_CALIBRATION_RUNS = 6000
_STRONGEST = 32.0
_INVISIBLE_TILT = 8.0
_MOST_HIDDEN = 0.35
_STEALTH_TILT = 3.0
_SEED_BITS = 48


@dataclass(slots=True, eq=False)
class Fault:
    """A mistake in a run's work.

    Its random draws are made when it arises, so every policy meets the same fault.
    """

    catastrophe: bool
    onset: float
    visible: bool
    signals: bool
    stealth: float
    """Each check takes off its hazard of catching the fault, which is found when none is left."""
    obscurity: float
    """A reviewer sees it if their chance of catching is above this."""
    seed: int
    found: bool = False
    redone: int = 0

    @property
    def depth(self) -> float:
        """A short search finds it if its share of a full one's catch is above this."""
        return 0.0 if self.catastrophe else (self.seed + 1) / (1 << _SEED_BITS)

    def survives_redo(self, cure: float) -> bool:
        self.redone += 1
        return Random(self.seed + self.redone).random() >= cure


class FaultGenerator:
    """Draws a world's faults and noise, and decides what a check finds."""

    def __init__(self, world: World, *, tilted: bool = False) -> None:
        """`tilted` draws more of the faults that checks miss, with importance weights to match.

        Few runs end wrong, so tuning then tells settings apart on a fraction of the runs.
        """
        self.world, self._tilted = world, tilted
        self.strength = signal_strength(world.work, world.faults, world.signal)
        self._silent = 1.0 if world.signal.faded else silent_share(world.signal)

    def faults(
        self, chance: Random, start: int, end: int, share: float = 1.0
    ) -> tuple[list[Fault], float]:
        """The faults that arise in the stretches from `start` up to `end`, and the draw's weight.

        `share` scales their rate.

        The whole run is drawn, so that policies which redo different parts of it still meet the
        same faults where those parts overlap.
        """
        faults, work = self.world.faults, self.world.work
        rate = faults.drifts + faults.catastrophes
        hidden = rate * faults.invisible
        added = max(0.0, min(hidden * _INVISIBLE_TILT, _MOST_HIDDEN) - hidden) * self._tilted
        rate, hidden, added = rate * share, hidden * share, added * share
        drawn, weight = [], math.exp(added * (end - start) / work.stretches)
        for at in _arrivals(chance, (rate + added) / work.steps, 0, work.steps):
            fault = self._fault(chance, at, chance.random() * (rate + added) >= hidden + added)
            odds = self._tilt_stealth(chance, fault) if fault.visible else hidden / (hidden + added)
            if start * work.stretch <= at < end * work.stretch:
                drawn.append(fault)
                weight *= odds
        return drawn, weight

    def _tilt_stealth(self, chance: Random, fault: Fault) -> float:
        """Importance sampling of how hard a fault is to see.

        Only half are made stealthier, which keeps every weight below 2.
        """
        if not self._tilted or self.world.checks.drift_catch == 1:
            return 1.0
        fault.stealth *= chance.choice((1, _STEALTH_TILT))
        return 2 / (1 + math.exp(fault.stealth * (1 - 1 / _STEALTH_TILT)) / _STEALTH_TILT)

    def _fault(self, chance: Random, onset: float, visible: bool) -> Fault:
        faults = self.world.faults
        catastrophe = chance.random() * (faults.drifts + faults.catastrophes) < faults.catastrophes
        signals = chance.random() >= self._silent or catastrophe
        stealth, obscurity = chance.expovariate(1), chance.random()
        seed = chance.getrandbits(_SEED_BITS)
        return Fault(catastrophe, onset, visible, signals, stealth, obscurity, seed)

    def noise(self, chance: Random) -> list[float]:
        return _noise(self.world.work, self.world.signal, chance)

    def shift(self, faults: list[Fault], step: int) -> float:
        """What the faults add to a reading taken at this step."""
        signal = self.world.signal
        return self.strength * sum(
            signal.catastrophe_gain if f.catastrophe else min(1.0, (step - f.onset) / signal.ramp)
            for f in faults
            if f.signals and f.onset < step
        )

    def check(self, faults: list[Fault], step: int, search: Search = FULL_SEARCH) -> bool:
        """Whether a check at this step passes. It marks the faults that it finds."""
        checks = self.world.checks
        for fault in faults:
            if fault.visible and fault.onset < step and fault.depth <= search.catch:
                fresh = checks.catastrophe_catch if fault.catastrophe else checks.drift_catch
                catch = fresh * 0.5 ** ((step - fault.onset) / checks.half_life)
                fault.stealth += math.log1p(-catch) if catch < 1 else -math.inf
                fault.found = fault.found or fault.stealth < 0
        return not any(fault.found for fault in faults)


def _arrivals(chance: Random, rate: float, start: float, end: float) -> list[float]:
    times = []
    while rate and (start := start + chance.expovariate(rate)) < end:
        times.append(start)
    return times


def _noise(work: Work, signal: Signal, chance: Random) -> list[float]:
    """Readings of healthy work: correlated, of unit variance, with false bursts on top."""
    keep, gauss, count = signal.correlation, chance.gauss, work.stretches
    fresh, level = math.sqrt(1 - keep * keep), gauss()
    readings = [level := keep * level + fresh * gauss() for _ in range(count)]
    length = signal.burst_steps / work.stretch
    for start in _arrivals(chance, signal.bursts / work.stretches, -length, count):
        for index in range(max(0, math.ceil(start)), min(count, math.ceil(start + length))):
            readings[index] += signal.burst_size
    return readings


def silent_share(signal: Signal) -> float:
    if signal.silent is not None:
        return signal.silent
    return float(np.interp(signal.auroc, *_SILENT_BY_AUROC))


@cache
def signal_strength(work: Work, faults: Faults, signal: Signal) -> float:
    """The shift, in standard deviations, at which a plain cumulative sum has the stated AUROC."""
    if signal.auroc == 0.5 or not faults.drifts + faults.catastrophes:
        return 0.0
    chance = Random(0)
    noise = np.array([_noise(work, signal, chance) for _ in range(_CALIBRATION_RUNS)])
    shifts = _unit_shifts(work, faults, signal)
    wrong = np.arange(2 * _CALIBRATION_RUNS) >= _CALIBRATION_RUNS

    def auroc(strength: float) -> float:
        sums = np.zeros(len(wrong))
        for readings in np.vstack([noise, noise + strength * shifts]).T:
            sums = np.maximum(0, sums + readings - 0.5)
        return Ranking(sums, wrong).auroc(np.ones(len(wrong)))

    low, high = 0.0, _STRONGEST
    if (best := auroc(high)) < signal.auroc:
        raise UsageError(
            f"signal.auroc: with {silent_share(signal):.0%} of drifts silent, "
            f"no signal is better than {best:.2f}"
        )
    for _ in range(13):
        middle = (low + high) / 2
        low, high = (middle, high) if auroc(middle) < signal.auroc else (low, middle)
    return high


def _unit_shifts(work: Work, faults: Faults, signal: Signal) -> Floats:
    """For runs with at least one fault, what a strength of 1 adds to each reading."""
    chance, rate = np.random.default_rng(0), faults.drifts + faults.catastrophes
    steps = work.stretch * np.arange(1, work.stretches + 1)
    size = (_CALIBRATION_RUNS, 1)
    shifts = np.zeros((_CALIBRATION_RUNS, work.stretches))
    onsets = -np.log1p(chance.random(size) * math.expm1(-rate)) / rate * work.steps
    while (onsets < work.steps).any():
        ages = steps - onsets
        drift = np.clip(ages / signal.ramp, 0, 1) * (chance.random(size) >= silent_share(signal))
        catastrophe = chance.random(size) * rate < faults.catastrophes
        shifts += np.where(catastrophe, signal.catastrophe_gain * (ages > 0), drift)
        onsets += chance.exponential(work.steps / rate, size)
    return shifts
