"""A job on this machine, controlled through its shim."""

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import psutil

_SHIM = Path(__file__).with_name("job_shim.py")
_MARK = "TALLYSTICK_JOB"
_TERMINAL = (1, 2)


@dataclass(frozen=True, slots=True)
class JobExit:
    """How a job ended, and what it used."""

    code: int | None
    """Negative for a signal. None if the job was stopped, or lost with its shim."""
    log: str = ""
    seconds: float | None = None
    cpu_seconds: float | None = None
    memory_bytes: int | None = None
    state: str | None = None
    """A scheduler's word for how the job failed. Its exit status is then only known not to be 0."""
    gpu_seconds: float | None = None
    halt: str | None = None
    """Why the job must not be run again, as when a person cancelled it."""

    @property
    def exit_code(self) -> int | None:
        return None if self.state else self.code


class Usage(NamedTuple):
    """The time that a job has used so far and the bytes now resident, where they are known."""

    cpu_seconds: float | None = None
    memory_bytes: int | None = None
    gpu_seconds: float | None = None
    queued: bool = False
    """Whether a scheduler has it waiting, so that it uses nothing and yet has not hung."""


class Job(Protocol):
    """A running command, here or on a cluster."""

    @property
    def handle(self) -> str:
        """What a restarted supervisor needs to find the job again."""

    def ending(self) -> JobExit | None:
        """None while the job lives."""

    def usage(self) -> Usage: ...

    def set_speed(self, speed: float) -> bool:
        """0 freezes the job and 1 is full speed. False if the job cannot run at that speed."""

    def stop(self) -> JobExit: ...


Wake = Callable[[], None]


class Launcher(Protocol):
    """Starts jobs, and finds them again after a restart."""

    def start(self, command: Sequence[str], folder: Path, env: dict[str, str], wake: Wake) -> Job:
        """`wake` may be called, from any thread, when the job has ended."""

    def attach(self, handle: str, wake: Wake) -> Job: ...


@dataclass(slots=True)
class LocalLauncher:
    """Starts each job under a shim on this machine."""

    scratch: Path
    outputs: tuple[int, int] = _TERMINAL
    """With the supervisor's own outputs, the job also shares its input and its terminal."""
    linger_seconds: float = 0
    _ready: "LocalJob | None" = field(default=None, init=False)

    @contextlib.contextmanager
    def ready(self) -> Iterator["LocalLauncher"]:
        """Starts the next job's shim now, so that the job need not wait for Python to start."""
        self._ready = self._start_shim()
        try:
            yield self
        finally:
            if self._ready is not None:
                self._ready.stop()

    def start(
        self, command: Sequence[str], folder: Path, env: dict[str, str], wake: Wake
    ) -> "LocalJob":
        job, self._ready = self._ready, None
        if job is not None:
            job.order(speed=1.0)  # Waits until the shim answers, or is known to have ended.
        if job is None or job.ended.is_set():
            job = self._start_shim()
        job.wake, env = wake, env | {_MARK: job.handle, "PWD": str(folder)}
        job.order(command=list(command), folder=str(folder), env=env, linger=self.linger_seconds)
        return job

    def _start_shim(self) -> "LocalJob":
        handle = str(self.scratch / secrets.token_hex(4))
        foreground = self.outputs == _TERMINAL
        # Only a terminal needs the job in our process group. There a frozen process brings a
        # SIGHUP on the whole group when the shell that started it exits.
        at_a_terminal = foreground and any(map(os.isatty, (0, 1, 2)))
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(handle)
            listener.listen()
            # First, or a shim would wait for ever for a supervisor that was killed just then.
            job = self.attach(handle, lambda: None)
            shim = subprocess.Popen(
                [sys.executable, "-P", "-S", _SHIM, f"{handle}.json"],
                # Only psutil: the user's path may hold the job's own files, and `site` is slow.
                env=os.environ | {"PYTHONPATH": str(Path(psutil.__file__).parent.parent)},
                stdin=None if foreground else subprocess.DEVNULL,
                stdout=listener.fileno(),
                stderr=subprocess.DEVNULL,
                close_fds=not foreground,
                start_new_session=not at_a_terminal,
            )
        Path(f"{handle}.pid").write_text(str(shim.pid))
        threading.Thread(target=shim.wait, daemon=True).start()
        return job

    def attach(self, handle: str, wake: Wake) -> "LocalJob":
        return LocalJob(handle, self.outputs, wake)


