"""The count of silent errors, from entries through the view."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from benchmarks import audit_trials, ledger_trials
from tallystick.queries.estimator import Z, beta_quantile, count_errors, summarise, uses_opinions
from tallystick.queries.sample import Sample, Sensitivity, Stratum

COUNT = "SELECT found, estimate, low, high FROM silent_errors"


def stratum(runs, probability, right=0, wrong=0, pending=0):
    def sums(count):
        return count, count / probability, count / probability**2

    return Stratum(
        runs, probability, wrong, right, *sums(right + wrong), *sums(wrong), *sums(pending)
    )


LOW, HIGH = stratum(800, 0.05, 39, 1), stratum(200, 0.25, 34, 6, pending=10)


@pytest.mark.parametrize(("runs", "audits"), [(400, 80), (100, 60), (5000, 50), (3000, 300)])
@pytest.mark.parametrize("share", [0, 0.02, 0.25, 0.9, 1])
def test_a_plain_sample_has_nearly_the_exact_hypergeometric_interval(runs, audits, share):
    wrong = round(audits * share)
    totals = np.arange(wrong, runs - audits + wrong + 1)

    def log_choose(n, k):
        return special.gammaln(n + 1) - special.gammaln(k + 1) - special.gammaln(n - k + 1)

    seen = np.arange(wrong + 1)[:, None]
    ways = log_choose(totals, seen) + log_choose(runs - totals, audits - seen)
    chances = np.exp(ways - log_choose(runs, audits))
    exact = totals[(chances.sum(axis=0) > 0.025) & (chances[:-1].sum(axis=0) < 0.975)]
    count = count_errors([stratum(runs, audits / runs, audits - wrong, wrong)], Sensitivity())
    slack = 1 + 0.06 * len(exact)
    assert count.estimate == pytest.approx(runs * wrong / audits)
    assert (count.low, count.high) == pytest.approx((exact[0], exact[-1]), abs=slack)


@pytest.mark.parametrize(("a", "b"), [(1, 80), (2, 9), (20, 60), (500, 3), (1, 1e6)])
def test_the_closed_form_is_near_the_beta_quantile(a, b):
    law = stats.beta(a, b)
    for z, level in ((-Z, 0.025), (Z, 0.975)):
        quantile = beta_quantile(law.mean(), law.var(), z)
        assert quantile == pytest.approx(law.ppf(level), abs=0.04 * law.std())


def test_a_census_is_exact_only_if_audits_miss_nothing():
    assert count_errors([stratum(100, 1, 95, 5)], Sensitivity()) == (5, 5, 5)
    estimate, low, high = count_errors([stratum(100, 1, 95, 5)], Sensitivity(0.8))
    assert (estimate, low, high) == (6.25, 5, 10)


def test_the_worked_example_through_the_view(story):
    story.audited("low", 0.05, runs=800, right=39, wrong=1)
    story.audited("top", 0.25, runs=200, right=34, wrong=6, pending=10)
    assert story.rows(COUNT) == [(7, 50, 17, 131)]
    story.canaries(49, caught=39)
    assert story.rows("FROM silent_errors") == [
        ("f", 1000, 80, 7, 62.5, 21, 172, 80, 10, 0, 0.8, 49, 39)
    ]


def test_many_small_fleets_pool_to_the_count_of_one_large():
    small = [stratum(5, 0.1)] * 100 + [stratum(5, 0.1, 1)] * 80 + [stratum(5, 0.1, 0, 1)] * 20
    pooled = summarise([Sample([each], Sensitivity()) for each in small])
    assert pooled == summarise([Sample([stratum(1000, 0.1, 80, 20)], Sensitivity())])
    neglected = Sample([stratum(5, 0.1, pending=1)], Sensitivity())
    assert summarise([Sample(small, Sensitivity()), neglected])["high"] == pooled["high"] + 5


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
    world = ledger_trials.World(0.3, top_up=0.6, judge=True)
    trials = ledger_trials.simulated_trials(world, runs=300, rate=0.2, repeats=4)
    coverage, width, bias = ledger_trials.score(trials)
    assert coverage >= 0.75
    assert width < 0.7
    assert bias == pytest.approx(1, abs=0.15)


def study(prevalence, *judges, repeats=60):
    """The coverage, the median width over the truth, and the estimate over the truth."""
    rng = np.random.default_rng(1)
    design = audit_trials.design(rng.beta(3, 9, 400), 0.2)
    wrong = audit_trials.errors(design.rank + 1, prevalence, repeats, rng)
    return audit_trials.score(wrong, audit_trials.audit(design, wrong, rng, judges))


GOOD = audit_trials.judge(0.9)


@pytest.mark.parametrize("judge", [GOOD, lambda *given: 1 - GOOD(*given) ** 5])
def test_a_good_judge_narrows_the_interval_even_if_skewed_and_inverted(judge):
    aided, unaided = study(0.25, judge, audit_trials.judge(0.5)), study(0.25)
    assert aided.width < 0.88 * unaided.width
    assert aided.coverage > 0.9
    assert aided.bias == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize(
    "judge",
    [
        lambda truth, _: np.where(truth.drawn, truth.wrong, np.nan),
        lambda truth, _: np.where(truth.drawn | (truth.rank > 0.8), truth.wrong, np.nan),
        lambda truth, _: np.where(truth.drawn, truth.wrong, 0.5),
        lambda truth, _: 1.0 * (truth.drawn & truth.wrong),
        lambda truth, _: np.full(truth.wrong.shape, 0.9),
    ],
)
def test_a_judge_that_knows_only_the_audited_runs_or_nothing_changes_nothing(judge):
    assert study(0.25, judge, repeats=5) == study(0.25, repeats=5)


def test_opinions_narrow_the_view_and_judge_nothing(story):
    story.audited("low", 0.2, runs=300, right=45, wrong=15)
    [(*counts, _, low, high)] = story.rows(columns := COUNT.replace("found", "judged, found"))
    for number in range(300):
        wrong = number < 15 or number >= 230
        story.add("opinion.given", f"low{number}", judge="j", score=0.6 + wrong / 10)
    [(*same, estimate, aided_low, aided_high)] = story.rows(columns)
    with story.open() as database:
        assert uses_opinions(database.samples()["f"])
    assert same == counts
    assert estimate == pytest.approx(85, abs=2)
    assert aided_low < 85 < aided_high < aided_low + (high - low) / 2
