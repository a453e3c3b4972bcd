"""Why a job died, read from its exit status and the end of its log."""

import re
import signal
from typing import NamedTuple

from tallystick.supervisor.jobs import JobExit

# The first kind that matches wins, so the general ones come last.
_KINDS = {
    "out_of_memory": r"MemoryError|out[ _]of[ _]memory|oom[-_ ]kill|bad_alloc|cannot allocate mem",
    "disk_full": r"no space left on device|disk quota exceeded",
    "time_limit": r"due to time limit|walltime .*exceeded|says (?:timeout|deadline)$",
    "node_failure": r"node[ _]fail|due to preemption|says (?:preempted|boot_fail)$",
    "segfault": r"segmentation fault|SIGSEGV|bus error",
    "numerical": r"FloatingPointError|OverflowError|ZeroDivisionError|floating.point exception"
    r"|\bnan\b|diverged|not converge|singular matrix",
    "missing_dependency": r"ModuleNotFoundError|ImportError|command not found|: not found$"
    r"|loading shared libraries|^cannot run ",
    "missing_file": r"FileNotFoundError|no such file or directory",
    "permission": r"PermissionError|permission denied",
    "rate_limit": r"rate.?limit|too many requests",
    "network": r"connection ?(?:refused|reset|error)|timed out|name or service not known",
    "exception": r"^[\w.]*(?:Error|Exception)\b|^panic:|panicked at",
}
_PATTERNS = {kind: re.compile(pattern, re.IGNORECASE) for kind, pattern in _KINDS.items()}
_SIGNALS = {signal.SIGSEGV: "segfault", signal.SIGBUS: "segfault", signal.SIGFPE: "numerical"}
_LINES_READ = 40


class Cause(NamedTuple):
    kind: str
    line: str


def read_cause(ending: JobExit) -> Cause:
    """The kind of crash, and the line of the log that shows it.

    The last line that names a cause speaks: earlier trouble may have been survived.
    """
    if ending.code is None:
        return Cause("lost", "the process that watched the job was stopped, and the job with it")
    if ending.code < 0:
        kind = next((kind for number, kind in _SIGNALS.items() if number == -ending.code), "killed")
        return Cause(kind, f"signal {-ending.code}, {signal.strsignal(-ending.code)}")
    lines = [line.strip() for line in ending.log.splitlines() if line.strip()][-_LINES_READ:]
    if ending.state:
        lines.append(f"the scheduler says {ending.state}")
    for line in reversed(lines):
        for kind, pattern in _PATTERNS.items():
            if pattern.search(line):
                return Cause(kind, line[:300])
    return Cause("unknown", lines[-1][:300] if lines else "it printed nothing")
