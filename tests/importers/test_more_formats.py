"""Gemini CLI, Copilot CLI, OpenCode, `codex exec`, Langfuse and the OpenTelemetry SDK."""

import io
import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from opentelemetry.trace import StatusCode

from tests.importers.logs import (
    TOTALS,
    at,
    codex,
    codex_count,
    codex_meta,
    codex_turn,
    events_of,
    request,
    span,
    total,
    write,
)
from tests.support import shared

COUNTS = "tool_calls, model_calls, input_tokens, cache_read_tokens, output_tokens"
# Tool calls, model calls, uncached input, cache reads, output.
PUBLIC = {
    "gemini-cli.jsonl": (12, 6, 153_635, 48_951, 4_293),
    "copilot-cli.jsonl": (13, 6, 186_809 - 151_738, 151_738, 2_848),
    "opencode.jsonl": (1, 2, 22_443, 21_415, 118),
    "langfuse.json": (1, 2, 140, 0, 44),
    "otel-sdk.json": (2, 3, 1_020, None, 76),
}


def test_public_logs_have_their_totals_though_imported_as_they_grew(cli, tmp_path):
    for name in PUBLIC:
        log = shared("field") / "new-formats" / name
        if name.endswith(".jsonl"):
            lines = log.read_bytes().splitlines(keepends=True)
            for share in (0.25, 0.6):
                (tmp_path / name).write_bytes(b"".join(lines[: int(len(lines) * share)]))
                cli("import", tmp_path / name, "--fleet", name)
        cli("import", log, "--fleet", name)
    rows = cli.sql(f"select fleet, {COUNTS} from runs")
    assert sorted((row.pop("fleet"), tuple(row.values())) for row in rows) == sorted(PUBLIC.items())
    unpriced = cli.sql("select fleet from runs where usd_incomplete")
    assert unpriced == [{"fleet": "opencode.jsonl"}]


def outcomes(tmp_path, log):
    return [e["outcome"] for e in events_of(write(tmp_path / "log.jsonl", log), "run.finished")]


GEMINI = {"sessionId": "g", "projectHash": "p", "startTime": at(0)}
ASKED = {"id": "u", "type": "user", "timestamp": at(1), "content": [{"text": "Test it."}]}


def gemini(id, content="", *commands):
    tokens = {"input": 100, "cached": 40, "output": 5, "thoughts": 7, "tool": 3, "total": 115}
    calls = [
        {
            "id": "1",
            "name": "run_shell_command",
            "args": {"command": command},
            "status": "success",
            "result": [{"functionResponse": {"response": {"output": "Output: no\nExit Code: 2"}}}],
        }
        for command in commands
    ]
    message = {"id": id, "type": "gemini", "timestamp": at(2), "model": "gemini-2.5-pro"}
    return {**message, "content": content, "tokens": tokens, "toolCalls": calls}


def test_a_gemini_session_counts_once_in_both_layouts_and_after_a_rewind(count):
    first = [ASKED, gemini("a", "", "pytest")]
    lines = [GEMINI, ASKED, gemini("a"), first[1], {"$rewindTo": "a"}, gemini("b", "Done.")]
    runs = count([{**GEMINI, "messages": first}], lines, columns=COUNTS)
    assert runs == {"g": (1, 2, 126, 80, 24)}


def test_a_gemini_subagent_is_a_run_that_its_parent_delivers(cli, tmp_path):
    write(tmp_path / "chats" / "main.jsonl", [GEMINI, ASKED, gemini("a", "Done.")])
    helper = {**GEMINI, "sessionId": "h", "kind": "subagent"}
    write(tmp_path / "chats" / "g" / "h.jsonl", [helper, gemini("b", "Found.")])
    cli("import", tmp_path / "chats", "--finished")
    rows = cli.sql("select parent, outcome from runs order by run")
    assert [tuple(row.values()) for row in rows] == [(None, "delivered"), ("g", None)]


def gemini_stream(status="success"):
    stats = {"total_tokens": 230, "input_tokens": 206, "output_tokens": 10, "cached": 80}
    events = [
        {"type": "init", "session_id": "g", "model": "gemini-2.5-pro"},
        {"type": "message", "role": "user", "content": "Test it."},
        {"type": "tool_use", "tool_name": "run_shell_command", "tool_id": "t", "parameters": {}},
        {"type": "tool_result", "tool_id": "t", "status": "success", "output": "ok"},
        {"type": "message", "role": "assistant", "content": "Do", "delta": True},
        {"type": "message", "role": "assistant", "content": "ne.", "delta": True},
        {"type": "result", "status": status, "stats": stats},
    ]
    return [{**event, "timestamp": at(second)} for second, event in enumerate(events)]


