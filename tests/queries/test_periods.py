"""Reports for a period, by group and beside the period before."""

import random
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

import tallystick
from tallystick.ledger.times import DAY, HOUR, SECOND, format_time, parse_time
from tallystick.queries.database import Database
from tallystick.queries.period import Grouping, Period
from tallystick.queries.summary import summary_figures
from tallystick.render.page import render_page
from tallystick.render.report import build_report
from tallystick.render.trends import describe
from tallystick.streams.client.connect import connect
from tests.queries.story import Story
from tests.queries.test_report import text_of
from tests.support import Cli, event, ndjson

START = parse_time("2026-03-01T00:00:00Z")
SUMS = ("runs", "delivered", "judged", "found", "usd", "estimated_usd", "unpriced_calls")
TAGS = [None, ["team=a"], ["team=b", "night"], ["team=a", "team=b"], {"env": "ci"}, "night"]


def sums(rows):
    return {name: round(sum(row[name] or 0 for row in rows), 9) for name in SUMS}


@pytest.fixture(scope="module")
def tangled(tmp_path_factory):
    """Six days of runs that span hours, with forks, canaries, corrections and missing prices."""
    story, rng = Story(tmp_path_factory.mktemp("tangled") / "log"), random.Random(3)

    def later():
        story.now += rng.randrange(9) * HOUR

    for number in range(60):
        story.now, run = START + number * 2 * HOUR, f"r{number}"
        names = {"agent": rng.choice(["x", "y", None]), "tags": rng.choice(TAGS)}
        story.add("run.started", run, **{key: value for key, value in names.items() if value})
        for call in range(3):
            later()
            price = rng.choice([{"usd": 0.25}, {"usd": 1.5, "pricing": "estimated"}, {}])
            key = f"k{rng.randrange(120)}" if call else f"own{number}"
            story.add("usage.recorded", run, model=rng.choice("mn"), key=key, **price)
            story.add("action.done", run, tool="bash")
        if number % 7 == 0:
            story.add("run.forked", f"{run}.1", parent=run, checkpoint="c")
            story.add("usage.recorded", f"{run}.1", usd=2)
            story.add("check.done", run, suite="unit", passed=False)
        later()
        if number % 5:
            story.deliver(run, 0.5, drawn=number % 2 == 0)
            later()
            if number % 4 == 0:
                story.add("verdict.given", run, wrong=number % 3 == 0, by="ann", minutes=2)
    story.add("canary.planted", "canary")
    story.add("usage.recorded", "canary", usd=100)
    story.add("verdict.given", "canary", wrong=True, by="ann", minutes=3)
    with story.open() as database:
        yield database
    story.log.close()


def fleet_of(database, since=None, until=None, by=None):
    period = Period(since, until, present=START + 30 * DAY)
    return build_report(database, "f", period, by and Grouping.read(by))["fleets"][0]


def counted(fleet):
    """Every figure of a report that is a sum."""
    spend, silent = fleet["spend"], fleet["silent_errors"]
    found = {name: fleet[name] for name in ("entries", "runs")}
    for section in ("standings", "bands", "peak_bands"):
        found |= {(section, name): count for name, count in fleet[section].items()}
    found |= {name: silent[name] for name in ("delivered", "judged", "found", "pending", "audited")}
    amounts = ("usd", "estimated_usd", "unpriced_calls", "tool_calls", "human_minutes")
    found |= {name: spend[name] or 0 for name in amounts}
    for split in ("purpose", "model", "agent", "day"):
        found |= {(split, row["name"]): row["usd"] or 0 for row in spend[f"by_{split}"]}
    for name in ("caught", "escaped"):
        found[name] = sum(row[name] for row in fleet["errors"])
    return found


def test_adjacent_periods_add_up_to_the_whole_and_the_whole_is_that_of_the_views(tangled):
    first, second = START + 2 * DAY + 5 * HOUR + 2 * SECOND, START + 4 * DAY
    bounds = [(None, first), (first, second), (second, None)]
    parts = [counted(fleet_of(tangled, *ends)) for ends in bounds]
    whole = fleet_of(tangled)
    assert all(0 < part["usd"] < whole["spend"]["usd"] for part in parts)
    for name, total in counted(whole).items():
        assert sum(part.get(name, 0) for part in parts) == pytest.approx(total), name

    [view] = tangled.rows("FROM fleets")
    shared = view.keys() & whole["totals"].keys()
    assert len(shared) > 8
    assert {k: whole["totals"][k] for k in shared} == pytest.approx({k: view[k] for k in shared})
    assert whole["errors"] == tangled.rows("SELECT * EXCLUDE fleet FROM error_counts")
    assert sums(whole["series"]["steps"]) == sums([whole["totals"]])


