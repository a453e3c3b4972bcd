import random
from datetime import UTC, datetime, timedelta

import pytest

from tallystick.governor.state import UNNAMED_AGENT
from tallystick.ledger.times import MINUTE, SECOND, parse_time
from tallystick.queries.catalog import VIEWS
from tallystick.queries.segment_check import check_segments
from tallystick.queries.segments import FileSizes
from tests.support import event


@pytest.fixture(params=["one segment", "many segments"])
def split(request, story):
    """An answer must not depend on where the segments end."""
    if request.param == "many segments":
        story.file_sizes = FileSizes(segment_entries=5)


def table(database, sql):
    return [tuple(row.values()) for row in database.rows(sql)]


def stop_clock(database, time):
    database.rows(f"CREATE OR REPLACE MACRO now() AS TIMESTAMPTZ '{time}'")


def test_every_view_answers_on_an_empty_ledger(story):
    with story.open() as database:
        assert [database.rows(f"FROM {view}") for view in VIEWS] == [[]] * len(VIEWS)


def test_a_run_sums_what_was_recorded_and_leaves_the_rest_null(story, split):
    story.add(
        "run.started", agent="a", source="x.json", task_id="t", tags={"team": "db", "ci": True}
    )
    story.add("run.started", "bare", tags="solo")
    for _ in range(3):
        story.add("usage.recorded", model="m", input_tokens=2**53, usd=0.1)
    story.add("usage.recorded", calls=4, output_tokens=7, pricing="elsewhere")
    story.add("usage.recorded", cpu_seconds=0.1)
    story.add("action.done", tool="t")
    story.add("action.done", tool="t", usd=0.4)
    story.add("usage.recorded", "unpriced", model="new", input_tokens=5)
    story.add("usage.recorded", "guessed", model="m", usd=1, pricing="estimated")
    story.add("review.decided", "stranger", action="a", decision="approve", reviewer="ann")
    with story.open() as database:
        assert table(
            database,
            "SELECT run, tool_calls, model_calls, input_tokens, output_tokens, cache_read_tokens, "
            "usd, usd_estimated, usd_incomplete, tags FROM runs ORDER BY run",
        ) == [
            ("bare", 0, None, None, None, None, None, False, False, ["solo"]),
            ("guessed", 0, 1, None, None, None, 1, True, False, None),
            ("r", 2, 7, 3 * 2**53, 7, None, 0.7, False, False, ["team=db", "ci"]),
            ("unpriced", 0, 1, 5, None, None, None, False, True, None),
        ]
        assert table(
            database, "SELECT agent, source, task_id, model FROM runs WHERE run = 'r'"
        ) == [("a", "x.json", "t", "m")]


def test_a_key_counts_once_with_its_best_amounts_and_its_best_owner(story, split):
    for output in (9, 159, 9):
        story.add("usage.recorded", "a", key="grew", rank=output, output_tokens=output)
    story.add("usage.recorded", "parent", key="copied", owner_rank=2, input_tokens=100)
    story.add("usage.recorded", "child", key="copied", owner_rank=1, input_tokens=100, usd=1)
    story.add("usage.recorded", "child", key="own", input_tokens=40, usd=2)
    story.add("action.done", "child", key="copied", tool="t")
    story.add("action.done", "parent", key="copied", tool="t")
    story.add("usage.recorded", "a", key="copied", fleet="other", input_tokens=1)
    with story.open() as database:
        assert table(
            database,
            "SELECT run, tool_calls, model_calls, input_tokens, output_tokens, usd, usd_incomplete "
            "FROM runs WHERE fleet = 'f' ORDER BY run",
        ) == [
            ("a", 0, 1, None, 159, None, True),
            ("child", 0, 1, 40, None, 2, False),
            ("parent", 1, 1, 100, None, 1, False),
        ]
        assert table(database, "SELECT count(*), sum(input_tokens) FROM spend") == [(4, 141)]


