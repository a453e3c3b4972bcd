"""Shapes of each format that the public samples lack."""

import base64
import json
import struct
import zipfile
import zlib

import pytest
import zstandard
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from tallystick.importers.notes import ImportNotes
from tallystick.importers.tools import Call, Result, arguments, with_status
from tallystick.ledger.errors import InputError
from tests.importers.logs import (
    claude_call,
    claude_result,
    codex,
    codex_meta,
    events_of,
    mini,
    request,
    request_events,
    span,
    write,
)
from tests.support import shared


def done(path):
    fields = ("tool", "args", "output", "ok")
    return [tuple(map(event.get, fields)) for event in events_of(path, "action.done")]


def without_source(events):
    return [{**event, "source": None} for event in events]


@pytest.mark.parametrize(
    ("output", "ok", "code"),
    [
        ("<returncode>2</returncode>\n<output>\nx</output>", False, 2),
        ('{"returncode": 0, "output": "x"}', True, 0),
        (
            '{"returncode": -1, "output": "", "exception_info": "action was not executed"}',
            None,
            None,
        ),
        ('{"output": "x", "metadata": {"exit_code": 1}}', False, 1),
        ("Chunk ID: 4f\nWall time: 0.1 seconds\nProcess exited with code 3\nOutput:\n", False, 3),
        ("Exit code 1\nno such file", False, 1),
        ("x\n\n(exit_code=127)", False, 127),
        ("The last command <command>a\nb</command> timed out and has been killed.", False, None),
        ("the log says Exit code 1 somewhere", None, None),
    ],
)
def test_an_exit_code_is_read_from_a_shells_output(output, ok, code):
    result = with_status(Call("bash"), Result(output))
    assert (result.ok, result.exit_code) == (ok, code)
    assert with_status(Call("read_file"), Result(output)) == Result(output)


@pytest.mark.parametrize(
    "args", ['{"cmd": "ls -l"}', {"keystrokes": "ls -l"}, {"command": ["bash", "-lc", "ls -l"]}]
)
def test_a_shells_command_has_one_form(args):
    assert arguments(Call("shell", args)) == {"command": "ls -l"}


def test_claude_code_and_codex_key_a_call_as_their_hooks_do(tmp_path):
    write(
        tmp_path / "a.jsonl",
        [
            claude_call("m", "toolu_01AbCdEfGhJk"),
            claude_result("toolu_01AbCdEfGhJk", "no", is_error=True),
        ],
    )
    call = codex(
        "response_item", 5, type="function_call", name="shell", call_id="call_AbCdEfGhJkLm"
    )
    write(tmp_path / "b.jsonl", [codex_meta("t", 5), call])
    calls = [(e["run"], e["key"], e.get("ok")) for e in events_of(tmp_path, "action.done")]
    assert calls == [("s", "call:toolu_01AbCdEfGhJk", False), ("t", "call:call_AbCdEfGhJkLm", None)]


def test_usage_on_a_line_of_unknown_type_is_not_passed_over(tmp_path):
    log = [claude_call("m", "c"), {"type": "summary"}, claude_call("n", "d", type="Assistant ")]
    with pytest.raises(InputError, match="line 3: it has usage"):
        events_of(write(tmp_path / "a.jsonl", log))


STYLES = {
    "anthropic": [
        {
            "role": "assistant",
            "content": [{"type": "tool_use", "id": "1", "name": "f", "input": {}}],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "r"}]},
    ],
    "openai": [
        {
            "role": "assistant",
            "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": "{}"}}],
        },
        {"role": "tool", "tool_call_id": "1", "content": [{"type": "text", "text": "r"}]},
    ],
    "functions": [
        {"role": "assistant", "content": None, "function_call": {"name": "f", "arguments": "{}"}},
        {"role": "function", "name": "f", "content": "r"},
    ],
    "responses": [
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "call_id": "1", "name": "f", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "r"},
    ],
}


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("layout", ["bare.json", "lines.jsonl", "envelope.json"])
def test_chat_messages_in_each_style(tmp_path, style, layout):
    chat = [
        {"role": "user", "content": "go"},
        *STYLES[style],
        {"role": "assistant", "content": "ok"},
    ]
    path = write(tmp_path / layout, {"messages": chat} if layout == "envelope.json" else chat)
    assert [call[:3] for call in done(path)] == [("f", {}, "r")]
    assert [event["calls"] for event in events_of(path, "usage.recorded")] == [2]
    assert events_of(path)[-1]["outcome"] == "delivered"


