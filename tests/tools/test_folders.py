"""`cwd` and `root`, from events to the reviewer. Commands are proposed, and never run."""

import json
import shutil
from pathlib import Path

import pytest

import tallystick
from tests.support import event

REMOVE = {"action": "a", "tool": "Bash", "args": {"command": "rm -r build"}}


def answers(decisions):
    return [d["decision"] for d in decisions if d["type"] == "gate.decided"]


def write(path, run="r", **fields):
    args = {"file_path": str(path), "content": "a"}
    return event("action.proposed", run, action=str(path), tool="Write", args=args, **fields)


def test_an_approval_holds_only_in_its_folder(cli):
    asked = event("action.proposed", "r", cwd="/w/scratch", **REMOVE)
    cli.append([event("run.started", "r", root="/w"), asked])
    [item] = json.loads(cli("inbox", "--format", "json").out)
    assert (item["cwd"], item["root"]) == ("/w/scratch", "/w")
    assert "/w/scratch" in cli("inbox").out
    assert "in /w/scratch" in cli("explain", "r").out
    cli("approve", "r", "a")
    tries = [
        event("action.proposed", "r", cwd=c, **REMOVE) for c in ("/w/keep", None, "/w/scratch/")
    ]
    assert answers(cli.append(tries)) == ["deny", "deny", "allow"]


def test_the_first_call_gives_the_tree_and_an_agent_cannot_move_it(cli):
    events = [write("/w/a", cwd="/w"), event("run.started", "r", root="/srv")]
    events += [write("b", cwd="/srv"), write("/w/c", cwd="/srv")]
    assert answers(cli.append(events)) == ["allow", "ask", "allow"]


def test_the_ledger_and_named_guards_are_guarded_inside_the_tree(cli, tmp_path):
    start = event("run.started", "r", root=str(tmp_path), guards=["night.toml"])
    paths = [tmp_path / "a", tmp_path / "books" / "keys.json", "night.toml"]
    decisions = cli.append([start, *map(write, paths)], "--ledger", tmp_path / "books")
    assert answers(decisions) == ["allow", "ask", "ask"]


def test_path_patterns_start_at_the_top_of_the_tree(cli, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text('[tiers]\nenabled = true\nstart = 1\ntask_paths = ["/src/"]')
    calls = {"r1": ("a.py", "/w/src"), "r2": ("/w/src/a.py", "/w"), "r3": ("/w/b/src/a.py", "/w")}
    events = [event("run.started", run, root="/w") for run in calls]
    events += [write(path, run, cwd=cwd) for run, (path, cwd) in calls.items()]
    assert answers(cli.append(events, "--policy", policy)) == ["allow", "allow", "deny"]


def test_the_sdk_asks_again_in_another_folder(cli, tmp_path, monkeypatch):
    where = tmp_path / "books"
    with tallystick.Ledger(where) as ledger:
        run = ledger.run("r", wait=0)
        remove = run.tool(lambda name: name, tool="remove")
        with pytest.raises(tallystick.PendingError) as waiting:
            remove("build")
        cli("approve", "r", waiting.value.action, "--ledger", where)
        with monkeypatch.context() as elsewhere:
            elsewhere.chdir(where)
            with pytest.raises(tallystick.PendingError):
                remove("build")
        assert remove("build") == "build"


def test_an_approval_from_before_folders_were_recorded_still_holds(cli, tmp_path):
    kept = Path(__file__).parents[1] / "product" / "ledgers" / "format-1" / "ledger"
    shutil.copytree(kept, tmp_path / "kept")
    call = {"fleet": "kept", "action": "open", "tool": "refund", "cwd": "/w"}
    tries = [
        event("action.proposed", "approved", id=f"try-{usd}", args={"usd": usd}, **call)
        for usd in (1, 2**60)
    ]
    assert answers(cli.append(tries, "--ledger", tmp_path / "kept")) == ["deny", "allow"]
