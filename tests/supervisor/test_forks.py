import json

import pytest

from tallystick.streams.client.connection import Sender
from tests.supervisor.site import PID, WAIT, alive, python, sh
from tests.support import event, eventually

GOLDEN = {"golden": {"command": "grep -q good value"}}
FAILS = "send('check.done', suite='contract', passed=False)\n"
"""The job's own word is enough to send it to the high band."""


def spoils(otherwise):
    return sh(
        f'if [ -z "$TALLYSTICK_FORK" ]; then echo bad > value; echo 1 > mine; else {otherwise}; fi'
    )


def test_adopting_loses_nothing_and_spares_the_ledger_and_the_index(site):
    site.commit({"value": "good", ".gitignore": "notes\n"})
    site.write({"notes": "the user's, ignored"})
    index = (site.tree / ".git/index").read_bytes()
    site.cli.ledger = site.tree / "var/ledger"
    fork = f"rm .gitignore; echo $TALLYSTICK_FORK > {site.tree}/notes; echo 1 > var"

    site.run(spoils(fork), suites=GOLDEN)

    assert (site.read("value"), site.read("notes")) == ("good", "rollback")
    assert not (site.tree / "mine").exists()
    kept = site.git("log", "--glob=refs/tallystick/r", "-p")
    assert all(f"+{text}\n" in kept for text in ("bad", "the user's, ignored", "retry"))
    assert (site.tree / ".git/index").read_bytes() == index
    assert site.cli.sql("SELECT run FROM runs WHERE delivered") == [{"run": "r"}]
    found = site.cli("bisect", "r", "--suite", "golden", "--format", "json").json()
    assert site.git("show", f"{found['commit']}:value") == "bad", "though the run ended well"
    assert site.leftovers() == 0


def test_a_false_alarm_resumes_the_same_process(site):
    site.commit({"value": "good"})
    script = f"""
if "TALLYSTICK_FORK" not in os.environ:
    os.system('{PID}')
    {FAILS}
print(os.environ.get("LOG_LEVEL"))
"""
    tables = {
        "compute": {"forks": ["replay"]},
        "supervisor": {"replay_env": {"LOG_LEVEL": "debug"}},
    }
    site.run(python(script), suites=GOLDEN, **tables)
    assert [resolved["outcome"] for resolved in site.entries("forks.resolved")] == ["resume"]
    assert len(site.pids()) == 1
    assert site.read(".git/tallystick/logs/r.fork-1.log") == "debug"
    assert site.directives("throttle")[0]["speed"] == 0.5


def test_a_fork_at_its_time_limit_is_adopted_and_the_work_goes_on(site):
    site.commit({"value": "good"})
    script = """
case "$TALLYSTICK_FORK$TALLYSTICK_ATTEMPT" in
    1) echo bad > value;; 2) echo 1 > rest;; *) exec sleep 600;;
esac"""
    site.run(sh(script), suites=GOLDEN, compute={"fork_minutes": 0.01})
    assert site.files_at("delivered") == {"value", "rest"} and site.read("value") == "good"
    assert {item["purpose"] for item in site.entries("usage.recorded", "r/fork-1")} >= {"fork"}


def test_a_fork_that_overspends_is_halted_and_fails(site):
    site.commit({"value": "good"})
    spend = """echo '{"type": "usage.recorded", "usd": 9}' >> "$TALLYSTICK_EVENTS" """
    tables = {"compute": {"forks": ["retry"]}}
    result = site.run(spoils(f"{PID}; {spend}; exec sleep 600"), code=1, suites=GOLDEN, **tables)
    assert "waiting for a person" in result.err and not alive(*site.pids())
    assert site.entries("forks.resolved")[0]["outcome"] == "escalate"


def test_forks_that_change_the_contract_differently_wait_for_a_person_to_choose(site):
    site.commit({"value": "good", "api/v": "0"})
    fork = "echo $TALLYSTICK_FORK > api/v"
    run = site.start(spoils(fork), suites=GOLDEN)
    run.says("waiting for a person")
    [resolved] = site.entries("forks.resolved")
    assert (resolved["passed"], resolved["agreed"]) == (2, False)
    [waiting] = site.cli.sql("SELECT reason FROM inbox")
    assert "disagree" in waiting["reason"] and not site.entries("run.finished")

    assert not site.cli("resume", "r", "--adopt", "r/fork-2").err

    assert run.result().outcome == "delivered" and site.read("api/v") == "retry"