@pytest.mark.parametrize(
    ("by", "names"),
    [
        ("agent", {"x", "y", None}),
        ("model", {"m", "n", None}),
        ("tag", {"team=a", "team=b", "team=a, team=b", "night", "env=ci", None}),
    ],
)
def test_groups_and_the_steps_of_a_plot_add_up_to_their_period(tangled, by, names):
    since = START + 3 * DAY + HOUR
    fleet = fleet_of(tangled, since, since + 4 * DAY, by)
    totals, groups, steps = fleet["totals"], fleet["groups"], fleet["series"]["steps"]
    assert {group["name"] for group in groups} == names
    for tag in {group["tag"] for group in groups}:
        table = [group for group in groups if group["tag"] == tag]
        assert sums(table) == sums([totals])
        assert sums([group["previous"] for group in table]) == sums([totals["previous"]])
    assert sums([step for step in steps if not step["previous"]]) == sums([totals])
    assert sums([step for step in steps if step["previous"]]) == sums([totals["previous"]])
    assert totals["usd"] == fleet["spend"]["usd"]


def test_the_period_before_is_as_a_report_of_it_says(tangled):
    since = START + 4 * DAY
    before = fleet_of(tangled, since, since + DAY)["totals"]["previous"]
    assert before["delivered"]
    assert before.items() <= fleet_of(tangled, since - DAY, since)["totals"].items()


@pytest.mark.parametrize(
    ("missing_hours", "compared"),
    [
        (2, {"usd", "delivered", "error_rate"}),
        (3, {"error_rate"}),
        (24, set()),
    ],
)
def test_sums_are_compared_only_with_a_period_that_the_history_covers(cli, missing_hours, compared):
    events = []
    for run, hours in {"first": missing_hours, "second": 30}.items():
        at = format_time(START + hours * HOUR)
        events += [
            event("usage.recorded", run, usd=1, at=at),
            event("run.finished", run, outcome="delivered", at=at),
            event("verdict.given", run, wrong=False, by="ann"),
        ]
    cli.append(events)
    period = ("--since", "2026-03-02", "--until", "2026-03-03", "--by", "agent")
    report = cli("report", *period, "--format", "json").json()
    [fleet] = report["fleets"]
    for row in (fleet["totals"], *fleet["groups"]):
        assert {name for name, found in (row["change"] or {}).items() if found} == compared
    said = describe(report, fleet)
    assert bool(said["previous"]) == bool(compared)
    assert ("only part" if compared else "nothing earlier") in said["notes"][0]


