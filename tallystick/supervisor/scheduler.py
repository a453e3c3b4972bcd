"""A job on a cluster, controlled through the scheduler's submit, status and cancel commands."""

import contextlib
import itertools
import math
import re
import shlex
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from tallystick.executables import write_script
from tallystick.ledger.errors import TallystickError
from tallystick.supervisor.context import bare_environment
from tallystick.supervisor.jobs import JobExit, Usage, Wake
from tallystick.supervisor.plans import SchedulerSettings

_COMMAND_SECONDS = 120
_TAIL_BYTES = 8192
_SUBMIT_TRIES = 5
_CANCEL_TRIES = 3
_DURATION = re.compile(r"(?:(\d+)-)?(?:(?:(\d+):)?(\d+):)?(\d+(?:\.\d+)?)")
_BUSY = re.compile(
    r"did not end in|timed? ?out|try again|temporar|unable to contact|connect(ion)? (fail|re)"
    r"|zero bytes were|standby mode",
    re.IGNORECASE,
)
_LIVE_ROW = re.compile(r"^(PENDING|RUNNING|SUSPENDED)\|", re.MULTILINE)
_REQUEUEABLE = ("preempted", "node_fail")
_OWN_ID = "${SLURM_ARRAY_JOB_ID:-${SLURM_JOB_ID:-${PBS_JOBID:-${LSB_JOBID:-$JOB_ID}}}}"


class SchedulerError(TallystickError):
    """One of the scheduler's commands failed."""


@dataclass(frozen=True, slots=True)
class Submission:
    """One try at queueing a job: its script, and the ticket that lets the script run.

    A submit that fails may have queued the script all the same. The script and the supervisor
    then race to make the ticket, a symbolic link, which is atomic on a shared file system too.
    """

    script: Path

    @property
    def _ticket(self) -> Path:
        return self.script.with_suffix(".ticket")

    def write(self, lines: Sequence[str]) -> None:
        ticket = shlex.quote(str(self._ticket))
        claim = [
            "#!/bin/sh",
            f'ln -s "started:{_OWN_ID}" {ticket} 2>/dev/null',
            f'[ "$(readlink {ticket})" != revoked ] || exit 0',
        ]
        write_script(self.script, "\n".join([*claim, *lines, ""]))

    def revoke(self) -> str | None:
        """Makes sure that the script never runs the job. If it is too late, the job's id."""
        with contextlib.suppress(FileExistsError):
            self._ticket.symlink_to("revoked")
        verdict, _, job_id = str(self._ticket.readlink()).partition(":")
        if verdict == "started" and not job_id:
            raise SchedulerError(
                f"{self.script} was started, but its job's id is unknown, so it is not submitted "
                f"again. Once that job has ended, remove {self._ticket} to run it anew"
            )
        return job_id or None


