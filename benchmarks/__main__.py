"""Runs the benchmarks that are named, or all those of speed and memory, one after another."""

import subprocess
import sys

SPEED = [
    "writing",
    "scale",
    "serving",
    "hooks",
    "startup",
    "reporting",
    "fleets",
    "run_page",
    "kafka_throughput",
    "importing",
    "supervision",
]

failed = []
for name in sys.argv[1:] or SPEED:
    print(f"\n== {name}", flush=True)
    if subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=False).returncode:
        failed.append(name)
if failed:
    sys.exit(f"failed: {', '.join(failed)}")