def test_every_cost_has_a_purpose_and_a_band_and_the_daily_sums_agree(story, split):
    story.add("run.started", agent="a")
    story.add("usage.recorded", usd=1, cpu_seconds=2)
    story.add("band.changed", from_band="low", to_band="high")
    story.add("usage.recorded", usd=2)
    story.add("usage.recorded", usd=4, purpose="rework")
    story.add("check.done", suite="s", passed=True, seconds=60)
    story.add("run.forked", "branch", parent="r", checkpoint="c")
    story.add("run.started", "branch", agent="another")
    story.add("action.done", "branch", tool="t", usd=8)
    story.add("review.decided", action="a", decision="approve", reviewer="ann", minutes=3)
    story.add("canary.planted", "canary")
    story.add("usage.recorded", "canary", usd=1000)
    story.add("verdict.given", "canary", wrong=True, minutes=5)
    sums = (
        "SELECT purpose, band, agent, sum(usd), sum(cpu_seconds), sum(human_minutes) FROM {} "
        "GROUP BY ALL ORDER BY ALL"
    )
    with story.open() as database:
        for view in ("spend", "daily_spend"):
            assert table(database, sums.format(view)) == [
                ("fork", "low", "a", 8, None, None),
                ("review", "high", "a", None, None, 3),
                ("review", "low", None, None, None, 5),
                ("rework", "high", "a", 4, None, None),
                ("work", "high", "a", 2, None, None),
                ("work", "low", "a", 1, 2, None),
            ]
        assert table(database, "SELECT runs, usd, human_hours * 60 FROM fleets") == [(2, 15, 8)]


def test_a_settlement_is_a_cost_until_the_action_reports_its_own(story):
    totals = "SELECT usd, (SELECT sum(human_minutes) FROM spend), tool_calls FROM runs"
    story.add("action.proposed", action="a", tool="train")
    story.add("reservation.settled", action="a", usd=5, reviewer="ann", minutes=2)
    story.add("action.done", action="a", tool="train")
    assert story.rows(totals) == [(5, 2, 1)]
    story.add("action.done", action="a", tool="train", usd=7)
    assert story.rows(totals) == [(7, 2, 2)]


def test_state_band_and_risk_follow_the_latest_entries(story, split):
    for run in ("paused", "resumed", "shadow", "halted", "reopened", "done"):
        story.add("run.started", run)
    story.add("directive.issued", "paused", kind="pause")
    story.add("directive.issued", "resumed", kind="pause")
    story.add("directive.issued", "resumed", kind="resume")
    story.add("directive.issued", "shadow", kind="halt", enforced=False)
    story.add("directive.issued", "halted", kind="halt")
    story.deliver("reopened")
    story.add("run.reopened", "reopened")
    story.add("risk.scored", "done", risk=0.9, step=1)
    story.add("band.changed", "done", from_band="low", to_band="high")
    story.add("band.changed", "done", from_band="high", to_band="medium")
    story.add("risk.scored", "done", risk=0.4, step=2, final=True, reason="calmer")
    story.deliver("done")
    assert story.rows(
        "SELECT run, state, outcome, band, peak_band, risk, reason FROM runs ORDER BY run"
    ) == [
        ("done", "finished", "delivered", "medium", "high", 0.4, "calmer"),
        ("halted", "halted", None, "low", "low", None, None),
        ("paused", "paused", None, "low", "low", None, None),
        ("reopened", "running", None, "low", "low", None, None),
        ("resumed", "running", None, "low", "low", None, None),
        ("shadow", "running", None, "low", "low", None, None),
    ]


def test_of_a_run_and_its_forks_one_at_most_is_delivered(story):
    forks = {"a1": "a", "a2": "a1", "b1": "b", "b2": "b", "c1": "c", "d1": "d", "x": "y", "y": "x"}
    for branch, parent in forks.items():
        story.add("run.forked", branch, parent=parent, checkpoint="c")
    story.add("forks.resolved", "b", branches=["b1", "b2"], adopted="b1", passed=2)
    story.add("forks.resolved", "c", branches=["c1"], passed=0)
    for run in ("a2", "a1", "b", "b1", "b2", "c", "c1", "d", "d1", "x", "y"):
        story.deliver(run)
    delivered = [run for (run,) in story.rows("SELECT run FROM audits ORDER BY run")]
    assert delivered == ["a1", "b1", "c", "d", "x"]


