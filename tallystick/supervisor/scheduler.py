"""A job on a cluster, controlled through the user's submit, status and cancel commands."""

import math
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from tallystick.ledger.errors import TallystickError
from tallystick.supervisor.context import bare_environment
from tallystick.supervisor.jobs import JobExit, Wake
from tallystick.supervisor.plans import SchedulerSettings

_COMMAND_SECONDS = 120
_TAIL_BYTES = 8192
_CANCEL_TRIES = 3
_CANCEL_SECONDS = 60
_DURATION = re.compile(r"(?:(\d+)-)?(?:(?:(\d+):)?(\d+):)?(\d+(?:\.\d+)?)")


class SchedulerError(TallystickError):
    """One of the scheduler's commands failed."""


@dataclass(frozen=True, slots=True)
class SchedulerLauncher:
    """Submits jobs to a cluster's scheduler."""

    settings: SchedulerSettings
    log: Path
    """Beside the job's folder, which the cluster must be able to reach."""
    run: str
    say: Callable[[str], None]

    @property
    def script(self) -> Path:
        return self.log.with_suffix(".sh")

    def call(self, command: str, job_id: str = "") -> str:
        """Runs one of the scheduler's commands, and returns what it prints.

        Values go in variables, so that none is ever read as shell code.
        """
        env = bare_environment() | {
            "TALLYSTICK_RUN": self.run,
            "TALLYSTICK_SCRIPT": str(self.script),
            "TALLYSTICK_JOB_ID": job_id,
        }
        # With no shim and no pipe, because `submit` may mean to leave a process behind.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            try:
                subprocess.run(
                    ["/bin/sh", "-c", command],
                    cwd=self.log.parent,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=err,
                    timeout=_COMMAND_SECONDS,
                    start_new_session=True,
                    check=True,
                )
            except subprocess.SubprocessError as error:
                late = isinstance(error, subprocess.TimeoutExpired)
                how = f"did not end in {_COMMAND_SECONDS} s" if late else "failed"
                err.seek(0)
                said = err.read().decode(errors="replace").strip()[-300:]
                raise SchedulerError(f"`{command}` {how}: {said}") from None
            out.seek(0)
            return out.read().decode(errors="replace")

    def start(
        self, command: Sequence[str], folder: Path, env: dict[str, str], wake: Wake
    ) -> "ScheduledJob":
        """Writes the job's script and submits it.

        The script holds only what we add to the environment: the rest may be secret.
        """
        ours = bare_environment()
        added = {name: value for name, value in env.items() if ours.get(name) != value}
        del added["TALLYSTICK_SOCKET"]  # Another machine cannot reach it.
        lines = ["#!/bin/sh", f"exec >>{shlex.quote(str(self.log))} 2>&1"]
        lines += [f"export {name}={shlex.quote(value)}" for name, value in added.items()]
        lines += [f"cd {shlex.quote(str(folder))} && exec {shlex.join(command)}\n"]
        self.script.touch(mode=0o700)
        self.script.write_text("\n".join(lines), encoding="utf-8", errors="surrogateescape")
        self.log.touch(mode=0o600)
        offset = self.log.stat().st_size
        words = self.call(self.settings.submit).split()
        if not words:
            raise SchedulerError(f"`{self.settings.submit}` printed no job id")
        return ScheduledJob(self, words[-1].partition(";")[0], offset)

    def attach(self, handle: str, wake: Wake) -> "ScheduledJob":
        job_id, offset = handle.split()
        return ScheduledJob(self, job_id, int(offset), paused=None)


class ScheduledJob:
    """A job that a scheduler runs."""

    def __init__(
        self, launcher: SchedulerLauncher, job_id: str, offset: int, paused: bool | None = False
    ) -> None:
        """`offset` is where this attempt begins in the log."""
        self._launcher, self._settings = launcher, launcher.settings
        self._id, self._offset, self._paused = job_id, offset, paused
        self.handle = f"{job_id} {offset}"
        self._ending: JobExit | None = None
        self._cpu_seconds: float | None = None
        self._asked_at = -math.inf
        self._trouble = ""

    def _try(self, command: str) -> str | None:
        """Runs a command; None if it fails.

        A busy scheduler fails now and then. That says nothing about the job.
        """
        try:
            return self._launcher.call(command, self._id)
        except SchedulerError as error:
            if str(error) != self._trouble:
                self._launcher.say(str(error))
            self._trouble = str(error)
            return None

    def _ask(self) -> None:
        first_line = (self._try(self._settings.status) or "").strip().partition("\n")[0]
        self._asked_at = time.monotonic()
        words = first_line.replace("|", " ").split() or [""]
        state = words[0].rstrip("+").lower()
        if len(words) == 2 and (duration := _DURATION.fullmatch(words[1])):
            days, hours, minutes, seconds = map(float, duration.groups("0"))
            self._cpu_seconds = ((days * 24 + hours) * 60 + minutes) * 60 + seconds
        if state in map(str.lower, self._settings.done):
            self._ending = JobExit(0, self._tail(), cpu_seconds=self._cpu_seconds)
        elif state in map(str.lower, self._settings.failed):
            self._ending = JobExit(1, self._tail(), cpu_seconds=self._cpu_seconds, state=state)

    def _tail(self) -> str:
        with self._launcher.log.open("rb") as log:
            log.seek(max(self._offset, log.seek(0, 2) - _TAIL_BYTES))
            return log.read().decode(errors="replace")

    def ending(self) -> JobExit | None:
        due = time.monotonic() - self._asked_at >= self._settings.poll_seconds
        if self._ending is None and due:
            self._ask()
        return self._ending

    def usage(self) -> tuple[float | None, int | None]:
        return self._cpu_seconds, None

    def set_speed(self, speed: float) -> bool:
        command = self._settings.resume if speed else self._settings.pause
        if command and self._paused != (not speed):
            obeyed = self._try(command) is not None
            # After a restart we do not know whether it is paused, and resuming it may be refused.
            if obeyed or (speed and self._paused is None):
                self._paused = not speed
        return bool(self._paused) if speed == 0 else speed == 1 and not self._paused

    def stop(self) -> JobExit:
        """Cancels the job.

        Waits until the scheduler has let go, or the job could write over a rollback.
        """
        if self._ending is None:
            self._ask()
        if self._ending is not None:
            return self._ending
        for _ in range(_CANCEL_TRIES):
            if self._try(self._settings.cancel) is not None:
                break
        deadline = time.monotonic() + _CANCEL_SECONDS
        while self.ending() is None and time.monotonic() < deadline:
            time.sleep(min(1.0, self._settings.poll_seconds))
            self._ask()
        if self.ending() is None:
            self._launcher.say(f"job {self._id} was cancelled, but the scheduler still lists it")
        self._ending = JobExit(None, self._tail(), cpu_seconds=self._cpu_seconds)
        return self._ending
