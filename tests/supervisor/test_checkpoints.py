import os
import signal
from pathlib import Path

import pytest

from tests.supervisor.site import WAIT, python, sh
from tests.support import Cli, eventually


def test_the_users_branch_index_and_stash_are_untouched(site):
    site.commit({"kept": "1", "stashed": "1", "gone": "1", ".gitignore": "*.tmp\n"})
    site.write({"stashed": "2"})
    site.git("stash")
    site.write({"kept": "staged"})
    site.git("add", "kept")
    site.write({"kept": "unstaged", "untracked": "x"})
    hook = site.tree / ".git/hooks/reference-transaction"
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)

    def state():
        refs = site.git("for-each-ref", "refs/heads", "refs/stash", "refs/tags")
        return refs, site.git("reflog", "--all"), (site.tree / ".git/index").read_bytes()

    before = state()
    site.run(sh("echo new > made; echo x > a.tmp; rm gone"), suites={"tests": {"command": "true"}})

    assert state() == before
    assert site.files_at("c0") == {".gitignore", "kept", "stashed", "gone", "untracked"}
    assert site.files_at("delivered") == {".gitignore", "kept", "stashed", "untracked", "made"}
    assert site.git("show", "refs/tallystick/r/c0:kept") == "unstaged"
    refs = site.git("for-each-ref", "--format=%(objectname)", "refs/tallystick").split()
    assert {taken["ref"] for taken in site.entries("checkpoint.taken")} == set(refs)
    assert site.leftovers() == 0


def test_no_commit_no_policy_a_subfolder_and_the_ledger_in_the_tree(site, monkeypatch):
    site.write({"sub/a": "1"})
    monkeypatch.chdir(site.tree / "sub")
    cli = Cli(".tallystick")
    site.write({"sub/.tallystick/notes": "tracked"})
    site.git("add", "sub/.tallystick/notes")
    cli("run", "--", "true")
    (site.tree / "sub/.tallystick/.gitignore").unlink(missing_ok=True)

    cli("run", "--name", "r", "--", *sh("pwd > here"))

    assert site.files_at("delivered") == {"sub/a", "sub/here"}
    assert site.read("sub/here") == str(site.tree / "sub")
    assert cli.sql("SELECT outcome FROM runs") == [{"outcome": "delivered"}] * 2


def test_odd_names_and_kinds_of_file(site):
    site.commit({"was_file": "1", "was_folder/a": "1", "hidden": "1"})
    site.git("update-index", "--assume-unchanged", "hidden")
    script = r"""
for name in ["a b", "line\nbreak", "-rf", "*", ":(top)x", "tab\t", os.fsdecode(b"caf\xe9")]:
    open(name, "w").write("x\n")
os.system("rm -r was_file was_folder; mkdir was_file; echo > was_file/a; echo > was_folder")
os.system("echo 2 > hidden; ln -s nowhere link; mkfifo pipe; git init -q inner; echo > inner/a")
os.system("head -c 2000000 /dev/zero > huge; head -c 900000 /dev/zero > large")
"""
    result = site.run(python(script), supervisor={"max_file_megabytes": 1})

    named = {"a b", "line\nbreak", "-rf", "*", ":(top)x", "tab\t", "caf\ufffd"}
    others = {"was_file/a", "was_folder", "hidden", "link", "large"}
    assert site.files_at("delivered") == named | others
    assert site.git("show", "refs/tallystick/r/delivered:hidden") == "2"
    assert "huge is left out" in result.err
    reported = {path for done in site.entries("action.done") for path in done.get("paths", ())}
    assert {"hidden", "large", "caf\\udce9", "was_folder/a"} <= reported


def test_a_merge_conflict_and_ignored_results(site):
    site.commit({"a": "1", ".gitignore": "results\nbuild\n"})
    site.git("checkout", "-qb", "other")
    site.commit({"a": "2"})
    site.git("checkout", "-q", "main")
    site.commit({"a": "3"})
    assert os.system("git -c user.name=T -c user.email=t@t merge other >/dev/null") != 0

    script = "mkdir results build; echo 1 > results/x; echo 1 > build/x"
    site.run(sh(script), supervisor={"include": ["results"]})

    assert site.files_at("delivered") == {"a", ".gitignore", "results/x"}
    assert "<<<<" in site.git("show", "refs/tallystick/r/delivered:a")
    assert site.git("status", "--short") == "UU a"


