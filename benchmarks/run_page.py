"""The Run page and `explain` on a run of 50,000 actions, beside one of 5,000.

Each run has a ledger of its own, with checks every 100 actions and an alarm in the middle, after
which half the run is suspect. A child's peak memory includes its parent's, so this process loads
nothing of Tallystick, and all the work is done in others.
"""

import argparse
import os
import random
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from itertools import islice
from pathlib import Path

from benchmarks.timing import Stopwatch
from benchmarks.workload import call

FLEET, RUN = "bench", "long"
TARGET = 10
ROUNDS = 5
NEW_ACTIONS = 10


def _events(actions, seed):
    rng = random.Random(seed)
    for step in range(actions):
        yield {"type": "action.done", "usd": 0.01, **call(rng)}
        if step % 100 == 99:
            yield {"type": "checkpoint.taken", "checkpoint": f"c{step}"}
            yield {"type": "check.done", "suite": "golden", "passed": step != actions // 2 - 1}


def _append(ledger, actions, seed):
    from tallystick.streams.client.connection import Sender

    envelope = {"fleet": FLEET, "run": RUN}
    events = (e | envelope | {"id": f"{seed}-{n}"} for n, e in enumerate(_events(actions, seed)))
    while batch := list(islice(events, 1000)):
        if any(receipt.error for receipt in ledger.submit(batch, Sender("bench"))):
            raise RuntimeError("an event was refused")


def _write(folder, actions):
    from tallystick.streams.client.folder import FolderLedger

    with closing(FolderLedger(folder, create=True)) as ledger:
        _append(ledger, actions, seed=0)


def _timed(work, *arguments):
    watch = Stopwatch()
    work(*arguments)
    return watch.read()


def _medians(rounds):
    return [statistics.median(figures) for figures in zip(*rounds, strict=True)]


def _page(folder):
    """What the server's reader does for the page: at first, and after each few new actions."""
    from tallystick.server.routes_run import PAGE_ENTRIES
    from tallystick.server.views import Views
    from tallystick.streams.client.connect import connect

    def show(views, start):
        views.page("run", None, FLEET, RUN)
        views.page("transcript", None, FLEET, RUN, "transcript", "from", start, PAGE_ENTRIES, None)

    with closing(connect(str(folder))) as ledger:
        first = _medians([_timed(lambda: show(Views(ledger), 0)) for _ in range(ROUNDS)])
        show(views := Views(ledger), 0)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        refreshes = []
        for seed in range(1, ROUNDS + 1):
            [head] = ledger.reader().heads()
            _append(ledger, NEW_ACTIONS, seed)
            refreshes.append(_timed(show, views, head.size))
    return [*first, peak], _medians(refreshes)


def _elsewhere(work, *arguments):
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(work, *arguments).result()


def _explain(folder, *words):
    command = [sys.executable, "-m", "tallystick", "--ledger", folder, "explain", RUN, *words]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"explain failed on {folder}")
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def _measure(folder, actions):
    _elsewhere(_write, folder, actions)
    figures = {
        "explain, also writing the Parquet": _explain(folder),
        "explain": _explain(folder),
        "explain --format json": _explain(folder, "--format", "json"),
    }
    first, refresh = _elsewhere(_page, folder)
    return figures | {"the Run page": first, f"a refresh after {NEW_ACTIONS} actions": refresh}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--actions", type=int, default=50_000, help="of the longer run")
    sizes = [(longer := parser.parse_args().actions) // 10, longer]
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TALLYSTICK_HOME"] = str(Path(scratch) / "home")
        short, long = (_measure(Path(scratch) / str(actions), actions) for actions in sizes)
    print(f"{sizes[0]:,} actions, then {sizes[1]:,}, and their ratio")
    for work in short:
        units = ("s", "s CPU", "MB")
        cells = (
            f"{one:6.{0 if unit == 'MB' else 2}f} {other:6.{0 if unit == 'MB' else 2}f} {unit} "
            f"{other / one:4.1f}x"
            for one, other, unit in zip(short[work], long[work], units, strict=False)
        )
        print(f"{work:<34}{' |'.join(cells)}")
    ratio = long["the Run page"][0] / short["the Run page"][0]
    print(f"the Run page, longer / shorter: {ratio:.1f} (target: at most {TARGET})")


if __name__ == "__main__":
    main()
