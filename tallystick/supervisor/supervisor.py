"""The loop that carries out the governor's directives for one run. It decides nothing itself."""

import signal
import threading
from typing import NamedTuple

from tallystick.render.text import counted
from tallystick.supervisor.context import RunContext
from tallystick.supervisor.crashes import read_cause
from tallystick.supervisor.delivery import Delivery
from tallystick.supervisor.directive_runner import DirectiveRunner
from tallystick.supervisor.jobs import JobExit, Launcher, run_shell
from tallystick.supervisor.privacy import has_private_name
from tallystick.supervisor.recorder import OWN_PREFIX, Json, Recorder, storable
from tallystick.supervisor.review_wait import ReviewWait
from tallystick.supervisor.state import Phase, digest
from tallystick.supervisor.watcher import Checkpoint, JobWatcher


class Result(NamedTuple):
    run: str
    outcome: str
    """`delivered`, `failed`, `halted`, or `interrupted` if the same command would pick it up."""
    reason: str
    commit: str | None = None


class Supervisor:
    """Sees one run from its start to its result."""

    def __init__(self, context: RunContext, recorder: Recorder, launcher: Launcher) -> None:
        self._context, self._recorder, self._launcher = context, recorder, launcher
        self._state, self._say = context.state, recorder.say
        self._woken = threading.Event()
        progress, wake = self._state.progress, self._woken.set
        self._watcher = JobWatcher(context, recorder, context.repository, progress, None, wake)
        self._runner = DirectiveRunner(context, recorder, self._watcher, wake)
        self._delivery: Delivery | None = None
        self._begun: set[int] = set()
        self._inherited = self._state.phase == "work"
        self._review_wait = ReviewWait(recorder, context.settings.wait_minutes)
        self._result: Result | None = None

    def supervise(self) -> Result:
        try:
            if self._inherited:
                self._watcher.attach(self._launcher)
            elif not self._state.progress.attempts and self._context.spec.git_tag:
                self._compare_with_tag(self._context.spec.git_tag)
            while self._result is None:
                self._woken.clear()
                if not self._step():
                    self._woken.wait(self._context.settings.poll_seconds)
            return self._result
        finally:
            if self._watcher.job is not None:
                self._watcher.job.stop()
            self._runner.close()
            self._watcher.endpoint.close()

    def _step(self) -> bool:
        """Polls the job and obeys the directives, once.

        True if it changed something, so that the status must be read again at once.
        """
        if self._recorder.interruption.signal:
            self._interrupt()
            return True
        self._watcher.poll()
        self._runner.collect()
        if self._watcher.job is not None and self._watcher.job.ending():
            self._end_attempt()
            return True
        # Under the lock, or an old status could thaw a job that the endpoint has just frozen.
        with self._watcher.lock:
            status = self._recorder.status()
            at_speed = self._watcher.set_speed(self._speed(status))
        if status["state"] in ("halted", "finished"):
            self._halt(status)
            return True
        if status["state"] == "paused" and not at_speed:
            self._say("this job cannot be paused, so it is cancelled until the run resumes")
            self._watcher.end_job()
            self._enter("start")
        if status["state"] == "running":
            self._runner.end_round()
        obeyed = any(self._obey(directive, at_speed) for directive in status["directives"])
        return obeyed or self._advance(status)

    def _speed(self, status: Json) -> float:
        kinds = {directive["kind"] for directive in status["directives"]}
        checking = "check" in kinds or self._runner.checking
        held = "adopt" in kinds or (checking and self._context.settings.hold_for_checks)
        return 0.0 if held or status["state"] != "running" else float(status["speed"])

    def _obey(self, directive: Json, at_speed: bool) -> bool:
        kind, done = directive["kind"], True
        if kind in ("check", "fork"):
            # With no suite, nothing could judge a fork, so the command is not run again.
            if self._context.suites:
                return self._begin(directive)
            done = False
        elif kind == "throttle":
            done = at_speed
        elif kind == "pause":
            self._say(f"paused at {self._present().name}: {directive['reason']}")
        elif kind == "resume":
            self._say(f"resumed: {directive['reason']}")
            if directive["trigger"] == "reviewer":
                self._runner.excuse_findings()
        elif kind == "adopt":
            done = self._adopt(directive["branch"])
        elif kind == "resubmit":
            done = self._resubmit()
        self._recorder.acknowledge(directive, "done" if done else "skipped")
        return True

    def _begin(self, directive: Json) -> bool:
        if directive["seq"] not in self._begun:
            if directive["kind"] == "fork":
                self._runner.accept_fork(directive)
            self._recorder.acknowledge(directive, "started")
            self._begun.add(directive["seq"])
            return True
        if directive["kind"] == "check" and not self._runner.checking:
            ended = self._state.phase == "deliver"
            checkpoint = self._present() if ended else self._watcher.checkpoint_for(directive)
            self._runner.check(directive, checkpoint)
        return False

    def _present(self) -> Checkpoint:
        """The checkpoint of the run's work so far.

        Once the command has ended, later changes to the tree are not the run's.
        """
        return (
            self._watcher.latest if self._state.phase == "deliver" else self._watcher.checkpoint()
        )

    def _advance(self, status: Json) -> bool:
        """Starts what is due: forks, the job, or delivery.

        Forks wait for the paused run's own check, which the governor needs to compare them.
        """
        runner, phase = self._runner, self._state.phase
        if runner.waiting_forks and not runner.checking:
            runner.start_forks(self._present())
        if runner.busy:
            return False
        if phase == "start" and status["state"] == "running":
            self._start()
            return True
        if phase == "deliver" and self._deliver(status):
            return True
        return self._wait_for_a_person(status)

    def _enter(self, phase: Phase) -> None:
        self._state.phase, self._delivery = phase, None
        self._state.save()

    def _compare_with_tag(self, tag: str) -> None:
        commit = self._watcher.latest.commit
        private = self._context.store.snapshot(commit).private
        changes = self._context.repository.differences(f"refs/tags/{tag}", commit)
        changes += [path for path in private if not has_private_name(path)]
        paths = [storable(path) for path in changes]
        self._recorder.record(
            "action.done", tool="tag.compared", args={"git_tag": tag}, paths=paths
        )

    def _start(self) -> None:
        spec, self._inherited = self._context.spec, False
        spec.folder.mkdir(parents=True, exist_ok=True)
        self._state.phase = "work"
        env = self._context.job_environment
        self._watcher.start(self._launcher, spec.command, spec.folder, env)

    def _end_attempt(self) -> None:
        ending = self._watcher.end_job() or JobExit(None)
        if ending.code == 0 and self._watcher.host.ran_unhooked:
            self._finish("failed", "the host never ran its hook, so nothing that it did was gated")
        elif ending.code == 0:
            self._enter("deliver")
        elif ending.halt:
            self._finish("halted", ending.halt)
        elif self._recorder.interruption.signal:
            self._enter("start")  # The signal went to the whole process group.
        elif ending.code is None and self._inherited:
            self._say("the job did not outlast the last supervisor, and starts again")
            self._enter("start")
        else:
            self._crash(ending)

    def _crash(self, ending: JobExit) -> None:
        cause, attempt = read_cause(ending), self._state.progress.attempts
        status = f"exit status {ending.code}, " if (ending.exit_code or 0) > 0 else ""
        reason = f"the command failed ({status}{cause.kind}): {cause.line}"
        if not (self._context.spec.resubmit or self._context.settings.resubmit):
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
        self._state.crash = (cause.kind, ending.log)
        self._enter("crashed")
        if any(d["type"] == "directive.issued" and not d["enforced"] for d in decisions):
            self._finish("failed", f"{reason}; in shadow mode nothing is resubmitted")

    def _resubmit(self) -> bool:
        settings, crash = self._context.settings, self._state.crash
        if self._state.phase != "crashed" or crash is None:
            return False
        if settings.fix:
            log = self._state.scratch / "crash.log"
            log.write_text(crash[1], encoding="utf-8")
            env = {"TALLYSTICK_CRASH_KIND": crash[0], "TALLYSTICK_CRASH_LOG": str(log)}
            ending, _ = run_shell(
                settings.fix,
                self._context.repository.root,
                self._context.job_environment | env,
                self._state.scratch,
                settings.fix_minutes,
                lambda: bool(self._recorder.interruption.signal),
            )
            self._recorder.spend("rework", ending.cpu_seconds)
            self._watcher.record_command("fix", ending, args={"command": settings.fix})
            how = "ran" if ending.code == 0 else "failed"
            self._say(f"the fix command {how}; the files are now {self._watcher.latest.name}")
        self._enter("start")
        return True

    def _adopt(self, name: str) -> bool:
        self._runner.cancel()
        branch = self._state.branches.get(name)
        if branch is None or branch.commit is None:
            self._finish("failed", f"cannot adopt {name}: that fork never ran")
            return False
        self._watcher.end_job()
        label = name.rpartition("/")[2]
        origin = self._context.repository.git("rev-parse", f"{self._context.refs}/{label}/c0")
        kept = self._watcher.adopt(branch.commit, origin, self._state.folder / f"{label}.outputs")
        self._enter("deliver" if branch.completed else "start")
        self._say(f"adopted {label}; the discarded work stays at {self._context.refs}/{kept.name}")
        return True

    def _deliver(self, status: Json) -> bool:
        if self._state.progress.gave_up:
            self._finish("failed", "the command exited 0, but had told the SDK that it failed")
            return True
        if self._delivery is None:
            base, result = self._watcher.checkpoints["c0"], self._present()
            self._delivery = Delivery(self._context, self._recorder, base, result)
            return True
        delivery = self._delivery
        if not delivery.should_ask(status):
            return False
        delivery.ask()
        answer = delivery.answer or {}
        if delivery.allowed:
            ref = f"{self._context.refs}/delivered"
            self._context.repository.git("update-ref", ref, delivery.result.commit)
            final = self._context.policy.checks.final and status["enforced"]
            checked = "checked" if final and self._context.suites else "unchecked"
            checked += " in part" * self._runner.has_gaps
            count = len(delivery.changes)
            if self._watcher.has_unsaved_changes():
                self._say(f"the files have changed since the command ended; {ref} is its result")
            self._finish("delivered", f"{counted(count, 'file')} changed, {checked}")
        elif answer["decision"] == "deny" and answer["code"] != "halted":
            if delivery.changes:
                self._say(f"its changes are still in your tree; to undo them: {delivery.undo}")
            note = self._recorder.status()["notes"].get(delivery.action)
            self._finish("failed", answer["reason"] + (f": {note}" if note else ""))
        return True

    def _wait_for_a_person(self, status: Json) -> bool:
        self._review_wait.update(status, self._delivery.answer if self._delivery else None)
        at_work = status["state"] == "running" and self._state.phase == "work"
        if at_work or not self._review_wait.overdue:
            return False
        reasons = [*self._runner.faults, "nobody answered within wait_minutes"]
        self._finish("halted", "; ".join(reasons))
        return True

    def _halt(self, status: Json) -> None:
        self._watcher.end_job()
        orders = [directive for directive in status["directives"] if directive["kind"] == "halt"]
        for order in orders:
            self._recorder.acknowledge(order)
        self._finish("halted", orders[0]["reason"] if orders else "the run was ended elsewhere")

    def _interrupt(self) -> None:
        """Stops after a signal.

        Ctrl-C ends the run. After any other signal, the same command picks it up again.
        """
        name = signal.Signals(self._recorder.interruption.signal or 0).name
        if name == "SIGINT":
            self._finish("halted", "interrupted")
            return
        ending = self._watcher.end_job()
        if ending is not None:
            self._enter("deliver" if ending.code == 0 else "start")
        self._runner.cancel()
        reason = f"stopped by {name}; the same command picks it up again"
        status = self._recorder.status()
        # Finishing would withdraw what a person has been asked.
        if status["state"] == "running" and not status["requests"] and self._state.phase == "start":
            self._state.terminated = True
            self._state.save()
            self._recorder.record("run.finished", outcome="failed", summary=reason)
        self._result = Result(
            self._recorder.run, "interrupted", reason, self._watcher.latest.commit
        )

    def _finish(self, outcome: str, reason: str) -> None:
        self._watcher.end_job()
        self._runner.cancel()
        self._watcher.host.record_sent_back()
        commit = self._present().commit
        summary = {"text": reason, "base": self._watcher.checkpoints["c0"], "commit": commit}
        self._recorder.record("run.finished", outcome=outcome, summary=summary)
        self._result = Result(self._recorder.run, outcome, reason, commit)
