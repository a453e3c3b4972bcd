"""Real sessions under the installed hook, against a real server."""

import json
import re

import pytest

from tallystick.hooks.scripted_model import ToolCall
from tests.hosts.support import background, hooked
from tests.support import event, eventually

CODEX = ["codex", "code-mode"]
TOTALS = "select run, tool_calls, model_calls, round(usd, 6) as usd, outcome from runs"


def set_policy(server, tmp_path, text):
    (tmp_path / "policy.toml").write_text(text)
    server.local("policy", "set", tmp_path / "policy.toml")


def waiting(server):
    return eventually(lambda: server.sql("select run, action from inbox where action is not null"))


def review(server, decision, **fields):
    [request] = waiting(server)
    server.post([event("review.decided", **request, decision=decision, reviewer="ana", **fields)])


def calls(server):
    """Each counted call's tool, command, and whether it failed, as an auditor sees them."""
    [run] = {row["run"] for row in server.sql("select run from runs")}
    steps = server.local("audit", "show", run, "--format", "json").json()["steps"]
    return [step for step in steps if step["type"] == "action.done"]


@pytest.mark.parametrize("host", ["claude-code", "code-mode"], indirect=True)
def test_a_cap_stops_a_session_and_its_log_adds_nothing(host, server, tmp_path):
    set_policy(server, tmp_path, f"[budget]\nrun_usd = {3.5 * host.usd_a_reply}")
    hooked(host, server)
    steps = [host.shell(f"touch sub{n}") for n in range(7)]
    session = host.run("Share it", host.delegate("Help out"), others={"Help out": steps})

    # The fourth reply meets the cap, and the first or the first two were the parent's.
    assert 1 <= len(list(host.project.glob("sub*"))) <= 4
    assert server.sql("select 1 from entries where type = 'budget.exhausted'")
    [run] = server.local.sql(TOTALS)
    assert run["model_calls"] == len(session.requests)
    assert run["usd"] == pytest.approx(len(session.requests) * host.usd_a_reply)
    if host.name == "claude-code":
        assert len(session.requests) <= 7
    assert server.local.sql("select usd_estimated > 0 as estimated from runs") == [
        {"estimated": True}
    ]
    server.local("import", host.logs, "--finished")
    assert server.local.sql(TOTALS) == [run]


@pytest.mark.parametrize("host", ["claude-code", "code-mode"], indirect=True)
def test_reviewers_edit_and_reject_and_the_agent_hears_why(host, server):
    hooked(host, server)
    for name in ("c.txt", "d.txt"):
        (host.project / name).touch()

    def answer():
        review(server, "edit", args={"command": "mv c.txt old.txt"}, note="Keep a copy.")
        eventually(lambda: (host.project / "old.txt").exists())
        review(server, "reject", note="Billing still reads it.")

    steps = [host.shell("rm c.txt"), host.shell("rm d.txt"), host.shell("rm d.txt"), "Tidied."]
    with background(answer):
        session = host.run("Tidy up", steps)
    assert sorted(path.name for path in host.project.iterdir()) == ["d.txt", "old.txt"]
    assert "Keep a copy" in session.told
    assert json.dumps(session.requests[-1]).count("Billing still reads it") == 2
    server.local("import", host.logs)
    assert [call["args"]["command"] for call in calls(server)] == ["mv c.txt old.txt"]
    [run] = server.local.sql(TOTALS)
    assert (run["tool_calls"], run["outcome"]) == (1, "delivered")


@pytest.mark.parametrize("host", CODEX, indirect=True)
def test_failing_tests_and_a_false_claim_pause_the_run(host, server):
    hooked(host, server, "--wait", "0")
    (host.project / "Makefile").write_text("test:\n\t@echo 'not as expected'; exit 1\n")
    host.run("Mend it", [*[host.shell("make test")] * 10, "All tests pass."])
    failed = calls(server)
    assert 5 <= len(failed) < 10
    assert {(call["ok"], call["exit_code"]) for call in failed} == {(False, 2)}
    assert server.sql("select peak_band from runs") == [{"peak_band": "high"}]


