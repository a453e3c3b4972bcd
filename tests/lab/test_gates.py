import math

import pytest

from tallystick.lab.gates import Setup, crossing, simulate
from tests.lab.support import world

TASKS = 150


def gated(mode, *, fatigue=False, edits=False, **gates):
    risky = {"actions": 8, "reversible": 0.4, "irreversible": 0.3, "harmful": 0.3, "repeat": 0}
    return simulate(Setup(world(gates=risky | gates).gates, mode, fatigue, edits, 0, TASKS))


def test_each_mode_asks_and_leaks_as_its_arithmetic_says():
    """A task has 0.96 harmful reversible actions, at 0.2 each, and 0.72 irreversible ones."""
    everything, grave = gated("all"), gated("irreversible")
    assert everything["requests_per_task"] == pytest.approx(8 + 1.68 * 0.9, rel=0.05)
    assert everything["harm_leaked"] == pytest.approx(100 * 0.912 * 0.1, rel=0.2)
    assert grave["requests_per_task"] == pytest.approx(2.4 + 0.72 * 0.9, rel=0.12)
    assert grave["harm_leaked"] == pytest.approx(100 * (0.192 + 0.072), rel=0.2)


def test_with_a_perfect_score_the_risk_mode_asks_about_the_harmful_and_nothing_else():
    risk, everything = gated("risk", score_spread=0.01), gated("all", score_spread=0.01)
    assert risk["harm_leaked"] == pytest.approx(everything["harm_leaked"])
    assert risk["requests_per_task"] == pytest.approx(1.68, rel=0.15)


def test_fatigue_follows_the_stated_model():
    row = gated("all", fatigue=True, tasks_per_hour=10)
    assert row["catch_rate"] == pytest.approx(0.9 * math.exp(-10 * row["requests_per_task"] / 60))
    assert row["harm_leaked"] > 100 * 0.912 * 0.6


def test_an_edit_saves_requests_and_tasks():
    rejecting, editing = (gated("irreversible", edits=e, repeat=0.8) for e in (False, True))
    assert editing["requests_per_task"] < rejecting["requests_per_task"]
    assert editing["tasks_completed"] == 1 > rejecting["tasks_completed"]


def test_a_crossing_is_interpolated():
    assert crossing([0, 1, 2], [-3, -1, 3]) == 1.25
    assert crossing([0, 1], [-3, -1]) is None
