"""How long a command takes to start, beside Python with `sqlite3` and one pydantic model.

`append` adds one event to the demo's ledger. `run` is timed from its start to its job's, less the
same for the job alone, in a repository of 1,000 files. They take turns; figures are medians.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.supervision import cpu_seconds, make_repository

PLAIN = "import sqlite3, pydantic\nclass Event(pydantic.BaseModel):\n id: str\nEvent(id='1')"
EVENT = (
    '{"id": "start-%d", "fleet": "demo", "run": "late", "type": "action.done", "tool": "bash", '
    '"args": {"command": "pytest -q"}, "output": "3 passed"}\n'
)
JOB = ["date", "+%s.%N"]


def _timed(command: list[str], folder: Path, given: str = "") -> tuple[float, float, float]:
    """Wall seconds, CPU seconds, and for a job the seconds until it began."""
    env = os.environ | {"TALLYSTICK_HOME": str(folder.parent / "home")}
    cpu, start = cpu_seconds(), time.time()
    done = subprocess.run(
        command, cwd=folder, env=env, input=given, text=True, capture_output=True, check=True
    )
    began = float(done.stdout) - start if command[-len(JOB) :] == JOB else 0
    return time.time() - start, cpu_seconds() - cpu, began


def _tallystick(python: str, tree: Path) -> list[str]:
    return [python, "-m", "tallystick", "--ledger", str(tree.with_name("ledger"))]


def _round(python: str, tree: Path, number: int) -> list[tuple[float, float, float]]:
    return [
        _timed([python, "-c", PLAIN], tree),
        _timed([*_tallystick(python, tree), "append"], tree, EVENT % number),
        _timed([*_tallystick(python, tree), "run", "--", *JOB], tree),
        _timed(JOB, tree),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--beside", metavar="PYTHON", help="that of another installation")
    args = parser.parse_args()
    pythons = [sys.executable, *([args.beside] if args.beside else [])]
    with tempfile.TemporaryDirectory() as scratch:
        trees = [Path(scratch, str(number), "tree") for number in range(len(pythons))]
        sides = list(zip(pythons, trees, strict=True))
        for python, tree in sides:
            make_repository(tree)
            _timed([*_tallystick(python, tree), "demo"], tree)
        rounds = [[_round(*side, number) for side in sides] for number in range(args.rounds)]
    added = []
    for name, side in zip(["this one", "the other"], zip(*rounds, strict=True), strict=False):
        plain, append, run, job = (
            [*map(statistics.median, zip(*work, strict=True))] for work in zip(*side, strict=True)
        )
        added.append(run[2] - job[2])
        print(
            f"{name}\nplain Python: {plain[0]:.2f} s, {plain[1]:.2f} s of CPU\n"
            f"one append: {append[0]:.2f} s, {append[1]:.2f} s of CPU; "
            f"over plain Python {append[0] / plain[0]:.1f}, by CPU {append[1] / plain[1]:.1f}\n"
            f"run, before its job: {added[-1]:.2f} s; over plain Python {added[-1] / plain[0]:.1f}"
        )
    if args.beside:
        print(f"run, before its job, over the other's: {added[0] / added[1]:.2f}")


if __name__ == "__main__":
    main()