def test_changes_are_recorded_and_saved_while_the_job_runs(site):
    run = site.start(sh(f"printf '1\\n2\\n' > a; {WAIT}"), supervisor={"checkpoint_steps": 1})
    eventually(lambda: len(site.entries("checkpoint.taken")) > 1)
    assert site.files_at("c1") == {"a"}
    site.release()

    assert run.result().outcome == "delivered"
    changes = [done for done in site.entries("action.done") if done["tool"] == "files.changed"]
    assert {path for done in changes for path in done["paths"]} == {"a"}
    assert sum(done["lines"] for done in changes) == 2
    assert {done["role"] for done in changes} == {"supervisor"}


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([], "give a command"),
        (["--", "no-such-program"], "no such program"),
        (["--git-tag", "v1", "--", "true"], "has no tag v1"),
        (["--fleet", "a\nb", "--", "true"], "printable"),
        (["--ledger", ".", "--", "true"], "a folder of its own"),
    ],
)
def test_wrong_usage_records_nothing(site, words, complaint):
    assert complaint in site.cli("run", *words, code=2).err
    assert site.ledger.reader().heads() == []
    assert site.git("for-each-ref") == ""


def test_a_file_that_cannot_be_run_is_told_from_a_missing_one(site):
    Path("agent.sh").write_text("#!/bin/sh\n")
    assert "`chmod +x ./agent.sh`" in site.cli("run", "--", "./agent.sh", code=2).err
    Path("agent.sh").chmod(0o755)
    assert "write ./agent.sh" in site.cli("run", "--", "agent.sh", code=2).err
    assert "is a folder" in site.cli("run", "--", "./", code=2).err


def test_a_fleet_that_may_be_misspelt_is_said_to_be_new(site):
    assert "is new" not in site.cli("run", "--fleet", "night", "--", "true").err
    said = site.cli("run", "--fleet", "nihgt", "--", "true").err
    assert "'nihgt' is new to this ledger, which has 'night'; it starts on the default" in said


def test_outside_a_repository(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    assert "git working tree" in cli("run", "--", "true", code=2).err
    assert not cli.ledger.exists()


def test_a_name_is_used_once(site):
    site.run(["true"])
    assert "already a run named r" in site.run(["true"], code=2).err


def test_an_untracked_file_that_outgrows_the_limit_leaves_the_checkpoints(site):
    site.commit({"tracked": "small"})
    site.write({"log": "small"})
    script = "head -c 2000000 /dev/zero | tee tracked > log"
    result = site.run(sh(script), supervisor={"max_file_megabytes": 1})
    assert site.files_at("delivered") == {"tracked"} and "log is left out" in result.err
    assert site.git("cat-file", "-s", "refs/tallystick/r/delivered:tracked") == "2000000"
    assert (site.tree / "log").stat().st_size == 2000000


def test_a_ledger_that_the_job_removes_is_put_back_whole(site):
    site.commit({"a": "0"})
    site.cli = Cli(".tallystick")
    step = """echo '{"type": "action.done", "tool": "step"}' >> "$TALLYSTICK_EVENTS" """
    back = "until test -e .tallystick/log.db; do sleep 0.01; done"
    removals = ["git clean -ffdxq", "rm -rf .tallystick/", "git stash -q --all"]
    result = site.run(sh("\n".join(f"{step}; {removal}; {back}" for removal in removals)))
    assert "put back whole" in result.err
    assert site.cli.sql("select count(*) as n from actions where tool = 'step'") == [{"n": 3}]
    site.cli("verify")
    assert "keys.json" not in site.git("rev-list", "--objects", "--all")
    assert not list(site.tree.glob(".git/tallystick/ledgers/*"))


def test_a_run_that_is_picked_up_delivers_what_its_command_left(site):
    site.commit({"a": "0"})
    command, gate = sh("echo 1 > a"), {"mode": "all"}
    first = site.start(command, gate=gate)
    first.says("delivery is waiting")
    first.options.interruption.signal = signal.SIGTERM
    assert first.result().outcome == "interrupted"
    site.git("checkout", "a")
    [request] = site.entries("approval.requested")
    site.review("review.decided", action=request["action"], decision="approve")

    result = site.run(command, gate=gate)

    assert site.git("show", "refs/tallystick/r/delivered:a") == "1"
    assert "changed since the command ended" in result.err and site.read("a") == "0"
