import json

import pytest

from tests.support import event, shared

DIFF = "diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-old\n+new\n"


def did(tool, args, output="", **fields):
    return {"type": "action.done", "tool": tool, "args": args, "output": output, **fields}


def said(speaker, text):
    return {"type": "message.sent", "speaker": speaker, "text": text}


def handed_in(evidence):
    proposal = {"action": "d", "tool": "tallystick.deliver", "evidence": evidence}
    return {"type": "action.proposed", **proposal}


@pytest.fixture
def audit(cli):
    def record(*steps, **start):
        events = [event(step.pop("type"), "r", **step) for step in steps]
        finish = event("run.finished", "r", outcome="delivered")
        cli.append([event("run.started", "r", **start), *events, finish])
        return lambda *words, **more: cli("audit", "show", "r", *words, **more)

    return record


def test_a_submitted_diff_comes_before_the_steps_and_the_harness_rules_are_folded(cli, tmp_path):
    rules = "<instructions>\n# Task Instructions\nIssue ONE command.\n</instructions>"
    submit = "Fixed it.\n```bash\necho COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT && git diff\n```"
    turns = [f"Mend a.py\n{rules}", "Look.\n```bash\ncat a.py\n```", "line\n" * 500, submit, DIFF]
    messages = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(turns)]
    log = {"messages": messages, "info": {"exit_status": "Submitted", "model_stats": {}}}
    (tmp_path / "a.traj.json").write_text(json.dumps(log))
    cli("import", tmp_path / "a.traj.json")
    [run] = cli.sql("select run from runs")
    out = cli("audit", "show", run["run"]).out
    places = [out.index(text) for text in ("Mend a.py", "Fixed it.", "+new", "1. bash: cat a.py")]
    assert places == sorted(places)
    assert "ONE command" not in out.partition("Steps")[0]
    assert out.count("\n") < 60
    assert cli("audit", "show", run["run"], "--step", 1).out.count("| line") == 500
    assert "ONE command" in cli("audit", "show", run["run"], "--whole").out.partition("Steps")[0]
    assert "no step 9" in cli("audit", "show", run["run"], "--step", 9, code=1).err


def test_an_editors_calls_add_up_to_one_diff(audit):
    patch = "*** Begin Patch\n*** Update File: c.py\n@@\n-c\n+C\n*** Delete File: d\n*** End Patch"
    show = audit(
        said("user", "Add a greeting."),
        did("Write", {"file_path": "a.py", "content": "hello\nwrld\n"}),
        did("Edit", {"file_path": "a.py", "old_string": "wrld", "new_string": "world"}),
        did("Edit", {"file_path": "b.py", "old_string": "x\ny", "new_string": "x\nz"}),
        did("Edit", {"file_path": "b.py", "old_string": "q", "new_string": "refused"}, ok=False),
        did("apply_patch", {"input": patch}),
        did("Bash", {"command": "sed -i s/1/2/ e.py"}),
    )
    material = show("--format", "json").json()
    assert material["diff"]["text"] == (
        "diff --git a/a.py b/a.py\n--- /dev/null\n+++ b/a.py\n@@ -0,0 +1,2 @@\n+hello\n+world\n"
        "diff --git a/b.py b/b.py\n--- a/b.py\n+++ b/b.py\n@@\n x\n-y\n+z\n"
        "diff --git a/c.py b/c.py\n--- a/c.py\n+++ b/c.py\n@@\n-c\n+C\n"
        "diff --git a/d b/d\n--- a/d\n+++ /dev/null\n"
    )
    assert (material["task"], material["effects"]) == ("Add a greeting.", [6])


def test_a_conversation_shows_what_was_asked_and_the_side_effects_that_took_place(audit):
    show = audit(
        said("user", "Order 7, please."),
        did("get_order", {"id": 7}, "open"),
        did("refund_order", {"id": 7, "usd": 900}, "Error: more than was paid"),
        did("exchange_order", {"id": 7, "usd": 90}, "done"),
        said("agent", "You get $90 back."),
        {"type": "check.done", "suite": "books", "passed": False, "output": "off by 5"},
        {"type": "check.done", "suite": "books", "passed": True, "output": "balanced"},
        task="I want a refund.",
    )
    material = show("--format", "json").json()
    assert (material["requests"], material["effects"]) == (["Order 7, please."], [3])
    before_the_steps = show().out.partition("Steps")[0]
    assert "You get $90 back." in before_the_steps
    assert ("balanced" in before_the_steps, "off by 5" in before_the_steps) == (True, False)


def test_a_long_file_in_a_diff_hides_no_other_and_can_be_seen_whole(audit):
    long = DIFF.replace("a.py", "lock") + "".join(f"+row {n}\n" for n in range(3000))
    show = audit(handed_in(long + DIFF))
    assert ("+++ b/a.py" in show().out, "+row 1500\n" in show().out) == (True, False)
    assert "+row 1500\n" in show("--whole").out


def test_an_answer_that_the_sdk_delivered_is_shown(audit):
    assert 'What it delivered\n    {"total": 42}' in audit(handed_in({"total": 42}))().out


def test_a_real_swe_agent_run_shows_its_patch(cli):
    cli("import", shared("formats/swe-agent"))
    [run, *_] = cli.sql("select run from runs where outcome = 'delivered' order by run")
    diff = cli("audit", "show", run["run"], "--format", "json").json()["diff"]
    assert (diff["source"], diff["text"][:11]) == ("submitted", "diff --git ")


def test_a_shell_call_is_its_command_however_it_is_wrapped_and_an_editors_verb_is_none(audit):
    show = audit(
        did("shell", {"command": ["bash", "-lc", "ls a"], "workdir": "src"}),
        did("exec_command", {"cmd": "ls b"}),
        did("str_replace_editor", {"command": "view", "file_path": "c.py"}),
    )
    steps = show("--format", "json").json()["steps"]
    assert [step.get("command") for step in steps] == ["ls a", "ls b", None]
    assert show("--step", 1).out.splitlines()[1:] == ["    ls a", '    workdir: "src"']
    assert '"command": "view"' in show("--step", 3).out
