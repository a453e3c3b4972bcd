"""The hosts' telemetry in orders and forms that one real session does not show."""

from datetime import datetime

import pytest

from tallystick.streams.hook_ids import session_event_id
from tests.importers.logs import at, claude, claude_call, claude_result, request, span, write
from tests.server.support import serving
from tests.support import event, eventually

TOTALS = "select model_calls, tool_calls, input_tokens from runs"


def nanos(second):
    return int(datetime.fromisoformat(at(second)).timestamp()) * 10**9


def pairs(fields):
    fields = {"session.id": "s", **fields}
    return [{"key": key, "value": {"stringValue": str(value)}} for key, value in fields.items()]


def record(name, second, **fields):
    body = {"stringValue": f"claude_code.{name}"}
    return {"timeUnixNano": nanos(second), "body": body, "attributes": pairs(fields)}


def reply(second, tokens=10):
    return record("api_request", second, input_tokens=tokens, output_tokens=1, duration_ms=500)


def logs(*records):
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


def send(site, signal, body, status=200):
    answer = site.http.post(f"/v1/{signal}", json=body)
    assert answer.status_code == status, answer.text
    return answer.json()


def totals(site):
    return [tuple(row.values()) for row in site.local.sql(TOTALS)]


@pytest.mark.parametrize("is_log_first", [True, False])
def test_telemetry_adds_only_what_follows_an_imported_log(server, tmp_path, is_log_first):
    result = claude_result("call_1") | {"timestamp": at(3)}
    log = write(tmp_path / "s.jsonl", [claude_call("m1", "call_1"), result])
    numbered = record("tool_result", 2, tool_name="Bash", tool_use_id="call_1", success="true")
    if is_log_first:
        server.local("import", log)
    send(server, "logs", logs(reply(1), numbered, reply(5, 200)))
    server.local("import", log)
    assert totals(server) == [(2, 1, 210)]
    server.local("import", write(tmp_path / "later.jsonl", [claude("m2", 200, 1, second=5)]))
    assert totals(server) == [(2, 1, 210)]


def test_a_hook_that_comes_late_and_reads_the_whole_log_takes_over(server):
    send(server, "logs", logs(reply(1)))
    usage = event("usage.recorded", "s", key="message:m1", input_tokens=10)
    server.post([event("run.started", "s", id=session_event_id("s")), usage])
    send(server, "logs", logs(reply(5)))
    assert totals(server) == [(1, 0, 10)]


def test_a_running_total_counts_once_in_any_order(server):
    for second, value in [(1, 100), (3, 250), (2, 180), (3, 250), (4, 250)]:
        point = {"startTimeUnixNano": nanos(0), "timeUnixNano": nanos(second), "asInt": value}
        points = [point | {"attributes": pairs({"type": "input"})}]
        counter = {"aggregationTemporality": 2, "dataPoints": points}
        metrics = [{"name": "claude_code.token.usage", "sum": counter}]
        send(server, "metrics", {"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics}]}]})
    assert totals(server) == [(0, 0, 250)]


def test_a_quiet_session_ends_as_its_last_record_says_and_may_go_on(tmp_path):
    with serving(tmp_path / "ledger", quiet_seconds=0) as site:
        for second, last, outcome in [
            (1, record("api_error", 3), "failed"),
            (10, record("assistant_response", 12), "delivered"),
        ]:
            send(site, "logs", logs(record("user_prompt", second), reply(second + 1), last))
            eventually(lambda o=outcome: site.sql(f"select 1 from runs where outcome = '{o}'"))
        waiting = record("tool_decision", 21, decision="accept", tool_use_id="a")
        send(site, "logs", logs(record("user_prompt", 20), waiting, reply(22)))
        assert site.sql("select outcome from runs") == [{"outcome": None}]


def test_a_bad_record_costs_no_other(server):
    answer = send(server, "logs", logs(reply(1, -5), reply(2), {"body": {"stringValue": "hello"}}))
    assert answer["partialSuccess"]["rejectedLogRecords"] == "1"
    assert "resourceLogs" in send(server, "logs", {"logs": []}, 400)["message"]
    protobuf = {"Content-Type": "application/x-protobuf"}
    assert server.http.post("/v1/metrics", content=b"\xff", headers=protobuf).status_code == 400
    assert totals(server) == [(1, 0, 10)]


def test_a_collectors_file_is_read_as_its_requests_are(cli, tmp_path):
    path = write(tmp_path / "otel.jsonl", [logs(reply(1)), logs(reply(2, 20))])
    for _ in range(2):
        cli("import", path, "--finished")
        assert cli.sql("select run, input_tokens, outcome from runs") == [
            {"run": "s", "input_tokens": 30, "outcome": "delivered"}
        ]


@pytest.mark.parametrize(("flags", "outcome"), [(0, "delivered"), (768, "delivered"), (256, None)])
def test_a_trace_under_an_outside_parent_finishes(server, flags, outcome):
    def timed(one, start, end):
        return one | {"startTimeUnixNano": nanos(start), "endTimeUnixNano": nanos(end)}

    send(server, "traces", request(timed(span(2, 1, "chat", 5), 1, 2)))
    send(server, "traces", request(timed(span(3, 1, "invoke_agent"), 3, 4)))
    assert server.local.sql("select outcome from runs") == [{"outcome": None}]
    send(server, "traces", request(timed(span(1, 9, "invoke_agent"), 0, 5) | {"flags": flags}))
    assert server.local.sql("select outcome from runs") == [{"outcome": outcome}]


def test_a_codex_subagents_turn_joins_its_session_before_any_log_says_so(site, fleet):
    def codex_span(number, parent, name, **attributes):
        attributes["target"] = "codex_core::tasks"
        return {
            "traceId": "ab" * 16,
            "spanId": f"{number:016x}",
            "parentSpanId": f"{parent:016x}",
            "name": name,
            "startTimeUnixNano": str(1_790_000_000 * 10**9),
            "endTimeUnixNano": str((1_790_000_100 - number) * 10**9),
            "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
        }

    def turn(thread, tokens):
        usage = {"codex.turn.token_usage.input_tokens": str(tokens)}
        return {"thread.id": thread, "turn.id": f"of-{thread}", **usage}

    for spans in (
        [codex_span(5, 1, "turn/start", **{"turn.id": "of-main"})],
        [codex_span(4, 2, "codex.sampling", **{"turn.id": "of-main", "conversation.id": "main"})],
        [codex_span(3, 9, "session_task.turn", **turn("helper", 20))],
        [codex_span(2, 5, "session_task.turn", **turn("main", 50))],
    ):
        export = {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}
        assert site.http.post("/v1/traces", json=export, params={"fleet": fleet}).is_success
    assert site.sql(f"SELECT run, input_tokens, outcome FROM runs WHERE fleet = '{fleet}'") == [
        {"run": "main", "input_tokens": 70, "outcome": "delivered"}
    ]
