"""Small logs in each format, and ways to ask what they add up to."""

import json
from pathlib import Path

import pytest

from tallystick.importers.collect import read_runs
from tallystick.importers.notes import ImportNotes
from tallystick.importers.otlp import Otlp
from tallystick.importers.run import Log
from tests.support import ndjson

TOOL = "gen_ai.tool.name"
TOTALS = """
    select count(*) as runs, sum(tool_calls) as tools, sum(model_calls) as calls,
        sum(input_tokens) as input, sum(output_tokens) as output,
        sum(cache_read_tokens) as cache_read, sum(cache_write_tokens) as cache_write
    from runs
"""


def write(path: Path, value) -> Path:
    """A list of records under a `.jsonl` name becomes lines."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(ndjson(value) if path.suffix == ".jsonl" else json.dumps(value, indent=1))
    return path


def events_of(path, type=None):
    return [e for run in read_runs(path) for e in run if type in (None, e["type"])]


def total(runs):
    return tuple(sum(value or 0 for value in column) for column in zip(*runs.values(), strict=True))


def at(second):
    return f"2026-03-01T09:{second // 60:02}:{second % 60:02}Z"


def claude(message, input=0, output=0, *, session="s", second=1, content="ok", usage=(), **line):
    return {
        "type": "assistant",
        "sessionId": session,
        "uuid": f"{message}-{output}",
        "timestamp": at(second),
        "message": {
            "id": message,
            "role": "assistant",
            "model": line.pop("model", "claude-sonnet-4-5"),
            "content": content,
            "usage": {"input_tokens": input, "output_tokens": output, **dict(usage)},
        },
        **line,
    }


def claude_call(message, call, command="ls", **options):
    block = {"type": "tool_use", "id": call, "name": "Bash", "input": {"command": command}}
    return claude(message, 10, 1, content=[block], **options)


def claude_result(call, output="", *, session="s", **block):
    content = [{"type": "tool_result", "tool_use_id": call, "content": output, **block}]
    message = {"role": "user", "content": content}
    return {"type": "user", "sessionId": session, "uuid": f"r-{call}", "message": message}


def codex(type, second=0, /, **payload):
    return {"timestamp": at(second), "type": type, "payload": payload}


def codex_meta(id, second=0, **fields):
    return codex("session_meta", second, id=id, timestamp=at(second), **fields)


def codex_turn(number):
    turn = f"019c8a5a-2f22-7500-86a3-35cefafb{number:04}"
    return codex("turn_context", turn_id=turn, model="gpt-5")


def codex_count(total, last, second=1):
    info = {
        "total_token_usage": {"input_tokens": total, "output_tokens": 0},
        "last_token_usage": {"input_tokens": last, "output_tokens": 0},
    }
    return codex("event_msg", second, type="token_count", info=info)


def span(id, parent=None, operation=None, tokens=None, trace=1, **attributes):
    values = {"gen_ai.operation.name": operation, "gen_ai.usage.input_tokens": tokens, **attributes}
    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{id:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": operation or "span",
        "startTimeUnixNano": str(1_770_000_000 * 10**9 + id * 1000),
        "endTimeUnixNano": str(1_770_000_100 * 10**9 - id * 1000),
        "attributes": [
            {"key": key, "value": {"intValue" if type(value) is int else "stringValue": str(value)}}
            for key, value in values.items()
            if value is not None
        ],
    }


def request(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}


def codex_record(id, tokens):
    usage = {"input_tokens": tokens, "output_tokens": 0}
    return codex("token_usage_record", 1, response_id=id, usage=usage)


def mcp_span(id, parent, tool="search"):
    return span(id, parent, "execute_tool", **{"mcp.method.name": "tools/call", TOOL: tool})


def chat(*outputs):
    """A tool call for each output, with ids that every such chat has."""
    messages = [{"role": "user", "content": "Look around."}]
    for number, output in enumerate(outputs, 1):
        call = {"id": f"call_{number}", "function": {"name": "bash", "arguments": "{}"}}
        messages.append({"role": "assistant", "tool_calls": [call], "usage": {"prompt_tokens": 10}})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
    return messages


def stream_result(usd, **fields):
    return {"type": "result", "session_id": "s", "total_cost_usd": usd, **fields}


def mini(commands, *, status="Submitted", response="gen-1", cost=0.01, total=None, start=0):
    messages = [{"role": "system", "content": "Act."}, {"role": "user", "content": "Fix it."}]
    for step, command in enumerate(commands):
        reply = {
            "id": f"{response}-{step}",
            "model": "gpt-5",
            "created": 1_770_000_000 + start + step,
            "usage": {"prompt_tokens": 100, "completion_tokens": 5, "cost": cost},
        }
        text = f"```bash\n{command}\n```"
        messages.append({"role": "assistant", "content": text, "extra": {"response": reply}})
        messages.append(
            {"role": "user", "content": "<returncode>0</returncode>\n<output></output>"}
        )
    stats = {"instance_cost": total or (cost or 0) * len(commands), "api_calls": len(commands)}
    return {
        "info": {"exit_status": status, "model_stats": stats},
        "messages": messages,
        "trajectory_format": "mini-swe-agent-1",
        "instance_id": "task",
    }


def request_events(body, *, protobuf, fleet, notes=None, reject=pytest.fail):
    """What a server makes of one request of spans."""
    log = Log(None, fleet, notes=notes or ImportNotes())
    Otlp(log).read_request(body, "traces", reject, protobuf=protobuf)
    return [event.data for event in log.events]
