"""Claude Code's log records, counters and spans."""

from collections.abc import Iterator
from dataclasses import replace

from tallystick.importers.fields import Json, amount, count, digest, label, unquoted
from tallystick.importers.run import Log
from tallystick.importers.signals import LogRecord, Point, Signal
from tallystick.importers.spans import Span
from tallystick.importers.telemetry.reports import (
    CallBegan,
    CallEnded,
    ModelCall,
    Origin,
    Report,
    Said,
    Total,
    TurnEnded,
)
from tallystick.importers.tools import Call, Result
from tallystick.importers.usage import Usage

PREFIX = "claude_code."

_TOKENS = {
    "input": "input",
    "output": "output",
    "cacheRead": "cache_read",
    "cacheCreation": "cache_write",
}


def owns(span: Span) -> bool:
    return span.name.startswith(PREFIX) and "session.id" in span.attributes


def read_record(record: LogRecord) -> Iterator[Report]:
    fields = record.attributes
    identity = digest(record.name, record.at, fields.get("event.sequence"), _call_id(fields))
    if not (origin := _origin(fields, "logs", identity, record.at)):
        return
    match record.name.removeprefix(PREFIX):
        case "user_prompt":
            yield origin, Said("user", _disclosed(fields, "prompt"))
        case "assistant_response" if not _is_aside(fields):
            yield origin, Said("agent", _disclosed(fields, "response"))
        case "api_request":
            yield origin, _model_call(fields, origin)
        case "api_error" if not _is_aside(fields):
            yield origin, TurnEnded(failed=True, is_certain=False)
        case "tool_decision" if fields.get("decision") == "reject":
            yield origin, CallEnded(_call(fields), Result(_denial(fields), ok=False))
        case "tool_decision" if id := _call_id(fields):
            yield origin, CallBegan(id)
        case "tool_result":
            error = label(fields, "error", "error_type")
            result = Result(error, ok=_succeeded(fields), seconds=_seconds(fields))
            yield origin, CallEnded(_call(fields), result)


def read_point(point: Point, log: Log) -> Iterator[Report]:
    fields, name = point.attributes, point.name.removeprefix(PREFIX)
    series = digest(name, fields, point.start)
    if not (origin := _origin(fields, "metrics", digest(series, point.at), point.at)):
        return
    if name == "active_time.total" and fields.get("type") == "cli":
        yield origin, TurnEnded(failed=False, is_certain=False)
    kind = _TOKENS.get(label(fields, "type") or "") if name == "token.usage" else None
    if not (kind or name == "cost.usage"):
        return
    value = point.value
    if point.is_cumulative:
        value = _increase(log, series, origin.id, value)
    if value:
        amounts: Json = {kind: round(value)} if kind else {"usd": round(value, 9)}
        yield origin, Total(Usage(calls=0, **amounts), label(fields, "model"))


def _increase(log: Log, series: str, point: str, value: float) -> float:
    """What a running total adds to the highest that came before it, also if it is sent again."""
    if (increase := log.notes.get(log.fleet, f"point:{point}")) is None:
        highest = log.notes.get(log.fleet, f"series:{series}") or 0
        if increase := max(value - highest, 0):
            log.notes.put(log.fleet, f"series:{series}", value)
            log.notes.put(log.fleet, f"point:{point}", increase)
    return float(increase)