@pytest.mark.parametrize(
    "later",
    [
        [event("action.proposed", "p", action="a", tool="Read")],
        [event("run.finished", "p", outcome="failed")],
        [event("run.finished", "early", outcome="delivered")],
        [
            event("run.forked", "repair", parent="p", checkpoint="c"),
            event("run.finished", "repair", outcome="delivered"),
        ],
    ],
    ids=["reopened", "failed", "halted fork", "later fork"],
)
def test_nothing_that_an_agent_sends_takes_back_an_escaped_error(cli, later):
    cli.append(
        [
            event("checkpoint.taken", "p", checkpoint="c"),
            event("run.forked", "early", parent="p", checkpoint="c"),
            event("run.finished", "p", outcome="delivered"),
            event("verdict.given", "p", wrong=True),
            *later,
        ]
    )
    counts = "SELECT delivered, found, caught, escaped FROM silent_errors, error_counts"
    assert cli.sql(counts) == [{"delivered": 1, "found": 1, "caught": 0, "escaped": 1}]


def test_a_verdict_that_was_ignored_judges_no_later_run(cli):
    cli.append(
        [event("verdict.given", "p", wrong=False), event("run.finished", "p", outcome="delivered")]
    )
    assert cli.sql("SELECT judged, high FROM silent_errors") == [{"judged": 0, "high": 1}]


def test_the_inbox_holds_only_what_still_waits_riskiest_first(story):
    for run, risk in [("asks", 0.2), ("stuck", 0.9), ("freed", 0.8), ("owes", 0.5)]:
        story.add("run.started", run)
        story.add("risk.scored", run, risk=risk, step=0)
    for action in ("open", "answered"):
        story.add("approval.requested", "asks", action=action, proposal=7, expires_at=2**52)
    story.add("approval.requested", "asks", action="lapsed", proposal=8, expires_at=story.now)
    story.add("approval.resolved", "asks", action="answered", outcome="approved")
    for run in ("stuck", "freed"):
        story.add("directive.issued", run, kind="pause")
        story.add("run.escalated", run)
    story.add("directive.issued", "freed", kind="resume")
    story.add("directive.issued", "freed", kind="pause")
    for action in ("held", "settled", "late"):
        story.add("reservation.overdue", "owes", action=action, usd=3)
    story.add("reservation.settled", "owes", action="settled", usd=1)
    story.add("action.done", "owes", action="late", tool="t")
    assert story.rows("SELECT kind, run, action, proposal, reserved_usd FROM inbox") == [
        ("escalation", "stuck", None, None, None),
        ("reservation", "owes", "held", None, 3),
        ("approval", "asks", "open", 7, None),
    ]


def test_an_error_has_a_life_from_its_onset_however_that_is_named(story):
    for name in ("step", "event", "checkpoint", "time"):
        story.add("action.done", name, tool="t", usd=1)
        seq = story.add("action.done", name, tool="t", usd=2)
        when = datetime.fromtimestamp(story.now / 1e6, UTC).isoformat()
        story.add("checkpoint.taken", name, checkpoint="c2")
        story.add("action.done", name, tool="t", usd=4)
        story.add("band.changed", name, from_band="low", to_band="medium", reason="failures")
        story.add("action.done", name, tool="t", usd=8)
        story.deliver(name)
        onset = {"step": 2, "event": f"e{seq}", "checkpoint": "c2", "time": when}[name]
        story.add("verdict.given", name, wrong=True, kind="drift", onset=onset)
    assert story.rows(
        "SELECT run, onset_step, signal_step, caught_step, steps_meanwhile, usd_meanwhile, signal "
        "FROM errors ORDER BY run"
    ) == [
        ("checkpoint", 2, 3, 4, 2, 12, "failures"),
        *[(run, 2, 3, 4, 2, 14, "failures") for run in ("event", "step", "time")],
    ]


