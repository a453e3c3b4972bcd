"""The parent of one job: a small process that outlives a killed supervisor.

It adopts the job's orphans, so that freezing, throttling and ending reach every descendant. It is
run by its path and imports nothing of Tallystick, because every check pays for its start.

Its standard output is a listening socket. A supervisor connects, passes its two output
descriptors, and sends orders as JSON lines, each answered with one byte. When the supervisor
goes, the job is ended, or first kept frozen for a time so that another can take it over.
"""

import contextlib
import ctypes
import json
import os
import resource
import select
import signal
import socket
import subprocess
import sys
import termios
import threading
import time
import tty
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import psutil

_PR_SET_CHILD_SUBREAPER = 36
_CYCLE_SECONDS = 0.25
_GRACE_SECONDS = 3.0
_TAIL_BYTES = 8192


def _descendants() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def _signal(processes: Iterable[psutil.Process], number: int) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(number)


def _is_still(process: psutil.Process) -> bool:
    """Whether a process is stopped or dead.

    Others thaw processes too: a shell's `fg` sends SIGCONT to the whole group.
    """
    try:
        return process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE)
    except psutil.Error:
        return False


class _Relay(threading.Thread):
    """Passes one of the job's streams on, and keeps its end as the job's log."""

    def __init__(self, sink: int, attached: threading.Event) -> None:
        super().__init__(daemon=True)
        self._sink, self._attached = sink, attached
        self.tail = b""
        if os.isatty(sink):
            self._source, self.inlet = os.openpty()
            tty.setraw(self.inlet)
            termios.tcsetwinsize(self.inlet, termios.tcgetwinsize(sink))
        else:
            self._source, self.inlet = os.pipe()

    def run(self) -> None:
        # When the reader has gone, closing the source gives the job the SIGPIPE that it expects.
        with contextlib.suppress(OSError):
            while chunk := os.read(self._source, 1 << 16):
                self.tail = (self.tail + chunk)[-_TAIL_BYTES:]
                self._attached.wait()
                while chunk:
                    select.select([], [self._sink], [])
                    chunk = chunk[os.write(self._sink, chunk) :]
        os.close(self._source)


