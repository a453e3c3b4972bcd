"""Searches for settings with Optuna. Every policy gets as many trials, on the same runs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from tallystick.lab.compare import with_baselines
from tallystick.lab.extra import needing_extra
from tallystick.lab.faults import FaultGenerator
from tallystick.lab.fleet import Job, Report, simulate
from tallystick.lab.policies import FAMILIES, Family, Settings
from tallystick.lab.workers import Workers
from tallystick.lab.world import FULL_SEARCH, World

if TYPE_CHECKING:
    from optuna import Trial

TUNABLE = [name for name, family in FAMILIES.items() if family.tuned and not family.tuned_as]

_TRIALS_AT_ONCE = 2
_FINALISTS = 4
_FINAL_RUNS = 4
_SHIFTS = (0.5, 1.0, 1.5)
_DEAF = 12.0
"""A threshold that only a catastrophe reaches."""
CATASTROPHE_WEIGHT = 3
"""The wrong runs that a run's length of steps under an undetected catastrophe counts as."""

_GUESSES = (
    Settings(),
    Settings(shift=1.0, medium_at=_DEAF, medium_every=0, medium_on_entry=False, min_stay=0),
    Settings(medium_at=2.0, high_above=10.0, rewind=9),
    Settings(final_checks=2, shift=2.0, medium_at=1.5, medium_every=3, high_above=10.0, rewind=9),
    Settings(final_checks=2, shift=2.5, medium_at=3.0, high_above=12.0, rewind=6, risk_pauses=2),
    Settings(shift=2.5, medium_at=4.0, medium_every=1, medium_extra_finals=1, min_stay=0),
    Settings(final_checks=1, shift=1.0, medium_at=6.0, medium_every=0, min_stay=0),
    Settings(final_checks=4, medium_at=2.0, medium_every=1, high_above=6.0, rewind=9),
)
"""Every search starts from all of these. Each suits some policy, at some signal and budget."""


class Effort(NamedTuple):
    """How much simulation a search may use."""

    trials: int = 24
    runs: int = 400
    """In a trial. The best few trials are then run again, on four times as many fresh runs."""

    @property
    def total_runs(self) -> int:
        return (self.trials + min(self.trials, _FINALISTS) * _FINAL_RUNS) * self.runs


QUICK = Effort(trials=8, runs=80)


def needed(policies: Sequence[str]) -> list[str]:
    """The policies that must be tuned before these can be compared."""
    names = {FAMILIES[name].tuned_as or name for name in with_baselines(policies)}
    return [name for name in TUNABLE if name in names]


@dataclass(slots=True)
class Search:
    best: Settings = field(default_factory=Settings)
    history: list[float] = field(default_factory=list)
    """The loss of each trial, in order."""
    losses: dict[Settings, float] = field(default_factory=dict)


def tune(
    world: World, policies: Sequence[str], effort: Effort, seed: int, pool: Workers
) -> dict[str, Search]:
    """`policies` include `fixed`, which the others fall back to.

    The seeds are never those that a comparison is scored on. A faded signal is tuned unfaded.
    """
    with needing_extra("tuning"):
        import optuna

    world = world.changed(signal={"faded": False})
    FaultGenerator(world)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    searches = {name: Search() for name in policies}
    studies = {}
    for name in policies:
        sampler = optuna.samplers.TPESampler(seed=seed % 2**32, n_startup_trials=8)
        studies[name] = optuna.create_study(sampler=sampler)
        for guess in _GUESSES:
            studies[name].enqueue_trial(asdict(guess))

    for done in range(0, effort.trials, _TRIALS_AT_ONCE):
        batch = range(min(_TRIALS_AT_ONCE, effort.trials - done))
        trials = [(name, studies[name].ask()) for name in policies for _ in batch]
        tried = [(name, _suggest(trial, FAMILIES[name], world)) for name, trial in trials]
        new = list(dict.fromkeys(key for key in tried if key[1] not in searches[key[0]].losses))
        for (name, settings), loss in _losses(
            world, new, f"tune/{seed}", effort.runs, pool
        ).items():
            searches[name].losses[settings] = loss
        pool.advance((len(tried) - len(new)) * effort.runs)
        for (name, trial), (_, settings) in zip(trials, tried, strict=True):
            searches[name].history.append(searches[name].losses[settings])
            studies[name].tell(trial, searches[name].losses[settings])

    finalists = [
        (name, settings)
        for name, search in searches.items()
        for settings in sorted(search.losses, key=search.losses.__getitem__)[:_FINALISTS]
    ]
    again = _losses(world, finalists, f"confirm/{seed}", effort.runs * _FINAL_RUNS, pool)
    for name, search in searches.items():
        search.best = min(
            (settings for policy, settings in finalists if policy == name),
            key=lambda settings: search.losses[settings] + _FINAL_RUNS * again[name, settings],
        )
    finals = searches["fixed"].best.final_checks
    for search in searches.values():
        search.best = replace(search.best, fallback_finals=finals)
    return searches