@dataclass(frozen=True)
class SchedulerLauncher:
    """Submits jobs to a cluster's scheduler."""

    settings: SchedulerSettings
    log: Path
    """Beside the job's folder, which the cluster must be able to reach."""
    run: str
    say: Callable[[str], None]

    def environment(self) -> dict[str, str]:
        return bare_environment()

    def call(self, command: str | Sequence[str], script: Path, job_id: str = "") -> str:
        """Runs a shell command or a list of words, and returns what it prints.

        Values go in variables, so that none is ever read as shell code.
        """
        env = self.environment() | {
            "TALLYSTICK_RUN": self.run,
            "TALLYSTICK_SCRIPT": str(script),
            "TALLYSTICK_JOB_ID": job_id,
        }
        name = command if isinstance(command, str) else command[0]
        # With no shim and no pipe, because `submit` may mean to leave a process behind.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            try:
                subprocess.run(
                    ["/bin/sh", "-c", command] if isinstance(command, str) else command,
                    cwd=self.log.parent,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=out,
                    stderr=err,
                    timeout=_COMMAND_SECONDS,
                    start_new_session=True,
                    check=True,
                )
            except OSError as error:
                raise SchedulerError(f"cannot run `{name}`: {error.strerror}") from None
            except subprocess.SubprocessError as error:
                late = isinstance(error, subprocess.TimeoutExpired)
                how = f"did not end in {_COMMAND_SECONDS} s" if late else "failed"
                err.seek(0)
                said = " ".join(err.read().decode(errors="replace").split())[-300:]
                raise SchedulerError(f"`{name}` {how}: {said}") from None
            out.seek(0)
            return out.read().decode(errors="replace")

    def start(
        self, command: Sequence[str], folder: Path, env: dict[str, str], wake: Wake
    ) -> "ScheduledJob":
        """Submits the job, again if the scheduler is too busy to answer. It runs only once."""
        self.log.touch(mode=0o600)
        offset, failures = self.log.stat().st_size, 0
        names = (f"job.{env['TALLYSTICK_ATTEMPT']}.{number}.sh" for number in itertools.count(1))
        while True:
            submission = Submission(self.log.with_name(next(names)))
            failure = None
            # One that exists is from a supervisor that did not live to note the job's id.
            if not submission.script.exists():
                submission.write(self._script(command, folder, env))
                try:
                    return self._job(self._submit(submission.script), offset, submission.script)
                except SchedulerError as error:
                    failure, failures = error, failures + 1
            if job_id := submission.revoke():
                self.say(f"job {job_id} had started, so it is not submitted again")
                return self._job(job_id, offset, submission.script)
            if failure:
                if failures == _SUBMIT_TRIES or not _BUSY.search(str(failure).rpartition("`")[2]):
                    raise failure
                self.say(f"{failure}; submitting it again")
                time.sleep(min(self.settings.poll_seconds, 2**failures))

    def attach(self, handle: str, wake: Wake) -> "ScheduledJob":
        job_id, offset, *name = handle.split()
        script = self.log.with_name(name[0] if name else "job.sh")
        job = self._job(job_id, int(offset), script)
        job.paused = None
        return job

    def _script(self, command: Sequence[str], folder: Path, env: dict[str, str]) -> list[str]:
        """It holds only what we add to the environment: the rest may be secret."""
        ours = bare_environment()
        added = {name: value for name, value in env.items() if ours.get(name) != value}
        del added["TALLYSTICK_SOCKET"]  # Another machine cannot reach it.
        return [
            f"exec >>{shlex.quote(str(self.log))} 2>&1",
            *(f"export {name}={shlex.quote(value)}" for name, value in added.items()),
            f"cd {shlex.quote(str(folder))} && exec {shlex.join(command)}",
        ]

    def _submit_command(self, script: Path) -> str | Sequence[str]:
        return self.settings.submit or ""

    def _submit(self, script: Path) -> str:
        words = self.call(self._submit_command(script), script).split()
        if not words:
            raise SchedulerError("the submit command printed no job id")
        return words[-1].partition(";")[0]

    def _job(self, job_id: str, offset: int, script: Path) -> "ScheduledJob":
        return ScheduledJob(self, job_id, offset, script)


