"""Installing, trusting and examining the hook."""

import json

import pytest

from tests.hosts.support import hooked

pytestmark = pytest.mark.parametrize("host", ["claude-code", "codex"], indirect=True)


def doctor(host, server, code):
    done = host.tallystick(server.url, "doctor", host.name, "--format", "json", code=code)
    return json.loads(done.stdout)[-1]


def test_the_doctor_passes_only_a_host_that_is_gated(host, server):
    host.install(server.url, "--user")
    [path] = host.config.glob("*s.json")
    assert not list(host.home.iterdir())
    if host.name == "codex":
        assert "--trust" in doctor(host, server, 1)["detail"]
        host.install(server.url, "--user", "--trust")
    assert doctor(host, server, 0)["step"] == "gate"
    assert server.local.sql("select agent, tool_calls, outcome from runs") == [
        {"agent": "doctor", "tool_calls": 0, "outcome": "halted"}
    ]

    settings = json.loads(path.read_text())
    settings["hooks"]["PreToolUse"][0]["matcher"] = "Read"
    path.write_text(json.dumps(settings))
    fault = doctor(host, server, 1)
    assert fault["step"] == ("hook" if host.name == "codex" else "gate")


def test_the_host_blocks_a_call_whose_hook_hangs(host, server):
    path = hooked(host, server)
    settings = json.loads(path.read_text())
    [handler] = settings["hooks"]["PreToolUse"][0]["hooks"]
    handler |= {"command": "sleep 20", "timeout": 1}
    path.write_text(json.dumps({"hooks": {"PreToolUse": [{"hooks": [handler]}]}}))
    options = ["--dangerously-bypass-hook-trust"] if host.name == "codex" else []
    session = host.run("Try it", [host.shell("touch ran")], *options)
    assert len(session.requests) == 2
    assert not (host.project / "ran").exists()
