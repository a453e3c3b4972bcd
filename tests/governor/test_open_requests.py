"""No run is delivered while one of its calls waits for a reviewer, whoever says that it is."""

import json

import pytest

import tallystick
from tests.support import event


def ask(cli):
    cli.append([event("action.proposed", action="a", tool="refund")])


def standing(cli):
    [row] = cli.sql("SELECT outcome, delivered FROM runs")
    return row["outcome"], row["delivered"], len(json.loads(cli("inbox", "--format", "json").out))


def test_a_finish_is_recorded_and_ignored_until_the_request_is_answered(cli):
    ask(cli)
    [ignored] = cli.append([event("run.finished", outcome="delivered")])
    assert ignored["type"] == "event.ignored"
    assert "action a waits" in ignored["reason"]
    assert standing(cli) == (None, False, 1)
    assert "running" in cli("explain", "r").out

    cli("reject", "r", "a")
    cli.append([event("run.finished", outcome="delivered")])
    assert standing(cli) == ("delivered", True, 0)
    cli("replay")


def test_a_run_may_fail_while_its_request_waits(cli):
    ask(cli)
    cli.append([event("run.finished", outcome="failed")])
    assert standing(cli) == ("failed", False, 0)


def test_the_gate_holds_back_a_delivery(cli):
    ask(cli)
    with tallystick.Ledger(cli.ledger) as ledger:
        with ledger.run("r") as run, pytest.raises(tallystick.PendingError) as pending:
            run.deliver()
        assert (pending.value.action, run.status().state) == ("a", "running")
        cli("reject", "r", "a")
        run.deliver()
        assert run.status().state == "finished"


def test_a_request_to_deliver_an_earlier_result_holds_nothing_up(cli, tmp_path):
    (policy := tmp_path / "policy.toml").write_text('[gate]\nmode = "all"')
    with tallystick.Ledger(cli.ledger, policy=policy) as ledger:
        run = ledger.run("r", wait=0)
        for result in ("first", "second"):
            with pytest.raises(tallystick.PendingError) as pending:
                run.deliver(result)
        cli("approve", "r", pending.value.action)
        run.deliver("second")
    assert standing(cli) == ("delivered", True, 0)
