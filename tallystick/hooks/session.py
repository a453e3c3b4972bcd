"""What the hook keeps between two events: notes on each session, and events not yet sent."""

import fcntl
import json
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from tallystick.hooks.link import REQUEST_SECONDS, Json, Link, RefusedError
from tallystick.streams.hook_ids import digest, session_event_id

_RESENT_AT_ONCE = 50
_EVENTS_IN_A_REQUEST = 200
_KEPT_SECONDS = 30 * 24 * 3600
_CONTENT = {"args", "output", "text", "summary"}


class Notes:
    """Of one session. They hold ids, digests and places in its logs, but no content."""

    def __init__(self, saved: Json) -> None:
        self.id: str | None = saved.get("id")
        self.since: float | None = saved.get("since")
        """When the hook met the session. What its logs say of earlier times is history."""
        self.logs: dict[str, Json] = saved.get("logs", {})
        """By path, how far each log has been read."""
        self.numbered: dict[str, int] = saved.get("numbered", {})
        """How often each numbered id has come."""
        self.calls: dict[str, Json] = saved.get("calls", {})
        """Those that have reached the gate and have no result, and the last few that have one."""
        self.held: dict[str, str] = saved.get("held", {})
        """By a digest of the call, the action that a retry of it continues."""
        self.subagents: list[str] = saved.get("subagents", [])
        """Those at work."""
        self.heard: int = saved.get("heard", -1)
        """The `seq` of the last note on a pause, resume or halt that the agent was told."""
        self.turn: str | None = saved.get("turn")
        """`working`, `answered` while the run may not finish yet, or None once it has."""


class Session:
    """One session of a host, and the run that it reports to."""

    def __init__(self, folder: str, link: Link, id: str, run: str, start: Json) -> None:
        self.link, self.id, self.run = link, id, run
        self._folder, self._start = folder, start
        self._path = os.path.join(folder, f"session-{digest(id)}")

    @contextmanager
    def notes(self) -> Iterator[Notes]:
        """Saved unless an error is raised. The hooks of parallel calls take turns."""
        os.makedirs(self._folder, mode=0o700, exist_ok=True)
        with open(f"{self._path}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            saved = "{}"
            with suppress(FileNotFoundError), open(self._path, encoding="utf-8") as file:
                saved = file.read() or saved  # A power cut may leave it empty.
            yield (notes := Notes({"id": self.id, **json.loads(saved)}))
            if (text := json.dumps(vars(notes))) != saved:
                _write(self._path, text, durably=False)

    def forget_old_sessions(self) -> None:
        for entry in os.scandir(self._folder):
            with suppress(FileNotFoundError):
                is_old = time.time() - entry.stat().st_mtime > _KEPT_SECONDS
                if is_old and entry.name.startswith("session-"):
                    os.unlink(entry.path)

    def event(self, kind: str, **fields: Any) -> Json:
        envelope = {"id": f"hook:{os.urandom(12).hex()}", "fleet": self.link.fleet, "run": self.run}
        return {"type": kind, **envelope, **fields}

    def submit(self, events: list[Json]) -> list[Json]:
        """The session's first start gives its tree. A later one has the same id, and is dropped."""
        start = self.event("run.started", id=session_event_id(self.id), **self._start)
        return self.link.submit([start, *events])

    def record(self, events: list[Json]) -> None:
        """What the ledger cannot take now is kept, and sent before the next event."""
        unsent = [{"at": time.time(), **event} for event in events]
        try:
            self._resend()
            while batch := unsent[:_EVENTS_IN_A_REQUEST]:
                try:
                    self.submit(batch)
                except RefusedError as error:
                    print(f"Tallystick refused an event: {error}", file=sys.stderr)
                del unsent[:_EVENTS_IN_A_REQUEST]
        except OSError:
            for event in unsent:
                name = f"spool-{time.time_ns()}-{os.getpid()}"
                _write(os.path.join(self._folder, name), _scrubbed(event), durably=True)

    def _resend(self) -> None:
        spooled = sorted(name for name in os.listdir(self._folder) if name.startswith("spool-"))
        for name in spooled[:_RESENT_AT_ONCE]:
            path = os.path.join(self._folder, name)
            try:
                with open(path, encoding="utf-8") as file:
                    self._send_spooled(json.load(file))
                os.unlink(path)
            except FileNotFoundError:
                if os.path.exists(path):
                    raise  # It is the supervisor's socket that is gone.
            except (RefusedError, ValueError):
                os.replace(path, os.path.join(self._folder, f"refused-{name}"))

    def _send_spooled(self, event: Json) -> None:
        if (run := event["run"]) == self.run:
            self.submit([event])
            return
        start = {"id": f"hook:{run}", "run": run, "agent": self._start["agent"]}
        self.link.submit([self.event("run.started", **start), event])


def _write(path: str, text: str, *, durably: bool) -> None:
    folder, name = os.path.split(path)
    scratch = os.path.join(folder, f".{name}.{os.getpid()}")
    with open(scratch, "w", encoding="utf-8") as file:
        file.write(text)
        if durably:
            file.flush()
            os.fsync(file.fileno())
    os.replace(scratch, path)


def _scrubbed(event: Json) -> str:
    """The event as a spool may hold it. If Tallystick cannot scrub it, it loses its content."""
    import subprocess

    if event.keys() & _CONTENT:
        scrubber = [sys.executable, "-I", "-m", "tallystick.streams.spools"]
        with suppress(OSError, subprocess.SubprocessError):
            return subprocess.check_output(
                scrubber, input=json.dumps(event), text=True, timeout=REQUEST_SECONDS
            )
    return json.dumps(event | dict.fromkeys(event.keys() & _CONTENT))
