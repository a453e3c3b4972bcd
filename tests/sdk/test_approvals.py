import json
from pathlib import Path

import pytest

import tallystick
from tests.sdk.support import agent, background, entries, field, waiting
from tests.support import eventually

ALL = '[gate]\nmode = "all"'

PAYER = """
    with tallystick.Ledger(sys.argv[1]) as ledger, ledger.run("r") as run:
        run.call(print, {"usd": 5}, tool="refund")
"""


def request(run, function, args, **details):
    with pytest.raises(tallystick.PendingError) as pending:
        run.call(function, args, wait=0, **details)
    return pending.value.action


def test_an_approval_is_for_those_arguments_in_any_order(cli, sdk, tools):
    run = sdk(ALL).run("r")
    request(run, tools.edit, {"path": "a.txt", "n": 2**53}, action="a")
    cli("approve", "r", "a")
    for other in [{"path": "b.txt", "n": 2**53}, {"path": "a.txt", "n": 2**53 + 1}]:
        with pytest.raises(tallystick.DeniedError) as denial:
            run.call(tools.edit, other, action="a")
        assert denial.value.code == "other_arguments"
    run.call(tools.edit, {"n": 2**53, "path": "a.txt"}, action="a")
    assert tools == [("edit", {"path": "a.txt", "n": 2**53})]


def test_of_two_requests_only_the_approved_one_runs(cli, sdk, tools):
    ledger = sdk()
    run = ledger.run("r")
    calls = [background(run.call, tools.refund, {"n": n}, action=f"a{n}") for n in (1, 2)]
    waiting(ledger, "r", 2)
    cli("approve", "r", "a2")
    cli("reject", "r", "a1")
    assert calls[1].result(120) == "paid"
    assert calls[0].exception(120).code == "rejected"
    assert tools == [("refund", {"n": 2})]


def test_a_request_survives_the_death_of_everything(cli, sdk, tools):
    with sdk() as ledger, agent(PAYER, cli.ledger):
        [action] = waiting(ledger, "r")
        cli("pause", "r")
    with sdk().run("r") as run:
        again = background(run.call, tools.refund, {"usd": 5})
        cli("approve", "r", action)
        assert not tools
        cli("resume", "r")
        assert again.result(120) == "paid"
    assert len(entries(cli.ledger, "approval.requested")) == 1
    assert field(cli.ledger, "run.finished", "outcome") == ["delivered"]


def test_an_action_under_way_in_another_process_is_not_repeated(cli, sdk, tools):
    script = """
        def edit():
            print("editing", flush=True)
            input()

        tallystick.Ledger(sys.argv[1]).run("r").call(edit, {}, action="a")
    """
    run = sdk().run("r")
    with agent(script, cli.ledger) as first:
        assert first.stdout.readline() == "editing\n"
        with pytest.raises(tallystick.DeniedError, match="outcome is unknown") as during:
            run.call(tools.edit, {}, action="a")
        first.communicate("\n", timeout=120)
    with pytest.raises(tallystick.DeniedError) as after:
        run.call(tools.edit, {}, action="a")
    assert (during.value.code, after.value.code) == ("outcome_unknown", "already_done")
    assert not tools


def test_a_misspelt_policy_opens_nothing(cli, policy):
    with pytest.raises(tallystick.PolicyError, match=r"unknown key gate\.mdoe"):
        tallystick.Ledger(cli.ledger, policy=policy('[gate]\nmdoe = "none"'))
    assert not cli.ledger.exists()


def test_an_edit_runs_in_place_of_the_call_and_keeps_its_types(cli, sdk, tools):
    run, args = sdk().run("r"), {"receipt": Path("a"), "usd": 30}
    action = request(run, tools.refund, args)
    cli("approve", "r", action, "--args", json.dumps({"receipt": "b", "usd": 20}))
    run.call(tools.refund, args, wait=60)
    assert tools == [("refund", {"receipt": Path("b"), "usd": 20})]
    assert field(cli.ledger, "action.done", "args") == [{"receipt": "b", "usd": 20}]
    assert len(entries(cli.ledger, "approval.requested")) == 1


def test_an_approval_is_good_for_one_call(cli, sdk, tools):
    run = sdk().run("r")
    first = request(run, tools.refund, {})
    cli("approve", "r", first)
    run.call(tools.refund, {}, wait=0)
    assert request(run, tools.refund, {}) != first
    assert len(tools) == 1


def test_arguments_that_change_during_the_wait_do_not_run(cli, sdk, tools):
    ledger, orders = sdk(), [1]
    call = background(ledger.run("r").call, tools.refund, {"orders": orders}, action="a")
    waiting(ledger, "r")
    orders.append(2)
    cli("approve", "r", "a")
    assert call.exception(120).code == "other_arguments"
    assert not tools


