import random
import tomllib

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

from tallystick.lab.calibration import threshold
from tallystick.queries import metrics
from tallystick.queries.metrics import Bootstrap, Ranking
from tests.support import event, ndjson


def runs(count, seed, faulty=0.0):
    """Events and truths. A faulty run fails more often in its second half."""
    chance, events, wrong = random.Random(seed), [], {}
    for number in range(count):
        run = f"{seed}-{number}"
        wrong[run] = chance.random() < faulty
        steps = chance.randint(16, 24)
        for step in range(steps):
            failing = 0.6 if wrong[run] and step > steps / 2 else 0.15
            events.append(event("action.done", run, tool="t", ok=chance.random() >= failing))
        events.append(event("run.finished", run, outcome="delivered"))
    return events, wrong


def verdicts(wrong, **fields):
    return [event("verdict.given", run, wrong=truth, **fields) for run, truth in wrong.items()]


@pytest.fixture
def few_resamples(monkeypatch):
    """For tests that read no interval's width."""
    monkeypatch.setattr(metrics, "RESAMPLES", 50)


def test_auroc_with_ties_and_weights():
    chance = np.random.default_rng(1)
    scores, wrong = chance.integers(5, size=80).astype(float), chance.random(80) < 0.4
    copies = chance.integers(1, 4, size=80)
    bad, good = (np.repeat(scores[side], copies[side]) for side in (wrong, ~wrong))
    expected = mannwhitneyu(bad, good).statistic / len(bad) / len(good)
    assert Ranking(scores, wrong).auroc(copies.astype(float)) == pytest.approx(expected)


def test_catch_rate_shares_a_tie():
    ranking = Ranking(np.array([9.0, 5, 5, 1]), np.array([True, True, False, False]))
    assert ranking.catch_rate(np.ones(4), 0.5) == 0.75


def test_repeats_of_a_task_do_not_narrow_an_interval():
    chance = np.random.default_rng(2)
    scores, wrong = chance.random(40), chance.random(40) < 0.5
    once, repeated = (
        Bootstrap([str(task) for task in range(40)] * times, np.ones(40 * times)).figure(
            Ranking(np.tile(scores, times), np.tile(wrong, times)).auroc
        )
        for times in (1, 10)
    )
    assert repeated == pytest.approx(once)


def test_evaluate_sees_a_late_fault_only_at_the_end(cli):
    events, wrong = runs(150, seed=1, faulty=0.3)
    cli.append(events + verdicts(wrong))
    result = cli("evaluate", "--format", "json", "--review-budget", "30%").json()
    assert (result["sample"], result["runs"], result["wrong"]) == ("all", 150, sum(wrong.values()))
    auroc, lead = result["auroc"], result["lead_time"]
    assert auroc["end"]["gain"]["low"] > 0.2
    assert auroc["quarter"]["risk"]["low"] < 0.5 < auroc["quarter"]["risk"]["high"]
    assert result["catch_rate"]["risk"]["low"] > result["catch_rate"]["steps"]["high"]
    assert sum(row["runs"] for row in result["calibration"]["bins"]) == 150
    (flagged,) = cli.sql("select avg((peak_band != 'low')::int) as share from runs where wrong")
    assert lead["wrong_flagged"]["risk"]["value"] == pytest.approx(flagged["share"])
    assert 0 < lead["median_steps_ahead"]["risk"]["value"] < 12
    assert lead["right_flagged"]["steps"]["value"] <= lead["right_flagged"]["risk"]["value"]
    assert f"{auroc['end']['risk']['value']:.2f} (" in cli("evaluate").out


def test_evaluate_weights_audits_and_leaves_reports_out(cli, tmp_path, few_resamples):
    (tmp_path / "policy.toml").write_text("[audit]\nrate = 0.6\n")
    events, wrong = runs(60, seed=2, faulty=0.3)
    cli.append(events, "--policy", tmp_path / "policy.toml")
    drawn = cli.sql("select run, probability, risk from audits where drawn")
    audited = {row["run"]: wrong[row["run"]] for row in drawn}
    reported = {run: True for run in list(wrong)[:20] if run not in audited}
    cli.append(verdicts(audited) + verdicts(reported, basis="report"))
    result = cli("evaluate", "--format", "json").json()
    assert (result["sample"], result["runs"]) == ("audits", len(drawn))
    errors = [(row["risk"] - wrong[row["run"]]) ** 2 for row in drawn]
    brier = np.average(errors, weights=[1 / row["probability"] for row in drawn])
    assert result["calibration"]["brier"]["value"] == pytest.approx(brier)


def test_evaluate_with_too_few_verdicts(cli, few_resamples):
    events, _ = runs(6, seed=3)
    cli.append(events)
    assert "need verdicts on both" in cli("evaluate", code=1).err
    cli.append(verdicts({"3-0": True, "3-1": False}, basis="report"))
    result = cli("evaluate", "--format", "json").json()
    assert result["auroc"]["end"]["risk"]["low"] is None
    assert "no random sample" in cli("evaluate").out
    assert "no fleet 'other'" in cli("evaluate", "--fleet", "other", code=1).err
    cli("evaluate", "--review-budget", "20", code=2)


def test_a_calibrated_threshold_keeps_its_budget_on_the_next_run():
    chance = random.Random(4)
    alarms = [
        chance.random() >= threshold(sorted(chance.random() for _ in range(19)), 0.1)
        for _ in range(4000)
    ]
    assert 0.085 < np.mean(alarms) < 0.112


def test_calibrate_prints_a_policy_that_keeps_the_budget(cli, tmp_path):
    pilot, wrong = runs(120, seed=5, faulty=0.15)
    cli.append(pilot + verdicts({run: True for run in wrong if wrong[run]}))
    (tmp_path / "old.toml").write_text("[budget]\nrun_usd = 3\n[bands]\nmin_stay_steps = 7\n")
    result = cli("calibrate", "--high", "5%", "--medium", "0.3", "--policy", tmp_path / "old.toml")
    policy = tomllib.loads(result.out)
    assert (policy["budget"], policy["bands"]["min_stay_steps"]) == ({"run_usd": 3}, 7)
    assert "no verdict" in result.err

    (tmp_path / "new.toml").write_text(result.out)
    (tmp_path / "again.jsonl").write_text(ndjson(item | {"fleet": "again"} for item in pilot))
    cli("import", tmp_path / "again.jsonl", "--policy", tmp_path / "new.toml")
    rows = cli.sql("select run, peak_band from runs where fleet = 'again'")
    peaks = [row["peak_band"] for row in rows if not wrong[row["run"]]]
    assert 0.02 < peaks.count("high") / len(peaks) <= 0.05
    assert 0.2 < 1 - peaks.count("low") / len(peaks) <= 0.3


def test_calibrate_refuses_a_budget_that_the_pilot_cannot_show(cli):
    cli.append(runs(5, seed=6)[0])
    assert "at least 99 delivered runs" in cli("calibrate", code=1).err
    assert "--high" in cli("calibrate", "--high", "0.5", code=2).err
