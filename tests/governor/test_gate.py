import pytest

from tallystick.ledger.errors import InputError
from tests.governor.fleet import Fleet, of


@pytest.mark.parametrize(
    ("mode", "asked"),
    [
        ("all", {"read", "edit", "push", "train", "unheard of"}),
        ("irreversible", {"push", "train", "unheard of"}),
        ("risk", set()),
        ("none", set()),
    ],
)
def test_who_is_asked_in_each_mode(mode, asked):
    fleet = Fleet(gate={"mode": mode})
    tools = ["read", "edit", "push", "train", "unheard of"]
    assert {tool for tool in tools if fleet.answer(tool, tool, estimate_usd=1) == "ask"} == asked


@pytest.mark.parametrize(
    ("bands", "asked"),
    [
        ({"medium_up": 0, "medium_down": 0}, {"push"}),
        (dict.fromkeys(["medium_up", "medium_down", "high_up", "high_down"], 0), {"push", "edit"}),
    ],
)
def test_the_risk_mode_asks_more_as_the_band_rises(bands, asked):
    fleet = Fleet(gate={"mode": "risk"}, bands=bands, compute={"pause": False})
    assert {tool for tool in ("read", "edit", "push") if fleet.answer(tool, tool) == "ask"} == asked


def test_a_large_change_to_the_contract_is_reviewed_from_the_medium_band_up():
    large = {"paths": ["api/users.py"], "lines": 80}
    assert Fleet().answer("a", "edit", **large) == "allow"
    medium = Fleet(bands={"medium_up": 0, "medium_down": 0})
    assert medium.answer("a", "edit", **large) == "ask"
    assert medium.answer("b", "edit", paths=["api/users.py"], lines=3) == "allow"
    assert medium.answer("c", "edit", paths=["src/users.py"], lines=80) == "allow"


def test_an_approval_is_for_one_call_once():
    fleet, args = Fleet(), {"to": "a.txt", "n": 2**53}
    assert [fleet.answer("a", "push", args=args) for _ in range(2)] == ["ask", "ask"]
    assert len([entry for entry in fleet.log if entry.type == "approval.requested"]) == 1
    fleet.review("a")
    assert fleet.answer("a", "push", args=args | {"to": "b.txt"}) == "deny"
    assert fleet.answer("a", "push", args=args | {"n": 2**53 + 1}) == "deny"
    assert fleet.answer("a", "read", args=args) == "deny"
    assert fleet.answer("b", "push", args=args) == "ask"
    assert fleet.answer("a", "push", "another run", args=args) == "ask"
    assert fleet.answer("a", "push", args={"n": 2**53, "to": "a.txt"}) == "allow"
    assert fleet.propose("a", "push", args=args)["code"] == "outcome_unknown"
    fleet.send("action.done", action="a", tool="push")
    assert fleet.propose("a", "push", args=args)["code"] == "already_done"
    fleet.assert_decisions_fit_the_schema()


def test_arguments_cannot_be_swapped_under_a_reviewer():
    fleet = Fleet()
    fleet.propose("a", "push", args="harmless")
    fleet.propose("a", "push", args="harmful")
    fleet.review("a")
    assert fleet.answer("a", "push", args="harmful") == "deny"


def test_after_an_edit_only_the_edited_call_runs():
    fleet = Fleet()
    fleet.propose("a", "push", args={"usd": 900})
    fleet.review("a", "edit", args={"usd": 90})
    assert fleet.status()["requests"]["a"]["state"] == "edited"
    assert [fleet.answer("a", "push", args={"usd": usd}) for usd in (900, 90)] == ["deny", "allow"]


def test_a_rejection_is_final_and_can_take_back_an_unused_approval():
    fleet = Fleet()
    for action in "abc":
        fleet.propose(action, "push")
    fleet.review("b")
    fleet.review("a", "reject")
    [approval] = fleet.review("c")
    fleet.review("c", "reject", replaces=approval["review"])
    assert of("event.refused", fleet.review("a"))
    assert [fleet.answer(action, "push") for action in "abc"] == ["deny", "allow", "deny"]


