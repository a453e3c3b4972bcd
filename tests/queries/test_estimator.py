"""The count of silent errors, from entries through the view."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import coverage
from tallystick.queries.estimator import Sensitivity, Stratum, count_errors

COUNT = "SELECT found, estimate, low, high FROM silent_errors"


def stratum(runs, probability, right=0, wrong=0, pending=0):
    def sums(count):
        return count / probability, count / probability**2

    audits = right + wrong
    return Stratum(
        "any", runs, probability, wrong, right, audits, sums(audits)[0], wrong, *sums(wrong),
        pending, *sums(pending),
    )  # fmt: skip


LOW, HIGH = stratum(800, 0.05, 39, 1), stratum(200, 0.25, 34, 6, pending=10)
CLEAN = [stratum(800, 0.05, 40), stratum(200, 0.25, 40, pending=10)]
MEASURED = Sensitivity(canaries=49, caught=39)


@pytest.mark.parametrize(
    ("strata", "sensitivity", "remaining"),
    [
        ([LOW, HIGH], MEASURED, (55.5, 14, 175)),
        ([LOW, HIGH], Sensitivity(0.8), (55.5, 14, 167)),
        ([LOW, HIGH], Sensitivity(1), (43, 10, 132)),
        (CLEAN, MEASURED, (0, 0, 93)),
        (CLEAN, Sensitivity(1), (0, 0, 71)),
        ([LOW, stratum(200, 0.25, 44, 6)], MEASURED, (48, 10, 166)),
        ([LOW, HIGH.with_pending_wrong()], MEASURED, (88, 37, 211)),
        ([stratum(100, 1, 95, 5)], Sensitivity(1), (0, 0, 0)),
        ([stratum(100, 1, 95, 5)], Sensitivity(0.8), (1.25, 0, 5)),
        ([stratum(1_000_000, 0.3, 300_000)], Sensitivity(1), (0, 0, 10)),
    ],
)
def test_the_worked_example_and_its_variants(strata, sensitivity, remaining):
    found = sum(each.errors for each in strata)
    assert tuple(figure - found for figure in count_errors(strata, sensitivity)) == remaining


def test_the_worked_example_through_the_view(story):
    story.audited("low", 0.05, runs=800, right=39, wrong=1)
    story.audited("top", 0.25, runs=200, right=34, wrong=6, pending=10)
    assert story.rows(COUNT) == [(7, 50, 17, 139)]
    story.canaries(49, caught=39)
    assert story.rows("FROM silent_errors") == [
        ("f", 1000, 80, 7, 62.5, 21, 182, 80, 10, 0, 0.8, 49, 39)
    ]


def test_without_an_audit_of_a_drawn_run_verdicts_only_bound_the_count(story):
    for fleet in ("some", "all"):
        story.deliver("picked", fleet=fleet)
        story.deliver("reported", drawn=True, fleet=fleet)
        story.deliver("fine", fleet=fleet)
        story.deliver("unjudged", fleet=fleet)
        story.add("verdict.given", "picked", wrong=True, fleet=fleet)
        story.add("verdict.given", "reported", wrong=True, basis="report", fleet=fleet)
        story.add("verdict.given", "fine", wrong=False, fleet=fleet)
        story.add("verdict.given", "no such run", wrong=True, fleet=fleet)
    story.add("verdict.given", "unjudged", wrong=False, fleet="all")
    story.add("run.started", fleet="idle")
    assert story.rows(f"{COUNT} ORDER BY fleet") == [(2, 2, 2, 2), (0, 0, 0, 0), (2, None, 2, 3)]


def test_the_latest_verdict_stands_but_only_audits_are_weighted(story):
    story.audited("low", 0.1, runs=100, right=8, wrong=2)
    story.add("verdict.given", "low0", wrong=False, basis="report")
    story.add("verdict.given", "low5", wrong=True, basis="report")
    story.add("verdict.given", "low50", wrong=True)
    assert story.rows("SELECT judged, found, audited, estimate FROM silent_errors") == [
        (11, 3, 10, 10)
    ]


def test_runs_that_no_audit_speaks_for_all_count_in_the_upper_limit(story):
    story.audited("low", 0.5, runs=100, right=45, wrong=5)
    [(_, estimate, low, high)] = story.rows(COUNT)
    story.audited("none", 0, runs=30)
    story.audited("top", 0.5, runs=20, pending=10)
    assert story.rows("SELECT unsampled, estimate, low, high FROM silent_errors") == [
        (50, estimate * 1.5, low, high + 50)
    ]


def test_few_caught_canaries_leave_the_count_unbounded():
    assert count_errors([LOW, HIGH], Sensitivity(canaries=2, caught=2)).high == 1000
    assert count_errors([LOW, HIGH], Sensitivity(canaries=3, caught=3)).high < 1000


def test_a_default_policy_does_not_overrule_a_declared_sensitivity(story):
    sensitivity = "SELECT sensitivity FROM silent_errors"
    story.deliver("a", sensitivity=0.8, mode="imported")
    story.add("policy.set", None, policy={"audit": {"sensitivity": 1.0}})
    assert story.rows(sensitivity) == [(0.8,)]
    story.add("policy.set", None, policy={"audit": {"sensitivity": 0.9}})
    assert story.rows(sensitivity) == [(0.9,)]


@st.composite
def strata(draw):
    right, wrong, pending, rest = (draw(st.integers(0, 50)) for _ in range(4))
    runs = max(1, right + wrong + pending + rest)
    return stratum(runs, draw(st.floats(1e-4, 1)), right, wrong, pending)


@given(st.lists(strata(), max_size=3), st.floats(0.01, 1), st.integers(0, 9), st.integers(0, 9))
def test_every_figure_lies_within_what_the_verdicts_allow(strata, declared, caught, missed):
    sensitivity = Sensitivity(declared, caught + missed, caught)
    estimate, low, high = count_errors(strata, sensitivity)
    cleared = sum(each.judged_right for each in strata) if sensitivity.perfect else 0
    assert sum(each.judged_wrong for each in strata) <= low <= high
    assert high <= sum(each.runs for each in strata) - cleared
    assert estimate is None or low <= estimate <= high


def test_the_interval_covers_the_truth_through_the_governor_and_sql():
    worlds = [coverage.World(0.3), coverage.World(0.05, hidden=True), coverage.World(0.001)]
    trials = coverage.simulated_trials(worlds, runs=1000, rate=0.4, fleets=1, repeats=10)
    assert coverage.coverage([trial for each in trials.values() for trial in each]) >= 0.93
    assert coverage.width(trials[worlds[0]]) < 0.7
    assert coverage.bias(trials[worlds[0]]) == pytest.approx(1, abs=0.1)