def test_a_chat_that_stops_at_a_call_has_not_finished(tmp_path):
    path = write(tmp_path / "chat.json", STYLES["openai"][:1])
    assert done(path) == [("f", {}, None, None)]
    assert events_of(path, "run.finished") == []


def test_a_trial_is_the_same_run_before_its_result_is_written(cli, tmp_path):
    chat = json.loads(json.dumps(STYLES["openai"]).replace('"1"', '"call_Zq81mPx7Ab3Kd95e"'))
    cli("import", write(tmp_path / "trial/agent/trajectory.json", chat))
    result = {"trial_name": "t", "task_name": "k", "finished_at": "2026-01-01T00:00:00Z"}
    write(tmp_path / "trial/result.json", {**result, "agent_result": {"n_input_tokens": 9}})
    assert "skipped" not in cli("import", tmp_path / "trial").err
    [row] = cli.sql("select task_id, tool_calls, model_calls, input_tokens, outcome from runs")
    assert list(row.values()) == ["k", 1, 1, 9, "failed"]


def test_mini_swe_agent_runs_only_a_reply_with_one_block(tmp_path):
    log = mini(["a", "b\n```\n```bash\nc"], status="LimitsExceeded")
    path = write(tmp_path / "a.json", log)
    assert [args for _, args, *_ in done(path)] == [{"command": "a"}]
    assert events_of(path)[-1]["outcome"] == "failed"


def test_mini_swe_agent_commands_in_a_syntax_of_the_users_own_are_counted(tmp_path):
    log = json.loads(json.dumps(mini("ab")).replace("```", "~~~"))
    log["info"]["config"] = {"agent": {"action_regex": "~~~bash(.*)~~~"}}
    assert done(write(tmp_path / "a.json", log)) == [("bash", None, "", True)] * 2


def as_protobuf(one):
    ids = {key: base64.b64encode(bytes.fromhex(one[key])) for key in one if key.endswith("Id")}
    return ParseDict(request({**one, **ids}), TracesData()).SerializeToString()


def test_otlp_reads_the_same_as_protobuf(tmp_path):
    attributes = {"openinference.span.kind": "TOOL", "tool.name": "f", "input.value": '{"a": 1}'}
    spans = [span(2, 1, **attributes), span(1, None, "chat", 5)]
    for one in spans:
        as_json = request_events(json.dumps(request(one)).encode(), protobuf=False, fleet="f")
        assert request_events(as_protobuf(one), protobuf=True, fleet="f") == as_json != []
    bodies = [as_protobuf(one) for one in spans]
    (tmp_path / "one").write_bytes(b"".join(bodies))
    (tmp_path / "framed").write_bytes(b"".join(len(body).to_bytes(4) + body for body in bodies))
    expected = without_source(events_of(write(tmp_path / "a.json", request(*spans))))
    for name in ("one", "framed"):
        assert without_source(events_of(tmp_path / name)) == expected
    assert done(tmp_path / "one") == [("f", {"a": 1}, None, True)]


def test_a_bad_span_costs_no_other():
    body = json.dumps(request(span(2, 1, "chat", -4), span(0), span(3, 1, "execute_tool")))
    rejected = []
    events = request_events(body.encode(), protobuf=False, fleet="f", reject=rejected.append)
    assert [json.loads(event)["type"] for event in events] == ["run.started", "action.done"]
    assert len(rejected) == 2


def test_a_trace_with_no_agent_in_it_is_no_run():
    assert request_events(json.dumps(request(span(1))).encode(), protobuf=False, fleet="f") == []


