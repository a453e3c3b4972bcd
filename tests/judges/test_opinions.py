"""What an opinion changes, and what it leaves alone."""

import random

import pytest

from tests.detectors.support import Fleet
from tests.judges.support import deliveries, delivery, opinion
from tests.support import Cli, event


def taught(score_of, runs=60, seed=0):
    """A fleet whose judge `j` has been audited. `score_of` takes the truth and a generator."""
    fleet, chance, weights = Fleet(), random.Random(seed), []
    for number in range(runs):
        run, wrong = fleet.start().finish(), number % 4 == 0
        run.send("opinion.given", judge="j", score=score_of(wrong, chance))
        run.send("verdict.given", wrong=wrong)
        learned = [e.data["learned"] for e in run.entries if e.data.get("detector") == "opinions"]
        weights += [row["weight"] for lesson in learned for row in lesson["judges"]]
    return fleet, weights


def good(wrong, chance):
    return 0.5 * wrong + chance.uniform(0, 0.5)


def test_only_a_judge_that_audits_bear_out_earns_a_weight():
    assert taught(good)[1][-1] > 4
    assert set(taught(lambda wrong, chance: 1 - good(wrong, chance))[1]) == {0}
    assert not taught(lambda *_: 1)[1]
    useless = [taught(lambda _, chance: chance.random(), seed=seed)[1][-1] for seed in range(10)]
    assert useless.count(0) >= 8


def test_an_opinion_can_raise_a_live_runs_band_and_never_lower_it():
    fleet, _ = taught(good)
    run, unheard = fleet.start(), fleet.start()
    run.send("opinion.given", judge="j", score=0)
    assert run.risk == unheard.risk
    run.send("opinion.given", judge="j", score=1)
    assert run.bands == ["medium"]
    assert "the judge `j` doubts" in run.changes[0].reason
    risk = run.risk
    run.send("opinion.given", judge="j", score=0)
    assert run.risk == risk
    drawn_at = [
        entry.data["risk"]
        for each in (run.finish(), unheard.finish())
        for entry in each.entries
        if entry.type == "audit.drawn"
    ]
    assert drawn_at[0] == drawn_at[1]


def test_a_trusted_judge_releases_nothing():
    fleet, _ = taught(good)
    run = fleet.start()
    run.send("action.proposed", action="a", tool="bash", args={"command": "git push --force"})
    run.send("check.done", suite="unit", passed=False)
    run.send("run.paused", reviewer="ana")
    before = len(run.entries)
    run.send("opinion.given", judge="j", score=0)
    assert [entry.type for entry in run.entries[before:]] == ["opinion.given"]
    state = fleet.memory.state.runs[run.name]
    assert state.paused
    assert state.requests["a"].state == "waiting"


def test_an_opinion_is_no_verdict_no_run_and_no_charge_on_a_budget(cli):
    policy = {"audit": {"rate": 1}, "budget": {"fleet_usd": 1}}
    cli.append([{"id": "p", "type": "policy.set", "policy": policy}, *deliveries(2)])
    figures = (
        "SELECT judged, found, pending, spent, run, wrong, risk FROM silent_errors, budgets, runs "
        "ORDER BY run"
    )

    def seen():
        return cli.sql(figures), cli("audit", "show", "r0", "--format", "json").out

    before = seen()
    assert len(before[0]) == 2
    secret = "ghp_" + "a1B2" * 9
    cli.append([opinion("r0", 1, usd=5, reason=f"it leaks {secret}"), opinion("ghost", 1)])
    assert seen() == before
    assert secret not in str(cli.sql("FROM contents"))
    for view in ("spend", "daily_spend"):
        assert cli.sql(f"SELECT purpose, usd FROM {view}") == [{"purpose": "check", "usd": 5}]
    [gate] = cli.append([event("action.proposed", "next", action="a", tool="read_file")])
    assert gate["decision"] == "allow"