class LocalJob:
    """The supervisor's connection to a job's shim."""

    def __init__(self, handle: str, outputs: tuple[int, int], wake: Wake) -> None:
        self.handle, self.wake = handle, wake
        self._shim = socket.socket(socket.AF_UNIX)
        self._answers = threading.Semaphore(0)
        self._ordering = threading.Lock()
        self._ending = JobExit(None)
        self.ended = threading.Event()
        with contextlib.suppress(OSError):
            self._shim.connect(handle)
            socket.send_fds(self._shim, [b"."], outputs)
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        with contextlib.suppress(OSError), self._shim:
            while self._shim.recv(1):
                self._answers.release()
        try:
            self._ending = JobExit(**json.loads(Path(f"{self.handle}.json").read_bytes()))
        except FileNotFoundError:
            self._kill_strays()
        finally:
            self.ended.set()
            self._answers.release()
            self.wake()

    def _kill_strays(self) -> None:
        """Kills what is left of the job.

        The shim itself was killed, so the job's processes are known only by their mark.
        """
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get(_MARK) == self.handle:
                    process.kill()

    def order(self, **order: Any) -> None:
        """Sends the shim an order. Returns once the order is carried out, or the job has ended."""
        with self._ordering:
            if self.ended.is_set():
                return
            try:
                self._shim.sendall(json.dumps(order).encode() + b"\n")
            except OSError:
                self.ended.wait()
            else:
                self._answers.acquire()

    def ending(self) -> JobExit | None:
        return self._ending if self.ended.is_set() else None

    def usage(self) -> Usage:
        try:
            shim = psutil.Process(int(Path(f"{self.handle}.pid").read_text()))
            cpu_seconds, memory_bytes = sum(shim.cpu_times()[2:4]), 0
            processes = shim.children(recursive=True)
        except (psutil.Error, OSError):
            return Usage()
        # Parents come before children, so one that is reaped meanwhile is not counted twice.
        for process in processes:
            with contextlib.suppress(psutil.Error):
                cpu_seconds += sum(process.cpu_times()[:4])
                memory_bytes += process.memory_info().rss
        return Usage(cpu_seconds, memory_bytes or None)

    def set_speed(self, speed: float) -> bool:
        self.order(speed=speed)
        return True

    def stop(self) -> JobExit:
        self.order(stop=True)
        self.ended.wait()
        return self._ending


class CancelledError(Exception):
    """The work is no longer wanted."""


def run_shell(
    command: str,
    folder: Path,
    env: dict[str, str],
    scratch: Path,
    minutes: float,
    cancelled: Callable[[], bool] = lambda: False,
) -> tuple[JobExit, str]:
    """Runs a command to its end or its time limit. Also returns all of its standard output."""
    deadline = time.monotonic() + minutes * 60
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        launcher = LocalLauncher(scratch, (out.fileno(), err.fileno()))
        job = launcher.start(["/bin/sh", "-c", command], folder, env, lambda: None)
        while not (job.ended.wait(0.05) or cancelled() or time.monotonic() > deadline):
            pass
        ending = job.stop()
        for suffix in ("", ".json", ".pid"):
            Path(job.handle + suffix).unlink(missing_ok=True)
        if ending.code is None and not cancelled():
            ending = replace(ending, log=f"{ending.log}\nstopped at its limit of {minutes:g} min")
        out.seek(0)
        return ending, out.read().decode(errors="replace")
