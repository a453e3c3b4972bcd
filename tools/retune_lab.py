"""Tunes the lab's policies for every world of the sweep, and rewrites lab/tuned.json.

It takes about 20 core-minutes. Run it after a change to the governor or the detectors:
`python tools/retune_lab.py`.
"""

import json
import sys
from dataclasses import asdict
from pathlib import Path

from tallystick.lab.compare import sweep
from tallystick.lab.tuned import TUNED_FILE
from tallystick.lab.tuning import TUNABLE, Effort, tune
from tallystick.lab.workers import workers
from tallystick.lab.world import World, default_world


def effort_for(world: World) -> Effort:
    """Most goes to the worlds that have a signal to tune for, at the usual budget."""
    main = world.signal.auroc > 0.5 and world.budget == default_world().budget
    return Effort(runs=900 if main else 300)


def main() -> None:
    entries = []
    with workers() as pool:
        for world in sweep(default_world()):
            if world.signal.faded:
                continue
            effort = effort_for(world)
            searches = tune(world, TUNABLE, effort, 0, pool)
            entry = {
                "signal_auroc": world.signal.auroc,
                "compute_budget": world.budget.compute,
                **effort._asdict(),
                "settings": {name: asdict(search.best) for name, search in searches.items()},
            }
            print(json.dumps(entry), file=sys.stderr)
            entries.append(entry)
    path = Path(__file__).resolve().parent.parent / "lab" / TUNED_FILE
    path.write_text(json.dumps(entries, indent=1) + "\n")


if __name__ == "__main__":
    main()
