"""Wall time and CPU time together, so that a gain from a second core is seen for what it is.

Only the standard library is used, because the peers' environment imports this too.
"""

import resource
import time
from typing import NamedTuple


class Rate(NamedTuple):
    per_second: float
    cpu_microseconds: float
    """For each one, in this process and in the children that have ended."""


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


class Stopwatch:
    def __init__(self) -> None:
        self._wall, self._cpu = time.perf_counter(), _cpu_seconds()

    def read(self) -> tuple[float, float]:
        """Seconds, and CPU seconds."""
        return time.perf_counter() - self._wall, _cpu_seconds() - self._cpu

    def rate(self, count):
        seconds, cpu = self.read()
        return Rate(count / seconds, cpu / count * 1e6)


def family_cpu_seconds(process):
    """Of a running `psutil.Process`, with all its children, living or ended."""
    return sum(sum(one.cpu_times()[:4]) for one in [process, *process.children(recursive=True)])
