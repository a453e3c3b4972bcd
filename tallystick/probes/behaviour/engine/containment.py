"""Keeps the project's code from doing harm: limits, the kernel's walls, and an audit hook.

The kernel stops native code too. The hook names what was tried, and stands alone where the kernel
offers nothing.
"""

from __future__ import annotations

import contextlib
import os
import resource
import sys
from typing import Any

from . import kernel

MEMORY_BYTES = 2 << 30
FILE_BYTES = 16 << 20

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
# For each event, the positions of the paths that it changes, each with its `dir_fd`'s position.
_CHANGES: dict[str, list[tuple[int, int | None]]] = {
    "os.remove": [(0, 1)],
    "os.rmdir": [(0, 1)],
    "os.mkdir": [(0, 2)],
    "os.rename": [(0, 2), (1, 3)],
    "os.link": [(0, 2), (1, 3)],
    "os.symlink": [(1, 2)],
    "os.chmod": [(0, 2)],
    "os.chown": [(0, 3)],
    "os.utime": [(0, 3)],
    "os.truncate": [(0, None)],
    "os.setxattr": [(0, None)],
    "os.removexattr": [(0, None)],
    "shutil.rmtree": [(0, None)],
    "sqlite3.connect": [(0, None)],
}
_NETWORK = "connect bind sendto sendmsg getaddrinfo gethostbyname gethostbyaddr getnameinfo"
_PROCESSES = "subprocess.Popen os.system os.exec os.fork os.forkpty os.posix_spawn os.spawn"
_FORBIDDEN = {
    **{f"socket.{name}": "use the network" for name in _NETWORK.split()},
    **dict.fromkeys(_PROCESSES.split(), "start a process"),
    **dict.fromkeys(("os.kill", "os.killpg"), "signal a process"),
    "syslog.syslog": "write to the system log",
}


class Containment:
    """Contains this process, for good. Only the two folders stay writable."""

    def __init__(self, scratch: str, code_cache: str) -> None:
        self.refused: str | None = None
        """The last thing that was tried and refused."""
        self.wrote = False
        self._scratch = os.path.join(os.path.realpath(scratch), "")
        self._code_cache = os.path.realpath(code_cache)
        sys.dont_write_bytecode = True
        for name in ("home", "tmp"):
            os.makedirs(os.path.join(scratch, name), exist_ok=True)
        os.environ.update(HOME=os.path.join(scratch, "home"), TMPDIR=os.path.join(scratch, "tmp"))
        for limit, most in (
            (resource.RLIMIT_DATA, MEMORY_BYTES),
            (resource.RLIMIT_AS, 4 * MEMORY_BYTES),
            (resource.RLIMIT_FSIZE, FILE_BYTES),
            (resource.RLIMIT_CORE, 0),
        ):
            with contextlib.suppress(ValueError, OSError):  # already lower, or not on this system
                resource.setrlimit(limit, (most, most))
        self.mechanisms = [*kernel.restrict([scratch, code_cache]), "audit hook"]
        self._forbidden = dict(_FORBIDDEN)
        if not {"landlock", "seccomp"} <= set(self.mechanisms):
            self._forbidden["ctypes.dlsym"] = "call native code"
        sys.addaudithook(self._audit)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            if arguments[2] & _WRITING:
                self._check(arguments[0], None)
        elif event in _CHANGES:
            for path, folder in _CHANGES[event]:
                self._check(arguments[path], None if folder is None else arguments[folder])
        elif event in self._forbidden:
            self._refuse(self._forbidden[event])

    def _check(self, path: Any, folder: int | None) -> None:
        if isinstance(path, int):
            return
        name = os.fsdecode(path)
        if folder is not None and folder >= 0:
            name = os.path.join(f"/proc/self/fd/{folder}", name)
        real = os.path.realpath(name)
        if os.path.join(real, "").startswith(self._scratch):
            self.wrote = True
        elif (
            real != os.devnull and os.path.dirname(real) != self._code_cache and name != ":memory:"
        ):
            self._refuse("write outside the scratch folder")

    def _refuse(self, what: str) -> None:
        self.refused = what
        raise PermissionError(f"a probe may not {what}")
