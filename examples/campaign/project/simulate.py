"""simulate.py STEP: follows the pendulum for 60 segments of time, into results/angles.csv."""

import json
import os
import socket
import sys
from pathlib import Path

from pendulum.integrator import advance

RESULTS = Path("results/angles.csv")


def report(segment):
    """Counts the segment as a step, so that the floor of checks follows the job's progress."""
    if address := os.environ.get("TALLYSTICK_SOCKET"):
        done = {
            "type": "action.done",
            "tool": "integrate",
            "args": segment,
            "paths": [str(RESULTS)],
        }
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rw") as stream:
            connection.connect(address)
            print(json.dumps({"submit": [done]}), file=stream, flush=True)
            stream.readline()


RESULTS.parent.mkdir(exist_ok=True)
angle, speed = 1.0, 0.0
with RESULTS.open("w", buffering=1) as results:
    for segment in range(1, 61):
        angle, speed = advance(angle, speed, 5, float(sys.argv[1]))
        results.write(f"{5 * segment},{angle!r}\n")
        report(segment)