class ScheduledJob:
    """A job that a scheduler runs."""

    _cancel_seconds: ClassVar[float] = 60

    def __init__(self, launcher: SchedulerLauncher, job_id: str, offset: int, script: Path) -> None:
        """`offset` is where this attempt begins in the log."""
        self._launcher, self._settings = launcher, launcher.settings
        self._id, self._offset, self._script = job_id, offset, script
        self.handle = f"{job_id} {offset} {script.name}"
        self.paused: bool | None = False
        self._our_cancel = script.with_suffix(".cancelled")
        """Exists once a supervisor has cancelled the job, as opposed to a person."""
        self._ending: JobExit | None = None
        self._usage = Usage()
        self._asked_at = -math.inf
        self._polls_to_settle = 5
        self._said: set[str] = set()

    def _say_once(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._launcher.say(text)

    def _try(self, command: str | Sequence[str]) -> str | None:
        """Runs a command; None if it fails.

        A busy scheduler fails now and then. That says nothing about the job.
        """
        try:
            return self._launcher.call(command, self._script, self._id)
        except SchedulerError as error:
            self._say_once(str(error))
            return None

    def _poll(self) -> None:
        """Asks the scheduler what the job has used, and whether it has ended."""
        answer = self._try(self._settings.status or "")
        words = (answer or "").strip().partition("\n")[0].replace("|", " ").split()
        if not words:
            if answer is not None:
                self._say_once(f"the status command prints nothing for job {self._id}; waiting")
            return
        state = words[0].rstrip("+").lower()
        rest = words[3:] if words[1:2] == ["by"] else words[1:]
        if len(rest) == 1 and (seconds := parse_duration(rest[0])) is not None:
            self._usage = Usage(seconds)
        if _LIVE_ROW.search(answer or ""):
            return  # Another task of an array.
        if state == "cancelled" and self._usage.cpu_seconds == 0 and self._polls_to_settle:
            self._polls_to_settle -= 1
            return  # The accounts know of a cancellation before they know what the job used.
        if state in map(str.lower, self._settings.done):
            self._end(0)
        elif state in map(str.lower, self._settings.failed):
            if state in _REQUEUEABLE:
                self._cancel()  # The scheduler may have queued a copy of its own.
            self._fail(state)

    def _end(self, code: int | None, state: str | None = None, halt: str | None = None) -> None:
        cpu, gpu = self._usage.cpu_seconds, self._usage.gpu_seconds
        self._ending = JobExit(
            code, self._tail(), cpu_seconds=cpu, gpu_seconds=gpu, state=state, halt=halt
        )

    def _fail(self, state: str) -> None:
        if state != "cancelled":
            self._end(1, state)
        elif self._our_cancel.exists():
            self._end(None)
        else:
            self._end(None, halt=f"someone cancelled job {self._id} on the cluster")

    def _tail(self) -> str:
        with self._launcher.log.open("rb") as log:
            log.seek(max(self._offset, log.seek(0, 2) - _TAIL_BYTES))
            return log.read().decode(errors="replace")

    def _interval(self) -> float:
        return self._settings.poll_seconds

    def _ask(self) -> None:
        if self._ending is None:
            self._poll()
            self._asked_at = time.monotonic()

    def ending(self) -> JobExit | None:
        if time.monotonic() - self._asked_at >= self._interval():
            self._ask()
        return self._ending

    def usage(self) -> Usage:
        return self._usage

    def set_speed(self, speed: float) -> bool:
        command = self._settings.resume if speed else self._settings.pause
        if command and self.paused != (not speed):
            obeyed = self._try(command) is not None
            # After a restart we do not know whether it is paused, and resuming it may be refused.
            if obeyed or (speed and self.paused is None):
                self.paused = not speed
        return bool(self.paused) if speed == 0 else speed == 1 and not self.paused

    def _cancel_command(self) -> str | Sequence[str]:
        return self._settings.cancel or ""

    def _cancel(self) -> bool:
        return any(self._try(self._cancel_command()) is not None for _ in range(_CANCEL_TRIES))

    def _outlived_cancel(self) -> None:
        self._launcher.say(f"job {self._id} was cancelled, but the scheduler still lists it")

    def stop(self) -> JobExit:
        """Cancels the job.

        Waits until the scheduler has let go, or the job could write over a rollback.
        """
        self._ask()
        if self._ending is not None:
            return self._ending
        self._our_cancel.touch()
        cancelled, deadline = False, time.monotonic() + self._cancel_seconds
        while self.ending() is None and time.monotonic() < deadline:
            cancelled = cancelled or self._cancel()
            time.sleep(min(1.0, self._settings.poll_seconds))
            self._ask()
        ended = self.ending()
        self._end(None)
        if ended is None:
            self._outlived_cancel()
        return self.stop()


def parse_duration(text: str) -> float | None:
    """The seconds in `S` or `[[D-]H:]M:S`."""
    if match := _DURATION.fullmatch(text):
        days, hours, minutes, seconds = map(float, match.groups("0"))
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    return None
