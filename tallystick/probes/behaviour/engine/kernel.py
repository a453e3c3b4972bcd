"""What Linux enforces on a contained process: Landlock, a seccomp filter and no capabilities."""

from __future__ import annotations

import ctypes
import errno
import os
import signal
import struct
import sys

_PR_SET_PDEATHSIG, _PR_SET_SECCOMP, _PR_SET_NO_NEW_PRIVS = 1, 22, 38
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_WRITE_FILE, _REFER, _TRUNCATE, _IOCTL_DEV = 1 << 1, 1 << 13, 1 << 14, 1 << 15
_REMOVE_AND_MAKE = sum(1 << bit for bit in range(4, 13))
_CAP_DAC_READ_SEARCH = 1 << 2

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000
_CLONE_THREAD, _CLONE3 = 0x10000, 435

# Each system call has its number on x86-64, then on AArch64, where some do not exist.
_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
_CAPSET, _CLONE, _SOCKETPAIR, _PRLIMIT = (126, 91), (56, 220), (53, 199), (302, 261)
# fmt: off
_REFUSED = {
    "socket": (41, 198), "connect": (42, 203), "bind": (49, 200), "fork": (57, None),
    "vfork": (58, None), "execve": (59, 221), "execveat": (322, 281), "ptrace": (101, 117),
    "process_vm_writev": (311, 271), "tkill": (200, 130), "pidfd_open": (434, 434),
    "pidfd_send_signal": (424, 424), "io_uring_setup": (425, 425), "unshare": (272, 97),
    "setns": (308, 268), "open_by_handle_at": (304, 265), "truncate": (76, 45),
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195), "semget": (64, 190),
    "semop": (65, 193), "semctl": (66, 191), "msgget": (68, 186), "msgsnd": (69, 189),
    "msgrcv": (70, 188), "msgctl": (71, 187), "mq_open": (240, 180), "mq_unlink": (241, 181),
    "add_key": (248, 217), "keyctl": (250, 219), "setpriority": (141, 140),
    "sched_setaffinity": (203, 122), "sched_setscheduler": (144, 119), "setsid": (112, 157),
    "setpgid": (109, 154),
}
# Landlock does not guard a file's mode, owner, times or attributes. These succeed and do nothing.
_IGNORED = {
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "fchown": (93, 55), "lchown": (94, None), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7), "setxattrat": (463, 463),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "removexattrat": (466, 466),
}
_ONLY_TO_ITSELF = {
    "kill": (62, 129), "tgkill": (234, 131), "rt_sigqueueinfo": (129, 138),
    "rt_tgsigqueueinfo": (297, 240),
}
# fmt: on


def restrict(writable: list[str]) -> list[str]:
    """Restricts this process for good, and names the mechanisms that took effect."""
    if sys.platform != "linux":
        return []
    libc = ctypes.CDLL(None, use_errno=True)
    _call(libc.prctl, _PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    _call(libc.prctl, _PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
    applied = ["landlock"] if _landlock(libc, writable) else []
    machine = _MACHINES.get(os.uname().machine)
    if machine and sys.maxsize > 2**32:
        _drop_capabilities(libc, machine[0])
        if _seccomp(libc, *machine):
            applied.append("seccomp")
    return applied


def _call(function: ctypes._NamedFuncPointer, *arguments: int | bytes) -> int:
    return int(function(*(ctypes.c_long(a) if isinstance(a, int) else a for a in arguments)))


def _landlock(libc: ctypes.CDLL, writable: list[str]) -> bool:
    version = _call(libc.syscall, _CREATE_RULESET, 0, 0, 1)
    if version < 1:
        return False
    on_files = (
        _WRITE_FILE | (_TRUNCATE if version >= 3 else 0) | (_IOCTL_DEV if version >= 5 else 0)
    )
    rights = on_files | _REMOVE_AND_MAKE | (_REFER if version >= 2 else 0)
    ruleset = _call(libc.syscall, _CREATE_RULESET, struct.pack("Q", rights), 8, 0)
    if ruleset < 0:
        return False
    for path, allowed in [*((folder, rights) for folder in writable), (os.devnull, on_files)]:
        parent = os.open(path, os.O_PATH)
        _call(libc.syscall, _ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed, parent), 0)
        os.close(parent)
    restricted = _call(libc.syscall, _RESTRICT_SELF, ruleset, 0) == 0
    os.close(ruleset)
    return restricted


def _drop_capabilities(libc: ctypes.CDLL, column: int) -> None:
    """Root keeps only its right to read."""
    for kept in (_CAP_DAC_READ_SEARCH if os.geteuid() == 0 else 0, 0):
        header = ctypes.create_string_buffer(struct.pack("Ii", 0x20080522, 0))
        sets = struct.pack("6I", kept, kept, 0, 0, 0, 0)
        if libc.syscall(ctypes.c_long(_CAPSET[column]), header, sets) == 0:
            return


def _seccomp(libc: ctypes.CDLL, column: int, architecture: int) -> bool:
    refuse = (_RETURN, 0, 0, _ERRNO | errno.EPERM)
    allow = (_RETURN, 0, 0, _ALLOW)
    code = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, architecture), refuse]
    code += [(_LOAD, 0, 0, 0), (_IF_AT_LEAST, 0, 1, 0x40000000), refuse]  # the x32 calls

    def on(number: int | None, *steps: tuple[int, int, int, int]) -> None:
        if number is not None:
            code.extend([(_IF_EQUAL, 0, len(steps), number), *steps])

    first_argument, second_argument = (_LOAD, 0, 0, 16), (_LOAD, 0, 0, 24)
    for numbers in _REFUSED.values():
        on(numbers[column], refuse)
    for numbers in _IGNORED.values():
        on(numbers[column], (_RETURN, 0, 0, _ERRNO))
    for numbers in _ONLY_TO_ITSELF.values():
        on(numbers[column], first_argument, (_IF_EQUAL, 0, 1, os.getpid()), allow, refuse)
    on(_PRLIMIT[column], first_argument, (_IF_EQUAL, 0, 1, 0), allow, refuse)
    # Threads are allowed. A filter cannot read clone3's flags, and libc falls back to clone.
    on(_CLONE3, (_RETURN, 0, 0, _ERRNO | errno.ENOSYS))
    on(_CLONE[column], first_argument, (_IF_ANY_BIT, 0, 1, _CLONE_THREAD), allow, refuse)
    # asyncio needs a pair of streams. A pair of datagram sockets could send to any other.
    on(_SOCKETPAIR[column], second_argument, (_IF_ANY_BIT, 0, 1, 2), refuse, allow)
    code.append(allow)
    steps = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in code))
    program = struct.pack("HP", len(code), ctypes.addressof(steps))
    return _call(libc.prctl, _PR_SET_SECCOMP, 2, program, 0, 0) == 0