def test_arguments_that_change_after_the_answer_do_not_run(cli, sdk, tools):
    paths = ["a"]
    with pytest.raises(tallystick.DeniedError, match="changed after"):
        sdk().run().call(tools.edit, {"paths": paths}, undo=lambda _: paths.append("b"))
    assert not tools
    assert field(cli.ledger, "action.done", "ok") == [False]


def test_without_reviewer_minutes_risky_work_waits(cli, sdk, policy, tools):
    run = sdk("[budget]\nfleet_human_minutes = 5").run("r")
    cli("reject", "r", request(run, tools.refund, {"n": 1}), "--minutes", 5)
    with pytest.raises(tallystick.PendingError, match="fleet_human_minutes"):
        run.call(tools.refund, {"n": 2}, wait=0.2)
    assert "reviewer minutes of fleet default are spent" in cli("inbox").err
    assert not tools


def test_at_tier_three_the_diff_that_is_delivered_is_the_one_approved(cli, sdk):
    ledger, diff = sdk("[tiers]\nenabled = true\nstart = 3"), ["+one"]
    run = ledger.run("r")
    with pytest.raises(tallystick.UsageError, match="tier 3"):
        run.deliver()
    delivery = background(run.deliver, lambda: diff[0])
    [first] = waiting(ledger, "r")
    shown = cli("inbox").out
    assert "+one" in shown
    assert "edit:" not in shown
    diff[0] = "+two"
    cli("approve", "r", first)
    [second] = eventually(lambda: set(ledger.status("r").requests) - {first})
    assert not entries(cli.ledger, "run.finished")
    cli("approve", "r", second)
    delivery.result(120)
    assert field(cli.ledger, "action.proposed", "evidence")[-1] == "+two"
    assert field(cli.ledger, "run.finished", "outcome") == ["delivered"]


def test_an_agent_that_comes_back_later_hears_of_the_rejection(cli, sdk, tools):
    ledger = sdk()
    action = request(ledger.run("r"), tools.refund, {})
    cli("reject", "r", action)
    with pytest.raises(tallystick.DeniedError, match="rejected"):
        ledger.run("r").call(tools.refund, {}, wait=0)
    assert len(entries(cli.ledger, "approval.requested")) == 1


def test_arguments_that_change_after_an_edit_do_not_run(cli, sdk, tools):
    run, orders, proposals = sdk().run("r"), [1], []
    args = {"orders": orders, "usd": 30}
    request(run, tools.refund, args, action="a")
    cli("approve", "r", "a", "--args", json.dumps({"orders": [1], "usd": 20}))

    def pause_once(_):
        """Called as each proposal is made, so that the edited call has to wait."""
        proposals.append(None)
        if len(proposals) == 1:
            cli("pause", "r")

    call = background(run.call, tools.refund, args, action="a", undo=pause_once)
    eventually(lambda: "paused" in field(cli.ledger, "gate.decided", "code"))
    orders.append(2)
    cli("resume", "r")
    assert call.exception(120).code == "other_arguments"
    assert not tools


def test_a_result_that_never_holds_still_is_not_checked_for_ever(cli, sdk):
    readings = iter(range(40))
    with pytest.raises(tallystick.DeniedError, match="keeps changing"):
        sdk().run().deliver(lambda: next(readings))
    assert not entries(cli.ledger, "run.finished")


def test_a_named_context_is_passed_on_and_not_recorded(cli, sdk):
    def look(database, n):
        return database

    handle = object()
    assert sdk().run("r").tool(look, context="database", output=bool)(handle, 1) is handle
    assert field(cli.ledger, "action.done", "args") == [{"n": 1}]


def test_a_wait_that_was_swallowed_holds_up_delivery_until_the_call_is_made(cli, sdk, tools):
    with sdk().run("r", wait=0) as run:
        refund = run.tool(tools.refund, action="a")
        with pytest.raises(tallystick.PendingError):
            refund(usd=5)
        cli("approve", "r", "a")
        with pytest.raises(tallystick.PendingError, match="not delivered"):
            run.deliver()
    assert run.status().state == "running"
    refund(usd=5)
    run.deliver()
    assert field(cli.ledger, "run.finished", "outcome") == ["delivered"]


def test_a_wait_that_was_wrapped_leaves_the_run_open(sdk, tools):
    with pytest.raises(RuntimeError), sdk().run("r", wait=0) as run:
        try:
            run.call(tools.refund, {})
        except tallystick.PendingError as pending:
            raise RuntimeError("the tool failed") from pending
    assert (run.status().state, len(run.status().requests)) == ("running", 1)
