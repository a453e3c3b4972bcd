"""The installed command, run by a shell as its host runs it, against a real server."""

import json
import socket
import subprocess

import pytest

from tests.server.support import serving
from tests.support import Cli, event, eventually, shared

PUSH = {"command": "git push origin main"}


class Host:
    def __init__(self, url, folder, agent="claude-code", *options):
        self.settings = folder / "settings.json"
        self.warned = Cli(url)("hook", "install", agent, "--settings", self.settings, *options).err

    def command(self, name):
        return json.loads(self.settings.read_text())["hooks"][name][-1]["hooks"][0]["command"]

    def start(self, name, **fields):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        process = subprocess.Popen(self.command(name), shell=True, text=True, **pipes)
        process.stdin.write(json.dumps({"session_id": "s", "hook_event_name": name, **fields}))
        process.stdin.close()
        return process

    def fire(self, name, **fields):
        return answer(self.start(name, **fields))

    def before(self, args, call="call-1"):
        return self.start("PreToolUse", tool_name="Bash", tool_input=args, tool_use_id=call)


def answer(process):
    with process:
        out = process.stdout.read()
    assert process.returncode == 0
    return json.loads(out)["hookSpecificOutput"] if out else None


@pytest.fixture
def site(tmp_path):
    with serving(tmp_path / "ledger") as running:
        yield running