def test_what_gemini_printed_counts_as_its_session_does_and_not_beside_it(count, tmp_path):
    session = [GEMINI, ASKED, gemini("a", "", "pytest"), gemini("b", "Done.")]
    assert count(gemini_stream(), columns=COUNTS) == {"g": (1, 2, 126, 80, 24)}
    assert count(gemini_stream(), session, columns=COUNTS) == {"g": (1, 2, 126, 80, 24)}
    assert outcomes(tmp_path, gemini_stream()) == ["delivered"]
    assert outcomes(tmp_path, gemini_stream("error")) == ["failed"]


def copilot(type, id, **data):
    return {"type": type, "id": id, "timestamp": at(1), "data": data}


def reply(id, **data):
    return copilot("assistant.message", id, messageId=id, content="Done.", outputTokens=10, **data)


def shutdown(id, calls):
    usage = {"inputTokens": 100 * calls, "cacheReadTokens": 60 * calls, "outputTokens": 10 * calls}
    metrics = {"gpt-5": {"requests": {"count": calls, "cost": 9}, "usage": usage}}
    return copilot("session.shutdown", id, shutdownType="routine", modelMetrics=metrics)


COPILOT = copilot("session.start", "0", sessionId="c", selectedModel="gpt-5")


@pytest.mark.parametrize("second_total", [2, 3], ids=["begun again", "carried on"])
def test_a_resumed_copilot_session_counts_each_process_once(count, second_total):
    first = [COPILOT, reply("a"), shutdown("x", 1)]
    resumed = [copilot("session.resume", "r"), reply("b"), reply("c", parentToolCallId="t")]
    both = [*first, *resumed, shutdown("y", second_total)]
    runs = count(first, both, columns=f"{COUNTS}, usd_incomplete, outcome")
    assert runs == {"c": (0, 3, 120, 180, 30, False, "delivered")}


def test_a_copilot_session_that_was_killed_has_no_known_cost(count):
    columns = "model_calls, input_tokens, output_tokens, usd, usd_incomplete, outcome"
    assert count([COPILOT, reply("a")], columns=columns) == {"c": (1, None, 10, None, True, None)}


def opencode(kind, id, **fields):
    piece = {"id": id, "type": kind, **fields}
    type = {"tool": "tool_use"}.get(kind, kind.replace("-", "_"))
    return {"type": type, "timestamp": 1_770_000_000_000, "sessionID": "ses_1", "part": piece}


def step(id, **tokens):
    tokens = {"input": 100, "output": 30, "reasoning": 20, "cache": {"read": 50}, **tokens}
    return opencode("step-finish", id, reason="stop", cost=0.25, tokens=tokens)


FAILED_TOOL = {"status": "completed", "input": {"command": "make"}, "metadata": {"exit": 2}}


def test_an_opencode_export_and_its_stream_are_one_run(count):
    stream = [opencode("tool", "t", tool="bash", state=FAILED_TOOL), step("a", total=200)]
    stream.append(step("b", total=180))
    info = {"id": "m", "role": "assistant", "modelID": "gpt-5", "tokens": {"input": 200}}
    message = {"info": info, "parts": [event["part"] for event in stream]}
    export = {"info": {"id": "ses_1"}, "messages": [message]}
    runs = count(stream, [export], columns=f"{COUNTS}, usd")
    assert runs == {"ses_1": (1, 2, 200, 100, 80, 0.5)}


def item(id, type, event="item.completed", **fields):
    return {"type": event, "item": {"id": f"item_{id}", "type": type, **fields}}


def process(command, tokens):
    return [
        {"type": "thread.started", "thread_id": "x"},
        {"type": "turn.started"},
        item(0, "command_execution", "item.started", command=command, status="in_progress"),
        item(0, "command_execution", command=command, exit_code=2, status="failed"),
        item(1, "agent_message", text="Done."),
        {
            "type": "turn.completed",
            "usage": {"input_tokens": tokens, "cached_input_tokens": 40, "output_tokens": 5},
        },
    ]


def test_a_resumed_codex_exec_thread_counts_its_running_total_once(count):
    runs = count(process("ls", 100), process("make", 300), columns=f"{COUNTS}, usd_incomplete")
    assert runs == {"x": (2, 2, 260, 40, 5, True)}


def test_a_rollout_takes_the_place_of_what_codex_exec_printed(count):
    call = codex("response_item", type="function_call", name="shell", call_id="c", arguments="{}")
    rollout = [codex_meta("x"), codex_turn(1), call, codex_count(60, 60), codex_count(100, 40)]
    columns = "tool_calls, model_calls, input_tokens, usd_incomplete, outcome"
    runs = count(process("ls", 100), rollout, columns=columns)
    assert runs == {"x": (1, 2, 100, False, "delivered")}


