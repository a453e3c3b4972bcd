"""Two people answer the same thing. The second is refused, unless they mean to change it."""

import re

import pytest

from tests.governor.fleet import Fleet, of
from tests.support import event, ndjson

ANN, BOB = ("--reviewer", "ann"), ("--reviewer", "bob")


def refused(cli, *words, **options):
    """The message, once it is known that nothing was recorded."""
    size = cli.sql("select count(*) as n from entries")
    message = cli(*words, code=1, **options).err
    assert cli.sql("select count(*) as n from entries") == size
    return message


def entry_named(message):
    return re.search(r"--replaces (\d+)", message)[1]


def test_a_rejection_after_an_approval_must_name_it(cli):
    proposal = {"action": "a", "tool": "refund"}
    cli.append([event("action.proposed", **proposal)])
    cli("approve", "r", "a", *ANN)
    message = refused(cli, "reject", "r", "a", "--minutes", 5, *BOB)
    assert "already approved by ann" in message
    edit = event("review.decided", action="a", decision="edit", args={}, reviewer="bob")
    assert "approved by ann" in refused(cli, "append", stdin=ndjson([edit]))
    assert "approved by ann" in refused(cli, "reject", "r", "a", "--replaces", 0)
    cli("reject", "r", "a", "--replaces", entry_named(message), *BOB)
    assert "rejected by bob" in refused(cli, "approve", "r", "a", *ANN)
    assert cli.append([event("action.proposed", **proposal)])[-1]["code"] == "rejected"


def test_an_approval_that_was_used_cannot_be_taken_back():
    fleet = Fleet()
    fleet.propose("a", "push")
    [approval] = fleet.review("a")
    assert fleet.answer("a", "push") == "allow"
    [refusal] = fleet.review("a", "reject", replaces=approval["review"])
    assert "approved by x" in refusal["error"]
    assert "too late to take it back" in refusal["error"]


def test_a_corrected_settlement_is_the_same_in_sql_and_at_the_gate(cli):
    policy = {"budget": {"fleet_usd": 40, "period": "month"}, "tools": {"low": ["read"]}}

    def propose(action, usd):
        return cli.append([event("action.proposed", action=action, tool="read", estimate_usd=usd)])

    cli.append([{"id": "p", "type": "policy.set", "policy": policy}])
    propose("a", 5)
    cli("settle", "r", "a", "--usd", 30, *ANN)
    message = refused(cli, "settle", "r", "a", "--usd", 12, *BOB)
    assert "settled at 30 USD by ann" in message
    cli("settle", "r", "never-allowed", "--usd", 7, code=1)
    assert cli.sql("select spent from budgets") == [{"spent": 30}]
    cli("settle", "r", "a", "--usd", 12, "--replaces", entry_named(message), *BOB)
    late = refused(cli, "settle", "r", "a", "--usd", 1, "--replaces", entry_named(message))
    assert "12 USD by bob" in late
    assert cli.sql("select spent, usd::double as usd from budgets, runs") == [
        {"spent": 12, "usd": 12}
    ]
    assert "of which 12 is spent" in propose("b", 28.01)[-1]["reason"]
    cli("replay")


def test_a_settlement_is_corrected_in_the_period_that_it_was_charged_to():
    fleet = Fleet(budget={"fleet_usd": 40, "period": "day"})
    fleet.propose("a", "edit", estimate_usd=5)
    fleet.send("reservation.settled", action="a", usd=30, reviewer="x")
    first = fleet.log[-1].seq
    fleet.wait(24 * 60)
    fleet.send("usage.recorded", usd=20)
    assert not fleet.send("reservation.settled", action="a", usd=12, reviewer="x", replaces=first)
    assert "of which 20 is spent" in fleet.propose("b", "edit", estimate_usd=21)["reason"]


@pytest.fixture
def judged(cli):
    cli.append([event("run.finished", outcome="delivered")])
    cli("audit", "record", "r", "wrong", *ANN)
    return lambda: cli.sql("select wrong, reviewer, confirmed from audits")[0]


def test_a_verdict_may_be_confirmed_but_is_contradicted_only_by_name(cli, judged):
    assert "judged wrong by ann" in refused(cli, "audit", "record", "r", "right", *BOB)
    cli("audit", "record", "r", "wrong", *BOB)
    assert judged() == {"wrong": True, "reviewer": "bob", "confirmed": True}
    message = refused(cli, "audit", "record", "r", "right", "--basis", "report")
    cli("audit", "record", "r", "right", "--replaces", entry_named(message), *ANN)
    assert judged()["wrong"] is False
    cli("audit", "record", "r", "wrong", "--basis", "report", *BOB)
    assert "reported wrong by bob" in refused(
        cli, "audit", "record", "r", "right", "--basis", "report"
    )


def test_a_second_opinion_overturns_the_verdict_that_it_was_asked_about(cli, judged):
    cli("audit", "review", "--confirm", *BOB, stdin="r\n")
    assert judged() == {"wrong": False, "reviewer": "bob", "confirmed": False}


def test_a_table_changes_another_persons_verdict_only_when_told_to(cli, judged):
    table = ("verdicts", "-", "--run-column", "run", "--wrong-column", "wrong", *BOB)
    assert "line 2: the run is already judged wrong by ann" in refused(
        cli, *table, stdin="run,wrong\nr,no\n"
    )
    assert "replaces ann's verdict" in cli(*table, "--replace", stdin="run,wrong\nr,no\n").err
    assert judged()["wrong"] is False


def test_imported_verdicts_follow_each_other_but_overrule_no_person():
    fleet = Fleet()
    fleet.send("run.finished", outcome="delivered", mode="imported")
    for wrong in (True, False):
        assert not of("event.refused", fleet.send("verdict.given", wrong=wrong, mode="imported"))
    fleet.send("verdict.given", wrong=False, by="ann")
    [refusal] = fleet.send("verdict.given", wrong=True, mode="imported")
    assert "judged right by ann" in refusal["error"]


def test_a_command_that_someone_else_gave_first_is_refused(cli):
    cli.append([event("run.started")])
    for verb, done in [("pause", "paused"), ("resume", "resumed"), ("halt", "halted")]:
        cli(verb, "r", *ANN)
        assert f"already {done} by ann" in refused(cli, verb, "r", *BOB)
    assert "already halted by ann" in refused(cli, "resume", "r", *BOB)


def test_an_answer_to_one_pause_neither_lifts_the_next_nor_halts_the_resumed_run():
    fleet = Fleet(compute={"forks": []})
    [item] = of("run.escalated", fleet.alarm())
    assert of("directive.issued", fleet.send("run.resumed", reviewer="ann", seen=item["seq"]))
    [refusal] = fleet.send("run.halted", reviewer="bob", seen=item["seq"])
    assert "resumed by ann" in refusal["error"]
    fleet.send("run.paused", reviewer="cy")
    [refusal] = fleet.send("run.resumed", reviewer="bob", seen=item["seq"])
    assert "paused by cy" in refusal["error"]
