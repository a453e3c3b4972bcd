"""What a long history costs: the writer's memory, the time to open a ledger, and disk space."""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from itertools import islice
from pathlib import Path

import psutil

from benchmarks.timing import Stopwatch
from benchmarks.workload import RUNS, events
from tallystick.streams.client.connection import Sender
from tallystick.streams.client.folder import FolderLedger

SENDER = Sender("bench")
EVENTS_PER_RUN = 500


def with_turnover(count):
    """Each run is delivered after 500 events and a new one takes its place, so 200 stay open."""
    for n, sent in enumerate(events(count)):
        generation, position = divmod(n // RUNS + n % RUNS * EVENTS_PER_RUN // RUNS, EVENTS_PER_RUN)
        head = {"id": sent["id"], "fleet": sent["fleet"], "run": f"{sent['run']}.{generation}"}
        if position == EVENTS_PER_RUN - 1:
            yield head | {"type": "run.finished", "outcome": "delivered"}
        elif position == 0:
            yield head | {"type": "run.started", "agent": f"agent-{n % 5}"}
        else:
            yield sent | head


def write(ledger, stream, count):
    """The seconds and the CPU seconds spent in the write path, for each batch."""
    times = []
    for _ in range(count // 100):
        lines = [json.dumps(sent).encode() for sent in islice(stream, 100)]
        watch = Stopwatch()
        ledger.submit(lines, SENDER)
        times.append(watch.read())
    return times


def open_and_append(folder, n):
    """The seconds that the command takes, and the part of them that is not loading libraries."""
    sent = {"type": "action.done", "fleet": "bench", "run": "run-0.0", "tool": "read_file"}
    command = [sys.executable, "-m", "tallystick", "append", "--ledger", folder]
    start = time.perf_counter()
    subprocess.run(
        command,
        input=json.dumps(sent | {"id": f"cli-{n}"}).encode(),
        check=True,
        stdout=subprocess.DEVNULL,
    )
    middle = time.perf_counter()
    with closing(FolderLedger(folder)) as ledger:
        ledger.submit([sent | {"id": f"library-{n}"}], SENDER)
    return middle - start, time.perf_counter() - middle


def private_memory():
    """Pages of mapped files are left out: the kernel drops them when it likes."""
    used = psutil.Process().memory_info()
    return used.rss - getattr(used, "shared", 0)


def verdict(ratio, target):
    return f"{ratio:.2f}x  target at most {target}: {'met' if ratio <= target else 'MISSED'}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    large = parser.parse_args().events
    small, stream = large // 10, with_turnover(large)
    with tempfile.TemporaryDirectory() as scratch:
        short, long = Path(scratch, "short"), Path(scratch, "long")
        with closing(FolderLedger(long, create=True)) as ledger:
            batches = write(ledger, stream, small)
            early = private_memory()
            shutil.copytree(long, short)
            batches += write(ledger, stream, large - small)
            late = private_memory()
            [head] = ledger.reader().heads()
        seconds, cpu = map(sum, zip(*batches, strict=True))
        print(
            f"one fleet in batches of 100: {large / seconds:,.0f} events a second over {large:,} "
            f"events, {cpu / large * 1e6:.0f} µs of CPU each"
        )
        print(
            f"writer's memory: {early / 2**20:.0f} MB after {small:,} events, "
            f"{late / 2**20:.0f} MB after {large:,}  {verdict(late / early, 1.3)}"
        )
        stored = sum(path.stat().st_size for path in long.rglob("*") if path.is_file())
        print(f"on disk: {stored / large:,.0f} bytes and {head.size / large:.2f} entries an event")

        times = [[open_and_append(folder, n) for folder in (short, long)] for n in range(8)][1:]
        for part, name in enumerate(["as a command", "with the libraries loaded"]):
            few, many = (statistics.median(pair[side][part] for pair in times) for side in (0, 1))
            print(
                f"open and append one, {name}: {few * 1000:,.1f} ms on {small:,} events, "
                f"{many * 1000:,.1f} ms on {large:,}  {verdict(many / few, 1.5)}"
            )


if __name__ == "__main__":
    main()
