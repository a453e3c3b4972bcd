import pytest

from tallystick.queries.ruled_out import rule_out
from tests.support import event

MONTH = ["--days", 30, "--task-minutes", 5, "--review-seconds", 30]


@pytest.mark.parametrize(
    ("words", "tasks", "agents", "reviewers"),
    [
        (["--rate", "1e-5"], 299_572, 35, 18),
        (["--rate", "1e-6"], 2_995_731, 347, 179),
        (["--rate", "1e-5", "--catch-rate", "5%"], 5_991_464, 694, 357),
        (["--rate", "1e-5", "--confidence", 0.99], 460_515, 54, 28),
        (["--rate", "1e-5", "--triage-share", 0.01, "--triage-recall", 0.5], 599_145, 70, 1),
        (["--rate", "1e-5", "--hours-a-day", 3.5, "--working-days", 10], 299_572, 35, 72),
        (["--rate", 1], 1, 1, 1),
    ],
)
def test_a_search_is_sized(cli, words, tasks, agents, reviewers):
    plan = cli("plan", *words, *MONTH, "--format", "json").json()
    assert (plan["tasks"], plan["parallel_agents"], plan["reviewers"]) == (tasks, agents, reviewers)
    assert plan["review_hours"] == pytest.approx(plan["reviews"] / 120, abs=1e-4)
    assert f"{tasks:,}  tasks" in cli("plan", *words, *MONTH).out
    assert not cli.ledger.exists()


@pytest.mark.parametrize(
    "words",
    [
        ["--rate", 0, *MONTH],
        ["--rate", "nan", *MONTH],
        ["--rate", 0.1, "--confidence", 95, *MONTH],
        ["--rate", 0.1, "--triage-share", 0.1, *MONTH],
        ["--rate", 0.1, *MONTH, "--days", 0.001],
        ["--rate", 0.1, *MONTH, "--days", "30%"],
        ["--rate", 0.1],
    ],
)
def test_a_plan_that_makes_no_sense_is_refused(cli, words):
    assert cli("plan", *words, code=2).out == ""


def test_clean_runs_rule_out_a_rate_by_kind_unless_their_tasks_are_alike(cli):
    events = []
    for number in range(60):
        kind, run = ("refunds", "varied")[number % 2], f"r{number}"
        task = f"Refund order #{number}" if kind == "refunds" else "Do " + "x" * number
        events += [
            event("run.started", run, tags=[kind], task=task),
            event("run.finished", run, outcome="delivered"),
            event("verdict.given", run, wrong=False),
        ]
    cli.append(events)
    result = cli("plan", "--ruled-out", "--format", "json")
    everything, refunds, varied = result.json()
    assert everything["rate_below"] == pytest.approx(1 - 0.05 ** (1 / 60))
    assert varied["rate_below"] == pytest.approx(1 - 0.05 ** (1 / 30))
    assert (varied["too_alike"], refunds["too_alike"]) == (False, True)
    assert refunds["rate_below_if_alike"] == pytest.approx(0.95)
    assert "refunds: these 30 runs are too alike" in result.err
    # The limit is 19.007%, and rounding must not lower it.
    assert "below 19.1%" in cli("plan", "--ruled-out", "--catch-rate", 0.5).out


def test_unaudited_and_oversampled_runs_are_not_taken_for_clean_trials(story):
    story.audited("low", 0.1, runs=100, right=10)
    story.audited("top", 0.5, runs=20, right=10)
    story.add("verdict.given", "low99", wrong=False)
    story.deliver("unseen", fleet="g")
    with story.open() as database:
        audited, unseen = rule_out(database, fleet=None, by="tag", confidence=0.95, catch_rate=None)
    assert (audited.audited, audited.rate_below) == (20, pytest.approx(1 - 0.05 ** (1 / 12)))
    assert unseen.rate_below is None


def test_a_plan_names_the_errors_that_triage_loses(cli):
    search = "--rate 1% --days 1 --task-minutes 1 --review-seconds 1"
    out = cli("plan", *search.split(), "--triage-share", 1, "--triage-recall", 0.5).out
    assert "triage keeps 50%" in out
