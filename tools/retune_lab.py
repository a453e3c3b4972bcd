"""Tunes the lab's policies for a shipped world at each signal, and rewrites its part of tuned.json.

`python tools/retune_lab.py measured` takes about 8 core-minutes, and `hopeful` about 15. Run both
after a change to the governor or the detectors.
"""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

from tallystick.lab.compare import by_signal
from tallystick.lab.tuned import TUNED_FILE, on_file
from tallystick.lab.tuning import TUNABLE, Effort, sharpened, tune
from tallystick.lab.workers import workers
from tallystick.lab.world import BASES, World, shipped_world

_RUNS_A_TRIAL = {"measured": 300, "hopeful": 900}
_SHARPENING_RUNS = 5000


def effort_for(world: World) -> Effort:
    """A world with no signal has little to tune for."""
    return Effort(runs=_RUNS_A_TRIAL[world.base] if world.signal.auroc > 0.5 else 300)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world", choices=BASES)
    base = parser.parse_args().world
    entries = [entry for entry in on_file() if entry["world"] != base]
    with workers() as pool:
        for world in by_signal(shipped_world(base)):
            effort = effort_for(world)
            searches = tune(world, TUNABLE, effort, 0, pool)
            if world.signal.auroc > 0.5:
                ranked = searches["fixed_ranked"]
                ranked.best = sharpened(world, ranked.best, _SHARPENING_RUNS, 0, pool)
            entry = {
                "world": base,
                "signal_auroc": world.signal.auroc,
                **effort._asdict(),
                "settings": {name: asdict(search.best) for name, search in searches.items()},
            }
            print(json.dumps(entry), file=sys.stderr)
            entries.append(entry)
    path = Path(__file__).resolve().parent.parent / "lab" / TUNED_FILE
    path.write_text(json.dumps(entries, indent=1) + "\n")


if __name__ == "__main__":
    main()