def test_errors_are_caught_or_escape_and_checks_get_the_credit(story):
    for run in ("checked", "rejected", "quiet", "loud", "fine"):
        story.add("run.started", run)
    asked = story.add("directive.issued", "checked", kind="check", trigger="band")
    story.add("check.done", "checked", suite="golden", passed=False, directive=asked, seconds=30)
    story.add("check.done", "checked", suite="golden", passed=False, directive=asked, seconds=10)
    story.add("approval.resolved", "rejected", action="a", outcome="rejected")
    story.add("check.done", "quiet", suite="tests", passed=True)
    story.add("band.changed", "loud", from_band="low", to_band="high")
    for run in ("checked", "quiet", "loud", "fine"):
        story.deliver(run)
    story.add("verdict.given", "quiet", wrong=True, kind="drift", basis="report")
    story.add("verdict.given", "loud", wrong=True, kind="catastrophe")
    with story.open() as database:
        assert table(database, "SELECT run, escaped, caught_by FROM errors ORDER BY run") == [
            ("checked", False, "check"),
            ("loud", True, "audit"),
            ("quiet", True, "report"),
            ("rejected", False, "review"),
        ]
        assert table(database, "FROM error_counts ORDER BY kind") == [
            ("f", "catastrophe", 0, 1, 0),
            ("f", "drift", 0, 1, 1),
            ("f", None, 2, 0, 0),
        ]
        assert table(database, "SELECT run FROM unsignalled_errors") == [("quiet",)]
        assert table(database, "FROM check_yield ORDER BY suite") == [
            ("f", "golden", "band", 2, 2, 1, 0, 40, 40),
            ("f", "tests", None, 1, 0, 0, 1, None, None),
        ]


def test_a_failure_that_may_wait_until_the_end_is_a_failed_check(story):
    story.add("run.started")
    for findings in ({"failing": 1}, {"skipped_test": 1}, {}):
        story.add("check.done", suite="tests", passed=True, findings=findings)
    story.deliver("r")
    with story.open() as database:
        assert table(database, "SELECT checks, failed, errors_caught FROM check_yield") == [
            (3, 1, 0)
        ]


def test_every_view_dates_what_was_written_in_a_leap_at_its_start(story):
    story.add("run.started")
    start = story.now
    story.now += 400 * 24 * 60 * MINUTE
    story.add("action.proposed", action="a", tool="write", paths=["a"])
    story.add("gate.decided", action="a", decision="allow")
    story.add("risk.scored", risk=0.9)
    story.add("band.changed", from_band="low", to_band="high")
    story.add("verdict.given", wrong=True, basis="audit")
    previous, story.now = story.now, start + MINUTE
    story.add("clock.stepped", None, previous=previous, leapt_from=start)
    with story.open() as database:
        for view in ("risks", "band_changes", "actions", "files", "reviews"):
            assert table(database, f"SELECT epoch_us(occurred_at) FROM {view}") == [(start,)]
        assert table(database, "SELECT epoch_us(caught_at) FROM errors") == [(start,)]
        dated = "SELECT epoch_us(occurred_at), epoch_us(recorded_at) FROM entries"
        assert table(database, dated) == [(start, start)] * 6 + [(story.now, story.now)]
        with database.answer("SELECT epoch_us(occurred_at) FROM risks") as answer:
            assert list(answer) == [(start,)]


def test_reviewers_are_measured_against_their_recent_load(story):
    story.add("run.started")
    for number in range(12):
        story.add("approval.requested", action=f"a{number}")
        story.now += MINUTE - SECOND
        decision = "reject" if number < 5 else "approve"
        story.add(
            "review.decided", action=f"a{number}", decision=decision, reviewer="ann", minutes=2
        )
    unasked = story.add("review.decided", action="x", decision="approve", reviewer="ann")
    story.add("event.ignored", cause=f"e{unasked}")
    story.canaries(4, caught=1)
    with story.open() as database:
        assert table(database, "SELECT DISTINCT waited_minutes FROM reviews WHERE NOT canary") == [
            (1,)
        ]
        assert table(
            database,
            "SELECT load, requests, approval_rate, median_minutes, catch_rate FROM reviewers "
            "ORDER BY load",
        ) == [("busy", 2, 1, 2, 0.25), ("light", 10, 0.5, 2, None)]