FAILURES = {
    "gemini": [GEMINI, gemini("a", "", "make")],
    "copilot": [
        COPILOT,
        reply("a", toolRequests=[{"toolCallId": "t", "name": "bash", "arguments": {}}]),
        copilot("tool.execution_start", "s", toolCallId="t", toolName="bash"),
        copilot(
            "tool.execution_complete",
            "e",
            toolCallId="t",
            success=True,
            result={"content": "no\n<exited with exit code 2>"},
        ),
    ],
    "opencode": [opencode("tool", "t", tool="bash", state=FAILED_TOOL)],
    "codex exec": process("make", 100),
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_failed_command_is_a_failure(tmp_path, name):
    calls = events_of(write(tmp_path / "log.jsonl", FAILURES[name]), "action.done")
    assert [(call["ok"], call["exit_code"]) for call in calls if call["rank"]] == [(False, 2)]


@pytest.mark.parametrize(
    "log",
    [
        [COPILOT, reply("a"), copilot("session.error", "e", message="429"), shutdown("x", 1)],
        [opencode("text", "a", text="Wait."), {"type": "error", "sessionID": "ses_1"}],
        [*process("ls", 1)[:-1], {"type": "turn.failed", "error": {"message": "429"}}],
    ],
)
def test_an_error_fails_the_run(tmp_path, log):
    assert outcomes(tmp_path, log) == ["failed"]


def observation(id, type, parent=None, **fields):
    ids = {"id": f"{id:016x}", "traceId": f"{1:032x}"}
    ids["parentObservationId"] = parent and f"{parent:016x}"
    return {**ids, "type": type, "name": "step", "startTime": at(1), "endTime": at(2), **fields}


@pytest.mark.parametrize(
    "usage",
    [
        {"input": 60, "input_cached_tokens": 40, "output": 5, "output_reasoning_tokens": 7},
        {"input": 60, "cache_read_input_tokens": 40, "output": 12, "total": 112},
        {"input": 100, "prompt_details.cache_read": 40, "output": 12, "total": 112},
        {"input": 60, "input_cache_read": 40, "output": 12, "output_reasoning": 7, "total": 112},
    ],
)
def test_langfuse_counts_each_kind_of_token_once(tmp_path, usage):
    log = write(tmp_path / "log.json", [observation(1, "GENERATION", usageDetails=usage)])
    [spent] = events_of(log, "usage.recorded")
    kinds = ("input_tokens", "cache_read_tokens", "output_tokens")
    assert [spent[kind] for kind in kinds] == [60, 40, 12]


def test_a_langfuse_trace_counts_once_by_every_way_out(count):
    call = observation(2, "GENERATION", 1, usage={"input": 100}, calculatedTotalCost=0.5)
    observations = [observation(1, "SPAN"), call, observation(3, "TOOL", 1, level="ERROR")]
    bulk = {"id": call["id"], "trace_id": call["traceId"], "type": "GENERATION"}
    bulk |= {"parent_observation_id": f"{1:016x}", "usage_details": '{"input": 100}'}
    bulk |= {"start_time": "2026-03-01 09:00:01.000", "cost_details": {"total": 0.5}}
    from_api = {"id": call["traceId"], "observations": observations}
    traced = request(span(2, 1, "chat", 100, **{"gen_ai.usage.cost": 0.5}))
    columns = "tool_calls, model_calls, input_tokens, usd"
    assert total(count([from_api], [bulk], [traced], columns=columns)) == (1, 1, 100, 0.5)


def test_what_the_real_console_exporter_prints(cli, tmp_path):
    provider, printed = TracerProvider(), io.StringIO()
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=printed)))
    tracer, operation = provider.get_tracer("test"), "gen_ai.operation.name"
    usage = {"gen_ai.usage.input_tokens": 100}
    with tracer.start_as_current_span("agent", attributes={operation: "invoke_agent", **usage}):
        tracer.start_span("chat", attributes={operation: "chat", **usage}).end()
        with tracer.start_as_current_span("look", attributes={operation: "execute_tool"}) as tool:
            tool.set_status(StatusCode.ERROR)
    log = tmp_path / "spans.txt"
    log.write_text(printed.getvalue() + json.dumps({"resource_metrics": []}))
    cli("import", log)
    assert list(cli.sql(TOTALS)[0].values())[:4] == [1, 1, 1, 100]
    assert [call["ok"] for call in events_of(log, "action.done")] == [False]
    assert [end["outcome"] for end in events_of(log, "run.finished")] == ["delivered"]
