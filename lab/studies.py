"""The lab's experiments from start to end: how much to simulate, and in what order."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from tallystick.lab import advice, compare, gates, tuned, tuning
from tallystick.lab.policies import FAMILIES
from tallystick.lab.workers import Workers, workers
from tallystick.lab.world import World
from tallystick.ledger.errors import UsageError
from tallystick.streams.client.connection import Progress

Row = dict[str, Any]

RUNS, _QUICK_RUNS = 6000, 600
_TASKS, _QUICK_TASKS = 1000, 120


def policies_named(names: str | None, *, sweep: bool) -> list[str]:
    """The policies in a list with commas; with none, the main ones, or all for a sweep."""
    if names is None:
        return list(FAMILIES if sweep else compare.MAIN_POLICIES)
    chosen = list(dict.fromkeys(filter(None, map(str.strip, names.split(",")))))
    unknown = [name for name in chosen if name not in FAMILIES]
    if unknown or not chosen:
        what = f"there is no policy {unknown[0]!r}" if unknown else "name at least one"
        raise UsageError(f"--policies: {what}; choose from {', '.join(FAMILIES)}")
    return chosen


@dataclass(frozen=True, slots=True)
class Study:
    world: World
    quick: bool
    seed: int
    progress: Progress

    def compare(
        self, names: list[str], runs: int | None, *, sweep: bool, retune: bool
    ) -> list[Row]:
        worlds = compare.sweep(self.world) if sweep else [self.world]
        runs = runs or (_QUICK_RUNS // (3 if sweep else 1) if self.quick else RUNS)
        effort = tuning.QUICK if self.quick else tuning.Effort()
        per_world = compare.simulations(names) * runs
        per_world += len(tuning.needed(names)) * effort.total_runs * retune
        rows = []
        with self._simulating(len(worlds) * per_world) as pool:
            for world in worlds:
                if retune:
                    searches = tuning.tune(world, tuning.needed(names), effort, self.seed, pool)
                    settings = {name: search.best for name, search in searches.items()}
                else:
                    settings = tuned.settings_of(tuned.nearest(world))
                rows += compare.compare(world, names, settings, runs, self.seed, pool)
        return rows

    def tune(self, runs: int | None, trials: int | None) -> tuple[list[Row], dict[str, Any]]:
        """A row for each candidate at its best settings, and the history of each search."""
        names, runs = advice.CANDIDATES, runs or (_QUICK_RUNS if self.quick else RUNS)
        effort = tuning.QUICK if self.quick else tuning.Effort()
        effort = effort._replace(trials=trials or effort.trials)
        with self._simulating(len(names) * (effort.total_runs + runs)) as pool:
            searches = tuning.tune(self.world, names, effort, self.seed, pool)
            settings = {name: search.best for name, search in searches.items()}
            rows = compare.compare(self.world, names, settings, runs, self.seed, pool)
        return rows, {name: search.history for name, search in searches.items()}

    def gates(self, tasks: int | None) -> Row:
        tasks = tasks or (_QUICK_TASKS if self.quick else _TASKS)
        plan = gates.setups(self.world, tasks, self.seed)
        with self._simulating(tasks * sum(map(len, plan.values()))) as pool:
            return gates.study(self.world, plan, pool)

    @contextmanager
    def _simulating(self, runs: int) -> Iterator[Workers]:
        with self.progress("simulating", runs) as advance, workers(advance) as pool:
            yield pool
