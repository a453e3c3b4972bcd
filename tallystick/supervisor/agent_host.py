"""A job that runs Claude Code or Codex: its hook, and what its agent is told of the checks."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tallystick.hooks import install, job, shims
from tallystick.hooks.calls import Calls
from tallystick.hooks.session import Session
from tallystick.supervisor.context import RunContext
from tallystick.supervisor.jobs import CancelledError
from tallystick.supervisor.outcomes import Outcome, check_events, describe
from tallystick.supervisor.recorder import Json, Recorder, storable

_CHANCES = 3
"""How often an agent that says it is done is sent back to mend what the checks find."""
_WEEK_MINUTES = 7 * 24 * 60
_LOG_CHARACTERS = 3000


class _Preview(NamedTuple):
    checkpoint: str
    commit: str
    outcomes: list[Outcome]


class AgentHost:
    """Of one job, whose command is the host or may start it."""

    def __init__(
        self,
        context: RunContext,
        recorder: Recorder,
        label: str,
        events: Path,
        checkpoint: Callable[[], tuple[str, str]],
    ) -> None:
        """`checkpoint` saves the job's files, and gives the checkpoint's name and commit."""
        self._context, self._recorder, self._checkpoint = context, recorder, checkpoint
        self._events = events
        self._host, _ = job.find_host(context.spec.command)
        # Each host's hook keeps its state in here, and guards the folder above.
        self._folder = context.state.scratch / "hook" / label
        self._told, self._chances, self._has_ended = "", _CHANCES, False
        self._preview: _Preview | None = None

    def hooked(
        self, command: Sequence[str], folder: Path, env: dict[str, str]
    ) -> tuple[Sequence[str], dict[str, str]]:
        """The command and environment for a new attempt."""
        self._told, self._chances, self._has_ended = "", _CHANCES, False
        if self._host is None:
            settings = {host: self._settings(host) for host in install.PROGRAMS}
            return command, shims.with_shims(self._folder / "bin", env, settings)
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        command = job.with_hook(command, folder, env, self._settings(self._host))
        return command, env | {job.HOOKED: "1"}

    def _settings(self, host: str) -> dict[str, str]:
        minutes = self._context.settings.wait_minutes
        return {
            "agent": host,
            "mode": "live",
            "wait": str(60 * min(_WEEK_MINUTES if minutes is None else minutes, _WEEK_MINUTES)),
            "state": str(self._folder / host),
            "settings": str(self._folder / "settings.json"),
        }

    @property
    def ran_unhooked(self) -> bool:
        """Whether the command is a host, and never ran the hook that it was given."""
        return bool(self._host) and self._folder.exists() and not self._sessions()

    def _sessions(self) -> list[Path]:
        return [path for path in self._folder.glob("*/session-*") if not path.suffix]

    def end(self) -> None:
        """Adds to the job's events what its hook had no time to send."""
        self._has_ended = True
        link = _EventsFile(self._events, self._recorder.fleet)
        for path in self._sessions():
            id, host = json.loads(path.read_bytes())["id"], path.parent.name
            session = Session(str(path.parent), link, id, self._recorder.run, {"agent": host})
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
        name, commit = self._checkpoint()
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
        self.record_sent_back(outcomes)
        self._preview = _Preview(name, commit, outcomes)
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

    def record_sent_back(self, later: Sequence[Outcome] = ()) -> None:
        """Records the last early check if it failed, once no final check will report it.

        A finding that a `later` check still holds is one that a person may yet accept.
        """
        preview, self._preview = self._preview, None
        if preview and any(outcome.fault for outcome in preview.outcomes):
            still_held = {outcome.suite for outcome in later if outcome.held}
            outcomes = [replace(one, held=one.suite in still_held) for one in preview.outcomes]
            events = check_events(self._recorder, outcomes, preview.checkpoint)
            self._recorder.send([event | {"sent_back": True} for event in events])

    @property
    def _probe_seconds(self) -> float:
        return self._context.policy.checks.final_probe_seconds

    def take_outcomes(
        self, commit: str, suites: Sequence[str], probe_seconds: float
    ) -> list[Outcome] | None:
        """Those of a final check, if it was just run on these very files. They serve once."""
        preview = self._preview
        if preview is None or preview.commit != commit:
            self.record_sent_back()
            return None
        self._preview = None
        if probe_seconds > self._probe_seconds:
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
