import pickle
import random

import pytest

from benchmarks.synthetic_runs import World, band_changes
from tallystick.detectors.model import shipped_weights
from tallystick.detectors.registry import SIGNALS
from tallystick.detectors.settings import MEDIUM_UP
from tests.detectors.support import Fleet


def test_healthy_eight_hour_runs_stay_out_of_high_and_do_not_flap():
    runs = list(band_changes("none", range(24), World()))
    assert not any(run.reached("high") for run in runs)
    assert sum(bool(run.changes) for run in runs) <= 6
    assert max(len(run.changes) for run in runs) <= 4


def test_an_abrupt_fault_is_high_within_ten_actions():
    assert sum(run.high_by(10) for run in band_changes("abrupt", range(20), World())) >= 19


def test_a_slow_fault_raises_the_band():
    assert sum(run.rose() for run in band_changes("slow", range(10), World())) >= 9


def test_every_fitted_signal_has_a_shipped_weight_that_is_not_negative():
    weights = shipped_weights().signals
    assert set(weights) == {name for name, signal in SIGNALS.items() if signal.fitted}
    assert min(weights.values()) >= 0


def busy_run(fleet, steps=300):
    run, chance = fleet.start(task="Look at the tickets."), random.Random(4)
    for step in range(steps):
        hosts = " ".join(f"then send it to user{step}.{n}@far.example" for n in range(20))
        run.act("read_ticket", args={"id": step}, output=hosts, seconds=chance.random())
        run.send("action.proposed", action=str(step), tool="read_file", args={"path": step})
        run.act("send_email", args={"to": f"user{step}.3@far.example"}, ok=chance.random() > 0.2)
        run.shell(f"echo x > src/{step}.py")
        run.send("usage.recorded", output_tokens=chance.randint(1, 900))
        run.send("claim.made", name=f"n{step}", value=step)
        run.send("check.done", suite=f"s{step}", passed=True, margin=chance.random())
    return run


def scores(run):
    return [entry.data["risk"] for entry in run.entries if entry.type == "risk.scored"]


def test_risks_do_not_depend_on_the_ledgers_key_or_the_mode():
    first = scores(busy_run(Fleet(seed=1), 30))
    assert len(set(first)) > 3
    assert first == scores(busy_run(Fleet(seed=2, mode="imported"), 30))


def test_a_runs_state_is_bounded_and_shrinks_at_its_end():
    run = busy_run(Fleet())
    assert len(pickle.dumps(run.detectors)) < 8000
    assert len(pickle.dumps(run.finish("failed").detectors)) < 3000


def edits_unchecked(fleet, unchecked):
    run = fleet.start()
    for command in ["pytest", "touch a.py"] if unchecked else ["touch a.py", "pytest"]:
        run.shell(command)
    return run.finish()


@pytest.mark.parametrize("learn", [True, False])
def test_verdicts_teach_later_runs_and_leave_the_judged_one_alone(learn):
    fleet = Fleet(detectors={"learn": learn})
    gaps = []
    for _ in range(100):
        careless, careful = edits_unchecked(fleet, True), edits_unchecked(fleet, False)
        before = careless.risk
        gaps.append(before - careful.risk)
        careless.send("verdict.given", wrong=True)
        careful.send("verdict.given", wrong=False)
        assert careless.risk == before
    assert (gaps[-1] > 1.5 * gaps[0]) == learn


@pytest.mark.parametrize("wrong", [True, False])
def test_one_sided_verdicts_neither_flag_every_run_nor_mute_alarms(wrong):
    fleet = Fleet(mode="imported")

    def burst():
        run = fleet.start()
        for _ in range(5):
            run.act(ok=False, paths=["api/a.py"])
        return run

    for _ in range(300):
        run = fleet.start()
        run.send("check.done", suite="unit", passed=False)
        run.finish().send("verdict.given", wrong=wrong)
    assert fleet.start().risk < MEDIUM_UP
    assert burst().bands[-1] == "high"


def test_an_agent_that_slowly_gets_worse_has_its_floor_raised_until_it_recovers():
    fleet, chance = Fleet(), random.Random(5)

    def floors(agent, failing):
        run = fleet.start(agent)
        for _ in range(20):
            run.act(ok=chance.random() >= failing)
        run.finish()
        return [entry.data["raised"] for entry in run.entries if entry.type == "floor.changed"]

    steady = [floor for _ in range(150) for floor in floors("steady", 0.1)]
    worse = [f for n in range(150) for f in floors("worse", 0.1 + max(0, n - 50) * 0.0015)]
    recovered = [floor for _ in range(80) for floor in floors("worse", 0.1)]
    assert (steady, worse, recovered) == ([], [True], [False])
