"""A job that is Claude Code or Codex: its hook, and what its agent is told of the checks."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from tallystick.hooks import job
from tallystick.hooks.calls import Calls
from tallystick.hooks.session import Session
from tallystick.supervisor.context import RunContext
from tallystick.supervisor.jobs import CancelledError
from tallystick.supervisor.outcomes import Outcome, describe
from tallystick.supervisor.recorder import Json, Recorder, storable

_CHANCES = 3
"""How often an agent that says it is done is sent back to mend what the checks find."""
_WEEK_MINUTES = 7 * 24 * 60
_LOG_CHARACTERS = 3000


class _Preview(NamedTuple):
    commit: str
    outcomes: list[Outcome]


class AgentHost:
    """Of one job. For any other command, it changes nothing."""

    def __init__(
        self,
        context: RunContext,
        recorder: Recorder,
        label: str,
        events: Path,
        checkpoint: Callable[[], str],
    ) -> None:
        """`checkpoint` saves the job's files, and gives their commit."""
        self._context, self._recorder, self._checkpoint = context, recorder, checkpoint
        self._events = events
        self._host, _ = job.find_host(context.spec.command)
        # The hook guards the folder two above its state.
        self._folder = context.state.scratch / "hook" / label / "state"
        self._told, self._chances, self._has_ended = "", _CHANCES, False
        self._preview: _Preview | None = None

    def hooked(
        self, command: Sequence[str], folder: Path, env: dict[str, str]
    ) -> tuple[Sequence[str], dict[str, str]]:
        """The command and environment for a new attempt."""
        self._told, self._chances, self._has_ended = "", _CHANCES, False
        if self._host is None:
            return command, env
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        minutes = self._context.settings.wait_minutes
        settings = {
            "agent": self._host,
            "mode": "live",
            "wait": str(60 * min(_WEEK_MINUTES if minutes is None else minutes, _WEEK_MINUTES)),
            "state": str(self._folder),
            "settings": str(self._folder.with_name("settings.json")),
        }
        return job.with_hook(command, folder, env, settings), env | {"TALLYSTICK_JOB_HOOK": "1"}

    @property
    def ran_unhooked(self) -> bool:
        """Whether the job was given a hook that its host never ran."""
        return self._folder.exists() and not self._sessions()

    def _sessions(self) -> list[Path]:
        return [path for path in self._folder.glob("session-*") if not path.suffix]

    def end(self) -> None:
        """Adds to the job's events what its hook had no time to send."""
        self._has_ended = True
        link = _EventsFile(self._events, self._recorder.fleet)
        for path in self._sessions():
            id, host = json.loads(path.read_bytes())["id"], str(self._host)
            session = Session(str(self._folder), link, id, self._recorder.run, {"agent": host})
            with session.notes() as notes:
                calls = Calls(session, notes, host)
                session.record([*calls.from_logs(), *calls.unanswered()])

    def feedback(self, done: bool) -> str | None:
        """What the agent is yet to be told of the checks. If it is `done`, they are run first."""
        if done:
            return self._send_back()
        findings = self._context.state.findings_file.read_text("utf-8", "replace")
        is_new, self._told = findings != self._told, findings
        return (
            f"Tallystick's checks of this task found:\n{findings}" if findings and is_new else None
        )

    def _send_back(self) -> str | None:
        """The final check, ahead of time. The governor hears of it once the agent lets it stand."""
        context, recorder = self._context, self._recorder
        if not (self._chances and context.suites and context.policy.checks.final):
            return None
        commit = self._checkpoint()
        if not recorder.status()["enforced"] or (self._preview and self._preview.commit == commit):
            return None
        base = context.repository.git("rev-parse", f"{context.refs}/c0")
        checker = context.checker(base, lambda: self._has_ended)
        paths, seconds = list(context.store.edits(base, commit)), self._probe_seconds
        try:
            outcomes = checker.check(commit, context.suites, paths, seconds, last=True)
        except CancelledError:
            return None
        finally:
            checker.charge(recorder)
            checker.close()
        self._preview = _Preview(commit, outcomes)
        if not (failed := [outcome for outcome in outcomes if outcome.fault]):
            return None
        self._chances -= 1
        recorder.say(f"the agent is sent back to its work: {', '.join(map(str, failed))}")
        logs = [outcome.log[-_LOG_CHARACTERS:] for outcome in failed if not outcome.details]
        text = "\n".join(
            [
                "Tallystick checked your work, with the protected files as they were at the start, "
                "and will not deliver it as it is. Mend the cause, or say why you cannot.",
                describe(failed),
                *logs,
            ]
        )
        recorder.record("message.sent", speaker="system", text=storable(text))
        return text

    @property
    def _probe_seconds(self) -> float:
        return self._context.policy.checks.final_probe_seconds

    def take_outcomes(
        self, commit: str, suites: Sequence[str], probe_seconds: float
    ) -> list[Outcome] | None:
        """Those of a final check, if it was just run on these very files. They serve once."""
        preview, self._preview = self._preview, None
        if preview is None or preview.commit != commit or probe_seconds > self._probe_seconds:
            return None
        return [outcome for outcome in preview.outcomes if outcome.suite in suites]


class _EventsFile:
    """A link that only appends."""

    def __init__(self, path: Path, fleet: str) -> None:
        self._path, self.fleet = path, fleet

    def submit(self, events: list[Json]) -> list[Json]:
        with self._path.open("a", encoding="utf-8") as file:
            file.writelines(f"\n{json.dumps(e)}\n" for e in events if e["type"] != "run.started")
        return []