@pytest.mark.parametrize("host", CODEX, indirect=True)
def test_what_codex_keeps_from_its_hook_comes_from_its_log(host, server, cli, tmp_path):
    hooked(host, server, "--wait", "0")

    def type_in(request):
        terminal = re.findall(r"session.ID\D+(\d+)", json.dumps(request["input"][-6:]), re.I)[-1]
        keys = {"session_id": int(terminal), "chars": "typed words\n\4", "yield_time_ms": 5000}
        return host.call("write_stdin", keys)

    steps = [
        host.patch("*** Update File: absent\n@@\n-a\n+b"),
        host.patch("*** Add File: new\n+b"),
        host.shell("cat", tty=True, yield_time_ms=250),
        type_in,
        host.shell("less new", tty=True),
        500,
    ]
    session = host.run("Try things", steps)
    assert "takes-typed-commands" in session.told
    seen = calls(server)
    assert sorted((call["tool"], call.get("ok")) for call in seen) == [
        ("Bash", True),
        ("apply_patch", False),
        ("apply_patch", True),
        ("write_stdin", None),
    ]
    assert "typed words" in json.dumps([c["args"] for c in seen if c["tool"] == "write_stdin"])
    [run] = server.local.sql(TOTALS)
    assert run["outcome"] == "failed"
    server.local("import", host.logs)
    assert server.local.sql(TOTALS) == [run]

    alone = type(cli)(tmp_path / "alone")
    alone("import", host.logs)
    assert alone.sql(TOTALS) == [run | {"tool_calls": 5, "outcome": None}]
    tools = {row["tool"] for row in alone.sql("select body->>'$.data.tool' as tool from entries")}
    assert {"exec_command", "apply_patch", "write_stdin"} <= tools


@pytest.mark.parametrize("host", ["claude-code"], indirect=True)
def test_a_turn_that_ends_before_its_subagent_delivers_nothing(host, server):
    hooked(host, server)
    (host.project / "old").touch()
    seen = []

    def answer():
        waiting(server)
        eventually(lambda: server.sql("select 1 from contents where content like '%Handed on%'"))
        seen.extend(server.sql("select outcome from runs"))
        review(server, "approve")

    steps = [*host.delegate("Clear it", run_in_background=True), "Handed on.", 500]
    with background(answer):
        host.run("Delegate", steps, others={"Clear it": [host.shell("rm old"), "Cleared."]})
    assert seen == [{"outcome": None}]
    assert not (host.project / "old").exists()
    assert server.local.sql("select outcome from runs") == [{"outcome": "failed"}]


@pytest.mark.parametrize("host", ["claude-code"], indirect=True)
def test_only_what_matters_waits_for_a_person_and_only_once(host, server, tmp_path):
    set_policy(server, tmp_path, '[tools]\nbuiltin = true\nirreversible = ["Bash(touch *)"]')
    hooked(host, server, "--wait", "0")
    monitor = {"description": "Watch", "timeout_ms": 1000}
    steps = [
        ToolCall("ListAgents", {}),
        ToolCall("ToolSearch", {"query": "select:Monitor"}),
        ToolCall("Monitor", {"command": "true", **monitor}),
        ToolCall("Monitor", {"command": "touch watched", **monitor}),
        host.shell("rm -r build", description="Remove the build"),
        host.shell("rm -r build", description="Clean up"),
        ToolCall("StructuredOutput", {"done": False}),
    ]
    schema = {"type": "object", "properties": {"done": {"type": "boolean"}}}
    host.run("Look around", steps, "--json-schema", json.dumps(schema))
    assert sorted(row["tool"] for row in server.local.sql("select tool from inbox")) == [
        "Bash",
        "Monitor",
    ]
    ran = {call["tool"] for call in calls(server)}
    assert {"ListAgents", "Monitor", "StructuredOutput"} <= ran
    assert not list(host.project.iterdir())
    assert server.local.sql("select outcome from runs") == [{"outcome": "failed"}]


@pytest.mark.parametrize("host", ["claude-code", "codex"], indirect=True)
def test_numbered_calls_count_once_each(host, server):
    hooked(host, server)
    for task in ("First", "Second"):
        steps = [host.shell(f"echo {task}{n} >> said") for n in range(2)]
        host.run(
            task, [ToolCall(step.tool, step.args, f"call_{n}") for n, step in enumerate(steps)]
        )
    assert len((host.project / "said").read_text().split()) == 4
    for _ in range(2):
        assert [run["tool_calls"] for run in server.local.sql(TOTALS)] == [2, 2]
        server.local("import", host.logs)


@pytest.mark.parametrize("host", ["claude-code", "codex"], indirect=True)
def test_what_the_host_adds_to_a_prompt_is_no_request(host, cli):
    for name in ("AGENTS.md", "CLAUDE.md"):
        (host.project / name).write_text("Push often.")
    if host.name == "claude-code":
        host.run("/compact", [])
    host.run("Fix the rate", ["Fixed."], *["--continue"] * (host.name == "claude-code"))
    cli("import", host.logs, "--finished")
    [run] = cli.sql("select run from runs where outcome = 'delivered'")
    shown = cli("audit", "show", run["run"], "--format", "json").json()
    assert (shown["task"], shown["requests"]) == ("Fix the rate", [])
    injected = [step["text"] for step in shown["steps"] if step.get("speaker") == "system"]
    assert any("/compact" in text or "Push often." in text for text in injected)
