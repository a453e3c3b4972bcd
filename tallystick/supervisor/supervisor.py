"""The loop that carries out the governor's directives for one run. It decides nothing itself."""

import signal
import threading
from typing import NamedTuple

from tallystick.supervisor.context import Context
from tallystick.supervisor.crashes import read_cause
from tallystick.supervisor.delivery import Delivery
from tallystick.supervisor.errands import Errands
from tallystick.supervisor.jobs import Ending, Launcher, run_shell
from tallystick.supervisor.memory import Phase, digest
from tallystick.supervisor.privacy import has_private_name
from tallystick.supervisor.recorder import OWN_PREFIX, Json, Recorder, storable
from tallystick.supervisor.waiting import Waiting
from tallystick.supervisor.watch import Checkpoint, Watch


class Result(NamedTuple):
    run: str
    outcome: str
    """`delivered`, `failed`, `halted`, or `interrupted` if the same command would pick it up."""
    reason: str
    commit: str | None = None


class Supervisor:
    def __init__(self, context: Context, recorder: Recorder, launcher: Launcher) -> None:
        self._context, self._recorder, self._launcher = context, recorder, launcher
        self._memory, self._say = context.memory, recorder.say
        self._woken = threading.Event()
        progress, wake = self._memory.progress, self._woken.set
        self._watch = Watch(context, recorder, context.repository, progress, None, wake)
        self._errands = Errands(context, recorder, self._watch, wake)
        self._delivery: Delivery | None = None
        self._begun: set[int] = set()
        self._inherited = self._memory.phase == "work"
        self._waiting = Waiting(recorder, context.settings.wait_minutes)
        self._result: Result | None = None

    def supervise(self) -> Result:
        try:
            if self._inherited:
                self._watch.attach(self._launcher)
            elif not self._memory.progress.attempts and self._context.assignment.git_tag:
                self._compare_with_tag(self._context.assignment.git_tag)
            while self._result is None:
                self._woken.clear()
                if not self._turn():
                    self._woken.wait(self._context.settings.poll_seconds)
            return self._result
        finally:
            if self._watch.job is not None:
                self._watch.job.stop()
            self._errands.close()
            self._watch.door.close()

    def _turn(self) -> bool:
        """True if it changed something, so that the status must be read again at once."""
        if self._recorder.interruption.signal:
            self._interrupt()
            return True
        self._watch.look()
        self._errands.collect()
        if self._watch.job is not None and self._watch.job.ending():
            self._end_attempt()
            return True
        # Under the lock, or an old status could thaw a job that the door has just frozen.
        with self._watch.lock:
            status = self._recorder.status()
            at_speed = self._watch.set_speed(self._speed(status))
        if status["state"] in ("halted", "finished"):
            self._halt(status)
            return True
        if status["state"] == "paused" and not at_speed:
            self._say("this job cannot be paused, so it is cancelled until the run resumes")
            self._watch.end_job()
            self._enter("start")
        if status["state"] == "running":
            self._errands.end_round()
        obeyed = any(self._obey(directive, at_speed) for directive in status["directives"])
        return obeyed or self._advance(status)

    def _speed(self, status: Json) -> float:
        kinds = {directive["kind"] for directive in status["directives"]}
        checking = "check" in kinds or self._errands.checking
        held = "adopt" in kinds or (checking and self._context.settings.hold_for_checks)
        return 0.0 if held or status["state"] != "running" else float(status["speed"])

    def _obey(self, directive: Json, at_speed: bool) -> bool:
        kind, done = directive["kind"], True
        if kind in ("check", "fork"):
            # With no suite, nothing could judge a fork, so the command is not run again.
            if self._context.suites:
                return self._take_on(directive)
            done = False
        elif kind == "throttle":
            done = at_speed
        elif kind == "pause":
            self._say(f"paused at {self._present().name}: {directive['reason']}")
        elif kind == "resume":
            self._say(f"resumed: {directive['reason']}")
        elif kind == "adopt":
            done = self._adopt(directive["branch"])
        elif kind == "resubmit":
            done = self._resubmit()
        self._recorder.acknowledge(directive, "done" if done else "skipped")
        return True

    def _take_on(self, directive: Json) -> bool:
        if directive["seq"] not in self._begun:
            if directive["kind"] == "fork":
                self._errands.promise_fork(directive)
            self._recorder.acknowledge(directive, "started")
            self._begun.add(directive["seq"])
            return True
        if directive["kind"] == "check" and not self._errands.checking:
            ended = self._memory.phase == "deliver"
            checkpoint = self._present() if ended else self._watch.checkpoint_for(directive)
            self._errands.check(directive, checkpoint)
        return False

    def _present(self) -> Checkpoint:
        """Once the command has ended, later changes to the tree are not the run's."""
        return self._watch.latest if self._memory.phase == "deliver" else self._watch.checkpoint()

    def _advance(self, status: Json) -> bool:
        """Forks wait for the paused run's own check, which the governor needs to compare them."""
        errands, phase = self._errands, self._memory.phase
        if errands.waiting_forks and not errands.checking:
            errands.start_forks(self._present())
        if errands.busy:
            return False
        if phase == "start" and status["state"] == "running":
            self._start()
            return True
        if phase == "deliver" and self._deliver(status):
            return True
        return self._wait_for_a_person(status)

    def _enter(self, phase: Phase) -> None:
        self._memory.phase, self._delivery = phase, None
        self._memory.save()

    def _compare_with_tag(self, tag: str) -> None:
        commit = self._watch.latest.commit
        private = self._context.store.snapshot(commit).private
        changes = self._context.repository.differences(f"refs/tags/{tag}", commit)
        changes += [path for path in private if not has_private_name(path)]
        paths = [storable(path) for path in changes]
        self._recorder.record(
            "action.done", tool="tag.compared", args={"git_tag": tag}, paths=paths
        )

    def _start(self) -> None:
        assignment, self._inherited = self._context.assignment, False
        assignment.folder.mkdir(parents=True, exist_ok=True)
        self._memory.phase = "work"
        env = self._context.environment
        self._watch.start(self._launcher, assignment.command, assignment.folder, env)

    def _end_attempt(self) -> None:
        ending = self._watch.end_job() or Ending(None)
        if ending.code == 0:
            self._enter("deliver")
        elif self._recorder.interruption.signal:
            self._enter("start")  # The signal went to the whole process group.
        elif ending.code is None and self._inherited:
            self._say("the job did not outlast the last supervisor, and starts again")
            self._enter("start")
        else:
            self._crash(ending)

    def _crash(self, ending: Ending) -> None:
        cause, attempt = read_cause(ending), self._memory.progress.attempts
        status = f"exit status {ending.code}, " if (ending.exit_code or 0) > 0 else ""
        reason = f"the command failed ({status}{cause.kind}): {cause.line}"
        if not (self._context.assignment.resubmit or self._context.settings.resubmit):
            self._finish("failed", reason)
            return
        self._say(f"attempt {attempt}: {reason}")
        decisions = self._recorder.record(
            "job.crashed",
            id=OWN_PREFIX + digest(self._recorder.run, attempt)[:16],
            exit_code=ending.exit_code,
            kind=cause.kind,
            log=ending.log,
        )
        self._memory.crash = (cause.kind, ending.log)
        self._enter("crashed")
        if any(d["type"] == "directive.issued" and not d["enforced"] for d in decisions):
            self._finish("failed", f"{reason}; in shadow mode nothing is resubmitted")

    def _resubmit(self) -> bool:
        settings, crash = self._context.settings, self._memory.crash
        if self._memory.phase != "crashed" or crash is None:
            return False
        if settings.fix:
            log = self._memory.scratch / "crash.log"
            log.write_text(crash[1], encoding="utf-8")
            env = {"TALLYSTICK_CRASH_KIND": crash[0], "TALLYSTICK_CRASH_LOG": str(log)}
            ending, _ = run_shell(
                settings.fix,
                self._context.repository.root,
                self._context.environment | env,
                self._memory.scratch,
                settings.fix_minutes,
                lambda: bool(self._recorder.interruption.signal),
            )
            self._recorder.spend("rework", ending.cpu_seconds)
            self._watch.record_command("fix", ending, args={"command": settings.fix})
            how = "ran" if ending.code == 0 else "failed"
            self._say(f"the fix command {how}; the files are now {self._watch.latest.name}")
        self._enter("start")
        return True

    def _adopt(self, name: str) -> bool:
        self._errands.cancel()
        branch = self._memory.branches.get(name)
        if branch is None or branch.commit is None:
            self._finish("failed", f"cannot adopt {name}: that fork never ran")
            return False
        self._watch.end_job()
        label = name.rpartition("/")[2]
        origin = self._context.repository.git("rev-parse", f"{self._context.refs}/{label}/c0")
        kept = self._watch.adopt(branch.commit, origin, self._memory.folder / f"{label}.outputs")
        self._enter("deliver" if branch.completed else "start")
        self._say(f"adopted {label}; the discarded work stays at {self._context.refs}/{kept.name}")
        return True

    def _deliver(self, status: Json) -> bool:
        if self._memory.progress.gave_up:
            self._finish("failed", "the command exited 0, but had told the SDK that it failed")
            return True
        if self._delivery is None:
            base, result = self._watch.checkpoints["c0"], self._present()
            self._delivery = Delivery(self._context, self._recorder, base, result)
            return True
        delivery = self._delivery
        if not delivery.worth_asking(status):
            return False
        delivery.ask()
        answer = delivery.answer or {}
        if delivery.allowed:
            ref = f"{self._context.refs}/delivered"
            self._context.repository.git("update-ref", ref, delivery.result.commit)
            final = self._context.policy.checks.final and status["enforced"]
            checked = "checked" if final and self._context.suites else "unchecked"
            count = len(delivery.changes)
            if self._watch.has_unsaved_changes():
                self._say(f"the files have changed since the command ended; {ref} is its result")
            self._finish("delivered", f"{count} file{'s' * (count != 1)} changed, {checked}")
        elif answer["decision"] == "deny" and answer["code"] != "halted":
            self._finish("failed", answer["reason"])
        return True

    def _wait_for_a_person(self, status: Json) -> bool:
        self._waiting.update(status, self._delivery.answer if self._delivery else None)
        at_work = status["state"] == "running" and self._memory.phase == "work"
        if at_work or not self._waiting.overdue:
            return False
        reasons = [*self._errands.faults, "nobody answered within wait_minutes"]
        self._finish("halted", "; ".join(reasons))
        return True

    def _halt(self, status: Json) -> None:
        self._watch.end_job()
        orders = [directive for directive in status["directives"] if directive["kind"] == "halt"]
        for order in orders:
            self._recorder.acknowledge(order)
        self._finish("halted", orders[0]["reason"] if orders else "the run was ended elsewhere")

    def _interrupt(self) -> None:
        """Ctrl-C ends the run. After any other signal, the same command picks it up again."""
        name = signal.Signals(self._recorder.interruption.signal or 0).name
        if name == "SIGINT":
            self._finish("halted", "interrupted")
            return
        ending = self._watch.end_job()
        if ending is not None:
            self._enter("deliver" if ending.code == 0 else "start")
        self._errands.cancel()
        reason = f"stopped by {name}; the same command picks it up again"
        status = self._recorder.status()
        # Finishing would withdraw what a person has been asked.
        if (
            status["state"] == "running"
            and not status["requests"]
            and self._memory.phase == "start"
        ):
            self._memory.terminated = True
            self._memory.save()
            self._recorder.record("run.finished", outcome="failed", summary=reason)
        self._result = Result(self._recorder.run, "interrupted", reason, self._watch.latest.commit)

    def _finish(self, outcome: str, reason: str) -> None:
        self._watch.end_job()
        self._errands.cancel()
        commit = self._present().commit
        summary = {"text": reason, "base": self._watch.checkpoints["c0"], "commit": commit}
        self._recorder.record("run.finished", outcome=outcome, summary=summary)
        self._result = Result(self._recorder.run, outcome, reason, commit)
