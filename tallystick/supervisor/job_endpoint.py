"""How a job reaches the ledger: a file and a socket, with an agent's rights over its own run."""

import contextlib
import json
import socket
import socketserver
import threading
from collections.abc import Callable, Collection
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tallystick.ledger.decisions import DELIVER_TOOL
from tallystick.ledger.errors import InputError, TallystickError
from tallystick.ledger.json import MAX_EVENT_BYTES, parse_json
from tallystick.streams.client.connection import Receipt, Sender
from tallystick.streams.client.envelope import new_id
from tallystick.streams.text import JsonValues, Line
from tallystick.supervisor.recorder import OWN_PREFIX, Json, Recorder

_SUPERVISOR_ONLY = ("run.finished", "directive.acknowledged", "job.crashed")
_FORKING = ("run.forked", "fork.finished")
_MAX_REQUEST_BYTES = 4 * MAX_EVENT_BYTES

EventListener = Callable[[list[Json], list[Json], bool], None]
"""Takes the job's recorded events, the decisions on them, and whether the job waits meanwhile."""


class _ForbiddenError(InputError):
    pass


class JobEndpoint:
    """Takes a job's events from its file and socket, checks its rights, and records them."""

    def __init__(
        self,
        recorder: Recorder,
        events: Path,
        address: Path,
        suites: Collection[str],
        lock: contextlib.AbstractContextManager[object],
        on_events: EventListener,
        feedback: Callable[[bool], str | None],
    ) -> None:
        self._recorder, self._suites, self._lock, self._on_events = (
            recorder,
            suites,
            lock,
            on_events,
        )
        self._address, self._feedback, self._closed = address, feedback, False
        self.environment = {
            "TALLYSTICK_RUN": recorder.run,
            "TALLYSTICK_FLEET": recorder.fleet,
            "TALLYSTICK_EVENTS": str(events),
            "TALLYSTICK_SOCKET": str(address),
        }
        events.touch(mode=0o600)
        self._events, self._offset, self._values = events, 0, JsonValues(MAX_EVENT_BYTES)
        self._count = 0
        address.unlink(missing_ok=True)
        self._server = _Server(address, self._answer)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def close(self) -> None:
        self._closed = True
        with contextlib.suppress(OSError):
            self._server.socket.shutdown(socket.SHUT_RDWR)  # Wakes the loop before its next poll.
        self._server.shutdown()
        self._server.server_close()
        self._address.unlink(missing_ok=True)

    def read_file(self, *, ended: bool = False) -> None:
        """Records the lines that were appended to the events file.

        Ids that are left out come from the position, so reading again records nothing twice.
        """
        with self._lock, contextlib.suppress(FileNotFoundError), self._events.open("rb") as file:
            if file.seek(0, 2) < self._offset:
                self._recorder.say("$TALLYSTICK_EVENTS was cut short: only append to it")
                self._offset, self._values = 0, JsonValues(MAX_EVENT_BYTES)
            file.seek(self._offset)
            while chunk := file.read(1 << 20):
                self._offset += len(chunk)
                self._record_lines(self._values.feed(chunk))
            if ended and self._offset:
                self._record_lines(self._values.feed(b"\n"))

    def _record_lines(self, lines: list[Line]) -> None:
        readable = [line for line in lines if line.data is not None]
        first, self._count = self._count + 1, self._count + len(readable)
        name = self._recorder.run[-480:]
        items = [(line.data, f"{name}:file:{n}") for n, line in enumerate(readable, first)]
        receipts = iter(self._recorder.with_retries(lambda: self._submit(items, waiting=False)))
        for line in lines:
            if error := line.error if line.data is None else next(receipts).error:
                self._recorder.say(f"$TALLYSTICK_EVENTS, line {line.number}: {error}")

    def _answer(self, line: bytes) -> Json:
        try:
            match parse_json(line):
                case _ if self._closed:
                    return {"error": "the run has ended"}
                case {"submit": list(events)}:
                    self.read_file()
                    items = [(event, new_id()) for event in events]
                    return {"receipts": [asdict(r) for r in self._submit(items, waiting=True)]}
                case {"status": run}:
                    self._check_run(run)
                    return {"status": self._recorder.connection.status(self._recorder.fleet, run)}
                case {"feedback": {"done": bool(done)}}:
                    return {"feedback": self._feedback(done)}
        except TallystickError as error:
            return {"error": str(error)}
        return {"error": 'send {"submit": [events]} or {"status": run}'}

    def _submit(self, items: list[tuple[Any, str]], *, waiting: bool) -> list[Receipt]:
        admitted = [self._admit(raw, default_id) for raw, default_id in items]
        events = [item for item in admitted if not isinstance(item, Receipt)]
        receipts: list[Receipt] = []
        if events:
            recorder = self._recorder
            with self._lock:
                receipts = recorder.connection.submit(events, Sender(recorder.sender, "agent"))
                new = [
                    pair
                    for pair in zip(events, receipts, strict=True)
                    if pair[1].status == "recorded"
                ]
                decisions = recorder.announce([d for _, receipt in new for d in receipt.decisions])
                self._on_events([e for e, _ in new if e["run"] == recorder.run], decisions, waiting)
        answers = iter(receipts)
        return [item if isinstance(item, Receipt) else next(answers) for item in admitted]

    def _admit(self, raw: Any, default_id: str) -> Json | Receipt:
        event: Json = {"id": default_id, "run": self._recorder.run, "fleet": self._recorder.fleet}
        try:
            sent = parse_json(raw) if isinstance(raw, bytes | str) else raw
            if not isinstance(sent, dict):
                raise InputError("an event is a JSON object")
            event |= {name: value for name, value in sent.items() if value is not None}
            self._check_rights(event)
        except _ForbiddenError as error:
            return Receipt("refused", str(event["id"]), error=str(error), code="forbidden")
        except InputError as error:
            return Receipt("refused", error=str(error), code="invalid")
        if event.get("type") == "check.done" and str(event.get("suite")) in self._suites:
            # Under its own name it would answer the directives that are the supervisor's.
            event["suite"] = f"agent:{event['suite']}"
        return event

    def _check_run(self, run: object) -> None:
        own = self._recorder.run
        below = isinstance(run, str) and run.startswith(f"{own}/")
        if run != own and (not below or str(run).startswith(f"{own}/fork-")):
            raise _ForbiddenError(f"the job speaks only for run {own} and runs named {own}/NAME")

    def _check_rights(self, event: Json) -> None:
        self._check_run(event["run"])
        kind, own = event.get("type"), event["run"] == self._recorder.run
        if event["fleet"] != self._recorder.fleet:
            raise _ForbiddenError(f"the job writes only to fleet {self._recorder.fleet}")
        if kind in _FORKING or (own and kind in _SUPERVISOR_ONLY):
            raise _ForbiddenError(f"only the supervisor sends {kind}")
        if own and event.get("tool") == DELIVER_TOOL:
            raise _ForbiddenError("only the supervisor delivers the run; exit with status 0")
        if any(str(event.get(name)).startswith(OWN_PREFIX) for name in ("id", "action")):
            raise _ForbiddenError(f"ids that start with {OWN_PREFIX} are the supervisor's")


class _Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, address: Path, answer: Callable[[bytes], Json]) -> None:
        class Conversation(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                with contextlib.suppress(ConnectionError):
                    while line := self.rfile.readline(_MAX_REQUEST_BYTES):
                        cut = len(line) == _MAX_REQUEST_BYTES
                        reply = {"error": "the request is too large"} if cut else answer(line)
                        self.wfile.write(json.dumps(reply).encode() + b"\n")
                        if cut:
                            return

        super().__init__(str(address), Conversation)