def test_opinions_reach_a_finished_runs_risk_and_its_own_verdict_does_not(tmp_path):
    chance, risks = random.Random(0), []
    runs = [item for n in range(48) for item in delivery(f"r{n}", task=f"Task {n}")]
    opinions = [opinion(f"r{n}", good(n % 4 == 0, chance)) for n in range(48)]
    verdicts = [event("verdict.given", f"r{n}", wrong=n % 4 == 0) for n in range(40)]
    for flipped in (False, True):
        cli = Cli(tmp_path / str(flipped))
        last = verdicts[-1] | {"wrong": flipped}  # It completes a round of learning.
        policy = {"id": "p", "type": "policy.set", "policy": {"audit": {"rate": int(flipped)}}}
        cli.append([policy, *runs, *opinions, *verdicts[:-1], last])
        rows = cli.sql("SELECT run, risk, reason FROM runs")
        risks.append({row["run"]: row["risk"] for row in rows})
        doubt = "the judge `j` doubts the result"
        assert rows[36]["reason"] == doubt
        assert (rows[40]["reason"] == doubt) is not flipped  # Its audit waits if all are drawn.
    assert risks[0]["r39"] == risks[1]["r39"] != risks[0]["r1"]
    assert risks[0]["r41"] != risks[1]["r41"]
    assert risks[0]["r0"] == risks[0]["r1"]
    assert sorted(sorted(list(risks[0])[40:], key=risks[0].get)[-2:]) == ["r40", "r44"]
    assert cli.sql("SELECT count(DISTINCT risk) AS n FROM risks WHERE final") == [{"n": 1}]
    cli("replay")


def test_the_view_weights_each_audit_by_its_chance(cli):
    chance = random.Random(1)
    policy = {"id": "p", "type": "policy.set", "policy": {"audit": {"rate": 0.5}}}
    sent = [policy]
    for number in range(80):
        start, finish = delivery(run := f"r{number}")
        failure = [event("check.done", run, suite="s", passed=False)] * (number % 3 == 0)
        sent += [start, *failure, finish, opinion(run, chance.choice([0, 0.5, 0.6, 1]))]
    cli.append(sent)
    runs = cli.sql("FROM audits JOIN staging.opinions USING (fleet, run)")
    drawn = [run | {"wrong": n % 2 == 0} for n, run in enumerate(r for r in runs if r["drawn"])]
    picked = next(run for run in runs if not run["drawn"]) | {"wrong": True}
    cli.append([event("verdict.given", r["run"], wrong=r["wrong"]) for r in [*drawn, picked]])

    def mean(pairs):
        pairs = list(pairs)
        return sum(value / p for value, p in pairs) / sum(1 / p for _, p in pairs)

    wrong, right = (
        [(r["score"], r["probability"]) for r in drawn if r["wrong"] is side]
        for side in (True, False)
    )
    expected = {
        "wrong": len(wrong),
        "caught": sum(score > 0.5 for score, _ in wrong),
        "sound": len(right),
        "accused": sum(score > 0.5 for score, _ in right),
        "catch_rate": mean((score > 0.5, p) for score, p in wrong),
        "false_accusation_rate": mean((score > 0.5, p) for score, p in right),
        "auroc": mean(((a > b) + (a == b) / 2, p * q) for a, p in wrong for b, q in right),
    }
    assert len({p for _, p in wrong}) > 1
    assert cli.sql(f"SELECT {', '.join(expected)} FROM judges") == [pytest.approx(expected)]

    # Once every run has a verdict, there is no sample to weight.
    rest = [run for run in runs if not run["drawn"]]
    cli.append([event("verdict.given", run["run"], wrong=True) for run in rest])
    scores = [score for score, _ in wrong] + [run["score"] for run in rest]
    assert cli.sql("SELECT wrong, catch_rate FROM judges") == [
        {"wrong": len(scores), "catch_rate": sum(score > 0.5 for score in scores) / len(scores)}
    ]


def test_a_table_counts_once_and_a_bad_row_is_refused_alone(cli):
    cli.append(deliveries(6))
    table = "run;p;cost\nr0;0,25;$0,01\nr1;80 %;\nr2;yes;\nr3;;\nr4;7;\nr9;1;\nr5;0;free\n"
    words = ["opinions", "-", "--run-column", "run", "--score-column", "p", "--usd-column", "cost"]
    first = cli(*words, stdin=table, code=1)
    assert "New opinions: 3. Rows left blank: 1. Rows refused: 3." in first.out
    assert "line 6: '7' is not the chance" in first.err
    assert "New opinions: 0." in cli(*words, stdin=table, code=1).out
    assert cli.sql("SELECT judge, score, usd FROM staging.opinions ORDER BY run") == [
        {"judge": "p", "score": score, "usd": usd}
        for score, usd in [(0.25, 0.01), (0.8, None), (1, None)]
    ]
    for score in (0, 1):
        assert "New opinions: 1." in cli(*words, stdin=f"run,p,cost\nr2,{score},").out
