"""What supervising a clean run costs, checks aside.

The job is a fixed amount of computing, about a minute's, in a repository of 1,000 files. It edits
one of them after each of its 120 steps, and says nothing to the supervisor. The time under
`tallystick run` includes the supervisor's own start and the delivery. The job notes its own times,
which tell the supervisor's cost from a machine whose speed varies between two runs.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

FILES, STEPS, TARGET = 1000, 120, 0.05
JOB = f"""
import hashlib, sys, time
began = time.time()
for step in range({STEPS}):
    digest = hashlib.pbkdf2_hmac("sha256", b"", b"", int(sys.argv[1]))
    with open(f"part{{step % 20}}/module{{step}}.py", "a") as file:
        print("#", digest.hex(), file=file)
print(began, time.time(), time.process_time())
"""


def make_repository(folder):
    for number in range(FILES):
        file = folder / f"part{number % 20}" / f"module{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"VALUE_{line} = {number}\n" for line in range(200)))
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "Start"]):
        subprocess.run(["git", *identity, *words], cwd=folder, check=True)


class Times(NamedTuple):
    """In seconds. The first four add up to the time on the clock."""

    before_the_job: float
    job_computing: float
    job_not_computing: float
    after_the_job: float
    all_cpu: float

    @property
    def wall(self):
        return sum(self[:4])


def cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def timed(prefix, rounds, folder):
    command = [*prefix, sys.executable, "-c", JOB, str(rounds)]
    env = os.environ | {"TALLYSTICK_HOME": str(folder.parent / "home")}
    cpu, start = cpu_seconds(), time.time()
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, check=True)
    end, cpu = time.time(), cpu_seconds() - cpu
    began, ended, computing = map(float, done.stdout.split())
    return Times(began - start, computing, ended - began - computing, end - ended, cpu)


def measure(seconds, count):
    """Pairs of runs, alone and supervised. They take turns to go first."""
    with tempfile.TemporaryDirectory() as name:
        tree = Path(name, "tree")
        make_repository(tree)
        run = [sys.executable, "-m", "tallystick", "--ledger", f"{name}/ledger", "run", "--"]
        rounds = round(50_000 * seconds / timed(run, 50_000, tree).job_computing)
        for number in range(count):
            step = -1 if number % 2 else 1
            yield [timed(prefix, rounds, tree) for prefix in [[], run][::step]][::step]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=float, default=60, help="the job's length")
    parser.add_argument("--pairs", type=int, default=3, help="runs of each kind")
    args = parser.parse_args()
    pairs = list(measure(args.seconds, args.pairs))
    for alone, under in pairs:
        print(f"alone {alone.wall:.1f} s, supervised {under.wall:.1f} s")
    print("median seconds added:")
    for part, name in enumerate(Times._fields):
        added = statistics.median(under[part] - alone[part] for alone, under in pairs)
        print(f"  {name.replace('_', ' '):<19}{added:+.2f}")
    cost = statistics.median(under.wall / alone.wall - 1 for alone, under in pairs)
    print(f"{cost:+.1%}  target at most {TARGET:+.0%}: {'met' if cost <= TARGET else 'MISSED'}")


if __name__ == "__main__":
    main()
