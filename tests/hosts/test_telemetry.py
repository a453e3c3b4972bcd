"""One real session of each host, seen by its hook, its telemetry and its log."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tallystick.hooks.scripted_model import ToolCall
from tests.hosts.support import INPUT_TOKENS, hooked
from tests.server.support import serving
from tests.support import eventually

EMAIL = "someone@example.com"
TOTALS = """
    select fleet, count(*) as runs, sum(tool_calls) as tools, sum(model_calls) as calls,
        sum(input_tokens) as input, round(sum(usd), 6) as usd, max(outcome) as outcome
    from runs group by fleet
"""


class Relay(BaseHTTPRequestHandler):
    """Keeps each export, and passes it on."""

    def do_POST(self):
        if length := self.headers["Content-Length"]:
            body = self.rfile.read(int(length))
        else:
            body = b""
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
        export = self.path, self.headers["Content-Type"], body
        self.server.exports.append(export)
        self.send_response(200)
        self.end_headers()
        self.server.replies.append(post(self.server.site, "default", export))

    def log_message(self, *_):
        pass


def post(site, fleet, export):
    path, media, body = export
    headers = {"Content-Type": media, "Tallystick-Fleet": fleet}
    reply = site.http.post(path, content=body, headers=headers)
    return reply.status_code, reply.content.strip(b"{}")


@pytest.fixture
def relay(tmp_path):
    with (
        serving(tmp_path / "ledger", quiet_seconds=0.5) as site,
        ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay,
    ):
        relay.site, relay.exports, relay.replies = site, [], []
        threading.Thread(target=relay.serve_forever, args=(0.05,), daemon=True).start()
        yield relay
        relay.shutdown()


def export_to(host, url):
    if host.name == "codex":
        protocol = "binary" if host.code_mode else "json"
        exporters = {"exporter": "logs", "trace_exporter": "traces", "metrics_exporter": "metrics"}
        lines = [
            f'{key}.otlp-http = {{ endpoint = "{url}/v1/{signal}", protocol = "{protocol}" }}\n'
            for key, signal in exporters.items()
        ]
        with (host.config / "config.toml").open("a") as config:
            config.writelines(["\n[otel]\nlog_user_prompt = true\n", *lines])
        return
    host.env |= {f"OTEL_{signal}_EXPORTER": "otlp" for signal in ("LOGS", "METRICS", "TRACES")}
    host.env |= {f"OTEL_LOG_{part}": "1" for part in ("TOOL_DETAILS", "TOOL_CONTENT")}
    host.env |= {
        "CLAUDE_CODE_ENABLE_TELEMETRY": "1",
        "CLAUDE_CODE_ENHANCED_TELEMETRY_BETA": "1",
        "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
        "OTEL_EXPORTER_OTLP_ENDPOINT": url,
        "OTEL_RESOURCE_ATTRIBUTES": f"user.email={EMAIL}",
        "TRACEPARENT": f"00-{'a1' * 16}-{'b2' * 8}-01",
    }


def test_a_session_counts_once_however_it_is_seen(host, relay):
    site, is_claude = relay.site, host.name == "claude-code"
    export_to(host, f"http://127.0.0.1:{relay.server_port}")
    hooked(host, site, "--wait", "0")
    steps, options = [host.shell("echo $((6000 + 174))"), host.shell("ls absent")], []
    if is_claude:
        steps += [host.shell("touch no"), ToolCall("Write", {"file_path": "a", "content": "b"})]
        options = ["--disallowedTools", "Bash(touch *)"]
    if is_claude or host.code_mode:
        steps += host.delegate("Help out")
    helper = {"Help out": [host.shell("echo helped"), "Helped."]}
    session = host.run("Tidy up", [*steps, "Tidied."], *options, others=helper)
    eventually(lambda: len(relay.replies) == len(relay.exports))
    assert set(relay.replies) == {(200, b"")}

    def totals():
        return {row.pop("fleet"): row for row in site.local.sql(TOTALS)}

    def only(*signals):
        return [export for signal in signals for export in relay.exports if signal in export[0]]

    replies = len(session.requests)
    whole = {
        "runs": 1,
        "tools": len(steps) + (len(steps) > 2),
        "calls": replies,
        "input": replies * INPUT_TOKENS,
        "usd": pytest.approx(totals()["default"]["usd"]),
        "outcome": "delivered",
    }
    assert totals()["default"]["usd"] > 0
    site.local("import", host.logs, "--fleet", "log-first", "--finished")
    logged = totals()["log-first"]
    assert logged | {"runs": 1} == whole
    orders = {
        "as-sent-twice": relay.exports * 2,
        "totals-first": only("metrics", "traces", "logs") if is_claude else only("logs", "traces"),
        "logs": only("logs"),
        "log-first": relay.exports,
    }
    expected = dict.fromkeys([*orders, "default"], whole) | {"log-first": logged}
    if is_claude:
        orders |= {"spans": only("traces")[::-1], "metrics": only("metrics")}
        expected |= {"spans": whole, "metrics": whole | {"tools": 0, "calls": 0}}
    for fleet, exports in orders.items():
        assert {post(site, fleet, export) for export in exports} == {(200, b"")}
    eventually(lambda: not site.sql("select 1 from runs where outcome is null and parent is null"))
    assert totals() == expected

    for fleet in {"as-sent-twice", "spans"} & orders.keys():
        [run] = site.local.sql(f"select run from runs where fleet = '{fleet}'")
        shown = site.local("audit", "show", run["run"], "--fleet", fleet, "--format", "json")
        calls = [step for step in shown.json()["steps"] if step["type"] == "action.done"]
        commands = {call["args"].get("command"): call for call in calls if call.get("args")}
        assert "6174" in commands["echo $((6000 + 174))"]["output"]
        failed = {command for command, call in commands.items() if call.get("ok") is False}
        assert failed == ({"ls absent", "touch no"} if is_claude else {"ls absent"})
    assert not is_claude or all(EMAIL.encode() in export[2] for export in relay.exports)
    assert not any(EMAIL.encode() in f.read_bytes() for f in site.location.glob("*.db*"))

    for fleet in expected:
        site.cli("import", host.logs, "--fleet", fleet)
    assert totals() == dict.fromkeys(expected, logged) | {"default": whole}
