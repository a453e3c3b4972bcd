"""The default policy's compute budget, and the forks that audits must show to be worth it."""

import itertools

import pytest

from tallystick.governor.policy.file import policy_tables, resolve_policy
from tallystick.governor.policy.settings import Policy
from tests.governor.fleet import Fleet, kinds, of
from tests.support import NO_SURPRISES

SIGNAL = {"learn": False, "signals": {"s": {"mean": 0, "sd": 1, "shift": 2, "weight": 10}}}


def budgeted(**compute):
    return Fleet(checks=NO_SURPRISES | {"budgeted": True}, compute=compute)


def work(fleet, steps, *, check_seconds, run="r", role="supervisor"):
    """Works for ten seconds a step, and gives the checks that it was asked for and passed."""
    asked = []
    for _ in range(steps):
        decisions = fleet.wait(1 / 6) + fleet.work(1, run)
        for check in of("directive.issued", decisions):
            if check["kind"] == "check" and check["run"] == run:
                asked.append(check)
                fleet.wait(check_seconds / 60)
                for suite in check["suites"]:
                    result = {"suite": suite, "seconds": check_seconds / len(check["suites"])}
                    fleet.send(
                        "check.done", run, role, passed=True, directive=check["seq"], **result
                    )
    return asked


def in_debt(fleet):
    fleet.send("check.done", "other", "supervisor", suite="tests", passed=True, seconds=50_000)
    fleet.send("run.finished", "other", outcome="failed")
    return fleet


def forks(decisions):
    return [d for d in of("directive.issued", decisions) if d["kind"] == "fork"]


@pytest.mark.parametrize("role", ["supervisor", "agent"])
def test_dear_checks_are_thinned_to_the_budget(role):
    """As scheduled, they would add 48%, and the floor alone 24%."""
    checks = work(budgeted(reserve_minutes=1), 1200, check_seconds=240, role=role)
    assert len(checks) * 240 / 12_000 == pytest.approx(0.3, abs=0.03)


def test_a_fleet_in_debt_keeps_the_floor_and_the_search_before_delivery():
    fleet = in_debt(budgeted())
    checks = work(fleet, 260, check_seconds=100)
    assert [check["trigger"] for check in checks] == ["band", "floor", "floor"]
    assert "the compute budget has no room" in checks[-1]["reason"]
    assert fleet.deliver()["code"] == "needs_check"
    [final] = fleet.open("check")
    assert final["probe_seconds"] == 30
    fleet.send("check.done", suite="tests", passed=False, directive=final["seq"])
    assert fleet.deliver()["decision"] != "allow"


def test_a_short_run_gets_every_check_from_a_fleet_in_debt():
    assert len(work(in_debt(budgeted()), 200, check_seconds=5)) == 4


def test_a_schedule_that_the_policy_writes_is_kept_whatever_it_costs():
    fleet = in_debt(Fleet(checks={"low": {"every_steps": 10, "surprise_rate": 0}}))
    assert len(work(fleet, 50, check_seconds=100)) == 5


def test_an_agent_cannot_spend_the_fleets_budget_by_its_word():
    fleet = budgeted()
    [check] = of("directive.issued", fleet.work(50))
    result = {"suite": "tests", "passed": True, "seconds": 1e6}
    fleet.send("check.done", role="agent", directive=check["seq"], **result)
    fleet.wait(5)
    fleet.send("check.done", role="agent", **result)
    assert fleet.memory.state.overhead_balance == pytest.approx(0.3 * 300)


def test_forks_are_charged_and_waiting_for_them_earns_nothing():
    fleet = Fleet()
    for fork in forks(fleet.alarm()):
        fleet.send("run.forked", fork["branch"], parent="r", checkpoint="c")
        fleet.wait(5)
        fleet.send("fork.finished", fork["branch"], "supervisor", passed=True)
    assert fleet.memory.state.overhead_balance == -600


def test_without_room_a_failed_check_gets_its_one_fork_and_a_risky_run_a_person():
    fleet = in_debt(Fleet(detectors=SIGNAL))
    [fork] = forks(fleet.alarm())
    assert "no room for a second fork" in fork["reason"]
    decisions = fleet.send("value.observed", "risky", name="s", value=9)
    assert "pause" in kinds(decisions) and not forks(decisions)
    assert "no room for forking on risk alone" in of("run.escalated", decisions)[0]["reason"]


class Trial:
    """Pauses one run after another for one cause, and audits each."""

    def __init__(self, cause, rate=1):
        self.fleet, self.cause = Fleet(detectors=SIGNAL, audit={"rate": rate}), cause
        self.names, self.reasons = (f"r{number}" for number in itertools.count()), []

    def forked(self, runs, wrong):
        """How many of the next runs get the optional forks. `wrong` is told if a run did."""
        return sum(self._one(next(self.names), wrong) for _ in range(runs))

    def _one(self, run, wrong):
        fleet, risk = self.fleet, self.cause == "risk"
        decisions = (
            fleet.send("value.observed", run, name="s", value=9) if risk else fleet.alarm(run)
        )
        self.reasons.append((forks(decisions) or of("run.escalated", decisions))[0]["reason"])
        forked = len(forks(decisions)) == 2
        assert forked or len(forks(decisions)) == (0 if risk else 1)
        fleet.send("run.resumed", run, reviewer="x")
        fleet.send("run.finished", run, outcome="delivered")
        fleet.send("verdict.given", run, wrong=wrong(forked))
        return forked


@pytest.mark.parametrize("cause", ["risk", "failed_check"])
def test_forks_that_audits_do_not_favour_are_only_explored(cause):
    trial = Trial(cause)
    assert trial.forked(20, lambda forked: False) == 20
    assert trial.forked(30, lambda forked: False) == 3
    assert "audits do not show" in trial.reasons[-2]
    assert "0 of 22 audited runs were wrong with it, and 0 of 26 without" in trial.reasons[-2]


@pytest.mark.parametrize("cause", ["risk", "failed_check"])
def test_forks_are_bought_while_audits_show_that_they_earn(cause):
    trial = Trial(cause)
    trial.forked(30, lambda forked: not forked)
    assert trial.forked(20, lambda forked: not forked) == 18
    assert "audits show that" in trial.reasons[-2]
    trial.forked(70, lambda forked: forked)
    assert trial.forked(10, lambda forked: forked) == 1


def test_verdicts_on_runs_that_were_not_drawn_buy_no_forks():
    trial = Trial("risk", rate=0)
    assert trial.forked(50, lambda forked: not forked) == 23


def test_shadow_mode_shows_the_trial_and_leaves_the_live_one_to_begin():
    fleet = Fleet(gate={"shadow": True})
    assert [len(forks(fleet.alarm(f"r{number}"))) for number in range(21)] == [2] * 20 + [1]
    fleet.set_policy()
    assert len(forks(fleet.alarm("live"))) == 2


def test_forks_that_the_policy_names_run_at_every_pause():
    fleet = in_debt(Fleet(compute={"forks": ["rollback", "retry"]}))
    assert {len(forks(fleet.alarm(f"r{number}"))) for number in range(25)} == {2}


def test_a_policy_recorded_without_the_budget_has_none():
    tables = policy_tables(Policy())
    assert resolve_policy(tables) == Policy()
    for key in ("budget", "reserve_minutes", "earned_forks"):
        del tables["compute"][key]
    del tables["checks"]["budgeted"], tables["checks"]["free_seconds"]
    recorded = resolve_policy(tables)
    assert not recorded.checks.budgeted and not recorded.compute.earned_forks
    assert recorded.untouched and not resolve_policy({"audit": {"rate": 1}}).untouched