@pytest.mark.parametrize(
    ("checks", "passed", "doubt"),
    [
        ([("unit", False), ("golden", False), ("unit", True)], False, "failed its checks (golden)"),
        ([], False, "failed its checks"),
        ([("unit", True)], None, "has not finished its checks"),
    ],
)
def test_resume_says_what_is_wrong_with_the_fork_that_it_adopts(cli, ledger, checks, passed, doubt):
    fork = "r/fork-1"
    sent = [event("run.started", "r"), event("run.forked", fork, parent="r", checkpoint="c0")]
    sent += [event("check.done", fork, suite=suite, passed=ok) for suite, ok in checks]
    sent += [event("fork.finished", fork, passed=passed)] if passed is not None else []
    ledger.submit(sent, Sender("test", "supervisor"))
    cli("pause", "r")
    refused = cli("resume", "r", "--adopt", "r/fork-9", code=1).err
    assert "not one of its forks" in refused and "goes on" not in refused

    said = cli("resume", "r", "--adopt", fork)

    assert said.out == f"run r: resumed from {fork}\n"
    assert said.err == f"{fork} {doubt}. The run goes on from that state, in place of its own.\n"


def test_halting_ends_the_forks_and_keeps_their_work(site):
    site.commit({"value": "good"})
    run = site.start(spoils(f"echo 1 > begun; {PID}; exec sleep 600"), suites=GOLDEN)
    pids = site.pids(2)
    site.review("run.halted")
    assert run.result().outcome == "halted" and not any(map(alive, pids))
    assert "begun" in site.files_at("fork-2/c1")
    assert site.leftovers() == 0


def test_a_supervisor_killed_during_the_forks_takes_them_up(site):
    site.commit({"value": "good"})
    words = site.words(spoils(f"echo 1 >> tries; {PID}; {WAIT}"), suites=GOLDEN)
    first = site.cli.spawn(*words)
    pids = site.pids(2)
    first.kill()
    first.wait()
    eventually(lambda: not any(map(alive, pids)))
    site.release()

    site.cli(*words)
    assert (site.read("value"), site.read("tries")) == ("good", "1\n1")
    assert site.leftovers() == 0


def test_with_no_suite_the_command_is_not_run_again_and_a_person_is_asked(site):
    run = site.start(python(f"os.system('{PID}')\n{FAILS}"))
    run.says("waiting for a person")
    assert site.entries("run.escalated") and not site.entries("run.forked")
    site.review("run.resumed")
    assert run.result().outcome == "delivered" and len(site.pids()) == 1


def test_bisect_finds_a_fault_that_no_suite_saw(site):
    site.commit({"log": ""})
    script = """
for step in range(1, 17):
    open("log", "a").write("bug\\n" if step == 11 else "fine\\n")
    send("action.done", tool="edit_file", paths=["log"])
"""
    site.run(python(script), supervisor={"checkpoint_steps": 1, "poll_seconds": 60})

    result = site.cli("bisect", "r", "--check", "! grep bug log", "--format", "json")
    found = json.loads(result.out)
    assert (found["checkpoint"], found["step"], found["last_good"]) == ("c11", 11, "c10")
    assert found["paths"] == ["log"] and result.err.count("\n") <= 6

    assert "no bad checkpoint" in site.cli("bisect", "r", "--check", "true", code=1).err
    assert "older than it" in site.cli("bisect", "r", "--check", "false").out
    assert "no suites" in site.cli("bisect", "r", code=2).err
    assert "no run x" in site.cli("bisect", "x", "--check", "true", code=2).err
    assert site.leftovers() == 0


def test_forks_that_do_nothing_do_not_replace_the_work(site):
    site.commit({"value": "good"})
    result = site.run(spoils("true"), code=1, suites=GOLDEN)
    assert "without changing a file" in result.err and site.read("mine") == "1"
    assert site.entries("forks.resolved")[0]["outcome"] == "escalate"
