"""Gemini CLI's session files, as lines or as one document, and its `stream-json` output.

A message is written again whenever it gains tokens or tool calls, so its id is its key. What a
rewind takes out of the conversation still ran, and still counts.
"""

import re
from dataclasses import replace
from pathlib import PurePosixPath

from tallystick.importers.fields import Json, count, digest, label, moment, part, parts, text
from tallystick.importers.messages import prose
from tallystick.importers.reader import Reader
from tallystick.importers.run import Log, run_id
from tallystick.importers.session import Printout, Session, replace_printout
from tallystick.importers.tools import Call, Result
from tallystick.importers.usage import Usage
from tallystick.ledger.errors import InputError

_AGENT = "gemini-cli"
_EXIT_CODE = re.compile(r"^Exit Code: (-?\d{1,10})$", re.MULTILINE)
_ENDED = ("success", "error", "cancelled")


class GeminiCli(Reader):
    name = "Gemini CLI"

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._session: Session | None = None
        self._latest: _Message | None = None
        """Held back, because the next line may be a fuller version of it."""
        self._has_replied = False

    @staticmethod
    def recognises(record: Json) -> bool:
        return record.keys() >= {"sessionId", "projectHash"} or record.get("type") == "gemini"

    def read(self, record: Json) -> None:
        if "sessionId" in record and "type" not in record:
            self._open(record)
            for message in parts(record, "messages"):
                self._hold(message)
        elif "type" in record:
            self._hold(record)
        elif not any(key.startswith("$") for key in record):
            raise InputError("it has no `type`")
        # A rewritten history also holds summaries, in the shape of replies that no model gave.
        for message in parts(part(record, "$set"), "messages"):
            if message.get("tokens") or message.get("toolCalls"):
                self._hold(message)

    def pause(self) -> None:
        message, self._latest = self._latest, None
        if message and self._session:
            message.report(self._session)
            if message.kind == "gemini" and not self._has_replied:
                self._has_replied = True
                replace_printout(self._session.run)

    def end(self) -> None:
        self.pause()
        if self._session:
            self._session.end()

    def _open(self, header: Json) -> None:
        id, parent = text(header, "sessionId") or run_id(_AGENT, header), None
        if header.get("kind") == "subagent":
            # Its file is in a folder named after its parent or, earlier, had the parent's id.
            folder = PurePosixPath(self.log.source or "").parent
            parent = folder.name if folder.parent.name == "chats" else id
            id = f"{id}:{digest(header.get('startTime'))[:8]}"
        if self._session is None or self._session.run.id != id:
            self.end()
            self._session = Session(self.log, id, _AGENT, moment(header, "startTime"), parent)
            self._has_replied = False

    def _hold(self, record: Json) -> None:
        message = _Message(record)
        if self._session is None:
            self._open(record)
        if self._latest and self._latest.id != message.id:
            self.pause()
        self._latest = message


class _Message:
    """One message of a session, checked as it is read and reported later."""

    def __init__(self, record: Json) -> None:
        self.id, self.kind = text(record, "id") or digest(record), text(record, "type")
        self._at, self._model = moment(record, "timestamp"), label(record, "model")
        self._text = _text(record.get("content"))
        self._thoughts = "\n".join(text(t, "description") or "" for t in parts(record, "thoughts"))
        self._calls = list(map(_recorded_call, parts(record, "toolCalls")))
        tokens = part(record, "tokens")
        self._usage = _usage(
            count(tokens, "input"), count(tokens, "output"), count(tokens, "cached")
        )
        if tool_prompts := count(tokens, "tool"):
            self._usage = replace(self._usage, input=(self._usage.input or 0) + tool_prompts)
        if thoughts := count(tokens, "thoughts"):
            total = count(tokens, "total") or self._usage.tokens + thoughts
            self._usage = self._usage.with_reasoning(total, thoughts)

    def report(self, session: Session) -> None:
        if self.kind == "user":
            session.prompt("user", self._text, self.id, self._at)
        elif self.kind == "error" or (self.kind == "info" and "Request cancelled" in self._text):
            session.at(self._at)
            session.last_word(None, self.id)
        elif self.kind == "gemini":
            run = session.at(self._at, self._model)
            run.say("agent", self._thoughts, self.id)
            run.say("agent", self._text, self.id)
            run.spend(self._usage, f"gemini:{self.id}")
            for index, (call, result, at) in enumerate(self._calls):
                run.advance(at)
                run.did(call, result, f"gemini:{self.id}:{call.id or index}")
            session.last_word(None if self._calls else self._text, self.id)


