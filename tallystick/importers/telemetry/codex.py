"""Codex's log records and spans. Its metrics name no session, so they belong to no run."""

from collections.abc import Iterator
from dataclasses import replace

from tallystick.importers.fields import Json, amount, count, digest, label, moment, unquoted
from tallystick.importers.run import Log
from tallystick.importers.signals import LogRecord
from tallystick.importers.spans import Span
from tallystick.importers.telemetry.reports import (
    CallBegan,
    CallEnded,
    ModelCall,
    Origin,
    Report,
    Said,
    Spawned,
    Total,
    TurnEnded,
)
from tallystick.importers.tools import Call, Result
from tallystick.importers.usage import Usage

PREFIX = "codex."

_ITEMS = ("exec_command", "apply_patch", "mcp__")
"""The tools whose calls from a script the rollout has under their own ids."""
_TURN = "session_task.turn"


def owns(span: Span) -> bool:
    return (label(span.attributes, "code.module.name", "target") or "").startswith("codex_")


def read_record(record: LogRecord) -> Iterator[Report]:
    fields, name = record.attributes, record.name.removeprefix(PREFIX)
    thread = label(fields, "conversation.id", "sender_thread_id")
    # The rollout's times are cut to milliseconds, as this attribute is.
    at = moment(fields, "event.timestamp") or record.at
    if not (thread and at):
        return
    identity = digest(name, at, record.at, fields.get("call_id"))
    origin = Origin("codex", thread, thread, "logs", identity, at)
    if name == "user_prompt":
        prompt = label(fields, "prompt")
        yield origin, Said("user", None if prompt == "[REDACTED]" else prompt)
    elif name == "agent_communication" and fields.get("kind") == "spawn":
        if child := label(fields, "receiver_thread_id"):
            yield origin, Spawned(child)
    elif name == "tool_decision" and (id := label(fields, "call_id")):
        yield origin, CallBegan(id)
    elif name == "tool_result":
        yield origin, (ended := _call_ended(fields))
        reply = unquoted(ended.result.output) if ended.call.tool == "spawn_agent" else None
        if isinstance(reply, dict) and (child := label(reply, "agent_id")):
            yield origin, Spawned(child)
    elif name in ("api_request", "sse_event") and "error.message" in fields:
        yield origin, TurnEnded(failed=True, is_certain=False)
    # A request that only warms the connection has no output, and is not in the rollout.
    elif name == "sse_event" and count(fields, "output_token_count"):
        usage = _usage(fields, "{}_token_count", "cached", "cache_write").sold_as(fields)
        yield origin, ModelCall(usage, label(fields, "model"), at)


def read_span(span: Span) -> Iterator[Report]:
    """Of its thousands of spans, a turn's alone names both a session and its usage."""
    fields = span.attributes
    if span.name == _TURN and span.end and (thread := label(fields, "thread.id")):
        origin = Origin("codex", thread, thread, "traces", span.id, span.end)
        names = "codex.turn.token_usage.{}_tokens", "cached_input", "cache_write_input"
        if (usage := _usage(fields, *names)).tokens:
            yield origin, Total(replace(usage, calls=0), label(fields, "model"))
        yield origin, TurnEnded(failed=span.failed or not usage.tokens)


def read_spawns(spans: list[Span], log: Log) -> Iterator[Report]:
    """A turn that no user started, in the trace of one that a user did, is a subagent's.

    The log record of its spawning may come later, when the turn would already be a run of its own.
    """
    notes, fleet = log.notes, log.fleet
    turns = [(span, turn) for span in spans if (turn := label(span.attributes, "turn.id"))]
    for span, turn in turns:
        if span.name == "turn/start":
            notes.put(fleet, f"users-turn:{turn}", True)
    users = {turn for turn in {t for _, t in turns} if notes.get(fleet, f"users-turn:{turn}")}
    sessions = {
        span.trace: session
        for span, turn in turns
        if turn in users and (session := label(span.attributes, "conversation.id"))
    }
    for trace, session in sessions.items():
        notes.put(fleet, f"codex-trace:{trace}", session)
    for span, turn in turns:
        if span.name == _TURN and turn not in users and span.end:
            child = label(span.attributes, "thread.id")
            parent = notes.get(fleet, f"codex-trace:{span.trace}")
            if child and parent and child != parent:
                yield Origin("codex", parent, parent, "traces", span.id, span.end), Spawned(child)


def _usage(fields: Json, template: str, read: str, written: str) -> Usage:
    kinds = {"input": "input", "output": "output", "cache_read": read, "cache_write": written}
    counts: Json = {ours: count(fields, template.format(its)) for ours, its in kinds.items()}
    return Usage(**counts).without_cache()


def _call_ended(fields: Json) -> CallEnded:
    """In code mode a script and each of its calls has a result. They count as in the rollout."""
    tool, id = label(fields, "tool_name") or "tool", label(fields, "call_id")
    if (namespace := label(fields, "tool_namespace") or "").startswith("mcp__"):
        tool = f"{namespace.removesuffix('__')}__{tool}"
    args, output = label(fields, "arguments") or "", label(fields, "output")
    succeeded = str(fields.get("success")).lower() == "true"
    # A command "succeeds" whatever its exit code, which is in its output once it has one.
    ok = None if succeeded and tool in ("exec_command", "write_stdin") else succeeded
    result = Result(output, ok=ok, seconds=(amount(fields, "duration_ms") or 0) / 1000)
    call = Call(tool, args or None, id)
    if tool == "exec":
        if "write_stdin" in args:
            return CallEnded(replace(call, tool="write_stdin"), result)
        return CallEnded(call, result, "not" if succeeded and "tools." in args else "by id")
    if not (id or "").startswith("exec-"):
        return CallEnded(call, result)
    if tool == "write_stdin" or not succeeded:
        return CallEnded(call, result, "not")
    return CallEnded(call, result, "by id" if tool.startswith(_ITEMS) else "provisionally")
