import dataclasses

import numpy as np
import pytest

from tallystick.governor.policy.settings import Policy
from tallystick.lab.compare import by_signal, estimate, paired_ratio
from tallystick.lab.fleet import Fleet, Job, simulate
from tallystick.lab.link import Link, QuickLink
from tallystick.lab.tuned import nearest, settings_of
from tallystick.lab.tuning import TUNABLE
from tallystick.lab.world import BASES, shipped_world
from tallystick.queries.metrics import Ranking
from tests.lab.support import extra_steps, job, measured, short, world

LOUD = {"auroc": 0.9}


def entries_of(link, of_job, monkeypatch):
    from tallystick.streams import memory, sequencer

    seen, govern = [], sequencer.govern

    def watch(state, event, draw):
        decisions = govern(state, event, draw)
        seen.extend([dataclasses.replace(event, fingerprint=None, content=None), *decisions])
        return decisions

    with monkeypatch.context() as patch:
        patch.setattr(sequencer, "govern", watch)
        patch.setattr(memory, "govern", watch)
        return simulate(of_job, link), seen


def test_ready_made_entries_are_those_that_intake_makes(monkeypatch):
    of_job = job("joint_two_forks", world(signal=LOUD, faults={"drifts": 1}), 25)
    slow_report, slow = entries_of(Link, of_job, monkeypatch)
    quick_report, quick = entries_of(QuickLink, of_job, monkeypatch)
    assert quick == slow
    assert quick_report == slow_report
    kinds = {entry.type for entry in slow}
    assert {"run.forked", "forks.resolved", "run.resumed", "verdict.given"} <= kinds
    assert not {"event.ignored", "directive.ignored"} & kinds


def test_the_governor_is_told_of_every_step_and_minute_that_is_counted():
    fleet = Fleet(job("joint_two_forks", short(signal=LOUD), 150), QuickLink)
    report = fleet.run()
    spent = fleet.link.state.account.spent
    assert report.counts["escalations"] and report.column("fork").any()
    assert spent["cpu_seconds"] == 14 * (report.column("work").sum() + extra_steps(report).sum())
    assert spent["human_minutes"] == 15 * report.column("attention").sum()


def test_policies_meet_the_same_faults():
    blind = short(faults={"invisible": 1}, budget={"reviews": 0, "audits": 0})
    unchecked, checked = (simulate(job(name, blind, 150)) for name in ("none", "fixed"))
    assert unchecked.column("wrong").sum() > 20
    assert np.array_equal(unchecked.column("wrong"), checked.column("wrong"))


def test_the_real_risk_score_has_the_auroc_that_the_world_states():
    loud = world(signal=LOUD, work={"stretch": 30}, faults={"drifts": 0.6})
    report = simulate(job("none", loud, 600, shift=1.0))
    ranking = Ranking(report.column("risk"), report.column("faulty") > 0)
    assert ranking.auroc(report.column("weight")) == pytest.approx(0.9, abs=0.035)
    assert report.column("faulty").mean() == pytest.approx(1 - np.exp(-0.62), abs=0.05)


def test_a_run_that_cannot_be_mended_is_not_a_delivery():
    hopeless = short(faults={"drifts": 2, "invisible": 0}, work={"stretch": 300})
    hopeless = hopeless.changed(checks={"drift_catch": 1, "half_life": 1e9})
    outcomes = simulate(job("fixed", hopeless, 100)).outcomes
    failed = [outcome for outcome in outcomes if not outcome.delivered]
    assert failed
    assert all(not o.wrong and o.stratum is None and o.rework > 3000 for o in failed)


def test_the_estimate_from_audits_covers_the_true_count():
    careless = short(work={"stretch": 100}, signal={"auroc": 0.75}, budget={"audits": 0.3})
    covered, truth, estimated = 0, 0, 0
    for seed in range(8):
        outcomes = simulate(job("none", careless, 200, seed=str(seed))).outcomes
        count, wrong = estimate(careless, outcomes), sum(o.wrong for o in outcomes)
        covered += count.low <= wrong <= count.high
        truth, estimated = truth + wrong, estimated + count.estimate
        assert count.high - count.low < 90
    assert covered >= 7
    assert estimated == pytest.approx(truth, rel=0.25)


def test_a_ratio_is_rounded_only_when_it_is_printed():
    runs = np.arange(1000)
    ratio = paired_ratio(1.0 * (runs < 454), 1.0 * (runs < 182))["ratio"]
    assert f"{ratio:.2f}" == "2.49"


def test_paired_intervals_cover_the_true_ratio():
    chance, covered = np.random.default_rng(0), 0
    for _ in range(400):
        luck = chance.random((2, 4000))
        interval = paired_ratio(1.0 * (luck[0] < 0.04), (luck[0] < 0.015) + 1.0 * (luck[1] < 0.005))
        covered += interval["low"] <= 2 <= interval["high"]
    assert 0.92 <= covered / 400 <= 0.98


@pytest.mark.parametrize("base", BASES)
def test_the_settings_on_file_still_meet_their_budget(base):
    """If this fails after a change to the governor, run tools/retune_lab.py."""
    of_world = shipped_world(base)
    for variant in by_signal(of_world):
        assert nearest(variant)["signal_auroc"] == variant.signal.auroc
        assert list(settings_of(nearest(variant))) == TUNABLE
    settings = settings_of(nearest(of_world))
    for policy in ("fixed", "joint"):
        report = simulate(Job(of_world, policy, settings[policy], "budget", 80))
        spent = 1 + extra_steps(report).mean() / of_world.work.steps
        assert spent == pytest.approx(1 + of_world.budget.compute, rel=0.03), policy
        assert report.column("attention").mean() == pytest.approx(0.3, abs=0.04), policy


def test_the_default_row_is_the_shipped_policy_in_the_worlds_steps():
    fleet = Fleet(job("default", world(work={"stretch": 5}, signal={"auroc": 0.5}), 1), QuickLink)
    scored, shipped = fleet.link.state.rules.policy, Policy()
    assert (scored.compute, scored.bands.high_up) == (shipped.compute, shipped.bands.high_up)
    assert scored.checks.budgeted and scored.compute.earned_forks
    assert scored.checks.medium.every_steps * 5 == shipped.checks.medium.every_steps
    assert scored.checks.low.surprise_rate == pytest.approx(1 - 0.99**5)


def test_the_governor_holds_the_default_to_its_budget():
    dear = short(checks={"cost": 24}, budget={"compute": 0.55})
    held, free = (simulate(job(name, dear, 120)) for name in ("default", "default_unbudgeted"))
    assert extra_steps(held).mean() / 300 == pytest.approx(0.55, abs=0.03)
    assert extra_steps(free).mean() / 300 > 0.62


@pytest.mark.parametrize(("drifts", "alike"), [(2, 0.29), (0, 0.4)])
def test_two_forks_agree_as_often_as_two_attempts_were_measured_to(drifts, alike):
    of_world = measured(faults={"drifts": drifts, "catastrophes": 0, "invisible": 1})
    of_world = of_world.changed(forks={"cure": 0, "fresh": 0}, signal={"bursts": 5})
    eager = {"medium_at": 1.5, "high_above": 0, "risk_pauses": 2, "final_checks": 1}
    of_world = of_world.changed(budget={"compute": 0})
    counts = simulate(job("joint_two_forks", of_world, 100, **eager)).counts
    assert counts["second_forks"] > 100
    assert 1 - counts["escalations"] / counts["second_forks"] == pytest.approx(alike, abs=0.08)