@pytest.fixture
def nobody():
    """An address of ours on which nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def review(site, decision, **fields):
    eventually(lambda: site.http.get("/v1/status?run=s").json().get("requests"))
    site.post(
        [event("review.decided", "s", action="call-1", decision=decision, reviewer="x", **fields)]
    )


def test_a_session_is_recorded_and_no_objection_is_no_output(site, tmp_path):
    host = Host(site.url, tmp_path, "claude-code", "--tag", "team=a b")
    call = {"tool_name": "Bash", "tool_input": {"command": "ls"}}
    assert host.fire("UserPromptSubmit", prompt="List the files") is None
    host.fire("UserPromptSubmit", prompt="<task-notification>Done</task-notification> Read it.")
    assert answer(host.before(call["tool_input"])) is None
    host.fire("PostToolUse", **call, tool_use_id="call-1", tool_response="x" * 3_000_000)
    host.fire("PostToolUseFailure", **call, tool_use_id="call-2", error="Exit code 2\nno")
    assert host.fire("Stop", last_assistant_message="Done.") is None
    runs = site.local.sql("select agent, tool_calls, outcome from runs")
    assert runs == [{"agent": "claude-code", "tool_calls": 2, "outcome": "delivered"}]
    assert site.local.sql("select tags from runs") == [{"tags": ["team=a b"]}]
    assert "1 failed" in site.local("explain", "s").out
    shown = site.local("audit", "show", "s", "--format", "json").json()
    assert (shown["task"], shown["requests"]) == ("List the files", [])
    assert site.local.sql("select 1 from contents where contains(content::text, '[cut: 3,000,002')")


@pytest.mark.parametrize(
    ("agent", "decision", "expected"),
    [
        ("claude-code", "approve", None),
        ("codex", "reject", ("deny", None)),
        ("codex", "edit", ("allow", {"command": "git status"})),
    ],
)
def test_an_irreversible_call_waits_for_its_reviewer(site, tmp_path, agent, decision, expected):
    waiting = Host(site.url, tmp_path, agent).before(PUSH)
    review(site, decision, **({"args": expected[1]} if decision == "edit" else {}))
    said = answer(waiting)
    assert (said and (said["permissionDecision"], said.get("updatedInput"))) == expected


def test_a_call_tried_again_later_meets_its_approval_once(site, tmp_path):
    host = Host(site.url, tmp_path, "codex", "--wait", "0")
    assert "waits for a person" in answer(host.before(PUSH))["permissionDecisionReason"]
    review(site, "approve")
    assert answer(host.before(PUSH, "call-2")) is None
    assert answer(host.before(PUSH, "call-3"))["permissionDecision"] == "deny"


def test_a_session_that_exits_with_a_request_open_ends_and_can_be_resumed(site, tmp_path):
    host = Host(site.url, tmp_path, "claude-code", "--wait", "0")
    assert answer(host.before(PUSH))["permissionDecision"] == "deny"
    host.fire("Stop")
    host.fire("SessionEnd")
    assert site.local.sql("select outcome, action from runs join inbox using (run)") == [
        {"outcome": "failed", "action": "call-1"}
    ]
    review(site, "approve")
    assert answer(host.before(PUSH, "call-2")) is None
    host.fire("Stop")
    assert site.local.sql("select outcome from runs") == [{"outcome": "delivered"}]


def test_the_notes_on_a_pause_and_a_resume_reach_the_agent_once(site, tmp_path):
    host, look = Host(site.url, tmp_path, "claude-code", "--wait", "0"), {"command": "ls"}
    host.fire("UserPromptSubmit", prompt="Go.")
    site.post([event("run.paused", "s", reviewer="x", note="Wrong branch.")])
    assert "Wrong branch." in answer(host.before(look))["permissionDecisionReason"]
    site.post([event("run.resumed", "s", reviewer="x", note="Use main.")])
    told = answer(host.before(look, "call-2"))
    assert told["additionalContext"] == "A reviewer's note on this run: Use main."
    assert answer(host.before(look, "call-3")) is None


def test_a_failure_that_the_agent_mended_is_a_caught_error_and_moves_no_band(site):
    failed = event("check.done", "s", suite="tests", passed=False, sent_back=True)
    site.post([event("run.started", "s"), failed, event("run.finished", "s", outcome="delivered")])
    assert site.local.sql("select caught_by, suite, escaped, peak_band from errors") == [
        {"caught_by": "check", "suite": "tests", "escaped": False, "peak_band": "low"}
    ]
    site.local("verify")
    site.local("replay")


def test_shadow_mode_blocks_nothing(site, nobody, tmp_path):
    for url in (site.url, nobody):
        assert answer(Host(url, tmp_path, "claude-code", "--shadow").before(PUSH)) is None
    would = "select body->>'$.data.would' as would from entries where type = 'gate.decided'"
    assert site.local.sql(would) == [{"would": "ask"}]


def test_a_live_hook_denies_whatever_goes_wrong(site, nobody, tmp_path):
    assert answer(Host(nobody, tmp_path).before({"command": "ls"}))["permissionDecision"] == "deny"
    host = Host(site.url, tmp_path)
    assert host.fire("PreToolUse")["permissionDecision"] == "deny"
    assert answer(host.before({"command": float("nan")}))["permissionDecision"] == "deny"
    uninstalled = host.command("PreToolUse").replace("hook.py", "gone.py")
    done = subprocess.run(uninstalled, shell=True, capture_output=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 2
    assert b"may not run" in done.stderr


def test_a_result_that_cannot_be_sent_is_sent_later(site, tmp_path):
    token = tmp_path / "token"
    token.write_text("not yet a token")
    real = site.token("laptop", "agent")
    host = Host(site.url, tmp_path, "codex", "--token-file", token)
    host.fire("PostToolUse", tool_name="Bash", tool_use_id="call-0", tool_response="ok")
    token.write_text(real + "\n")
    assert answer(host.before({"command": "ls"})) is None
    assert site.local.sql("select tool_calls from runs") == [{"tool_calls": 1}]


@pytest.mark.parametrize("way", ["local", "cli"])
def test_the_first_token_warns_that_it_shuts_out_hooks(site, tmp_path, way):
    host = Host(site.url, tmp_path)
    assert "token" not in host.warned
    assert "--token-file" in getattr(site, way)("token", "create", "a", "--role", "agent").err
    assert "--token-file" not in site.local("token", "create", "b", "--role", "agent").err
    for said in (
        answer(host.before(PUSH))["permissionDecisionReason"],
        Host(site.url, tmp_path).warned,
    ):
        assert "needs a token" in said
        assert "--token-file" in said
        assert "Error" not in said


@pytest.mark.parametrize(
    ("rights", "text", "expected"),
    [
        (["agent"], "{}x", "wrong or revoked"),
        (["agent"], "{}\nKeep it: only its hash is stored.", "one token"),
        (["agent"], "", "one token"),
        (["agent", "other"], "{}", "fleet default"),
        (["reviewer"], "{}", "reviewer"),
    ],
)
def test_a_token_that_will_not_do_is_explained(site, tmp_path, rights, text, expected):
    token, secret = tmp_path / "token", site.token("laptop", *rights)
    token.write_text(text.format(secret))
    host = Host(site.url, tmp_path, "codex", "--token-file", token)
    denied = answer(host.before({"command": "ls"}))
    assert denied["permissionDecision"] == "deny"
    for said in (host.warned, denied["permissionDecisionReason"]):
        assert expected in said
        assert "tallystick token create NAME --role agent" in said
        assert not [word for word in ("Error", "{", secret) if word in said]


def test_installing_is_quiet_about_a_good_token_and_needs_no_server(site, nobody, tmp_path):
    token = tmp_path / "token"
    token.write_text(site.token("laptop", "agent", "default"))
    assert "token" not in Host(site.url, tmp_path, "codex", "--token-file", token).warned
    assert "could not be checked" in Host(nobody, tmp_path, "codex", "--token-file", token).warned


@pytest.mark.parametrize("hook_first", [True, False])
def test_a_call_seen_by_the_hook_and_in_the_log_counts_once(site, tmp_path, hook_first):
    log = shared("formats/claude-code/4c2ddfdc-b619-4525-8d03-1950fb1b0257.jsonl")
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    blocks = [b for line in lines for b in line.get("message", {}).get("content", ())]
    calls = [b for b in blocks if isinstance(b, dict) and b["type"] == "tool_use"]
    host = Host(site.url, tmp_path)
    if not hook_first:
        site.local("import", log)
    for call in calls[:3]:
        fields = {"tool_name": call["name"], "tool_input": call["input"], "tool_use_id": call["id"]}
        host.fire("PostToolUse", session_id=log.stem, **fields)
    site.local("import", log)
    assert site.local.sql("select run, tool_calls from runs") == [
        {"run": log.stem, "tool_calls": 6}
    ]


def test_installing_keeps_the_users_other_settings(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / ".claude" / "settings.local.json"
    theirs = {"matcher": "Bash", "hooks": [{"type": "command", "command": "their-hook"}]}
    settings = {"model": "café", "hooks": {"PreToolUse": [theirs]}}
    path.parent.mkdir()
    path.write_text(json.dumps(settings), encoding="utf-8-sig")
    cli("hook", "install", "claude-code", "--shadow")
    assert "tallystick serve" in cli("hook", "install", "claude-code", "--fleet", "a b; c").err
    [kept, ours] = json.loads(path.read_text())["hooks"]["PreToolUse"]
    assert kept == theirs
    assert "'fleet=a b; c' mode=live" in ours["hooks"][0]["command"]
    cli("hook", "uninstall", "claude-code")
    assert json.loads(path.read_text()) == settings

    Cli("http://127.0.0.1:port")("hook", "install", "claude-code", code=2)
    cli("hook", "install", "claude-code", "--fleet", "", code=2)
    assert json.loads(path.read_text()) == settings

    path.write_text('{"hooks": ')
    assert "left as it is" in cli("hook", "install", "claude-code", code=1).err
    assert path.read_text() == '{"hooks": '


@pytest.mark.parametrize("disabled", [True, False])
def test_installing_warns_if_the_settings_turn_all_hooks_off(cli, tmp_path, disabled):
    path = tmp_path / "settings.json"
    path.write_text(json.dumps({"disableAllHooks": disabled}))
    warned = cli("hook", "install", "claude-code", "--settings", path).err
    assert ("disableAllHooks" in warned) is disabled
    assert json.loads(path.read_text())["disableAllHooks"] is disabled


def test_a_hook_in_two_settings_files_asks_once(site, tmp_path):
    hosts = [Host(site.url, tmp_path / name) for name in ("user", "project")]
    for process in [host.before({"command": "ls"}) for host in hosts]:
        assert answer(process) is None
    assert len(site.sql("select 1 from entries where type = 'action.proposed'")) == 1


@pytest.mark.parametrize("agent", ["claude-code", "codex"])
def test_a_call_tried_again_meets_its_approval_only_in_its_own_folder(site, tmp_path, agent):
    host = Host(site.url, tmp_path, agent, "--wait", "0")

    def remove(call, cwd):
        fields = {"tool_name": "Bash", "tool_input": {"command": "rm -r build"}}
        return host.fire("PreToolUse", tool_use_id=call, cwd=cwd, **fields)

    assert remove("call-1", "/w/scratch")["permissionDecision"] == "deny"
    review(site, "approve")
    assert remove("call-2", "/w/keep")["permissionDecision"] == "deny"
    assert remove("call-3", "/w/scratch") is None


def test_the_tree_is_the_sessions_and_the_hooks_settings_are_guarded(site, tmp_path):
    host = Host(site.url, tmp_path, "codex", "--wait", "0")
    host.fire("UserPromptSubmit", prompt="Go.", cwd="/w")

    def allowed(path, cwd):
        fields = {"tool_name": "Bash", "tool_input": {"command": f"touch {path}"}}
        return host.fire("PreToolUse", tool_use_id=str(path), cwd=cwd, **fields) is None

    assert not allowed("a", "/srv/other")
    assert allowed("../b", "/w/src")
    assert not allowed(host.settings, "/w")
