"""What the hook does at each of a host's events."""

import glob
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from tallystick.hooks import gate
from tallystick.hooks.calls import Calls
from tallystick.hooks.link import Json, RefusedError, ServerLink, SupervisorLink
from tallystick.hooks.logs import exit_code
from tallystick.hooks.session import Notes, Session
from tallystick.streams import hook_ids
from tallystick.streams.injected import is_injected

_DESCRIBED = ("Bash", "Monitor", "PowerShell", "Agent", "Task")
"""Claude Code's tools whose `description` is a caption, and does not change what they do."""
_DELEGATED = ("subagent", "workflow", "teammate")
_LOG_LAG_SECONDS = 1.0
_CLOCK_SLACK_SECONDS = 0.01


class Handler:
    """Of one event, whose fields are in `given`."""

    def __init__(self, settings: dict[str, str], given: Json) -> None:
        self._settings, self._given = settings, given
        self._host, self._name = settings["agent"], given["hook_event_name"]
        self._subagent: str | None = given.get("agent_id")
        self._supervisor = SupervisorLink() if "TALLYSTICK_SOCKET" in os.environ else None
        id, start = str(given["session_id"]), self._start()
        if doctors := os.environ.get("TALLYSTICK_DOCTOR_RUN"):
            id, start = doctors, {"agent": "doctor"}
        run = self._supervisor.run if self._supervisor else id
        link = self._supervisor or ServerLink(settings)
        self._session = Session(settings["state"], link, id, run, start)
        self._status = partial(link.status, run)

    def _start(self) -> Json:
        """A session's first event, its prompt, comes from its own folder. A call may not."""
        settings, start = self._settings, {"agent": self._host}
        if "tags" in settings:
            start["tags"] = json.loads(settings["tags"])
        if not (cwd := self._given.get("cwd")):
            return start
        files = [settings[name] for name in ("settings", "token_file") if name in settings]
        files += filter(None, map(os.environ.get, ("CLAUDE_CONFIG_DIR", "CODEX_HOME")))
        home = os.path.dirname(os.path.dirname(settings["state"]))
        package = os.path.dirname(os.path.dirname(__file__))
        return start | {"root": _tree_around(cwd), "guards": [home, package, *files]}

    def answer(self) -> Json | None:
        match self._name:
            case "PreToolUse":
                return self._gate()
            case "PostToolUse" | "PostToolUseFailure":
                self._record_result()
                feedback = self._supervisor and self._supervisor.feedback()
                return gate.reply(self._name, additionalContext=feedback) if feedback else None
            case "UserPromptSubmit":
                self._begin_turn()
            case "SubagentStart" | "SubagentStop":
                self._count_subagent()
            case "Stop":
                return self._end_turn()
            case "StopFailure" | "SessionEnd":
                self._end_session()
        return None

    @contextmanager
    def _caught_up(self) -> Iterator[tuple[Notes, Calls]]:
        """First records what the session's logs have gained."""
        with self._session.notes() as notes:
            if notes.since is None:
                is_new = self._name == "UserPromptSubmit"
                notes.since = time.time() - _CLOCK_SLACK_SECONDS if is_new else 0
            calls = Calls(self._session, notes, self._host)
            for path, subagent in self._logs():
                calls.log(path, subagent)
            self._session.record([*calls.from_logs()])
            yield notes, calls

    def _logs(self) -> Iterator[tuple[str, str | None]]:
        """Each that this event names, with the subagent that writes it."""
        if path := self._given.get("agent_transcript_path"):
            yield path, self._subagent
        if not (path := self._given.get("transcript_path")):
            return
        if self._host == "codex":
            yield path, None if self._name == "SubagentStop" else self._subagent
            return
        yield path, None
        folder = glob.escape(path.removesuffix(".jsonl"))
        for found in glob.glob(f"{folder}/subagents/**/agent-*.jsonl", recursive=True):
            yield found, os.path.basename(found).removeprefix("agent-").removesuffix(".jsonl")

    def _begin_turn(self) -> None:
        with self._caught_up() as (notes, _):
            notes.turn = "working"
            notes.held = {call: a for call, a in notes.held.items() if not call.startswith("no:")}
            prompt = self._given.get("prompt")
            self._say("system" if prompt and is_injected(prompt) else "user", prompt)

    def _say(self, speaker: str, text: str | None) -> None:
        if text:
            self._session.record([self._session.event("message.sent", speaker=speaker, text=text)])

    def _gate(self) -> Json | None:
        given, owner = self._given, self._settings.get("settings")
        call_id, tool, cwd = given["tool_use_id"], given["tool_name"], given.get("cwd")
        args, caption = given.get("tool_input"), {}
        if tool in _DESCRIBED and isinstance(args, dict) and "description" in args:
            args = dict(args)
            caption["description"] = args.pop("description")
        with self._caught_up() as (notes, calls):
            if (calls.find(self._subagent, call_id) or {}).get("owner", owner) != owner:
                return None  # The hook is in two settings files, and the other has this call.
            path = given.get("transcript_path")
            if path and tool == "Bash" and calls.log(path).opens_terminal(call_id):
                args = {**(args or {}), "tty": True}
            # A call that is tried again has a new id, but must meet the answer to its first try.
            same = hook_ids.digest(cwd, tool, args)
            earlier = notes.held.pop(same, None) or notes.held.get(f"no:{same}")
            call = calls.add(self._subagent, call_id, tool, "asked")
            call |= {"action": earlier or call["action"], "cwd": cwd, "owner": owner}
            notes.turn = (notes.turn or "answered") if self._subagent else "working"
            if self._host == "codex" and self._subagent and self._subagent not in notes.subagents:
                notes.subagents.append(self._subagent)  # It was given a further task.
        proposal = {"action": call["action"], "tool": tool, "args": args, "cwd": cwd}
        proposal["reason"] = caption.get("description")
        wait = float(self._settings["wait"])
        ruling = gate.ask(self._session, self._status, proposal, wait, is_retry=bool(earlier))
        run_notes = []
        with suppress(OSError, RefusedError):
            run_notes = self._status().get("run_notes", [])
        with self._session.notes() as notes:
            for said in run_notes:
                if said["seq"] > notes.heard:
                    ruling, notes.heard = ruling.with_run_note(said["note"]), said["seq"]
            noted = Calls(self._session, notes, self._host).find(self._subagent, call_id) or {}
            noted["state"] = "allowed" if ruling.decision == "allow" else "over"
            noted["edited"] = ruling.args != args
            if ruling.decision == "ask" or ruling.code == "rejected":
                notes.held[same if ruling.decision == "ask" else f"no:{same}"] = call["action"]
        if self._settings["mode"] == "shadow":
            return None
        return self._tell(ruling, None if ruling.args == args else caption)

    def _tell(self, ruling: gate.Ruling, caption_of_edit: Json | None) -> Json | None:
        """No objection is no decision: an `allow` would skip the host's own permission prompt."""
        if ruling.decision != "allow":
            denial = gate.deny(ruling.refusal)
            # Codex takes `continue` for a fault in the hook.
            if ruling.ends_the_session and self._host == "claude-code":
                denial |= {"continue": False, "stopReason": f"Tallystick: {ruling.reason}"}
            return denial
        fields: Json = {}
        told = [ruling.note] if ruling.note else []
        if caption_of_edit is not None:
            edited = "A reviewer edited this call"
            told.insert(0, f"{edited}. It runs with {json.dumps(ruling.args)}.")
            args = caption_of_edit | ruling.args if caption_of_edit else ruling.args
            fields = {"permissionDecision": "allow", "permissionDecisionReason": f"{edited}."}
            fields["updatedInput"] = args
        if told:
            fields["additionalContext"] = " ".join(told)
        return gate.reply("PreToolUse", **fields) if fields else None

    def _record_result(self) -> None:
        """Codex gives the hook no exit code. Its log has it by now, or will very soon."""
        given, call_id = self._given, self._given["tool_use_id"]
        path, tool = given.get("transcript_path"), given["tool_name"]
        in_log = self._host == "codex" and tool == "Bash" and path and os.path.exists(path)
        deadline = time.monotonic() + _LOG_LAG_SECONDS
        while True:
            with self._caught_up() as (_, calls):
                call = calls.find(self._subagent, call_id)
                if call and call.get("reported"):
                    return
                if in_log and call and calls.log(str(path)).is_open(call_id):
                    return  # The next event will find it.
                if not (in_log and call) or time.monotonic() > deadline:
                    call = call or calls.add(self._subagent, call_id, tool, "allowed")
                    self._session.record([calls.result(call, self._result())])
                    return
            time.sleep(0.05)

    def _result(self) -> Json:
        given, failed = self._given, self._name == "PostToolUseFailure"
        tool, args = given["tool_name"], given.get("tool_input")
        output = given.get("error") if failed else given.get("tool_response")
        states_code = isinstance(output, str) and (failed or tool == "apply_patch")
        code = exit_code(str(output).partition("\n")[0]) if states_code else None
        ok = not failed if self._host == "claude-code" else None if code is None else code == 0
        result = {"args": args, "cwd": given.get("cwd"), "output": output, "ok": ok}
        if (milliseconds := given.get("duration_ms")) is not None:
            result["seconds"] = milliseconds / 1000
        return result | {"exit_code": code}

    def _count_subagent(self) -> None:
        with self._caught_up() as (notes, _):
            notes.subagents = [other for other in notes.subagents if other != self._subagent]
            if self._name == "SubagentStart":
                notes.subagents.append(str(self._subagent))
            # Claude Code gives its agent another turn, to read what the subagent said.
            elif self._host == "codex" and notes.turn == "answered" and not notes.subagents:
                self._finish(notes, "delivered")

    def _end_turn(self) -> Json | None:
        answer, tasks = (
            self._given.get("last_assistant_message"),
            self._given.get("background_tasks"),
        )
        with self._caught_up() as (notes, _):
            notes.turn = "answered"
            if tasks is not None:
                notes.subagents = [task["id"] for task in tasks if task["type"] in _DELEGATED]
            if notes.subagents or not self._finish(notes, "delivered", answer):
                self._say("agent", answer)
        if notes.subagents or not (self._supervisor and "url" not in self._settings):
            return None
        feedback = self._supervisor.feedback(done=True)
        return {"decision": "block", "reason": feedback} if feedback else None

    def _end_session(self) -> None:
        """A turn that never came to its answer was cut short, by an error or by its user."""
        with self._caught_up() as (notes, calls):
            if self._name == "SessionEnd":
                self._session.record(calls.unanswered())
                self._session.forget_old_sessions()
                notes.subagents = []
            elif self._subagent or notes.subagents:
                return
            if notes.turn == "answered":
                if not self._finish(notes, "delivered") and self._name == "SessionEnd":
                    why = "It ended while a call waited for a reviewer."
                    self._finish(notes, "failed", why, keeps_requests=True)
            elif notes.turn:
                why = self._given.get("last_assistant_message") or "It ended with no answer."
                self._finish(notes, "failed", why)

    def _finish(
        self, notes: Notes, outcome: str, summary: str | None = None, **fields: bool
    ) -> bool:
        """False if a supervisor finishes the run, or if delivering would withdraw a request."""
        if self._supervisor:
            return False
        with suppress(OSError, RefusedError):
            status = self._status()
            if status["state"] == "halted":
                outcome = "halted"
            elif status["requests"] and outcome == "delivered":
                return False
        finish = self._session.event("run.finished", outcome=outcome, summary=summary, **fields)
        self._session.record([finish])
        notes.turn, notes.held = None, notes.held if fields.get("keeps_requests") else {}
        return True


def _tree_around(cwd: str) -> str:
    """The top of the repository that holds the folder, or else the folder."""
    folder = cwd if os.path.isdir(cwd) else ""
    while folder not in (os.path.dirname(folder), os.path.expanduser("~")):
        if os.path.exists(os.path.join(folder, ".git")):
            return folder
        folder = os.path.dirname(folder)
    return cwd
