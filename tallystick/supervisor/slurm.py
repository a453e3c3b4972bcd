"""A job under Slurm.

`squeue` says whether it lives, since the accounts lag and show a requeued job as ended. `sacct`
has what is over, and `sstat` the CPU time of the steps that are running.
"""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tallystick.supervisor.jobs import Usage
from tallystick.supervisor.scheduler import (
    ScheduledJob,
    SchedulerError,
    SchedulerLauncher,
    parse_duration,
)

# Of an array's tasks, the one whose state comes first here speaks for them all.
_ENDED = (
    *("cancelled", "out_of_memory", "timeout", "deadline", "node_fail", "boot_fail", "preempted"),
    *("failed", "completed"),
)
_QUEUE_FIELDS = "JobID:|,State:|,NumNodes:|,tres-per-node:|,tres-per-job:|,Reason:"
_ACCOUNT_FIELDS = "JobIDRaw,State,TotalCPU,ElapsedRaw,AllocTRES"
_FILTERS = ("SQUEUE_", "SACCT_", "SCANCEL_", "SBATCH_WAIT")
_GPUS_HELD = re.compile(r"gres/gpu=(\d+)")
_GPUS_ASKED = re.compile(r"\bgpu\b(?::(?!\d+\b)[^:,=]+)?(?:[:=](\d+))?")
_CPU_TIME = re.compile(r"\bcpu=([\d:.-]+)")
_STUCK = re.compile(r"held|never|limit$|invalid|config|down|inactive", re.IGNORECASE)
_ACCOUNTING_LAG_SECONDS = 60
_POLLS_UNTIL_LOST = 10

Rows = list[list[str]]


@dataclass(frozen=True)
class SlurmLauncher(SchedulerLauncher):
    """Submits jobs with `sbatch`."""

    options: Sequence[str] = ()

    def environment(self) -> dict[str, str]:
        """Without the user's defaults that would hide the job from us, or make a command wait."""
        return {k: v for k, v in super().environment().items() if not k.startswith(_FILTERS)}

    def _submit_command(self, script: Path) -> Sequence[str]:
        output = str(self.log).replace("%", "%%")
        ours = [f"--job-name={self.run}", f"--output={output}", "--open-mode=append"]
        return ["sbatch", *self.options, "--parsable", *ours, str(script)]

    def _job(self, job_id: str, offset: int, script: Path) -> "SlurmJob":
        return SlurmJob(self, job_id, offset, script)


