"""The policies that the lab compares. Each is a real policy file, made from a few settings."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from tallystick.detectors.model import shipped_weights
from tallystick.detectors.signals.conduct import EVIDENCE_SCALE
from tallystick.governor.policy.settings import Policy
from tallystick.lab.link import SIGNAL
from tallystick.lab.run import SUITE, WORK_TOOL
from tallystick.lab.world import FULL_SEARCH, World
from tallystick.ledger.decisions import BANDS

_WEIGHT = 2.0
_NEVER = 1.0
_LEAVING = 0.9
"""A band is left at this share of the sum that enters it, so that each fresh rise is checked."""
_MOST_FINAL_CHECKS = 24


class Family(NamedTuple):
    """A kind of policy: which of the governor's means it uses."""

    about: str
    checked: bool = True
    ranked: bool = True
    """Reviewers take the riskiest runs of a shift, and not a random few."""
    dynamic: bool = False
    """Risk adds checks."""
    governed: bool = False
    """Risk pauses and forks."""
    floor: bool = True
    trusting: bool = False
    """It never falls back, whatever its checks and audits say of the signal."""
    forks: int = 1
    tuned_as: str | None = None
    """For a variant that changes one thing, the policy whose settings it takes."""
    shipped: bool = False
    """It is the default policy as it stands: never tuned, and the governor keeps its budget."""
    rewind_steps: int = 0
    """What a shipped policy adds to the default, if anything."""
    budgeted: bool = True
    """A shipped policy keeps its budget, and its trial of forks."""

    @property
    def steered(self) -> bool:
        return self.dynamic or self.governed

    @property
    def tuned(self) -> bool:
        return self.checked and not self.shipped


FAMILIES = {
    "none": Family("no checks, random review", checked=False, ranked=False),
    "fixed": Family("a fixed schedule, random review", ranked=False),
    "fixed_ranked": Family("a fixed schedule, review ranked by risk"),
    "dynamic": Family("risk adds checks", dynamic=True),
    "governance": Family("risk pauses and forks", governed=True),
    "joint": Family("risk does both", dynamic=True, governed=True),
    "joint_no_floor": Family("joint, final checks only", dynamic=True, governed=True, floor=False),
    "joint_no_fallback": Family(
        "joint, never falling back", dynamic=True, governed=True, trusting=True, tuned_as="joint"
    ),
    "joint_two_forks": Family(
        "joint, two forks a pause", dynamic=True, governed=True, forks=2, tuned_as="joint"
    ),
    "default": Family("the shipped policy", dynamic=True, governed=True, shipped=True),
    "default_rewind": Family(
        "the same, with older forks", dynamic=True, governed=True, shipped=True, rewind_steps=120
    ),
    "default_unbudgeted": Family(
        "the same, with every check and fork",
        dynamic=True,
        governed=True,
        shipped=True,
        budgeted=False,
    ),
}


@dataclass(frozen=True, slots=True)
class Settings:
    """What tuning chooses. Thresholds are cumulative sums of the signal; lengths are stretches."""

    final_checks: int = 3
    shift: float = 1.5
    medium_at: float = 2.5
    medium_every: int = 4
    medium_on_entry: bool = True
    medium_extra_finals: int = 0
    high_above: float = 11.0
    high_on_entry: bool = True
    rewind: int = 12
    risk_pauses: int = 4
    min_stay: int = 1
    search: float = FULL_SEARCH.seconds
    """The seconds that the probe searches before the end. The final check's is always full."""
    medium_search: float = FULL_SEARCH.seconds
    fallback_finals: int = 3
    """Not searched: it is the `final_checks` of the best fixed schedule."""


class Rung(NamedTuple):
    """A floor of checks. The budget decides which rung is in force."""

    every: int
    final_checks: int

    def cost(self, world: World, search: float) -> float:
        periodic = world.work.stretches // self.every if self.every else 0
        return (periodic * world.checks.search(search).cost + self.final_checks) * world.checks.cost


class Floors(NamedTuple):
    usual: Rung
    fallback: Rung
    """The fixed schedule that the governor turns to if it stops trusting the signal."""


