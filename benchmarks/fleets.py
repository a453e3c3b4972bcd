"""Reading a ledger of many fleets, beside the same entries in one.

Each figure is one whole `tallystick` command, and the median of its rounds. The first report
includes writing the Parquet. Then every fleet gets one more event, and `inbox` reads one of them.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import orjson

from benchmarks.timing import Stopwatch
from benchmarks.workload import events

EVENTS_A_RUN = 5


def _command(ledger: Path, *words: str, given: bytes = b"") -> tuple[float, float]:
    """Wall and CPU seconds."""
    watch = Stopwatch()
    subprocess.run(
        [sys.executable, "-m", "tallystick", "--ledger", str(ledger), *words],
        input=given,
        capture_output=True,
        check=True,
    )
    return watch.read()


def _lines(count: int, fleets: int, seed: int) -> bytes:
    runs = max(1, count // EVENTS_A_RUN)
    return b"".join(
        orjson.dumps(event | {"fleet": f"fleet-{n % fleets}", "run": f"run-{n % runs}"}) + b"\n"
        for n, event in enumerate(events(count, seed))
    )


def _measure(ledger: Path, count: int, fleets: int, rounds: int) -> dict[str, list[float]]:
    _command(ledger, "append", given=_lines(count, fleets, 0))
    taken: dict[str, list[tuple[float, float]]] = {}
    for number in range(1, rounds + 1):
        shutil.rmtree(ledger / "cache/segments", ignore_errors=True)
        taken.setdefault("first report", []).append(_command(ledger, "report"))
        _command(ledger, "append", given=_lines(fleets, fleets, number))
        inbox = _command(ledger, "inbox", "--fleet", "fleet-0")
        taken.setdefault("inbox, after all changed", []).append(inbox)
    return {name: [*map(statistics.median, zip(*t, strict=True))] for name, t in taken.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=10_000)
    parser.add_argument("--fleets", type=int, nargs="+", default=[200, 2000])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        one: dict[str, list[float]] = {}
        for fleets in (1, *args.fleets):
            figures = _measure(Path(scratch, str(fleets)), args.events, fleets, args.rounds)
            one = one or figures
            for name, (wall, cpu) in figures.items():
                print(
                    f"{fleets:>5,} fleets, {name}: {wall:.2f} s, {cpu:.2f} s of CPU; over one "
                    f"fleet {wall / one[name][0]:.2f}, by CPU {cpu / one[name][1]:.2f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