class SlurmJob(ScheduledJob):
    """A job or an array, through all the times that Slurm requeues it."""

    _cancel_seconds = 300

    def __init__(self, launcher: SchedulerLauncher, job_id: str, offset: int, script: Path) -> None:
        super().__init__(launcher, job_id, offset, script)
        self._began = self._alive_at = time.monotonic()
        self._seen: dict[str, str] = {}
        """The state in which `squeue` last showed each task. It soon forgets those that ended."""
        self._gpus_asked = 0
        self._has_accounts = True

    def _interval(self) -> float:
        """Short while the job is young, so that a short job is not kept waiting."""
        return min(self._settings.poll_seconds, max(2.0, (time.monotonic() - self._began) / 5))

    def _cancel_command(self) -> Sequence[str]:
        return ["scancel", self._id]

    def _outlived_cancel(self) -> None:
        raise SchedulerError(
            f"Slurm has not ended job {self._id}, {self._cancel_seconds:g} s after it was cancelled"
        )

    def _poll(self) -> None:
        queue = self._queue()
        accounts = self._accounts()
        running = [task for task, state, *_ in queue or () if state == "RUNNING"]
        self._count(accounts or [], running)
        live = [row for row in queue or () if _state(row[1]) not in _ENDED]
        for *_, reason in live:
            if _STUCK.search(reason) and reason != "JobArrayTaskLimit":
                self._say_once(f"job {self._id} waits in Slurm's queue: {reason}")
        self._usage = self._usage._replace(queued=bool(live) and not running)
        if queue is None or live:
            self._alive_at = time.monotonic()
        elif accounts is not None:
            self._conclude({task: _state(state) for task, state, *_ in accounts if "." not in task})

    def _rows(self, *command: str) -> Rows:
        answer = self._launcher.call(command, self._script, self._id)
        return [line.split("|") for line in answer.splitlines() if "|" in line]

    def _queue(self) -> Rows | None:
        """A row for each task that the controller knows. None if it does not answer."""
        options = ["--noheader", "--all", "--array", "--states=all", f"--Format={_QUEUE_FIELDS}"]
        try:
            rows = self._rows("squeue", f"--jobs={self._id}", *options)
        except SchedulerError as error:
            if "Invalid job id" in str(error):
                return []
            self._say_once(str(error))
            return None
        for task, state, nodes, per_node, per_job, *_ in rows:
            self._seen[task] = _state(state)
            if nodes.isdecimal():
                self._gpus_asked = _gpus(per_job) or _gpus(per_node) * int(nodes)
        return rows

    def _accounts(self) -> Rows | None:
        """A row for each time that a task ran, oldest first, and for each step. None on a fault."""
        if not self._has_accounts:
            return []
        # Slurm uses an id again, so the name tells this job from an older one.
        which = [f"--jobs={self._id}", f"--name={self._launcher.run}", "--duplicates"]
        try:
            return self._rows("sacct", *which, "-nP", f"--format={_ACCOUNT_FIELDS}")
        except SchedulerError as error:
            self._has_accounts = "storage is disabled" not in str(error)
            lack = "this cluster keeps no accounts, so not all of the job's time is counted"
            self._say_once(str(error) if self._has_accounts else lack)
            return None

    def _count(self, accounts: Rows, running: Sequence[str]) -> None:
        """The accounts were read first, so a step that ends meanwhile is not counted twice."""
        cpu = gpu = 0.0
        for name, _, cpu_time, elapsed, held in accounts:
            if "." in name:
                cpu += parse_duration(cpu_time) or 0
            else:
                # The accounts name GPUs only where the cluster is set to track them.
                tracked = _GPUS_HELD.search(held)
                gpu += int(elapsed) * (int(tracked[1]) if tracked else self._gpus_asked)
        if running:
            jobs = f"--jobs={','.join(running)}"
            steps = self._try(["sstat", jobs, "--allsteps", "-nP", "--format=TRESUsageInTot"])
            cpu += sum(parse_duration(used) or 0 for used in _CPU_TIME.findall(steps or ""))
        known = self._usage
        cpu, gpu = max(cpu, known.cpu_seconds or 0), max(gpu, known.gpu_seconds or 0)
        self._usage = Usage(cpu or None, None, gpu or None)

    def _conclude(self, accounted: dict[str, str]) -> None:
        """Ends a job that has left the queue, once the accounts have caught up with it."""
        waited = time.monotonic() - self._alive_at
        ended = {task: state for task, state in self._seen.items() if state in _ENDED}
        states = set((self._seen | accounted | ended).values())
        if states and states <= set(_ENDED):
            settled = all(accounted.get(task) in _ENDED for task in self._seen)
            if self._has_accounts and not settled:
                if waited < min(_ACCOUNTING_LAG_SECONDS, self._patience):
                    return
                self._say_once(f"sacct has no end for job {self._id}; its time may be understated")
            state = min(states, key=_ENDED.index)
            if state == "completed":
                self._end(0)
            else:
                self._fail(state)
        elif waited < self._patience:
            self._say_once(f"job {self._id} is not in the queue, and sacct does not know its end")
        else:
            self._end(None, halt=f"Slurm lost job {self._id}; it may have run, and is not rerun")

    @property
    def _patience(self) -> float:
        return _POLLS_UNTIL_LOST * self._settings.poll_seconds


def _state(text: str) -> str:
    """`sacct` adds who cancelled a job."""
    return text.partition(" ")[0].lower()


def _gpus(request: str) -> int:
    """The GPUs in a request such as `gres:gpu:2` or `gres/gpu:a100=2`."""
    return sum(int(count or 1) for count in _GPUS_ASKED.findall(request))