class GeminiStream(Reader):
    """It gives tokens only in total. A model call shows as a reply to a prompt or to results."""

    name = "Gemini CLI"

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._open: tuple[Session, Printout] | None = None
        self._process = ""
        self._reply: list[str] = []
        self._replies, self._is_replying = 0, False
        self._calls: dict[str | None, Call] = {}

    @staticmethod
    def recognises(record: Json) -> bool:
        return record.get("type") == "init" and record.keys() >= {"session_id", "timestamp"}

    def read(self, record: Json) -> None:
        kind, at, place = text(record, "type"), moment(record, "timestamp"), digest(record)
        if kind == "init":
            self.end()
            session = Session(self.log, text(record, "session_id") or place, _AGENT, at)
            session.run.model, self._replies = label(record, "model"), 0
            self._open, self._process = (session, Printout(session.run)), f"gemini:{place}"
        if self._open is None:
            return
        session, printout = self._open
        if printout.is_replaced:
            # A session's file does not show that the process has ended.
            if kind == "result":
                session.run.advance(at)
                session.run.finish("delivered" if record.get("status") == "success" else "failed")
            return
        is_reply = kind == "tool_use" or (kind == "message" and record.get("role") != "user")
        self._replies += is_reply and not self._is_replying
        self._is_replying = is_reply
        if kind == "message" and not is_reply:
            session.prompt("user", prose(record.get("content")), place, at)
        elif kind == "message":
            self._reply.append(prose(record.get("content")))
        elif kind == "tool_use":
            self._end_reply(session, at, place)
            id = text(record, "tool_id")
            self._calls[id] = Call(text(record, "tool_name") or "tool", record.get("parameters"))
            printout.did(self._calls[id], None, f"{self._process}:{id}")
            session.last_word(None, place)
        elif kind == "tool_result" and (call := self._calls.pop(text(record, "tool_id"), None)):
            session.at(at)
            output = label(record, "output") or label(part(record, "error"), "message")
            result = _result(call, output, record.get("status"))
            printout.did(call, result, f"{self._process}:{record.get('tool_id')}")
        elif kind == "result":
            self._end_reply(session, at, place)
            self._read_totals(printout, part(record, "stats"), session.run.model)
            session.finish(failed=record.get("status") != "success")

    def pause(self) -> None:
        if self._open:
            self._open[1].save()

    def end(self) -> None:
        self.pause()
        if self._open:
            self._open[0].end()

    def _read_totals(self, printout: Printout, stats: Json, model: str | None) -> None:
        """The replies are taken for the busiest model's. Any other made one call at least."""
        models = part(stats, "models")
        by_model = {name: part(models, name) for name in models} or {model or "": stats}
        busiest = max(by_model, key=lambda name: count(by_model[name], "input_tokens") or 0)
        for name, tokens in by_model.items():
            counts = (count(tokens, key) for key in ("input_tokens", "output_tokens", "cached"))
            usage = _usage(*counts).with_reasoning(count(tokens, "total_tokens"))
            calls = self._replies if name == busiest else 1
            if usage.tokens:
                printout.spend(replace(usage, calls=calls), f"{self._process}:{name}", model=name)

    def _end_reply(self, session: Session, at: int | None, place: str) -> None:
        reply, self._reply = "".join(self._reply), []
        session.at(at).say("agent", reply, place)
        session.last_word(reply, place)


def _usage(input: int | None, output: int | None, cached: int | None) -> Usage:
    return Usage(input, output, cached).without_cache()


def _text(content: object) -> str:
    """Of a string, a part or a list of parts. Pictures and tool results hold none."""
    pieces = content if isinstance(content, list) else [content]
    texts = (label(piece, "text") if isinstance(piece, dict) else piece for piece in pieces)
    return "\n".join(piece for piece in texts if isinstance(piece, str))


def _recorded_call(record: Json) -> tuple[Call, Result | None, int | None]:
    if (tool := text(record, "name")) is None:
        raise InputError("a tool call has no name")
    call, written = Call(tool, record.get("args"), text(record, "id")), record.get("result")
    responses = [
        part(piece, "functionResponse", "response")
        for piece in (written if isinstance(written, list) else [written])
        if isinstance(piece, dict)
    ]
    outputs = (prose(response.get("output") or response.get("error")) for response in responses)
    output = "\n".join(filter(None, [*outputs, _text(written)]))
    status = record.get("status")
    result = _result(call, output, status) if status in _ENDED else None
    return call, result, moment(record, "timestamp")


def _result(call: Call, output: str | None, status: object) -> Result:
    """A command that fails is a `success` too, with its exit code below its output."""
    codes = _EXIT_CODE.findall(output or "") if call.tool == "run_shell_command" else []
    return Result(output, ok=status == "success", exit_code=int(codes[-1]) if codes else None)
