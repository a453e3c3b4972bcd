"""Trust in the signal, repeated final checks, rewinding forks and the cap on pauses."""

import itertools

import pytest

from tallystick.governor.policy.file import resolve_policy
from tallystick.lab.fleet import simulate
from tallystick.lab.link import SIGNAL, Link
from tallystick.ledger.decisions import DELIVER_TOOL
from tests.lab.support import job, short

QUIET = {"every_steps": 0, "surprise_rate": 0, "on_entry": False, "suites": ["golden"]}


class Agent:
    def __init__(self, floor_steps=1, low=(), medium=(), high=(), **tables):
        checks = {"floor_steps": floor_steps, "low": QUIET | dict(low)}
        signal = {"mean": 0, "sd": 1, "shift": 2, "weight": 10}
        policy = {
            "checks": checks | {"medium": QUIET | dict(medium), "high": QUIET | dict(high)},
            "detectors": {"learn": False, "signals": {SIGNAL: signal}},
        }
        self.link = Link(resolve_policy(policy | tables), "test")
        self.names = (f"r{number}" for number in itertools.count())
        self.run, self.decisions = next(self.names), []

    def send(self, kind, /, **fields):
        decisions = [entry.as_decision() for entry in self.link.send(kind, self.run, **fields)]
        self.decisions += decisions
        return decisions

    def alarm(self, value=9):
        """The default reaches the high band, and 2.3 the medium one."""
        return self.send("value.observed", name=SIGNAL, value=value)

    def step(self):
        return self.send("action.done", tool="work")

    def look(self, *, warned, wrong, steps=1):
        """A new run, whose first check the risk did or did not warn of."""
        self.run = next(self.names)
        if warned:
            self.alarm()
        for _ in range(steps):
            self.step()
        self.send("check.done", suite="golden", passed=not wrong)

    def learn_what_is_usual(self):
        for number in range(100):
            self.look(warned=number % 10 == 0, wrong=False)

    def trust(self):
        return [d["trusted"] for d in self.decisions if d["type"] == "trust.changed"]


def kinds(decisions):
    return [d["kind"] for d in decisions if d["type"] == "directive.issued"]


def origins(decisions):
    return {d.get("checkpoint") for d in decisions if d.get("kind") == "fork"}


@pytest.fixture
def distrustful():
    entering = {"on_entry": True}
    agent = Agent(trust={"obey_bands": False, "floor_steps": 1}, medium=entering, high=entering)
    agent.learn_what_is_usual()
    for _ in range(45):
        agent.look(warned=False, wrong=True)
    return agent


def test_errors_that_the_risk_warned_of_keep_it_trusted():
    agent = Agent()
    agent.learn_what_is_usual()
    for number in range(60):
        agent.look(warned=number % 2, wrong=True)
    assert agent.trust() == []


def test_trust_is_lost_to_unwarned_errors_and_regained_by_warned_ones(distrustful):
    assert distrustful.trust() == [False]
    for _ in range(12):
        distrustful.look(warned=True, wrong=True)
    assert distrustful.trust() == [False, True]


def test_dense_checks_of_warned_runs_do_not_count_as_false_alarms():
    """Half of all clean checks are warned of, but they cover a tenth of the work."""
    agent = Agent(floor_steps=9, high={"every_steps": 1}, trust={"evidence": 4})
    for _ in range(50):
        agent.look(warned=True, wrong=False)
        agent.look(warned=False, wrong=False, steps=9)
    for warned in [True, False, False] * 10:
        agent.look(warned=warned, wrong=True, steps=1 if warned else 9)
    assert agent.link.state.trust.clean_warned == pytest.approx(0.1, abs=0.01)
    assert agent.trust() == []


def test_without_trust_a_strong_alarm_is_checked_and_only_a_failure_pauses(distrustful):
    distrustful.run = "later"
    assert kinds(distrustful.alarm(2.3)) == ["throttle"]
    assert kinds(distrustful.alarm()) == ["check"]
    assert "pause" in kinds(distrustful.send("check.done", suite="golden", passed=False))


def test_audits_alone_can_end_trust_and_the_floor_then_tightens():
    agent = Agent(floor_steps=100, audit={"rate": 1}, trust={"floor_steps": 3, "evidence": 5})
    for number in range(130):
        agent.run = f"audited-{number}"
        if number % 10 == 0 and number < 100:
            agent.alarm()
        agent.send("run.finished", outcome="delivered")
        for _ in range(3):  # A verdict that is repeated counts once.
            agent.send("verdict.given", wrong=number >= 100)
        if number == 110:
            assert agent.trust() == []
    assert agent.trust() == [False]
    agent.run = "later"
    agent.send("run.started", agent="one with no record")
    assert [kinds(agent.step()) for _ in range(3)] == [[], [], ["check"]]
    assert "pause" in kinds(agent.alarm())


def test_a_fleet_whose_signal_has_faded_stops_forking():
    faded = short(signal={"auroc": 0.9, "faded": True}, faults={"drifts": 1, "catastrophes": 0})
    report = simulate(job("joint", faded.changed(budget={"compute": 0.8}), 250, high_above=1))
    assert report.counts["distrusted"] > 50
    assert report.column("fork")[:50].any()
    assert not report.column("fork")[-50:].any()


def test_delivery_waits_for_every_repeat_of_the_final_check():
    agent = Agent(floor_steps=0, low={"final_repeats": 3})

    def deliver(result):
        return agent.send("action.proposed", action="d", tool=DELIVER_TOOL, args=result)[-1]["code"]

    codes = []
    for result in "aabbbb":
        codes.append(deliver(result))
        agent.send("check.done", suite="golden", passed=True)
    assert codes == ["needs_check"] * 5 + ["permitted"]


@pytest.mark.parametrize(("compute", "origin"), [({}, "c9"), ({"rewind_steps": 4}, "c6")])
def test_a_fork_for_risk_alone_can_start_before_the_last_passed_check(compute, origin):
    agent = Agent(floor_steps=0, compute=compute)
    for step in range(1, 11):
        agent.step()
        agent.send("checkpoint.taken", checkpoint=f"c{step}")
        if step == 9:
            agent.send("check.done", suite="golden", passed=True)
    assert origins(agent.alarm()) == {origin}


def test_risk_alone_pauses_a_run_only_as_often_as_the_policy_says():
    agent = Agent(floor_steps=0, compute={"risk_pauses": 1})
    assert "pause" in kinds(agent.alarm())
    agent.send("run.resumed", reviewer="ada")
    assert "pause" not in kinds(agent.alarm())
    assert "pause" in kinds(agent.send("check.done", suite="golden", passed=False))
