"""Searches for settings with Optuna. Every policy gets as many trials, on the same runs."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple

from tallystick.lab._compare import with_baselines
from tallystick.lab._extra import needing_extra
from tallystick.lab._fleet import Job, Report, simulate
from tallystick.lab._nature import Nature
from tallystick.lab._policies import FAMILIES, Family, Settings
from tallystick.lab._workers import Workers
from tallystick.lab._world import World

if TYPE_CHECKING:
    from optuna import Trial

TUNABLE = [name for name, family in FAMILIES.items() if family.checked and not family.tuned_as]

_TRIALS_AT_ONCE = 2
_FINALISTS = 3
_FINAL_RUNS = 2
_DEAF = 12.0
"""A threshold that only a catastrophe reaches."""

_EAGER = Settings(medium_every=2, medium_extra_finals=2, rewind=9, risk_pauses=3, min_stay=1)
_GUESSES = (
    Settings(),
    Settings(medium_at=_DEAF, high_above=10, medium_on_entry=False, min_stay=0),
    replace(_EAGER, shift=1.25, medium_at=3.5),
    replace(_EAGER, shift=0.75, medium_at=5, high_above=6, medium_every=3),
)
"""Every search starts from these, so that even a short one tries both heeding and ignoring."""


class Effort(NamedTuple):
    trials: int = 24
    runs: int = 400
    """In a trial. The best few trials are then run again, on twice as many fresh runs."""

    @property
    def total_runs(self) -> int:
        return (self.trials + min(self.trials, _FINALISTS) * _FINAL_RUNS) * self.runs


QUICK = Effort(trials=6, runs=120)


def needed(policies: Sequence[str]) -> list[str]:
    """Those that must be tuned before these can be compared."""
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
    Nature(world)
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
        tried = [(name, _suggest(trial, FAMILIES[name])) for name, trial in trials]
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


def _suggest(trial: "Trial", family: Family) -> Settings:
    """Only the settings that the policy uses; the rest keep their defaults."""
    flag = [False, True]
    chosen: dict[str, float] = {}
    if family.floor:
        chosen["final_checks"] = trial.suggest_int("final_checks", 1, 8)
    if family.ranked:
        chosen["shift"] = trial.suggest_float("shift", 0.5, 2.5, step=0.25)
    if family.dynamic or family.governed:
        chosen["medium_at"] = trial.suggest_float("medium_at", 1.5, _DEAF, step=0.5)
        chosen["min_stay"] = trial.suggest_int("min_stay", 0, 4)
    if family.dynamic:
        chosen["medium_every"] = trial.suggest_int("medium_every", 0, 5)
        chosen["medium_on_entry"] = trial.suggest_categorical("medium_on_entry", flag)
        chosen["medium_extra_finals"] = trial.suggest_int("medium_extra_finals", 0, 3)
    if family.governed:
        chosen["high_above"] = trial.suggest_float("high_above", 0, 10, step=0.5)
        chosen["rewind"] = trial.suggest_int("rewind", 1, 12)
        chosen["risk_pauses"] = trial.suggest_int("risk_pauses", 1, 4)
    if family.dynamic and family.governed:
        chosen["high_on_entry"] = trial.suggest_categorical("high_on_entry", flag)
    return Settings(**chosen)  # type: ignore[arg-type]


def _losses(
    world: World, candidates: list[tuple[str, Settings]], seed: str, runs: int, pool: Workers
) -> dict[tuple[str, Settings], float]:
    jobs = [Job(world, name, settings, seed, runs, tilted=True) for name, settings in candidates]
    reports = pool.map(simulate, jobs)
    return {key: _loss(world, report) for key, report in zip(candidates, reports, strict=True)}


def _loss(world: World, report: Report) -> float:
    """The share of runs that end wrong or undelivered, raised steeply for any overspend.

    A run's length of steps under an undetected catastrophe counts as one more wrong run.
    """
    weights = report.column("weight") / report.column("weight").sum()
    extra = report.column("check") + report.column("fork") + report.column("rework")
    steps, budget = world.work.steps, world.budget
    compute = (steps + weights @ extra) / (steps * (1 + budget.compute)) - 1
    attention = weights @ report.column("attention") - budget.reviews - budget.audits
    overspend = 4 * max(0, compute) + 20 * max(0, compute - 0.01) + 5 * max(0, attention - 0.01)
    harm = report.column("error_chance") + report.column("exposed") / steps
    return float(weights @ harm * (1 + overspend))
