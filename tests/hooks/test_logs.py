"""What the hook reads in a host's log, held to what the importers read there."""

import json

import pytest

from tallystick.hooks.logs import ClaudeCodeLog, CodexLog, Spend
from tallystick.importers.collect import read_runs
from tests.support import event, ndjson, shared

KINDS = ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"]
SESSION, TURN = "01a2ca06-65e9-7912-92ef-df1cc616f122", "01a2ca06-6615-7f53-a840-a1af0738c548"


@pytest.mark.parametrize(
    ("folder", "follower"), [("claude-code", ClaudeCodeLog), ("codex", CodexLog)]
)
def test_a_log_read_in_pieces_gives_the_importers_keys_and_tokens(folder, follower, tmp_path):
    compared = 0
    for log in shared(f"formats/{folder}").glob("*.jsonl"):
        growing, cursor, found, data = tmp_path / log.name, {}, {}, log.read_bytes()
        for end in [*range(0, len(data), len(data) // 7), len(data)]:
            growing.write_bytes(data[:end] + b"\n" * (end == len(data)))
            spent = [one for one in follower(str(growing), cursor).read() if isinstance(one, Spend)]
            found |= {one.key: [one.fields[kind] or 0 for kind in KINDS] for one in spent}
            cursor = json.loads(json.dumps(cursor))
        events = [item for unit in read_runs(log) for item in unit if "input_tokens" in item]
        assert found == {item["key"]: [item.get(kind, 0) for kind in KINDS] for item in events}
        compared += len(found)
    assert compared > 5


def test_what_a_resumed_session_spent_before_is_left_to_the_importer():
    log = str(shared("formats/claude-code/4c2ddfdc-b619-4525-8d03-1950fb1b0257.jsonl"))
    assert list(ClaudeCodeLog(log, {}).read())
    assert not list(ClaudeCodeLog(log, {}).read(since=4e9))


def rollout(path, *payloads, session=SESSION):
    opening = [{"type": "session_meta", "id": session}, {"type": "turn_context", "turn_id": TURN}]
    kinds = {"session_meta": "session_meta", "turn_context": "turn_context"}
    kinds["item_completed"] = "event_msg"
    lines = [
        {
            "timestamp": "2026-10-01T10:00:00Z",
            "type": kinds.get(p["type"], "response_item"),
            "payload": p,
        }
        for p in [*opening, *payloads]
    ]
    path.write_text(ndjson(lines))
    return path


def test_a_script_that_an_earlier_import_counted_whole_stays_one_call(cli, tmp_path):
    id = "call_7323bcc6de0ea5f4c43e4a03"
    script = {"type": "custom_tool_call", "call_id": id, "name": "exec", "input": "…"}
    output = {"type": "custom_tool_call_output", "call_id": id, "output": "Script completed"}
    command = {"type": "CommandExecution", "command": ["sh", "-c", "ls"], "exit_code": 0}
    items = [{"type": "item_completed", "item": command | {"id": f"exec-{id}{n}"}} for n in "ab"]
    cli("import", rollout(tmp_path / "unread.jsonl", script, output), "--fleet", "earlier")
    for fleet in ("earlier", "fresh"):
        cli("import", rollout(tmp_path / "read.jsonl", script, *items, output), "--fleet", fleet)
    assert cli.sql("select fleet, tool_calls from runs order by fleet") == [
        {"fleet": "earlier", "tool_calls": 1},
        {"fleet": "fresh", "tool_calls": 2},
    ]


def test_numbered_calls_that_the_first_release_hooked_are_not_imported_twice(cli, tmp_path):
    for run in ("one", "two"):
        done = event("action.done", run, tool="Bash", key="call:call_1", rank=1)
        cli.append([event("run.started", run, id=f"hook:{run}"), done])
        arguments = json.dumps({"cmd": f"echo {run}"})
        call = {
            "type": "function_call",
            "call_id": "call_1",
            "name": "shell",
            "arguments": arguments,
        }
        output = {"type": "function_call_output", "call_id": "call_1", "output": run}
        rollout(tmp_path / f"{run}.jsonl", call, output, session=run)
    cli("import", *tmp_path.glob("*.jsonl"))
    assert cli.sql("select tool_calls from runs") == [{"tool_calls": 1}] * 2


def test_an_auditor_sees_a_call_as_it_ran_and_not_as_the_log_has_it(cli, tmp_path):
    id = "call_7323bcc6de0ea5f4c43e4a03"
    ran = {"tool": "Bash", "key": f"call:{id}", "rank": 1, "args": {"command": "mv c d"}}
    cli.append([event("action.done", SESSION, **ran)])
    call = {"type": "function_call", "call_id": id, "name": "shell", "arguments": '{"cmd": "rm c"}'}
    output = {"type": "function_call_output", "call_id": id, "output": ""}
    cli("import", rollout(tmp_path / "log.jsonl", call, output))
    [step] = cli("audit", "show", SESSION, "--format", "json").json()["steps"]
    assert step["args"] == ran["args"]
