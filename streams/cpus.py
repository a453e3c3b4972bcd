"""How many cores a process may keep busy."""

import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def available_cpus(root: Path = Path("/")) -> int:
    """The cores that this process may use: its affinity, within its container's quota."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    return max(1, math.floor(min([len(os.sched_getaffinity(0)), *_quotas(root)])))


def _quotas(root: Path) -> Iterator[float]:
    """Of the process's control group and those above it, in cores. No limit is `max` or -1."""
    top, own = root / "sys/fs/cgroup", Path()
    with suppress(OSError):
        own = Path((root / "proc/self/cgroup").read_text().partition("0::/")[2].strip())
    version_2 = [[top / group / "cpu.max"] for group in (own, *own.parents)]
    for files in (*version_2, [top / "cpu/cpu.cfs_quota_us", top / "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join(path.read_text() for path in files).split())
            if quota > 0:
                yield quota / period
