"""Real writer processes for the fault tests, forked so that River is imported only once."""

import os
import random
import signal
import sys
import time
from itertools import islice
from pathlib import Path

from tallystick.streams.client.connection import Sender
from tallystick.streams.client.folder import FolderLedger
from tallystick.streams.fleets import SnapshotLimits
from tallystick.streams.memory import MemoryFleet
from tests.streams.workload import POLICY, workload


def fork(work, *arguments):
    if (pid := os.fork()) == 0:
        work(*arguments)
        os._exit(0)
    return pid


def write_until_killed(folder, seed, pipe):
    ledger, events = (
        FolderLedger(folder, create=True, limits=SnapshotLimits(every=50)),
        workload(seed, 10**6),
    )
    while True:
        receipts = ledger.submit(list(islice(events, 1 + seed % 7)), Sender("test"), POLICY)
        os.write(pipe, "".join(f"{receipt.id}\n" for receipt in receipts).encode())


def kill(folder, times):
    """Prints each id that a writer acknowledged before it died."""
    for seed in range(times):
        reading, writing = os.pipe()
        writer = fork(write_until_killed, folder, seed, writing)
        os.close(writing)
        with os.fdopen(reading) as acknowledged:
            first = acknowledged.readline()
            time.sleep(random.Random(seed).uniform(0, 0.03))
            os.kill(writer, signal.SIGKILL)
            os.waitpid(writer, 0)
            print(first, acknowledged.read(), flush=True)


def write_flat_out(folder, name, others):
    ledger = FolderLedger(folder, create=True)
    ledger.submit([{"id": name, "type": "run.started", "run": name}], Sender("test"))
    while not all(ledger.reader().find("default", other) for other in others):
        time.sleep(0.001)
    for n in range(400):
        call = {"id": f"{name}-{n}", "type": "action.done", "run": name, "tool": "t"}
        ledger.submit([call], Sender("test"))


def race(folder, writers):
    names = [f"writer-{n}" for n in range(writers)]
    for pid in [fork(write_flat_out, folder, name, names) for name in names]:
        if os.waitpid(pid, 0)[1]:
            sys.exit("a writer failed")


if __name__ == "__main__":
    warm = MemoryFleet()
    for sent in workload(0, 300):
        warm.send(sent)
    {"kill": kill, "race": race}[sys.argv[1]](Path(sys.argv[2]), int(sys.argv[3]))