def spend_hourly(story, fleet, *hours):
    for hour in hours:
        story.now = parse_time(f"2026-03-01T{hour}:00:00Z") - SECOND
        story.add("usage.recorded", fleet=fleet, usd=10, input_tokens=4)


def test_a_budget_counts_live_costs_of_the_period_under_way_and_forecasts(story):
    periods = {
        "never": ("none", "00:00Z", 30, None),
        "tokyo": ("day", "00:00+09:00", 20, "2026-03-02T15:00Z"),
        "odd": ("day", "10:00-05:30", 10, "2026-03-02T15:30Z"),
        "monthly": ("month", "00:00Z", 30, "2026-04-01T00:00Z"),
    }
    for name, (period, resets_at, *_) in periods.items():
        story.now = parse_time("2026-03-01T09:00:00Z")
        budget = {"fleet_usd": 60, "agent_tokens": 9, "period": period, "resets_at": resets_at}
        story.add("policy.set", None, fleet=name, policy={"budget": budget})
        story.add("run.started", fleet=name, agent="a")
        story.add("usage.recorded", "old", fleet=name, usd=500, mode="imported")
        spend_hourly(story, name, 14, 15, 16)
    now = datetime(2026, 3, 1, 17, tzinfo=UTC)
    with story.open() as database:
        stop_clock(database, now)
        caps = {(row["fleet"], row["scope"]): row for row in database.rows("FROM budgets")}
        for name, (*_, spent, ends) in periods.items():
            fleet, agent = caps[name, "fleet"], caps[name, "agent"]
            assert (fleet["spent"], fleet["remaining"]) == (spent, 60 - spent)
            assert fleet["period_end"] == (ends and datetime.fromisoformat(ends))
            assert fleet["per_hour"] == 10
            assert fleet["runs_out_at"] == now + timedelta(hours=(60 - spent) / 10)
            assert (agent["agent"], agent["spent"]) == ("a", spent * 0.4)

        # Nothing more is recorded, but the days have reset and the burn is over.
        stop_clock(database, now + timedelta(days=3))
        assert table(
            database,
            "SELECT fleet, remaining, per_hour, runs_out_at, period_end > now() FROM budgets "
            "WHERE scope = 'fleet' ORDER BY fleet",
        ) == [
            ("monthly", 30, 0, None, True),
            ("never", 30, 0, None, None),
            ("odd", 60, 0, None, True),
            ("tokyo", 60, 0, None, True),
        ]


def test_a_budget_counts_what_the_gate_counts_when_the_period_changes(story):
    def set_period(fleet, period):
        budget = {"agent_usd": 100, "period": period, "resets_at": "15:00Z"}
        story.add("policy.set", None, fleet=fleet, policy={"budget": budget})

    for fleet, before, after in [("begun", "none", "day"), ("ended", "day", "none")]:
        story.now = parse_time("2026-03-01T09:00:00Z")
        set_period(fleet, before)
        spend_hourly(story, fleet, 14, 16)
        set_period(fleet, after)
    with story.open() as database:
        stop_clock(database, "2026-03-01T17:00:00Z")
        assert table(
            database, "SELECT fleet, agent, spent, hour(period_start) FROM budgets ORDER BY fleet"
        ) == [("begun", UNNAMED_AGENT, 20, 14), ("ended", UNNAMED_AGENT, 10, 15)]


def test_the_fork_of_a_run_without_an_agent_has_none(story):
    story.add("run.started")
    story.add("run.forked", "branch", parent="r", checkpoint="c")
    story.add("run.started", "branch", agent="its-own")
    assert story.rows("SELECT DISTINCT agent FROM runs") == [(None,)]