def test_a_period_that_is_not_over_is_compared_with_as_much_time_as_has_passed():
    period = Period(START, START + 7 * DAY, present=START + 2 * DAY)
    assert (period.previous.since, period.previous.until) == (START - 2 * DAY, START)
    assert Period(START + DAY, present=START).previous is None


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Imported today: a run that spans midnight, one of the day after, and one with no times."""
    folder = tmp_path_factory.mktemp("history")
    events = [
        event("run.started", "spans", agent="a", at="2026-03-01T23:00:00Z"),
        event("usage.recorded", "spans", usd=1, at="2026-03-02T08:59:59.999999+09:00"),
        event("usage.recorded", "spans", usd=2, at="2026-03-02T00:00:00Z"),
        event("run.finished", "spans", outcome="delivered", at="2026-03-02T01:00:00Z"),
        event("usage.recorded", "next", usd=4, at="2026-03-03T00:00:00Z"),
        event("verdict.given", "spans", wrong=True, basis="report"),
        event("usage.recorded", "undated", usd=8),
    ]
    (folder / "log.jsonl").write_text(ndjson(events))
    cli = Cli(folder / "ledger")
    cli("import", folder / "log.jsonl")
    return cli


def test_a_cost_goes_by_its_own_time_and_a_verdict_by_its_runs_delivery(history):
    report = history("report", "--since", "2026-03-02", "--until", "2026-03-03", "--format", "json")
    [fleet] = report.json()["fleets"]
    assert report.json()["period"]["previous"]["since"] == "2026-03-01T00:00:00Z"
    assert (fleet["runs"], fleet["spend"]["usd"], fleet["silent_errors"]["found"]) == (1, 2, 1)
    before = fleet["totals"]["previous"]
    assert (before["runs"], before["usd"], fleet["undated_runs"]) == (0, 1, 0)


def test_a_log_with_no_times_is_dated_by_its_import_and_the_report_says_so(history):
    with tallystick.Ledger(history.ledger) as ledger:
        report = ledger.report(since=datetime.now(UTC) - timedelta(days=1), by="agent")
    [fleet] = report["fleets"]
    assert (fleet["runs"], fleet["spend"]["usd"], fleet["silent_errors"]["found"]) == (1, 8, 0)
    for shown in (text_of(report), render_page(report)):
        assert "The logs of 1 run give no times" in shown
        assert "no run has been delivered in this period" in shown


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--since", "soon"], "is not a time"),
        (["--since", "1d", "--until", "2d"], "must be before"),
        (["--since", "1d", "--until", "24h"], "must be before"),
        (["--by", "team"], "tag:NAME"),
    ],
)
def test_a_period_or_grouping_that_means_nothing_is_wrong_usage(history, words, said):
    assert said in history("report", *words, code=2).err


def test_a_period_far_from_the_history_has_a_short_plot(history):
    with closing(connect(history.ledger)) as ledger, Database(ledger.reader()) as database:
        for since, until, runs in [("0002-01-01", "9998-01-01", 3), ("9000-01-01", None, 0)]:
            report = build_report(database, None, Period.read(since, until), Grouping("tag"))
            [fleet] = report["fleets"]
            assert fleet["runs"] == runs
            assert len((fleet["series"] or {}).get("steps", [])) < 65
            assert "Period:" in text_of(report)
            assert ("No cost is recorded in this period" in text_of(report)) == (not runs)
            assert render_page(report)


def test_a_difference_is_called_real_only_beyond_the_noise(story):
    story.add("policy.set", None, policy={"budget": {"fleet_usd": 5}})
    wrong = {(0, "old"): 20, (1, "old"): 19, (0, "new"): 20, (1, "new"): 1}
    for (day, agent), errors in wrong.items():
        story.now = START + day * DAY
        for number in range(41 if agent == "old" else 40):
            run = f"{agent}{day}-{number}"
            story.add("run.started", run, agent=agent)
            story.add("usage.recorded", run, usd=1 + number % 2)
            story.deliver(run, 1, drawn=True)
            story.add("verdict.given", run, wrong=number < errors)
    with story.open() as database:
        period = Period(START + DAY, START + 2 * DAY, START + 9 * DAY)
        report = build_report(database, None, period, Grouping("agent"))
    [table] = describe(report, report["fleets"][0])["tables"]
    verdicts = {
        row["name"]: [m[kind]["verdict"] for kind in ("change", "against") for m in row["measures"]]
        for row in table["rows"]
    }
    noise, same = "within the noise", "the same"
    assert verdicts == {
        "old": [same, same, noise, noise, "", "", "", ""],
        "new": [same, same, "better", "better", "", "", "better", "better"],
    }
    for shown in (text_of(report), render_page(report)):
        assert "-24.7 points, better" in shown
        assert noise in shown
        assert "Budgets (now, not for the period)" in shown


def test_judges_are_shown_for_all_time_and_their_cost_is_in_its_period(story):
    story.audited("all", 1, runs=4, right=2, wrong=2)
    for number, score in enumerate([0.9, 0.3, 0.2, 0.1]):
        story.now = START + (number + 1) * DAY
        story.add("opinion.given", f"all{number}", judge="<gpt>", score=score, usd=0.25)
    with story.open() as database:
        report = build_report(database, None, Period(START + 4 * DAY))
    assert report["fleets"][0]["spend"]["usd"] == 0.25
    said = "4 opinions, $1.00; caught 50% of wrong runs (1 of 2 judged), accused 0% of right runs"
    assert f"Judges (over all time) <gpt> {said}" in text_of(report)
    assert f"&lt;gpt&gt;</b>: {said}" in render_page(report)


def test_many_fleets_get_their_totals_and_a_line_each(story):
    for number in range(9):
        story.now, where = START + number % 2 * DAY, {"fleet": f"<f{number}>"}
        story.add("run.started", tags=[f"team={number % 3}"], **where)
        story.add("usage.recorded", usd=number, **where)
        story.deliver("r", 1, drawn=True, **where)
        story.add("verdict.given", wrong=number == 7, **where)
    with story.open() as database:
        summary = summary_figures(database, Period(START + DAY, START + 2 * DAY), Grouping("tag"))
        text, page = text_of(summary), render_page(summary)
    totals = summary["overall"]["totals"]
    assert (totals["usd"], totals["previous"]["usd"], totals["silent_errors"]) == (16, 20, 1)
    assert sums(summary["fleets"]) == sums(summary["overall"]["groups"]) == sums([totals])
    assert "Spend $16.00 $20.00" in text
    assert "<f7> 1 $7.00 1 - 1 (100%) 0 0 <f5> 1 $5.00 1 $5.00 0 (0%)" in text
    assert "&lt;f7&gt;" in page
    assert "team=1" in page