def sharpened(world: World, best: Settings, runs: int, seed: int, pool: Workers) -> Settings:
    """The settings of `fixed_ranked`, with its ranking chosen again from a grid, on more runs.

    Every other policy is held against it, and an unlucky search would flatter them all.
    """
    shifts = sorted({*_SHIFTS, best.shift})
    candidates = [("fixed_ranked", replace(best, shift=shift)) for shift in shifts]
    losses = _losses(world, candidates, f"sharpen/{seed}", runs, pool)
    return min(losses, key=losses.__getitem__)[1]


def _suggest(trial: "Trial", family: Family, world: World) -> Settings:
    """Only the settings that the policy uses; the rest keep their defaults."""
    flag = [False, True]
    chosen: dict[str, float] = {}
    if family.floor:
        chosen["final_checks"] = trial.suggest_int("final_checks", 1, 8)
    if world.checks.shorter:
        searches = [search.seconds for search in (*world.checks.shorter, FULL_SEARCH)]
        for name in ["search"] * family.floor + ["medium_search"] * family.dynamic:
            chosen[name] = trial.suggest_categorical(name, searches)
    if family.ranked:
        chosen["shift"] = trial.suggest_float("shift", 0.5, 2.5, step=0.25)
    if family.steered:
        chosen["medium_at"] = trial.suggest_float("medium_at", 1.5, _DEAF, step=0.5)
        chosen["min_stay"] = trial.suggest_int("min_stay", 0, 4)
    if family.dynamic:
        chosen["medium_every"] = trial.suggest_int("medium_every", 0, 5)
        chosen["medium_on_entry"] = trial.suggest_categorical("medium_on_entry", flag)
        chosen["medium_extra_finals"] = trial.suggest_int("medium_extra_finals", 0, 3)
    if family.governed:
        chosen["high_above"] = trial.suggest_float("high_above", 0, _DEAF, step=0.5)
        chosen["rewind"] = trial.suggest_int("rewind", 1, 15)
        chosen["risk_pauses"] = trial.suggest_int("risk_pauses", 1, 4)
    if family.dynamic and family.governed:
        chosen["high_on_entry"] = trial.suggest_categorical("high_on_entry", flag)
    return Settings(**chosen)  # type: ignore[arg-type]


def _losses(
    world: World, candidates: list[tuple[str, Settings]], seed: str, runs: int, pool: Workers
) -> dict[tuple[str, Settings], float]:
    jobs = [Job(world, name, settings, seed, runs, tilted=True) for name, settings in candidates]
    reports = pool.map(simulate, jobs)
    return {
        (name, settings): _loss(world, FAMILIES[name], report)
        for (name, settings), report in zip(candidates, reports, strict=True)
    }


def _loss(world: World, family: Family, report: Report) -> float:
    """The share of runs that end wrong or undelivered, raised steeply for any overspend.

    A policy that steers also answers for steps under a catastrophe. The fixed schedules do not,
    so that the errors which the others are held against are the fewest that one can leave.
    """
    weights = report.column("weight") / report.column("weight").sum()
    extra = report.column("check") + report.column("fork") + report.column("rework")
    steps, budget = world.work.steps, world.budget
    compute = (steps + weights @ extra) / (steps * (1 + budget.compute)) - 1
    attention = weights @ report.column("attention") - budget.reviews - budget.audits
    overspend = 4 * max(0, compute) + 20 * max(0, compute - 0.01) + 5 * max(0, attention - 0.01)
    harm = report.column("error_chance")
    if family.steered:
        harm += CATASTROPHE_WEIGHT * report.column("exposed") / steps
    return float(weights @ harm * (1 + overspend))