def test_a_verdict_that_was_taken_back_confirms_nothing(story):
    story.deliver("r")
    for by, wrong in [("ann", True), ("ann", False), ("bob", True), ("bob", True)]:
        story.add("verdict.given", wrong=wrong, by=by)
    assert story.rows("SELECT wrong, confirmed FROM audits") == [(True, False)]


def test_the_sums_agree_with_the_costs_whatever_is_corrected(story):
    story.file_sizes = FileSizes(segment_entries=100)
    rng, calls = random.Random(0), {}
    for _ in range(400):
        run = rng.choice("abcdefghijklmnop")
        story.now += rng.choice([0, 60 * MINUTE])
        if rng.random() < 0.1:
            story.add("band.changed", run, to_band=rng.choice(["low", "high"]))
            continue
        given = {"usd": rng.randrange(9), "output_tokens": 3, "model": "m", "cpu_seconds": 0.1}
        data = {name: value for name, value in given.items() if rng.random() < 0.5}
        key = f"k{rng.randrange(200)}"
        story.add("usage.recorded", run, key=key, **data)
        calls[key] = data
    sums = (
        "SELECT day, band, model, sum(nano_usd), sum(output_tokens), round(sum(cpu_seconds), 6), "
        "bool_or(usd_incomplete) FROM {} GROUP BY ALL ORDER BY ALL"
    )
    with story.open() as database:
        assert table(database, sums.format("daily_spend")) == table(database, sums.format("spend"))
        assert table(database, "SELECT usd FROM fleets") == [
            (sum(data.get("usd", 0) for data in calls.values()),)
        ]
    assert check_segments(story.log) == []


def test_a_verdict_never_sways_the_risk_of_its_own_run(story, split):
    for run in ("again", "resumed", "unjudged"):
        story.deliver(run)
        story.add("risk.scored", run, risk=0.2, step=1, final=True, reason="before")
    for run in ("again", "resumed"):
        story.add("verdict.given", run, wrong=True)
    story.add("run.reopened", "resumed")
    story.add("risk.scored", "resumed", risk=0.5, step=2, reason="at work")
    for run in ("again", "unjudged"):
        story.add("run.finished", run, outcome="delivered")
        story.add("risk.scored", run, risk=0.7, step=1, final=True, reason="after")
    assert story.rows("SELECT run, risk, reason FROM runs ORDER BY run") == [
        ("again", 0.2, "before"),
        ("resumed", 0.5, "at work"),
        ("unjudged", 0.7, "after"),
    ]


def test_a_check_that_fails_after_the_delivery_has_caught_nothing(story):
    story.add("check.done", "early", suite="s", passed=False)
    for run in ("early", "late"):
        story.deliver(run)
        story.add("check.done", run, suite="s", passed=False)
    assert story.rows("SELECT run, caught_by FROM errors") == [("early", "check")]


def test_a_budget_burns_only_while_it_is_spent_from(story):
    budgets = {"reset": {"period": "day", "resets_at": "16:05Z"}}
    for fleet in ("working", "finished", "burst", "reset"):
        story.now = parse_time("2026-03-01T09:00:00Z")
        budget = {"fleet_usd": 60, "agent_usd": 60} | budgets.get(fleet, {})
        story.add("policy.set", None, fleet=fleet, policy={"budget": budget})
        spend_hourly(story, fleet, *([16] if fleet == "burst" else [14, 15, 16]))
    story.add("run.finished", fleet="finished", outcome="delivered")
    burning = "SELECT DISTINCT fleet FROM budgets WHERE per_hour > 0 OR runs_out_at IS NOT NULL"
    with story.open() as database:
        for time, fleets in {
            "16:04": {"working", "finished", "reset"},
            "16:30": {"working"},
            "17:30": set(),
        }.items():
            stop_clock(database, datetime.fromisoformat(f"2026-03-01T{time}Z"))
            assert {fleet for (fleet,) in table(database, burning)} == fleets, time