@pytest.mark.parametrize(
    ("role", "tests_pass", "code"),
    [
        ("supervisor", True, "needs_review"),
        ("supervisor", False, "check_failed"),
        ("agent", True, "check_failed"),
    ],
)
def test_only_a_supervisors_findings_alone_become_a_question(role, tests_pass, code):
    suites = {"tests": {"command": "true"}, "probe": {"builtin": "probe"}}
    fleet = Fleet(suites=suites, gate={"mode": "none"}, compute={"pause": False})
    fleet.deliver()
    fleet.send("check.done", role=role, suite="tests", passed=tests_pass)
    fleet.send("check.done", role=role, suite="probe", passed=False, held=True)
    assert fleet.deliver()["code"] == code


def test_nothing_is_approved_in_advance_and_a_review_opens_no_run():
    fleet = Fleet()
    assert of("event.ignored", fleet.review("a"))
    assert fleet.memory.state.runs == {}
    fleet.send("run.started")
    fleet.review("a")
    assert fleet.answer("a", "push") == "ask"


@pytest.mark.parametrize("approved", [False, True])
def test_requests_and_approvals_expire(approved):
    fleet = Fleet(gate={"request_minutes": 5, "approval_minutes": 5})
    fleet.propose("a", "push")
    if approved:
        fleet.review("a")
    assert not fleet.wait(4.9)
    assert of("approval.resolved", fleet.wait(0.2))[0]["outcome"] == "expired"
    assert of("event.refused", fleet.review("a"))
    assert fleet.answer("a", "push", args="swapped while the inbox is stale") == "deny"
    assert fleet.answer("a", "push") == "ask"


def test_when_reviewer_minutes_run_out_risky_work_waits():
    fleet = Fleet(budget={"fleet_human_minutes": 10, "period": "day"})
    fleet.propose("a", "push")
    fleet.review("a", minutes=10)
    assert fleet.answer("a", "push") == "allow"
    waiting = fleet.propose("b", "push")
    assert (waiting["decision"], waiting["code"]) == ("ask", "no_reviewer_minutes")
    assert fleet.answer("c", "read") == "allow"
    fleet.wait(24 * 60)
    assert fleet.propose("b", "push")["code"] == "needs_review"


@pytest.mark.parametrize("by", ["policy", "sender"])
def test_shadow_mode_records_everything_and_enforces_nothing(by):
    fleet = Fleet(gate={"shadow": by == "policy"}, budget={"run_usd": 1})
    mode = "shadow" if by == "sender" else "live"
    answers = [fleet.propose(str(usd), "push", mode=mode, estimate_usd=usd) for usd in (1, 2)]
    assert [(a["decision"], a["would"]) for a in answers] == [("allow", "ask"), ("allow", "deny")]
    directives = of(
        "directive.issued", fleet.send("check.done", mode=mode, suite="golden", passed=False)
    )
    assert {"pause", "fork"} <= {directive["kind"] for directive in directives}
    assert not any(directive["enforced"] for directive in directives)
    status = fleet.status()
    assert (status["band"], status["state"], status["speed"]) == ("high", "running", 1)
    assert not status["directives"] and not status["requests"]
    assert {entry.mode for entry in fleet.log} == {"shadow"}


def test_a_live_run_cannot_slip_into_shadow_mode():
    fleet = Fleet()
    fleet.send("run.started")
    assert fleet.answer("a", "push", mode="shadow") == "ask"


def test_an_action_that_ran_unapproved_is_never_run_again():
    fleet = Fleet()
    for action in "ab":
        fleet.propose(action, "push")
    assert of("gate.bypassed", fleet.send("action.done", action="a", tool="push"))
    fleet.review("a")
    assert (fleet.answer("a", "push"), fleet.status()["band"]) == ("deny", "low")
    fleet.review("b", "reject")
    [change] = of("band.changed", fleet.send("action.done", action="b", tool="push"))
    assert "a reviewer had rejected" in change["reason"]
    fleet.assert_decisions_fit_the_schema()


def test_a_reviewer_is_told_of_a_mask_and_cannot_approve_one_by_mistake():
    fleet = Fleet()
    assert "is masked" in fleet.propose("a", "push", args={"password": "hunter2"})["reason"]
    with pytest.raises(InputError, match="that very text"):
        fleet.review("a", "edit", args={"password": "[secret]"})
