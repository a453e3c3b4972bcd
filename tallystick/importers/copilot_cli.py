"""Copilot CLI's `events.jsonl`, and the same events as `--output-format json` prints them.

A reply records only its output tokens. The rest comes at shutdown, as a total for each model,
which then takes the place of the replies. After a resume, some versions carry those totals on and
others begin again. Subagents are in the session's totals, and so are part of its run.
"""

import re
from dataclasses import replace

from tallystick.importers.fields import Json, count, digest, label, moment, part, parts, text
from tallystick.importers.messages import prose, read_call
from tallystick.importers.reader import Reader
from tallystick.importers.run import Log, run_id
from tallystick.importers.session import Session
from tallystick.importers.tools import Call, Result
from tallystick.importers.usage import Usage
from tallystick.ledger.errors import InputError

_AGENT = "copilot-cli"
_INJECTING_SOURCES = ("skill", "autopilot", "system", "agent")
_TELLING = ("session.start", "session.resume", "user.message", "assistant.message")
_EXIT_CODE = re.compile(r"<[^<>]*with exit code (-?\d{1,10})>\s*\Z")


class CopilotCli(Reader):
    name = "Copilot CLI"

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._session: Session | None = None
        self._replies: list[tuple[str, Usage]] = []
        """Those of this process, with their keys."""
        self._totals: dict[str, Usage] = {}
        """By model, at the last shutdown."""

    @staticmethod
    def recognises(record: Json) -> bool:
        return record.get("type") in _TELLING and isinstance(record.get("data"), dict)

    def read(self, record: Json) -> None:
        if (kind := text(record, "type")) is None:
            raise InputError("it has no `type`")
        data, at = part(record, "data"), moment(record, "timestamp")
        place = text(record, "id") or digest(record)
        session = self._session_of(kind, record)
        is_subagent = bool(record.get("agentId") or data.get("parentToolCallId"))
        if not is_subagent and kind.startswith("session."):
            session.run.model = label(data, "newModel", "selectedModel") or session.run.model
        if kind in ("user.message", "system.message"):
            is_injected = (label(data, "source") or "").startswith(_INJECTING_SOURCES)
            is_user = kind == "user.message" and not (is_subagent or is_injected)
            session.prompt("user" if is_user else "system", prose(data.get("content")), place, at)
        elif kind == "assistant.message":
            session.at(at, None if is_subagent else label(data, "model"))
            self._read_reply(session, data, place)
            if not is_subagent:
                answer = None if data.get("toolRequests") else text(data, "content")
                session.last_word(answer, place)
        elif kind == "tool.execution_start":
            id = text(data, "toolCallId") or place
            call = Call(text(data, "toolName") or "tool", data.get("arguments"), id)
            if not session.at(at).is_waiting_for(id):
                session.run.call(call, f"copilot:{place}")
        elif kind == "tool.execution_complete":
            session.at(at).answer(_result(data))
        elif kind in ("session.task_complete", "session.error", "abort") and not is_subagent:
            is_done = kind == "session.task_complete" and data.get("success") is not False
            session.at(at)
            session.last_word(text(data, "summary") if is_done else None, place)
        elif kind == "session.resume":
            # A process that was killed left no totals, and the next one does not know of its calls.
            self._replies = []
        elif kind == "session.shutdown" and (self._replies or data.get("modelMetrics")):
            is_idle = not self._replies and bool(self._totals)
            self._read_totals(session, part(data, "modelMetrics"), place, at)
            if not is_idle:
                session.finish(failed=True if data.get("shutdownType") == "error" else None)
        elif kind == "result" and self._replies:
            session.at(at)
            session.finish(failed=bool(record.get("exitCode")))

    def end(self) -> None:
        if self._session:
            self._session.end()

    def _session_of(self, kind: str, record: Json) -> Session:
        id = text(part(record, "data"), "sessionId") if kind == "session.start" else None
        if self._session is None or (id and id != self._session.run.id):
            self.end()
            at = moment(record, "timestamp")
            self._session = Session(self.log, id or run_id(_AGENT, record), _AGENT, at)
            # Printed events do not name their session, so its own file has the better claim.
            self._session.run.owner_rank = int(id is not None)
            self._replies, self._totals = [], {}
        return self._session

    def _read_reply(self, session: Session, data: Json, place: str) -> None:
        run, key = session.run, f"copilot:{text(data, 'messageId') or place}"
        usage = Usage(output=count(data, "outputTokens"))
        calls = [
            replace(read_call(request), id=text(request, "toolCallId"))
            for request in parts(data, "toolRequests")
        ]
        self._replies.append((key, usage))
        run.say("agent", label(data, "reasoningText"), place)
        run.say("agent", text(data, "content"), place)
        run.spend(usage, key, model=label(data, "model"), is_partial=True)
        for index, call in enumerate(calls):
            run.call(call, f"{key}:{call.id or index}")

    def _read_totals(self, session: Session, metrics: Json, place: str, at: int | None) -> None:
        totals = spent = {model: _total(part(metrics, model)) for model in metrics}
        if self._is_carried_on(totals):
            spent = {
                m: now.beyond([self._totals.get(m, Usage(calls=0))]) for m, now in totals.items()
            }
        self._totals = totals or self._totals
        run = session.at(at)
        for model, usage in spent.items():
            if usage.calls or usage.tokens:
                run.spend(usage, f"copilot:{place}:{model}", model=model)
        # Totals that began again in the middle of the process hold only its last replies.
        output = sum(usage.output or 0 for usage in spent.values())
        replies, self._replies = self._replies, []
        for key, reply in reversed(replies if spent else []):
            if (output := output - (reply.output or 0)) < 0:
                break
            run.void(key)

    def _is_carried_on(self, totals: dict[str, Usage]) -> bool:
        """Whether these totals have room for both the last ones and the replies since."""
        for model, before in self._totals.items():
            now = totals.get(model, Usage(calls=0))
            if now.calls < before.calls or now.tokens < before.tokens:
                return False
        replies = [reply for _, reply in self._replies]
        measure = "output" if any(reply.output for reply in replies) else "calls"
        needed = sum(getattr(usage, measure) or 0 for usage in (*self._totals.values(), *replies))
        return bool(sum(getattr(usage, measure) or 0 for usage in totals.values()) >= needed)


def _total(metrics: Json) -> Usage:
    """`requests.cost` counts premium requests, not dollars."""
    tokens = part(metrics, "usage")
    return Usage(
        input=count(tokens, "inputTokens"),
        output=count(tokens, "outputTokens"),
        cache_read=count(tokens, "cacheReadTokens"),
        cache_write=count(tokens, "cacheWriteTokens"),
        calls=count(part(metrics, "requests"), "count") or 0,
    ).without_cache()


def _result(data: Json) -> Result:
    result, error = data.get("result"), data.get("error")
    output = prose(result.get("content") if isinstance(result, dict) else result)
    cause = label(error, "message") if isinstance(error, dict) else label(data, "error")
    code = _EXIT_CODE.search(output[-100:])
    return Result(
        "\n".join(filter(None, [output, cause])),
        text(data, "toolCallId"),
        ok=data.get("success") is not False,
        exit_code=int(code[1]) if code else None,
    )
