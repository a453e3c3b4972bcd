"""Reviewers correct themselves with new events, and every count follows."""

import shlex

import pytest

from tallystick.ledger.runs import summarise
from tests.governor.fleet import Fleet, of
from tests.support import event, ndjson

ANN = ("--reviewer", "ann")


def deliver(cli, *runs):
    policy = {"id": "p", "type": "policy.set", "policy": {"audit": {"rate": 1}}}
    cli.append([policy, *(event("run.finished", run, outcome="delivered") for run in runs)])


def correct(cli, name):
    """Runs the command that `inbox --answered` offers for the latest answer of ann's."""
    answers = cli("inbox", "--answered", *ANN, "--format", "json").json()
    command = next(answer["correct"] for answer in answers if answer["name"] == name)
    assert command in cli("inbox", "--answered", *ANN).out
    cli(*shlex.split(command)[1:])


def test_a_blind_audit_that_misses_a_reported_error_counts_the_same_in_either_order(cli):
    deliver(cli, "early", "late")
    report = ("wrong", "--basis", "report", "--reviewer", "user")
    cli("audit", "record", "early", "right", *ANN)
    for run in ("early", "late"):
        cli("audit", "record", run, *report)
    said = cli("audit", "record", "late", "right", *ANN)
    assert (said.out.strip(), said.err) == ("late is recorded as right.", "")
    standing = "SELECT DISTINCT wrong, basis, reviewer, pending FROM audits"
    reported = [{"wrong": True, "basis": "report", "reviewer": "user", "pending": False}]
    assert cli.sql(standing) == reported
    assert "report" not in cli("inbox", "--answered", *ANN).out.replace(str(cli.ledger), "")

    # Nor does the auditor overturn it by changing her mind twice.
    correct(cli, "late")
    correct(cli, "late")
    assert cli.sql(standing) == reported
    table = ("verdicts", "-", "--run-column", "run", "--wrong-column", "wrong", *ANN)
    assert "New verdicts: 0" in cli(*table, stdin="run,wrong\nlate,no\n").out
    cli(*table, "--replace", stdin="run,wrong\nlate,no\n")
    assert cli.sql("SELECT run FROM runs WHERE wrong") == [{"run": "early"}]
    cli("replay")


@pytest.mark.parametrize("reported_wrong", [False, True])
def test_no_report_refuses_a_blind_audit_and_the_error_stands(reported_wrong):
    fleet = Fleet()
    fleet.send("run.finished", outcome="delivered")
    fleet.send("verdict.given", wrong=reported_wrong, basis="report", by="user")
    assert not of("event.refused", fleet.send("verdict.given", wrong=not reported_wrong, by="ann"))
    assert summarise("r", fleet.log).wrong


def test_the_counts_follow_a_corrected_verdict_on_a_run_or_a_canary(cli):
    deliver(cli, "a", "b")
    cli("audit", "record", "a", "wrong", "--reviewer", "bob")
    cli("audit", "plant", "--count", 1)
    for item in cli("audit", *ANN, "--format", "json").json():
        cli("audit", "record", item["name"], "right", *ANN, "--minutes", 2)
        correct(cli, item["name"])
    [counts] = cli.sql("SELECT found, audited, canaries_judged, canaries_caught FROM silent_errors")
    assert counts == {"found": 2, "audited": 2, "canaries_judged": 1, "canaries_caught": 1}
    assert cli.sql(
        "SELECT audits, canaries, catch_rate, minutes FROM reviewers WHERE reviewer = 'ann'"
    ) == [{"audits": 2, "canaries": 1, "catch_rate": 1, "minutes": 4}]


@pytest.mark.parametrize("wrong", [False, True])
def test_the_governor_counts_a_corrected_verdict_as_if_it_had_come_first(wrong):
    def counts(*verdicts):
        fleet = Fleet(audit={"rate": 1}, tiers={"enabled": True, "start": 1})
        trust = fleet.memory.state.trust
        trust.clean, trust.clean_steps, trust.clean_warned = 500, 500.0, 0.2
        fleet.send("run.finished", outcome="delivered")
        earlier = {}
        for verdict in verdicts:
            seq = fleet.memory.state.size
            fleet.send("verdict.given", wrong=verdict, by="ann", **earlier)
            earlier = {"replaces": seq}
        record = fleet.memory.state.agent("unknown").record
        assert (record.audits, record.errors, trust.errors) == (1, wrong, wrong)
        return trust.clean, trust.doubt, trust.clean_steps, trust.clean_warned

    assert counts(not wrong, wrong) == pytest.approx(counts(wrong), rel=1e-3)


def test_an_approval_taken_back_is_no_approval(cli):
    cli.append([event("action.proposed", action="a", tool="refund")])
    cli("approve", "r", "a", *ANN)
    correct(cli, "r")
    assert cli.sql("SELECT requests, approval_rate FROM reviewers") == [
        {"requests": 1, "approval_rate": 0}
    ]
    [answer] = cli("inbox", "--answered", *ANN, "--format", "json").json()
    assert (answer["status"], answer["correct"]) == ("taken back", None)


def test_a_verdict_is_on_the_result_that_was_read():
    fleet = Fleet()
    fleet.send("run.finished", outcome="delivered")
    seen = fleet.memory.state.size - 1
    fleet.work(1)
    fleet.send("run.finished", outcome="delivered")
    [refusal] = fleet.send("verdict.given", wrong=False, seen=seen)
    assert "finished anew" in refusal["error"]


def test_an_edit_that_the_agent_could_not_run_is_refused(cli):
    def edit(action, args, code):
        review = event("review.decided", action=action, decision="edit", args=args, reviewer="x")
        return cli("append", stdin=ndjson([review]), code=code).err

    calls = {"object": {"amount": 900}, "text": "git push"}
    cli.append([event("action.proposed", action=a, tool="t", args=v) for a, v in calls.items()])
    for args in (20, "20", [20], True):
        assert "must be an object" in edit("object", args, 1)
    assert "secret" in edit("object", {"password": "hunter2-hunter2"}, 1)
    assert "must be text" in edit("text", {}, 1)
    assert "must be an object" in cli("approve", "r", "object", "--args", "20", code=1).err
    edit("object", {"amount": 20}, 0)
    edit("text", "git status", 0)
