import gzip
import json

import psutil
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor

from tests.importers.logs import request, span, write
from tests.server.support import bearer, spawned
from tests.support import Cli, eventually, shared

TOTALS = "agent, outcome, model_calls, tool_calls, input_tokens, output_tokens"
EXPECTED = {
    "agent": "planner",
    "outcome": "delivered",
    "model_calls": 2,
    "tool_calls": 1,
    "input_tokens": 300,
    "output_tokens": 30,
}


def usage(tokens):
    return {"gen_ai.usage.input_tokens": tokens, "gen_ai.usage.output_tokens": tokens // 10}


def export_a_run(url, processor, **options):
    """The agent's span repeats the usage of its two model calls, as frameworks' spans do."""
    provider = TracerProvider(resource=Resource.create({"service.name": "planner"}))
    exporter = OTLPSpanExporter(endpoint=f"{url}/v1/traces", timeout=90, **options)
    provider.add_span_processor(processor(exporter))
    span = provider.get_tracer("test").start_as_current_span
    chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}
    tool = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}
    with span("invoke_agent", attributes={"gen_ai.operation.name": "invoke_agent", **usage(300)}):
        for attributes in (chat | usage(100), tool, chat | usage(200)):
            with span(attributes["gen_ai.operation.name"], attributes=attributes):
                pass
    provider.force_flush(90_000)
    provider.shutdown()


def test_a_span_a_request_adds_up_in_the_fleet_that_the_header_names(site, fleet):
    export_a_run(site.url, SimpleSpanProcessor, headers={"tallystick-fleet": fleet})
    assert site.sql(f"SELECT {TOTALS} FROM runs WHERE fleet = '{fleet}'") == [EXPECTED]


def test_a_kill_right_after_the_reply_loses_no_span_and_leaves_no_process(tmp_path):
    with spawned(tmp_path / "ledger") as site:
        site.get("/v1/log")
        children = psutil.Process(site.process.pid).children()
        token = site.token("collector", "agent", "night")
        export_a_run(
            site.url, BatchSpanProcessor, headers=bearer(token), compression=Compression.Gzip
        )
        site.process.kill()
    assert site.local.sql(f"SELECT fleet, {TOTALS} FROM runs") == [{"fleet": "night", **EXPECTED}]
    site.local("verify")
    assert children
    eventually(lambda: not any(map(alive, children)))


def test_a_trace_counts_once_across_a_restart_and_a_file(tmp_path):
    above = request(span(1), span(2, 1, "invoke_agent", 300), span(3, 2), span(5, 2))
    for body in (above, request(span(4, 3, "chat", 100))):
        with spawned(tmp_path / "ledger") as site:
            assert site.http.post("/v1/traces", json=body).status_code == 200
            site.process.kill()
    cli = Cli(tmp_path / "ledger")
    totals = "select model_calls, input_tokens from runs"
    assert cli.sql(totals) == [{"model_calls": 1, "input_tokens": 100}]
    cli("import", write(tmp_path / "rest.jsonl", [above, request(span(6, 5, "chat", 200))]))
    assert cli.sql(totals) == [{"model_calls": 2, "input_tokens": 300}]


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_real_json_requests_count_once_however_often_they_come(site, fleet):
    requests = json.loads(
        shared("formats/otlp-openinference/smol_deep_research_agent.json").read_text()
    )
    headers = {"Content-Type": "application/json", "Content-Encoding": "gzip"}
    for one in requests * 2:
        body = gzip.compress(json.dumps(one).encode())
        reply = site.http.post("/v1/traces", content=body, headers=headers, params={"fleet": fleet})
        assert (reply.status_code, reply.json()) == (200, {})
    query = f"SELECT model_calls, input_tokens, output_tokens FROM runs WHERE fleet = '{fleet}'"
    assert site.sql(query) == [{"model_calls": 6, "input_tokens": 12_448, "output_tokens": 7_122}]


@pytest.mark.parametrize("body", [b"\xff\xff\xff", b"[1]", b'{"resourceSpans": '])
def test_what_cannot_be_read_is_a_400_with_a_status_in_the_same_encoding(site, body):
    def post(kind):
        reply = site.http.post("/v1/traces", content=body, headers={"Content-Type": kind})
        assert (reply.status_code, reply.headers["Content-Type"]) == (400, kind)
        return reply

    assert Status.FromString(post("application/x-protobuf").content).message
    assert post("application/json").json()["message"]


def test_a_bad_span_is_a_partial_success(site, fleet):
    def span(number, tokens):
        usage = {"key": "gen_ai.usage.input_tokens", "value": {"intValue": tokens}}
        return {
            "traceId": "ab" * 16,
            "spanId": f"{number:016x}",
            "parentSpanId": "f" * 16,
            "attributes": [usage],
        }

    request = {"resourceSpans": [{"scopeSpans": [{"spans": [span(1, "-5"), span(2, "7")]}]}]}
    reply = site.http.post("/v1/traces", json=request, params={"fleet": fleet})
    assert reply.json()["partialSuccess"]["rejectedSpans"] == "1"
    query = f"SELECT input_tokens FROM runs WHERE fleet = '{fleet}'"
    assert site.sql(query) == [{"input_tokens": 7}]