def zstd_zip(files):
    body = directory = b""
    for name, data in files.items():
        half = len(data) // 2
        packed = zstandard.compress(data[:half]) + zstandard.compress(data[half:])
        sizes = (zlib.crc32(data), len(packed), len(data), len(name), 0)
        entry = struct.pack("<5H3I2H", 63, 0, 93, 0, 33, *sizes)
        place = struct.pack("<3H2I", 0, 0, 0, 0, len(body))
        directory += b"PK\x01\x02\x3f\x00" + entry + place + name.encode()
        body += b"PK\x03\x04" + entry + name.encode() + packed
    end = struct.pack("<4H2IH", 0, 0, len(files), len(files), len(directory), len(body), 0)
    return body + directory + b"PK\x05\x06" + end


def test_an_eval_file_reads_the_same_with_zstd(tmp_path):
    original = shared("formats/inspect/log_message_deduplication.eval")
    with zipfile.ZipFile(original) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    (tmp_path / "log").write_bytes(zstd_zip(files))
    assert without_source(events_of(tmp_path / "log")) == without_source(events_of(original))
    assert "attachment://" not in json.dumps(events_of(original))


def test_openhands_events_in_a_file_each_are_one_run(tmp_path):
    original = shared("formats/openhands/events.jsonl")
    for number, line in enumerate(original.read_text().splitlines()):
        event = json.loads(line)
        write(tmp_path / f"events/event-{number:05}-{event['id']}.json", event)
    assert without_source(events_of(tmp_path)) == without_source(events_of(original))


def test_an_openhands_benchmark_has_a_run_a_line(tmp_path):
    histories = [
        json.loads(path.read_text()) for path in shared("formats/openhands").glob("*.json")
    ]
    lines = [{"history": history, "metrics": {"accumulated_cost": 0.5}} for history in histories]
    usage = events_of(write(tmp_path / "output.jsonl", lines), "usage.recorded")
    assert sum(event.get("usd", 0) for event in usage) == 1.0
    assert sum(event["calls"] for event in usage) == 8


def test_an_embedded_atif_subagent_is_a_run_that_is_not_delivered(tmp_path):
    def trajectory(name, **fields):
        steps = [{"source": "agent", "message": "done", "metrics": {"prompt_tokens": 4}}]
        agent = {"name": name}
        return {"schema_version": "ATIF-v1.7", "agent": agent, "steps": steps, **fields}

    main = trajectory("main", subagent_trajectories=[trajectory("sub")], final_metrics={})
    path = write(tmp_path / "a.json", main)
    runs = {event["agent"]: event for event in events_of(path, "run.started")}
    assert runs["sub"]["parent"] == runs["main"]["run"]
    assert [event["run"] for event in events_of(path, "run.finished")] == [runs["main"]["run"]]


def test_the_outermost_agent_of_a_trace_names_its_run(tmp_path):
    inner = span(3, 2, "chat", 5, **{"gen_ai.agent.name": "coder"})
    outer = span(2, 1, "invoke_agent", **{"gen_ai.agent.name": "planner"})
    log = request(inner, outer, span(1), span(4, None, "chat", 5, trace=2))
    service = {"key": "service.name", "value": {"stringValue": "shop"}}
    log["resourceSpans"][0]["resource"] = {"attributes": [service]}
    starts = events_of(write(tmp_path / "a.json", log), "run.started")
    assert {int(start["run"]): start["agent"] for start in starts} == {1: "planner", 2: "shop"}


def test_a_name_that_comes_late_does_not_start_a_live_run_again():
    notes, starts = ImportNotes(), set()
    for sent in span(2, 1, "chat", 5), span(1, **{"gen_ai.agent.name": "planner"}):
        body = json.dumps(request(sent)).encode()
        events = request_events(body, protobuf=False, fleet="f", notes=notes)
        starts |= {event for event in events if b"run.started" in event}
    assert len(starts) == 1
