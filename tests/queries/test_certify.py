"""Certificates of an error rate, through the governor's draws, the queue and the command."""

import random

import pytest

from benchmarks import certificates
from tallystick.queries.audit import audit_queue
from tallystick.queries.betting import clean_audits, least_sensitivity
from tallystick.queries.certificate import certify, watched_bounds
from tallystick.queries.sample import Sensitivity
from tallystick.render.certificate import describe_certificate
from tests.support import event


def deliver(story, runs, probability, name="r"):
    """Returns the runs in the order of their random numbers."""
    rng = random.Random(name)
    values = {f"{name}{n}": (n + rng.random()) / runs for n in rng.sample(range(runs), runs)}
    for run, value in values.items():
        story.add("run.finished", run, outcome="delivered")
        draw = {"probability": probability, "value": value, "drawn": value < probability}
        story.add("audit.drawn", run, stratum="low" if probability else "none", **draw)
    return sorted(values, key=values.get)


def judge(story, runs, wrong=False, **more):
    for run in runs:
        story.add("verdict.given", run, wrong=wrong, by="ann", **more)


def ask(story, below):
    with story.open() as database:
        [result] = certify(database, below)
    return result


def test_clean_audits_in_the_queues_order_certify_when_the_plan_says(story):
    order = deliver(story, 1000, 0.3)
    needed = ask(story, 0.05).more_audits
    assert 55 < needed <= clean_audits(0.05) < 70
    with story.open() as database:
        queues = [[item["run"] for item in audit_queue(database, None, name)] for name in "ab"]
    assert queues[0][:64] != queues[1][:64]
    assert set(queues[0][:64]) == set(queues[1][:64]) == set(order[:64])

    judge(story, order[: needed - 1])
    almost = ask(story, 0.05)
    assert (almost.certified, almost.more_audits, almost.to_draw) == (False, 1, 0)
    assert almost.passed_over == 0
    judge(story, [order[needed - 1]])
    assert ask(story, 0.05).certified

    judge(story, [order[3]], wrong=True, replaces=0)
    assert not ask(story, 0.05).certified


def test_audits_picked_from_the_queue_certify_only_once_few_are_left(story):
    order = deliver(story, 500, 0.5)[:250]
    hard = order[::10]
    judge(story, [run for run in order if run not in hard])
    assert not ask(story, 0.1).certified
    judge(story, hard[2:])
    assert ask(story, 0.1).certified


def test_the_queues_start_certifies_though_audits_were_picked_before(story):
    order = deliver(story, 600, 1)
    picked = sorted(order)[:150]
    judge(story, picked)
    plan = ask(story, 0.05)
    assert not plan.certified
    assert "not taken in its order" in describe_certificate(plan, drew=False)
    assert 30 < plan.more_audits < 60
    *first, last = [run for run in order if run not in picked][: plan.more_audits]
    judge(story, first)
    assert not ask(story, 0.05).certified
    judge(story, [last])
    assert ask(story, 0.05).certified


def test_new_runs_count_as_wrong_until_audits_cover_them(story):
    judge(story, deliver(story, 200, 0.5)[:100])
    with story.open() as database:
        [before] = watched_bounds(database).values()
    assert before < 10
    deliver(story, 30, 0, "unsampled")
    assert ask(story, 0.1).at_most == before + 30


def test_a_top_up_draws_from_runs_that_had_no_chance_and_keeps_the_count_fair(story):
    order = deliver(story, 400, 0)
    plan = ask(story, 0.1)
    assert plan.to_draw == plan.more_audits < 35
    story.add("audit.widened", None, probability=0.5)
    count = "SELECT audited, pending, unsampled, estimate FROM silent_errors"
    assert story.rows(count) == [(0, 200, 400, None)]
    judge(story, order[:100:4], wrong=True)
    judge(story, [run for place, run in enumerate(order[:100]) if place % 4])
    deliver(story, 5, 0, "later")
    assert story.rows(count) == [(100, 100, 5, 101.25)]
    assert ask(story, 0.1).outlook == "refuted"
    assert ask(story, 0.24).outlook == "above"
    near = ask(story, 0.28)
    assert (near.outlook, near.to_draw) == ("below", 0)
    assert near.more_audits > near.pending


def test_canaries_lower_the_sensitivity_that_a_certificate_assumes(story):
    judge(story, deliver(story, 200, 0.5)[:100])
    assert ask(story, 0.04).certified
    story.canaries(20, caught=16)
    measured = ask(story, 0.04)
    assert 0.35 < measured.sensitivity < 0.5
    assert (measured.certified, measured.outlook) == (False, "below")
    assert ask(story, 0.005).outlook == "unreachable"
    assert least_sensitivity(Sensitivity(1, 20, 16), passed=5)[0] < measured.sensitivity
    assert least_sensitivity(Sensitivity(1, 3, 0))[0] == 0


@pytest.mark.parametrize("habit", ["right ones first", "skips errors", "stops at an error"])
def test_no_habit_of_an_auditor_earns_false_certificates(habit):
    case = certificates.Case(habit, arrivals=4)
    assert certificates.false_share(case, repeats=25, runs=100, limit=0.2) <= 0.12


def test_the_command_draws_what_it_needs_and_exits_zero_once_that_is_done(cli, tmp_path):
    (tmp_path / "policy.toml").write_text("[audit]\nrate = 0\n")
    runs = [event("run.finished", f"r{n}", outcome="delivered") for n in range(60)]
    cli.append(runs, "--policy", tmp_path / "policy.toml")
    words = ["audit", "certify", "--below", "25%"]
    assert "add --draw" in cli(*words, code=1).out
    [plan] = cli(*words, "--draw", "--format", "json", code=1).json()
    queue = [item["name"] for item in cli("audit", "--format", "json").json()]
    assert len(queue) == plan["drew"] == plan["more_audits"]
    cli.append([event("verdict.given", run, wrong=False) for run in queue])
    assert "default: certified. Under 25% of its 60 delivered runs" in cli(*words).out
    cli(*words, "--fleet", "misspelt", code=1)
    cli("audit", "certify", "--below", "5", code=2)