class _JobShim:
    """Starts the job, and paces and ends its processes as the supervisor orders."""

    def __init__(self) -> None:
        self._listener = socket.socket(fileno=1)
        self._supervisor: socket.socket | None = None
        self._attached = threading.Event()
        self._nowhere = os.open(os.devnull, os.O_WRONLY)
        self._sinks = [os.dup(self._nowhere), os.dup(self._nowhere)]
        self._received = b""
        self._relays: list[_Relay] = []
        self._job: subprocess.Popen[bytes] | None = None
        self._frozen: set[psutil.Process] = set()
        self._speed, self._linger, self._give_up_at = 1.0, 0.0, 0.0
        self._started = time.monotonic()
        self._code: int | None = None
        self._error = ""
        self._ending = False

    def serve(self, record: Path) -> None:
        woken = self._catch_signals()
        self._accept()
        while self._code is None and not self._ending:
            channel = self._supervisor or self._listener
            ready, _, _ = select.select([woken, channel.fileno()], [], [], self._pace())
            if woken in ready:
                self._ending = signal.SIGTERM in os.read(woken, 4096)
            if channel.fileno() in ready:
                self._read_orders() if self._supervisor else self._accept()
            self._reap()
            if self._supervisor is None and time.monotonic() >= self._give_up_at:
                self._ending = True
        self._finish(record)

    def _catch_signals(self) -> int:
        """Returns a pipe that receives each signal.

        The terminal's signals are for the job and the supervisor to act on.
        """
        woken, waker = os.pipe()
        os.set_blocking(waker, False)
        signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
        for name in ("SIGCHLD", "SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT"):
            if name == "SIGCHLD" or signal.getsignal(signal.Signals[name]) != signal.SIG_IGN:
                signal.signal(signal.Signals[name], lambda *_: None)
        return woken

    def _accept(self) -> None:
        self._supervisor, _ = self._listener.accept()
        _, descriptors, _, _ = socket.recv_fds(self._supervisor, 1, 2)
        for descriptor, sink in zip(descriptors, self._sinks, strict=False):
            os.dup2(descriptor, sink, inheritable=False)
            os.close(descriptor)
        self._attached.set()

    def _read_orders(self) -> None:
        with contextlib.suppress(ConnectionError):
            if self._supervisor and (chunk := self._supervisor.recv(1 << 16)):
                *lines, self._received = (self._received + chunk).split(b"\n")
                for line in lines:
                    self._obey(json.loads(line))
                    self._supervisor.sendall(b".")
                return
        self._attached.clear()
        self._supervisor, self._received = None, b""
        self._give_up_at = time.monotonic() + self._linger
        for sink in self._sinks:
            os.dup2(self._nowhere, sink, inheritable=False)
        if self._linger:
            self._speed = 0.0
            self._freeze()

    def _obey(self, order: dict[str, Any]) -> None:
        if "command" in order:
            self._start(order)
        elif "speed" in order:
            self._speed = order["speed"]
            self._pace()
        else:
            self._ending = True

    def _start(self, order: dict[str, Any]) -> None:
        out, err = self._sinks
        self._relays = [_Relay(err, self._attached)]
        if os.isatty(out):
            stdout = out
        elif os.path.sameopenfile(out, err):
            stdout = self._relays[0].inlet  # One pipe keeps the two streams in order.
        else:
            self._relays.insert(0, _Relay(out, self._attached))
            stdout = self._relays[0].inlet
        self._linger, self._started = order["linger"], time.monotonic()
        try:
            self._job = subprocess.Popen(
                order["command"],
                cwd=order["folder"],
                env=order["env"],
                stdout=stdout,
                stderr=self._relays[-1].inlet,
                close_fds=False,
            )
        except OSError as error:
            self._code = 127 if isinstance(error, FileNotFoundError) else 126
            self._error = f"cannot run {error.filename or order['command'][0]}: {error.strerror}"
        for relay in self._relays:
            os.close(relay.inlet)
            relay.start()

    def _pace(self) -> float | None:
        """Runs the job for its share of each cycle. Returns the time to the next change."""
        phase, share = time.monotonic() % _CYCLE_SECONDS, self._speed * _CYCLE_SECONDS
        if phase < share:
            _signal(self._frozen, signal.SIGCONT)
            self._frozen = set()
            return share - phase if self._speed < 1 else None
        self._freeze()
        return _CYCLE_SECONDS - phase

    def _freeze(self) -> None:
        """Stops every process of the job.

        Looks again until nothing is new, since a process can fork just before it stops.
        """
        if self._frozen and all(map(_is_still, self._frozen)):
            return
        stopped: set[psutil.Process] = set()
        while fresh := [process for process in _descendants() if process not in stopped]:
            _signal(fresh, signal.SIGSTOP)
            stopped.update(fresh)
        self._frozen = stopped

    def _reap(self) -> bool:
        """Whether any child is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if self._job and ended[0] == self._job.pid:
                    self._code = self._job.returncode = os.waitstatus_to_exitcode(ended[1])
        except ChildProcessError:
            return False
        return True

    def _end_descendants(self) -> None:
        """Terminates, then kills, every process of the job.

        A job that is held gets no time to clean up: it could do anything with it.
        """
        if self._speed and self._reap():
            _signal(_descendants(), signal.SIGTERM)
            _signal(self._frozen, signal.SIGCONT)
            self._wait_for_children(kill=False)
        self._wait_for_children(kill=True)

    def _wait_for_children(self, *, kill: bool) -> None:
        deadline = time.monotonic() + _GRACE_SECONDS * (10 if kill else 1)
        while self._reap() and time.monotonic() < deadline:
            if kill:
                _signal(_descendants(), signal.SIGKILL)
            time.sleep(0.01)

    def _finish(self, record: Path) -> None:
        seconds, by_itself = time.monotonic() - self._started, self._code is not None
        self._end_descendants()
        for relay in self._relays:
            relay.join(_GRACE_SECONDS if self._supervisor else 0.1)
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        # A child starts with our own peak, so only a higher one is known to be the job's.
        ours = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        log = b"".join(relay.tail for relay in self._relays).decode(errors="replace")
        ending = {
            "code": self._code if by_itself else None,
            "log": self._error or log,
            "seconds": seconds,
            "cpu_seconds": usage.ru_utime + usage.ru_stime,
            "memory_bytes": peak if usage.ru_maxrss > ours else None,
        }
        with contextlib.suppress(FileNotFoundError):
            record.with_suffix(".part").write_text(json.dumps(ending))
            record.with_suffix(".part").replace(record)
        self._listener.close()
        if self._supervisor:
            self._supervisor.close()
            for relay in self._relays:
                relay.join()


if __name__ == "__main__":
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    _JobShim().serve(Path(sys.argv[1]))
