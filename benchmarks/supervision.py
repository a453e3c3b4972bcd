"""What supervising a clean run costs, checks aside.

The job is a fixed amount of computing, about a minute's, in a repository of 1,000 files. It edits
one of them after each of its 120 steps, and says nothing to the supervisor. The time under
`tallystick run` includes the supervisor's own start and the delivery.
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

FILES, STEPS, TARGET = 1000, 120, 0.05
JOB = f"""
import hashlib, sys
for step in range({STEPS}):
    digest = hashlib.pbkdf2_hmac("sha256", b"", b"", int(sys.argv[1]))
    with open(f"part{{step % 20}}/module{{step}}.py", "a") as file:
        print("#", digest.hex(), file=file)
"""


def make_repository(folder):
    for number in range(FILES):
        file = folder / f"part{number % 20}" / f"module{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"VALUE_{line} = {number}\n" for line in range(200)))
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid"]
    for words in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "Start"]):
        subprocess.run(["git", *identity, *words], cwd=folder, check=True)


def timed(command, folder):
    """Seconds on the clock, and of CPU in the whole process tree."""
    env = os.environ | {"TALLYSTICK_HOME": str(folder.parent / "home")}
    cpu, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    subprocess.run(command, cwd=folder, env=env, capture_output=True, check=True)
    return time.perf_counter() - start, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=float, default=60, help="the job's length")
    parser.add_argument("--pairs", type=int, default=3, help="runs of each kind")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        tree = Path(name, "tree")
        make_repository(tree)
        run = [sys.executable, "-m", "tallystick", "--ledger", f"{name}/ledger", "run", "--"]
        _, sample = timed([sys.executable, "-c", JOB, "50000"], tree)
        job = [sys.executable, "-c", JOB, str(round(50000 * args.seconds / sample))]
        fixed = statistics.median(timed([*run, "true"], tree)[0] for _ in range(3))
        pairs = [(timed(job, tree), timed([*run, *job], tree)) for _ in range(args.pairs)]
    for alone, under in pairs:
        print(f"alone {alone[0]:.1f} s, supervised {under[0]:.1f} s")
    wall, cpu = (statistics.median(b[n] / a[n] - 1 for a, b in pairs) for n in (0, 1))
    print(f"supervising a command that does nothing takes {fixed:.1f} s")
    print(f"CPU time, the supervisor's included: {cpu:+.1%}")
    print(f"{wall:+.1%}  target at most {TARGET:+.0%}: {'met' if wall <= TARGET else 'MISSED'}")


if __name__ == "__main__":
    main()
