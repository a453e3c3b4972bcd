"""The program that Claude Code and Codex run around each tool call.

It is run as a script, on every call, so it loads only the standard library. Both hosts let a tool
run when a hook crashes or times out, so whatever goes wrong, a live hook answers `deny`.
"""

import contextlib
import http.client
import json
import os
import re
import sys
import time
from typing import Any
from urllib.parse import urlencode, urlsplit

REQUEST_SECONDS = 10
_POLL_SECONDS = 0.5
_LONGEST_OUTPUT = 2_000_000
_RESENT_AT_ONCE = 50
_CONTENT = {"args", "output", "text", "summary"}

Json = dict[str, Any]


class RefusedError(Exception):
    """The server answered, and sending the same again would not help."""


class ConflictError(RefusedError):
    """The server has another event of the same id."""


class AccessError(OSError):
    """The hook has no token that will do. Like an outage it can be mended, so results are kept."""

    def __init__(self, settings: dict[str, str], fault: str) -> None:
        save = (
            f"in {settings['token_file']}"
            if "token_file" in settings
            else ("in a file, and install the hook again with --token-file FILE")
        )
        super().__init__(
            f"The hook cannot use Tallystick at {settings['url']}: {fault}. Whoever runs the "
            f"server should save the output of `tallystick token create NAME --role agent` {save}."
        )