def read_span(span: Span, log: Log, errors: dict[str, str]) -> Iterator[Report]:
    """`errors` is shared by the spans of a batch, which come children first."""
    fields = span.attributes
    if not (origin := _origin(fields, "traces", span.id, span.end)):
        return
    match span.name.removeprefix(PREFIX):
        case "llm_request" if not span.failed and _succeeded(fields) is not False:
            yield origin, _model_call(fields, origin)
        case "interaction":
            yield (
                replace(origin, at=span.start or origin.at),
                Said("user", _disclosed(fields, "user_prompt")),
            )
            yield origin, TurnEnded(span.failed)
        case "tool":
            note = _note_call(log, span.id, id=_call_id(fields), tool=label(fields, "tool_name"))
            shown = span.events.get("tool.output", {})
            output = errors.get(span.id) or label(shown, "output", "content", "diff")
            call = _call(fields)
            if call.tool == "Write" and "content" in shown:
                call, output = replace(call, args=shown), errors.get(span.id)
            ok = False if span.failed else note.get("ok")
            yield origin, CallEnded(call, Result(output, ok=ok, seconds=note.get("seconds")))
        case "tool.execution":
            ok = not span.failed and _succeeded(fields) is not False
            error = None if ok else label(fields, "error", "error_class")
            yield from _outcome(span, origin, log, errors, Result(error, None, ok))
        case "tool.blocked_on_user" if fields.get("decision") == "reject":
            yield from _outcome(span, origin, log, errors, Result(_denial(fields), ok=False))


def _outcome(
    child: Span, origin: Origin, log: Log, errors: dict[str, str], result: Result
) -> Iterator[Report]:
    """A call's own span always succeeds. Its children say whether it ran, and how that went."""
    parent, seconds = child.parent or "", _seconds(child.attributes)
    note = _note_call(log, parent, ok=result.ok, seconds=seconds)
    if result.output:
        errors[parent] = result.output
    if "tool" in note:
        call = Call(note["tool"] or "tool", id=note["id"])
        yield replace(origin, id=parent), CallEnded(call, replace(result, seconds=seconds))


def _note_call(log: Log, span: str, **fields: object) -> Json:
    note: Json = (log.notes.get(log.fleet, f"tool-span:{span}") or {}) | fields
    log.notes.put(log.fleet, f"tool-span:{span}", note)
    return note


def _origin(fields: Json, signal: Signal, id: str, at: int | None) -> Origin | None:
    session, subagent = label(fields, "session.id"), label(fields, "agent_id")
    if not (session and at):
        return None
    thread = f"{session}:{subagent}" if subagent else session
    return Origin("claude-code", session, thread, signal, id, at)


def _model_call(fields: Json, origin: Origin) -> ModelCall:
    usage = Usage(
        input=count(fields, "input_tokens"),
        output=count(fields, "output_tokens"),
        cache_read=count(fields, "cache_read_tokens"),
        cache_write=count(fields, "cache_creation_tokens"),
        usd=amount(fields, "cost_usd"),
    ).sold_as(fields)
    began = origin.at - round((amount(fields, "duration_ms") or 0) * 1000)
    return ModelCall(usage, label(fields, "model"), began, _is_aside(fields))


def _is_aside(fields: Json) -> bool:
    source = label(fields, "query_source", "query_source_safe") or "sdk"
    return not source.startswith(("sdk", "repl_main_thread", "agent"))


def _call(fields: Json) -> Call:
    """Only a result's log record has all the arguments. The others have the command or the file."""
    args = unquoted(fields.get("tool_input"))
    details = unquoted(fields.get("tool_parameters"))
    details = fields | details if isinstance(details, dict) else fields
    if args is None and (command := label(details, "full_command")):
        args = {"command": command}
    elif args is None and (path := label(details, "file_path")):
        args = {"file_path": path}
    tool = label(fields, "tool_name") or "tool"
    if tool == "mcp_tool" and details.keys() >= {"mcp_server_name", "mcp_tool_name"}:
        tool = f"mcp__{details['mcp_server_name']}__{details['mcp_tool_name']}"
    return Call(tool, args, _call_id(fields))


def _call_id(fields: Json) -> str | None:
    return label(fields, "tool_use_id", "gen_ai.tool.call.id")


def _denial(fields: Json) -> str:
    return f"The call was denied ({label(fields, 'source') or 'no source given'})."


def _succeeded(fields: Json) -> bool | None:
    return {"true": True, "false": False}.get(str(fields.get("success")).lower())


def _seconds(fields: Json) -> float | None:
    milliseconds = amount(fields, "duration_ms")
    return None if milliseconds is None else milliseconds / 1000


def _disclosed(fields: Json, key: str) -> str | None:
    return None if fields.get(key) == "<REDACTED>" else label(fields, key)
