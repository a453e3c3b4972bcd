"""How `tallystick import` grows with its input, in time and in memory.

The logs are generated. Each import is a process of its own on an empty ledger, with the default
detectors on. The time of a one-call import is taken off both sides of the ratio, because start-up
would otherwise flatter it.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from statistics import median
from time import perf_counter

from tallystick.ledger.times import SECOND, format_time

MB = 10**6
CALLS_A_SESSION = 500
_WORDS = ["def", "return", "self", "import", "value", "error", "passed", "line", "test", "file\n"]


def _calls(seed: int) -> Iterator[tuple[int, str, str]]:
    """A number, a time and an output of 4 kB on average."""
    chance = random.Random(seed)
    text = " ".join(chance.choices(_WORDS, k=50_000))
    for number in count():
        start, size = chance.randrange(100_000), int(chance.expovariate(1 / 4000))
        yield number, format_time((1_770_000_000 + number) * SECOND), text[start : start + size]


def claude_code() -> Iterator[list[dict]]:
    """One session, so that nothing can be let go when a run ends."""
    for number, at, output in _calls(1):
        line = {"sessionId": "session", "timestamp": at}
        args = {"command": f"cat src/{number}.py"}
        reply = {
            "id": f"msg_{number}",
            "model": "claude-sonnet-4-5",
            "content": [{"type": "tool_use", "id": f"t{number}", "name": "Bash", "input": args}],
            "usage": {"input_tokens": 4, "output_tokens": 90, "cache_read_input_tokens": 30_000},
        }
        result = {"type": "tool_result", "tool_use_id": f"t{number}", "content": output}
        yield [
            {**line, "type": "assistant", "uuid": f"a{number}", "message": reply},
            {**line, "type": "user", "uuid": f"u{number}", "message": {"content": [result]}},
        ]


def native() -> Iterator[list[dict]]:
    for number, at, output in _calls(2):
        event = {"id": f"e{number}", "type": "action.done", "run": f"r{number // CALLS_A_SESSION}"}
        args = {"command": f"cat src/{number}.py"}
        yield [{**event, "at": at, "tool": "bash", "args": args, "output": output}]


def measure(calls: Iterator[list[dict]], size: int) -> tuple[float, float, int]:
    """Seconds, CPU seconds with those of its workers, and the largest process's peak bytes."""
    with tempfile.TemporaryDirectory() as folder:
        log, written = Path(folder, "log.jsonl"), 0
        with log.open("w") as file:
            while written < size:
                written += file.write("".join(json.dumps(line) + "\n" for line in next(calls)))
        command = [
            sys.executable,
            "-m",
            "tallystick",
            "--ledger",
            f"{folder}/ledger",
            "import",
            log,
        ]
        environment = {**os.environ, "TALLYSTICK_HOME": f"{folder}/home"}
        start = perf_counter()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as process:
            _, status, used = os.wait4(process.pid, 0)
        if status:
            raise SystemExit("the import failed")
        peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return perf_counter() - start, used.ru_utime + used.ru_stime, peak


def typical(calls: Callable[[], Iterator[list[dict]]], size: int) -> list[float]:
    """The medians of three: the ratio multiplies any noise in the short imports by ten."""
    return list(map(median, zip(*(measure(calls(), size) for _ in range(3)), strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000, help="the size of the larger log")
    parser.add_argument("--only", choices=["claude_code", "native"])
    args = parser.parse_args()
    for calls in (claude_code, native):
        if args.only not in (None, calls.__name__):
            continue
        start_up, start_up_cpu, _ = typical(calls, 1)
        small, small_cpu, _ = typical(calls, args.megabytes * MB // 10)
        large, large_cpu, peak = measure(calls(), args.megabytes * MB)
        print(
            f"{calls.__name__}: {args.megabytes // 10} MB in {small:.1f} s (CPU {small_cpu:.1f}), "
            f"{args.megabytes} MB in {large:.1f} s (CPU {large_cpu:.1f}), "
            f"start-up {start_up:.1f} s\n"
            f"  ten times the input takes {(large - start_up) / (small - start_up):.1f} times as "
            f"long, and {(large_cpu - start_up_cpu) / (small_cpu - start_up_cpu):.1f} times the "
            "CPU (target: at most 11)\n"
            f"  largest process {peak / MB:.0f} MB (target: under 1000 MB for a log of 1000 MB)",
            flush=True,
        )


if __name__ == "__main__":
    main()