class Hook:
    def __init__(self, settings: dict[str, str], call: Json) -> None:
        self._settings, self._call = settings, call
        self._state = settings["state"]
        self._shadow = settings["mode"] == "shadow"
        self._where = {"fleet": settings["fleet"], "run": str(call["session_id"])}
        self._cwd = call.get("cwd")

    def answer(self) -> Json | None:
        call, name = self._call, self._call["hook_event_name"]
        self._note_place()
        if name == "PreToolUse":
            return self._gate()
        if name in ("PostToolUse", "PostToolUseFailure"):
            self._record(self._result())
        elif name == "UserPromptSubmit":
            self._record(self._event("message.sent", speaker="user", text=call.get("prompt")))
        elif name == "Stop":
            summary = call.get("last_assistant_message")
            self._record(self._event("run.finished", outcome=self._outcome(), summary=summary))
            self._take(_place_note(self._where["run"]))
        return None

    def _note_place(self) -> None:
        """A turn's first event, its prompt, comes from the session's own folder. A call may not."""
        note = _place_note(self._where["run"])
        if not self._cwd or self._read(note):
            return
        files = [
            self._settings[name] for name in ("settings", "token_file") if name in self._settings
        ]
        files += filter(None, map(os.environ.get, ("CLAUDE_CONFIG_DIR", "CODEX_HOME")))
        home, package = os.path.dirname(os.path.dirname(self._state)), os.path.dirname(__file__)
        place = {"root": _tree_around(self._cwd), "guards": [home, package, *files]}
        # Without the note, the first call's folder is the tree.
        with contextlib.suppress(OSError):
            self._keep(note, json.dumps(place))

    def _outcome(self) -> str:
        try:
            return "halted" if self._status()["state"] == "halted" else "delivered"
        except (OSError, http.client.HTTPException, RefusedError):
            return "delivered"

    def _event(self, kind: str, **fields: Any) -> Json:
        return {"id": f"hook:{os.urandom(12).hex()}", "type": kind, **self._where, **fields}

    def _gate(self) -> Json | None:
        """No objection is no output: an `allow` would skip the host's own permission prompt."""
        call = self._call
        asked = _digest([self._where, self._cwd, call["tool_name"], call.get("tool_input")])
        # A call that is tried again has a new id, but must meet the approval of its first try.
        action = self._take(f"waiting-{asked}") or call["tool_use_id"]
        args, edited = call.get("tool_input"), False
        deadline = time.monotonic() + float(self._settings["wait"])
        self._resend()
        while True:
            request = self._request(action) if action != call["tool_use_id"] or edited else {}
            if request.get("state") == "edited":
                args, edited = request["args"], True
            ruling = self._propose(action, args)
            if self._shadow or ruling["decision"] == "allow":
                break
            if ruling["decision"] == "deny":
                return deny(f"Tallystick denied this call: {ruling['reason']}.")
            state = self._wait(action, ruling["code"], deadline)
            if state is None:
                self._keep(f"waiting-{asked}", action)
                return deny(
                    f"This call waits for a person in Tallystick's inbox ({ruling['reason']}). "
                    "Do not work around it. Try exactly the same call again later."
                )
            edited = state == "edited"
        if action != call["tool_use_id"]:
            self._keep(f"action-{_digest(call['tool_use_id'])}", action)
        if args == call.get("tool_input"):
            return None
        return _reply("allow", "A reviewer approved this call with an edit.", updatedInput=args)

    def _propose(self, action: str, args: Any) -> Json:
        proposal = self._event("action.proposed", action=action, tool=self._call["tool_name"])
        decisions = self._post([proposal | {"args": args, "cwd": self._cwd}])
        return next(decision for decision in decisions if decision["type"] == "gate.decided")

    def _wait(self, action: str, code: str, deadline: float) -> str | None:
        """The request's state once it is worth proposing again, or None if time ran out."""
        while time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
            status = self._status()
            state = status["requests"].get(action, {}).get("state")
            held = state is None and code == "paused" and status["state"] == "paused"
            if state != "waiting" and not held and code != "no_reviewer_minutes":
                return str(state)
        return None

    def _request(self, action: str) -> Json:
        request: Json = self._status()["requests"].get(action, {})
        return request

    def _status(self) -> Json:
        path = f"/v1/status?{urlencode(self._where)}"
        status: Json = json.loads(send(self._settings, "GET", path))
        return status

    def _result(self) -> Json:
        call = self._call
        failed = call["hook_event_name"] == "PostToolUseFailure"
        output = call.get("error") if failed else call.get("tool_response")
        if len(text := json.dumps(output)) > _LONGEST_OUTPUT:
            output = f"{text[:_LONGEST_OUTPUT]}\n[cut: {len(text):,} characters in all]"
        exited = re.match(r"Exit code:? (\d+)", output) if isinstance(output, str) else None
        exit_code = int(exited[1]) if exited else None
        # Codex sends the same event after a failure, so its arrival alone says nothing there.
        ok = not failed if self._settings["agent"] == "claude-code" else None
        milliseconds = call.get("duration_ms")
        return self._event(
            "action.done",
            action=self._take(f"action-{_digest(call['tool_use_id'])}") or call["tool_use_id"],
            key=f"call:{call['tool_use_id']}",
            rank=1,
            tool=call["tool_name"],
            args=call.get("tool_input"),
            cwd=self._cwd,
            output=output,
            ok=ok,
            exit_code=exit_code,
            seconds=None if milliseconds is None else milliseconds / 1000,
        )

    def _record(self, event: Json) -> None:
        """What the server cannot take now is kept, and sent before the next event."""
        event["at"] = time.time()
        try:
            self._resend()
            self._post([event])
        except (OSError, http.client.HTTPException):
            self._keep(f"spool-{time.time_ns()}-{os.getpid()}", _scrubbed(event))

    def _resend(self) -> None:
        names = os.listdir(self._state) if os.path.isdir(self._state) else []
        spooled = sorted(name for name in names if name.startswith("spool-"))
        for name in spooled[:_RESENT_AT_ONCE]:
            path = os.path.join(self._state, name)
            try:
                with open(path, encoding="utf-8") as file:
                    self._post([json.load(file)])
                os.unlink(path)
            except FileNotFoundError:
                continue  # Another hook sent it meanwhile.
            except ConflictError:
                self._take(name)  # Its id is random: it arrived before, unscrubbed.
            except (RefusedError, ValueError):
                os.replace(path, os.path.join(self._state, f"refused-{name}"))

    def _keep(self, name: str, text: str) -> None:
        os.makedirs(self._state, mode=0o700, exist_ok=True)
        scratch = os.path.join(self._state, f".{name}.{os.getpid()}")
        with open(scratch, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.replace(scratch, os.path.join(self._state, name))

    def _read(self, name: str) -> str | None:
        try:
            with open(os.path.join(self._state, name), encoding="utf-8") as file:
                return file.read()
        except FileNotFoundError:
            return None

    def _take(self, name: str) -> str | None:
        text = self._read(name)
        try:
            os.unlink(os.path.join(self._state, name))
        except FileNotFoundError:
            return None
        return text

    def _post(self, events: list[Json]) -> list[Json]:
        run, agent = events[0]["run"], self._settings["agent"]
        start = {"id": f"hook:{run}", "type": "run.started", "agent": agent}
        if place := self._read(_place_note(run)):
            start |= {"id": f"hook:{run}:{_digest(place)}", **json.loads(place)}
        lines = [start | {"fleet": events[0]["fleet"], "run": run}, *events]
        body = "".join(json.dumps(line) + "\n" for line in lines).encode()
        path = "/v1/events" + ("?mode=shadow" if self._shadow else "")
        reply = send(self._settings, "POST", path, body)
        return [json.loads(line) for line in reply.splitlines()]


def send(settings: dict[str, str], method: str, path: str, body: bytes | None = None) -> bytes:
    url = urlsplit(settings["url"])
    kind = http.client.HTTPSConnection if url.scheme == "https" else http.client.HTTPConnection
    headers = {"Content-Type": "application/x-ndjson"}
    if "token_file" in settings:
        headers["Authorization"] = f"Bearer {_token(settings)}"
    connection = kind(url.netloc, timeout=REQUEST_SECONDS)
    try:
        connection.request(method, url.path.rstrip("/") + path, body, headers)
        response = connection.getresponse()
        reply = response.read()
    finally:
        connection.close()
    if response.status == 200:
        return reply
    if response.status == 401 and "token_file" in settings:
        raise AccessError(settings, "its token is wrong or revoked")
    if response.status == 401:
        raise AccessError(settings, "the server needs a token, and the hook has none")
    if response.status == 403:
        raise AccessError(settings, _complaint(reply))
    said = f"the server answered {response.status}: {_complaint(reply)}"
    if response.status == 409:
        raise ConflictError(said)
    raise RefusedError(said) if response.status in (400, 413, 422) else OSError(said)


def _scrubbed(event: Json) -> str:
    """The event as a spool may hold it. If Tallystick cannot scrub it, it loses its content."""
    import subprocess

    scrubber = [sys.executable, "-I", "-m", "tallystick.streams.spools"]
    try:
        return subprocess.check_output(
            scrubber, input=json.dumps(event), text=True, timeout=REQUEST_SECONDS
        )
    except (OSError, subprocess.SubprocessError):
        return json.dumps(event | dict.fromkeys(event.keys() & _CONTENT))


def _token(settings: dict[str, str]) -> str:
    try:
        with open(settings["token_file"], encoding="utf-8-sig", errors="replace") as file:
            token = file.read().strip()
    except OSError as error:
        raise AccessError(settings, f"its token file cannot be read ({error.strerror})") from None
    # A header that cannot be sent would be quoted, secret and all, in what the agent is told.
    if not (token and token.isascii() and token.isprintable()):
        raise AccessError(settings, "its token file must hold one token and nothing else")
    return token


def _complaint(reply: bytes) -> str:
    try:
        return re.sub(r"^line \d+: ", "", json.loads(reply.splitlines()[-1])["error"])[:300]
    except (ValueError, LookupError, TypeError):
        return reply[-300:].decode(errors="replace")


def _place_note(run: str) -> str:
    return f"place-{_digest(run)}"


def _tree_around(cwd: str) -> str:
    """The top of the repository that holds the folder, or else the folder."""
    folder = cwd if os.path.isdir(cwd) else ""
    while folder not in (os.path.dirname(folder), os.path.expanduser("~")):
        if os.path.exists(os.path.join(folder, ".git")):
            return folder
        folder = os.path.dirname(folder)
    return cwd


def _digest(value: object) -> str:
    from hashlib import sha256

    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def _reply(decision: str, reason: str, **more: Any) -> Json:
    fields = {"permissionDecision": decision, "permissionDecisionReason": reason, **more}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **fields}}


def deny(reason: str) -> Json:
    return _reply("deny", reason)


def _give_up(*_: object) -> None:
    raise TimeoutError("it took too long")


def main(arguments: list[str]) -> None:
    """Each argument is `name=value`, as `tallystick hook install` writes them."""
    import signal

    settings = dict(argument.split("=", 1) for argument in arguments)
    os.umask(0o077)
    signal.signal(signal.SIGALRM, _give_up)
    signal.alarm(int(float(settings["wait"])) + 3 * REQUEST_SECONDS)
    try:
        answer = Hook(settings, json.loads(sys.stdin.buffer.read())).answer()
    except Exception as error:
        trouble = f"Tallystick at {settings['url']} gave no answer ({error!r})."
        if isinstance(error, AccessError):
            trouble = str(error)
        print(trouble, file=sys.stderr)
        gates = settings["mode"] == "live" and settings["event"] == "PreToolUse"
        answer = deny(f"This call may not run. {trouble}") if gates else None
    signal.alarm(0)
    if answer is not None:
        print(json.dumps(answer))


if __name__ == "__main__":
    main(sys.argv[1:])
