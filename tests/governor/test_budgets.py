from dataclasses import replace

import pytest

from tallystick.governor.policy.settings import Budget
from tallystick.governor.rules.periods import period_end
from tallystick.ledger.times import parse_time
from tests.governor.fleet import Fleet, kinds, of


def test_the_fleet_cap_binds_across_runs():
    fleet = Fleet(budget={"fleet_usd": 100, "run_usd": 60})
    assert fleet.answer("a", "edit", "one", estimate_usd=60) == "allow"
    denial = fleet.propose("a", "edit", "two", estimate_usd=60)
    assert denial["reason"] == "over budget: fleet_usd is 100, of which 60 is spent or reserved"
    assert fleet.answer("b", "edit", "one", estimate_usd=0.01) == "deny"
    fleet.send("action.done", "one", action="a", tool="edit", usd=40)
    assert fleet.answer("a", "edit", "two", estimate_usd=60) == "allow"


def test_money_adds_up_exactly():
    fleet = Fleet(budget={"fleet_usd": 0.3})
    assert [fleet.answer(str(n), "edit", estimate_usd=0.1) for n in range(4)] == [
        *["allow"] * 3,
        "deny",
    ]


def test_an_agent_cap_binds_only_that_agent():
    fleet = Fleet(budget={"agent_usd": 1})
    for run, agent in (("a1", "a"), ("a2", "a"), ("b1", "b")):
        fleet.send("run.started", run, agent=agent)
    answers = [fleet.answer("x", "edit", run, estimate_usd=1) for run in ("a1", "a2", "b1")]
    assert answers == ["allow", "deny", "allow"]


def test_an_approval_does_not_override_a_cap():
    fleet = Fleet(budget={"fleet_usd": 1})
    fleet.propose("a", "push", estimate_usd=1)
    fleet.review("a")
    fleet.propose("b", "edit", estimate_usd=0.5)
    assert fleet.propose("a", "push", estimate_usd=1)["code"] == "over_budget"


@pytest.mark.parametrize("mode", ["risk", "none"])
def test_a_costly_call_with_no_estimate_is_asked_about(mode):
    assert Fleet(gate={"mode": mode}).answer("a", "train") == "ask"


@pytest.mark.parametrize(
    ("cap", "usage"),
    [
        ("run_usd", {"usd": 10}),
        ("fleet_tokens", {"input_tokens": 4, "cache_read_tokens": 6}),
        ("agent_cpu_seconds", {"cpu_seconds": 11}),
        ("run_gpu_seconds", {"gpu_seconds": 10, "purpose": "check"}),
    ],
)
def test_a_spent_cap_pauses_the_run_until_it_is_raised(cap, usage):
    fleet = Fleet(budget={cap: 10})
    decisions = fleet.send("usage.recorded", **usage)
    assert len(of("budget.exhausted", decisions)) == 1
    assert kinds(decisions) == ["pause"]
    assert fleet.answer("a", "read") == "deny"
    assert of("event.ignored", fleet.send("run.resumed", reviewer="x"))
    assert kinds(fleet.set_policy(budget={cap: 20})) == ["resume"]
    assert fleet.answer("a", "read") == "allow"
    fleet.assert_decisions_fit_the_schema()


def test_a_period_resets_in_its_own_zone():
    fleet = Fleet(budget={"fleet_usd": 1, "period": "day", "resets_at": "00:00+09:00"})
    fleet.now = parse_time("2026-03-01T14:59:00Z")
    fleet.send("usage.recorded", usd=1)
    assert fleet.answer("a", "edit", estimate_usd=1) == "deny"
    assert kinds(fleet.wait(61 / 60)) == ["resume"]
    assert fleet.answer("a", "edit", estimate_usd=1) == "allow"


@pytest.mark.parametrize(
    ("period", "resets_at", "end"),
    [
        ("hour", "00:15Z", "2026-12-31T04:15:00Z"),
        ("day", "06:00-05:00", "2026-12-31T11:00:00Z"),
        ("week", "00:00Z", "2027-01-04T00:00:00Z"),
        ("month", "09:00+09:00", "2027-01-01T00:00:00Z"),
    ],
)
def test_where_periods_end(period, resets_at, end):
    now = parse_time("2026-12-31T03:30:00Z")
    assert period_end(Budget(period=period, resets_at=resets_at), now) == parse_time(end)


def test_a_reservation_that_is_never_settled_stays_held_and_is_flagged():
    fleet = Fleet(budget={"fleet_usd": 1, "period": "hour", "overdue_minutes": 30})
    fleet.propose("a", "edit", estimate_usd=1)
    fleet.send("run.finished", outcome="failed")
    assert len(of("reservation.overdue", fleet.wait(90) + fleet.wait(90))) == 1
    assert fleet.answer("b", "edit", "other", estimate_usd=0.5) == "deny"
    fleet.send("reservation.settled", action="a", usd=0.5, reviewer="x")
    fleet.send("action.done", action="a", tool="edit", usd=0.5)
    assert fleet.answer("b", "edit", "other", estimate_usd=0.5) == "allow"


def test_a_fork_draws_on_its_parents_budget():
    fleet = Fleet(budget={"run_usd": 10})
    fleet.send("usage.recorded", usd=6)
    fleet.send("run.forked", "branch", parent="r", checkpoint="c")
    assert fleet.answer("a", "edit", "branch", estimate_usd=5) == "deny"
    assert fleet.answer("a", "edit", "branch", estimate_usd=4) == "allow"
    assert fleet.answer("a", "edit", estimate_usd=1) == "deny"


def test_a_crashed_job_is_resubmitted_up_to_its_limit():
    fleet = Fleet(budget={"run_resubmissions": 2}, compute={"pause": False})
    answers = [kinds(fleet.send("job.crashed"))[-1] for _ in range(3)]
    assert answers == ["resubmit", "resubmit", "halt"]


def test_a_correction_frees_no_other_reservation():
    fleet = Fleet(budget={"fleet_usd": 1})
    for action in "ab":
        fleet.propose(action, "edit", estimate_usd=0.5)
    fleet.send("action.done", tool="edit", usd=0.5)
    correction = next(entry for entry in fleet.log if entry.type == "action.done")
    size = fleet.memory.state.size
    fleet.memory.govern(replace(correction, seq=size, counted={"nano_usd": 500_000_000}))
    assert fleet.answer("c", "edit", estimate_usd=0.5) == "deny"


@pytest.mark.parametrize(
    "reports",
    [
        [("action.done", 0.6), ("reservation.settled", 0.6)],
        [("reservation.settled", 0.6), ("reservation.settled", 0.6)],
        [("reservation.settled", 0.6), ("action.done", 0)],
    ],
)
def test_a_settled_cost_counts_once_and_is_never_refunded(reports):
    fleet = Fleet(budget={"fleet_usd": 1})
    fleet.propose("a", "edit", estimate_usd=0.1)
    for kind, usd in reports:
        who = {"tool": "edit"} if kind == "action.done" else {"reviewer": "x"}
        fleet.send(kind, action="a", usd=usd, **who)
    assert [fleet.answer("b", "edit", estimate_usd=usd) for usd in (0.41, 0.4)] == ["deny", "allow"]
