import statistics

import pytest

from tests.governor.fleet import Fleet, kinds, of


def tiered(start, **tiers):
    return Fleet(tiers={"enabled": True, "start": start, **tiers}, audit={"rate": 1})


def audit(fleet, name, wrong, **fields):
    fleet.send("run.started", name, agent="a")
    fleet.send("run.finished", name, outcome="delivered")
    return of("tier.changed", fleet.send("verdict.given", name, wrong=wrong, **fields))


def test_tiers_are_off_by_default():
    fleet = Fleet()
    fleet.send("run.started", tier=2)
    assert fleet.answer("a", "edit", paths=["src/a.py"]) == "allow"


@pytest.mark.parametrize(
    ("tier", "tool", "path", "stopped"),
    [
        (1, "edit", "src/a.py", False),
        (1, "edit", "api/a.py", True),
        (1, "train", "src/a.py", True),
        (2, "edit", "results/a.csv", False),
        (2, "edit", "src/a.py", True),
        (3, "edit", "api/a.py", False),
    ],
)
def test_a_run_that_acts_beyond_its_tier_is_stopped(tier, tool, path, stopped):
    fleet = tiered(tier)
    fleet.propose("a", tool, paths=[path], estimate_usd=1)
    assert (fleet.status()["state"] == "halted") == stopped


def test_a_write_that_was_never_proposed_stops_it_too():
    assert kinds(tiered(2).send("action.done", tool="edit", paths=["src/a.py"])) == ["halt"]


@pytest.mark.parametrize(("earned", "declared", "tier"), [(1, 3, 1), (3, 2, 2)])
def test_a_declared_tier_can_only_lower_the_earned_one(earned, declared, tier):
    fleet = tiered(earned)
    fleet.send("run.started", tier=declared)
    fleet.send("run.started", tier=3)
    assert fleet.status()["tier"] == tier


def test_at_tier_three_delivery_waits_for_an_approval_of_that_diff():
    fleet = tiered(3)
    fleet.deliver("one")
    fleet.send("directive.acknowledged", directive=fleet.open("check")[0]["seq"], status="skipped")
    assert fleet.deliver("one")["code"] == "needs_review"
    fleet.review("deliver")
    assert [fleet.deliver(diff)["decision"] for diff in ("two", "one")] == ["deny", "allow"]


def test_an_agent_moves_up_only_at_a_review_point_with_its_upper_bound_under_the_limit():
    fleet = tiered(1, error_limit=0.05, review_every=40)
    changes = {n: audit(fleet, f"run-{n}", False) for n in range(1, 101)}
    [(audits, [change])] = [(n, found) for n, found in changes.items() if found]
    assert (audits, change["to_tier"]) == (80, 2)
    assert change["bound"] == pytest.approx(1 - 0.05 ** (1 / 80))
    fleet.assert_decisions_fit_the_schema()


def test_an_agent_moves_down_on_evidence_and_its_open_runs_with_it():
    fleet = tiered(3)
    fleet.send("run.started", "open", agent="a")
    outcomes = [
        audit(fleet, f"run-{n}", wrong) for n, wrong in enumerate([False, False, True, True])
    ]
    assert [bool(found) for found in outcomes] == [False, False, False, True]
    assert fleet.status("open")["tier"] == 2


def test_reports_and_repeated_verdicts_earn_nothing():
    fleet = tiered(1, error_limit=0.5, review_every=5)
    assert not [c for n in range(10) for c in audit(fleet, f"run-{n}", False, basis="report")]
    assert not [
        c
        for _ in range(10)
        for c in of("tier.changed", fleet.send("verdict.given", "run-0", wrong=False))
    ]


@pytest.mark.parametrize("rate", [0, 0.1, 0.8, 1])
def test_audits_favour_risky_runs_and_keep_their_rate(rate):
    fleet, draws = Fleet(audit={"rate": rate}), []
    for n in range(400):
        for _ in range(3 * (n % 4 == 0)):
            fleet.send("action.done", f"run-{n}", tool="edit", ok=False, paths=["api/a.py"])
        draws += of("audit.drawn", fleet.send("run.finished", f"run-{n}", outcome="delivered"))
    chances = [draw["probability"] for draw in draws]
    assert len(draws) == 400
    assert statistics.mean(chances) == pytest.approx(rate, abs=0.01)
    assert statistics.mean(draw["drawn"] for draw in draws) == pytest.approx(rate, abs=0.05)
    assert min(chances) >= rate / 2
    assert (chances[-4] > chances[-1]) == (0 < rate < 1)


def test_only_delivered_runs_are_drawn_and_a_resumed_run_keeps_its_draw():
    fleet = Fleet()
    fleet.send("run.started")
    assert not of("audit.drawn", fleet.send("run.finished", outcome="failed"))
    draws = []
    for _ in range(2):
        assert of("run.reopened", fleet.send("run.started"))
        draws += of("audit.drawn", fleet.send("run.finished", outcome="delivered"))
    assert len(draws) == 1


def test_a_verdict_never_changes_the_score_of_its_run():
    judged, unjudged = Fleet(), Fleet()
    for fleet in (judged, unjudged):
        fleet.work(5)
    judged.send("verdict.given", wrong=True)
    scores = [
        of("risk.scored", f.work(5) + f.send("run.finished", outcome="delivered"))
        for f in (judged, unjudged)
    ]
    assert scores[0][-1]["risk"] == scores[1][-1]["risk"]
    assert not of("risk.scored", judged.send("verdict.given", wrong=True))