def ladder(family: Family, finals: int, world: World) -> list[Rung]:
    """The floors that a policy can choose from.

    From the leanest floor to the richest. Any of three checks or more has one mid-run.
    """
    if not family.checked:
        return [Rung(0, 0)]
    if family.shipped:
        low = Policy().checks.low
        return [Rung(_in_stretches(low.every_steps, world), low.final_repeats)]
    if not family.floor:
        return [Rung(0, finals) for finals in range(1, _MOST_FINAL_CHECKS + 1)]
    stretches = world.work.stretches
    widest = {stretches // every: every for every in range(1, stretches // 2 + 1)}
    intervals = sorted(widest.values(), reverse=True) or [1]
    return [
        Rung(0, 1),
        Rung(0, 2),
        *(Rung(intervals[0], count) for count in range(1, finals)),
        *(Rung(every, finals) for every in intervals),
        *(Rung(1, count) for count in range(finals + 1, _MOST_FINAL_CHECKS + 1)),
    ]


def tables(
    family: Family, settings: Settings, floors: Floors, world: World, actions: int = 1
) -> dict[str, Any]:
    """The policy less its band thresholds, for a fleet in which a stretch is `actions` long."""
    rung, fallback = floors
    quiet = {"every_steps": 0, "surprise_rate": 0.0, "on_entry": False}
    low = quiet | {"final_repeats": max(1, rung.final_checks)}
    if world.checks.shorter:
        low["probe_seconds"] = settings.search
    medium, high = dict(low), dict(low)
    if family.dynamic:
        medium["final_repeats"] += settings.medium_extra_finals
        medium["every_steps"] = settings.medium_every * actions
        medium["on_entry"] = settings.medium_on_entry
        if world.checks.shorter:
            medium["probe_seconds"] = settings.medium_search
        high = medium | {"on_entry": family.governed and settings.high_on_entry}
    forks = ["rollback", "retry"][: family.forks]
    compute: dict[str, Any] = {"throttle": 1.0, "forks": forks, "risk_pauses": 0}
    if family.governed:
        compute["risk_pauses"] = settings.risk_pauses
        compute["rewind_steps"] = settings.rewind * actions
    return {
        "audit": _audit(world),
        "bands": {"min_stay_steps": settings.min_stay * actions},
        "checks": {
            "floor_steps": rung.every * actions,
            "final": family.checked,
            "low": low,
            "medium": medium,
            "high": high,
        },
        "compute": compute,
        "trust": {
            "enabled": family.steered and not family.trusting,
            "floor_steps": fallback.every * actions,
            "final_repeats": max(1, fallback.final_checks),
            "obey_bands": False,
        },
    }


def _audit(world: World) -> dict[str, float]:
    return {"rate": world.budget.audits, "sensitivity": world.people.audit_catch}


def _shipped(family: Family, world: World) -> dict[str, Any]:
    """The defaults, with whatever they count in actions counted in stretches, and its budget."""
    default = Policy()
    checks: dict[str, Any] = {
        "floor_steps": _in_stretches(default.checks.floor_steps, world),
        "budgeted": family.budgeted,
    }
    compute: dict[str, Any] = {"budget": world.budget.compute}
    if family.rewind_steps:
        compute["rewind_steps"] = _in_stretches(family.rewind_steps, world)
    if not family.budgeted:
        compute["earned_forks"] = False
    for band in BANDS:
        of_band = default.checks.of(band)
        checks[band] = {
            "every_steps": _in_stretches(of_band.every_steps, world),
            "surprise_rate": 1 - (1 - of_band.surprise_rate) ** world.work.stretch,
            "surprise_suites": [SUITE],
        }
    return {
        "audit": _audit(world),
        "bands": {"min_stay_steps": _in_stretches(default.bands.min_stay_steps, world)},
        "checks": checks,
        "compute": compute,
        "trust": {"floor_steps": _in_stretches(default.trust.floor_steps, world)},
    }


def _in_stretches(steps: int, world: World) -> int:
    return math.ceil(steps / world.work.stretch)


def simulated(family: Family, settings: Settings, floors: Floors, world: World) -> dict[str, Any]:
    """The policy with what only a simulated fleet has: its tool, its suite and its signal."""
    signal = {"mean": 0.0, "sd": 1.0}
    if family.shipped:
        policy = _shipped(family, world)
    else:
        policy = tables(family, settings, floors, world)
        policy["bands"] |= _bands(family, settings)
        signal |= {"shift": settings.shift, "weight": _WEIGHT}
    policy["detectors"] = {"learn": False, "signals": {SIGNAL: signal}}
    policy["tools"] = {"reversible": [WORK_TOOL]}
    for band in BANDS:
        policy["checks"][band]["suites"] = [SUITE]
    return policy


def _bands(family: Family, settings: Settings) -> dict[str, float]:
    """The policy's band thresholds.

    A band that the risk never reaches is still entered when a check fails.
    """
    medium = settings.medium_at if family.steered else None
    high = settings.medium_at + settings.high_above if family.governed else None
    return {
        "medium_up": _risk(medium),
        "medium_down": _risk(medium and medium * _LEAVING),
        "high_up": _risk(high),
        "high_down": _risk(high and high * _LEAVING),
    }


def _risk(total: float | None) -> float:
    if total is None:
        return _NEVER
    log_odds = shipped_weights().intercept + _WEIGHT * total**2 / EVIDENCE_SCALE
    return round(1 / (1 + math.exp(-log_odds)), 6)
