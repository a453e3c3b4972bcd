import io
import json
import shutil
from contextlib import redirect_stdout

import pytest

from tallystick.render import wording
from tallystick.render.page import render_page
from tallystick.render.report import build_report
from tallystick.render.terminal import print_report
from tests.server.browser import chromium
from tests.support import event


def report_of(story):
    with story.open() as database:
        return json.loads(json.dumps(build_report(database)))


def text_of(report):
    with redirect_stdout(io.StringIO()) as out:
        print_report(report)
    return " ".join(out.getvalue().split())


def test_with_no_verdict_the_number_is_unknown_and_the_runs_to_audit_are_named(story):
    story.audited("low", 0.1, runs=20, pending=2)
    text = text_of(report_of(story))
    assert "Unknown how many of 20 delivered runs are wrong" in text
    assert "`tallystick audit review`): low0 low1" in text
    assert "The cost is not recorded" in text


def test_an_estimate_comes_with_what_it_assumes(story):
    story.audited("low", 0.05, runs=800, right=39, wrong=1)
    story.audited("top", 0.25, runs=200, right=34, wrong=6, pending=10)
    story.canaries(25, caught=25)
    story.canaries(24, caught=14, by="bob")
    report = report_of(story)
    silent = report["fleets"][0]["silent_errors"]
    assert (silent["remaining"], silent["low"], silent["high"]) == (55.5, 21, 172)
    text = text_of(report)
    for said in [
        "About 62 of 1,000 delivered runs are wrong (6.2%)",
        "95% interval: 21 to 172",
        "the 10 pending audits all found an error: about 105 (55 to 215)",
        "audits catch only 60% of errors",
        "auditors caught 39 of 49",
        "bob caught 14 of 24 canaries",
        "Without a second verdict: 7 of 7",
        "holds for one look",
    ]:
        assert said in text


def test_when_every_run_is_judged_the_count_is_exact(story):
    story.audited("low", 0.1, runs=100, right=9, wrong=1)
    for number in range(10, 100):
        story.add("verdict.given", f"low{number}", wrong=number < 49)
    text = text_of(report_of(story))
    assert "errors 40 of 100 delivered runs are wrong (40%)" in text
    assert "only 80% of errors: about 50 " in text


def test_when_nothing_is_found_only_the_upper_limit_is_shown(story):
    story.audited("low", 0.5, runs=200, right=100)
    text = text_of(report_of(story))
    assert "At most 5 of 200 delivered runs are wrong (2.5%)" in text
    assert "errors that an audit would detect" in text


def test_an_interval_of_one_number_does_not_pass_for_a_count(story):
    story.audited("low", 0.99, runs=100, right=99)
    text = text_of(report_of(story))
    assert "0 of 100 delivered runs are wrong (0%). This is an estimate" in text
    assert "holds for one look" in text


def test_estimated_unknown_and_simulated_figures_say_so(story):
    story.add("run.started", tags=["simulated"])
    story.add("usage.recorded", model="listed", usd=2, pricing="estimated")
    story.add("usage.recorded", model="new", calls=3)
    story.add("usage.recorded", fleet="g", model="new")
    text = text_of(report_of(story))
    for said in [
        "Simulated: no real agent",
        "About $2.00 or more in all",
        "$2.00 is estimated from a price table",
        "No cost is known for 3 model calls",
        "new unknown",
        "The cost is unknown",
    ]:
        assert said in text
    assert "$0" not in text


def test_the_command_reports_one_fleet_and_refuses_a_misspelt_one(cli):
    cli.append([event("usage.recorded", fleet=fleet, usd=1.25) for fleet in ("a", "b")])
    [fleet] = cli("report", "--fleet", "b", "--format", "json").json()["fleets"]
    assert (fleet["fleet"], fleet["spend"]["usd"]) == ("b", 1.25)
    assert "it has 'a', 'b'" in cli("report", "--fleet", "c", code=1).err
    page = cli("report", "--format", "html").out
    shutil.rmtree(cli.ledger / "cache")
    assert cli("report", "--format", "html").out == page


def test_an_empty_ledger_has_a_report(story):
    report = report_of(story)
    assert "The ledger is empty" in text_of(report)
    assert "The ledger is empty" in render_page(report)


def test_users_text_stays_text_in_the_terminal_and_in_a_browser(story):
    markup = "<img src=x>[red]:smile:\x1b[2J"
    story.add("policy.set", None, fleet=markup, policy={"budget": {"agent_usd": 5}})
    for day in range(2):
        story.now += day * 86400 * 10**6
        story.add("run.started", markup, fleet=markup, agent=markup)
        story.add("usage.recorded", markup, fleet=markup, model=markup, usd=1)
    story.add("risk.scored", markup, fleet=markup, risk=0.5, step=1, reason=markup)
    story.deliver(markup, drawn=True, fleet=markup)
    story.add("verdict.given", markup, fleet=markup, wrong=True, kind=markup, basis="report")
    report, shown = report_of(story), markup.replace("\x1b", "\\x1b")
    assert text_of(report).count(shown) == 9

    with chromium() as browser:
        page = browser.new_page()
        page.set_viewport_size({"width": 380, "height": 700})
        page.set_content(render_page(report))
        assert page.inner_text("body").count(shown) == 9
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 380


@pytest.mark.parametrize(
    ("show", "number", "text"),
    [
        (wording.money, 0.00004, "$0.000040"),
        (wording.money, 1234.5, "$1,234.50"),
        (wording.percent, 1e-5, "0.0010%"),
        (wording.percent, 0.99999, "over 99.9%"),
        (wording.short, 999_999, "1.0M"),
    ],
)
def test_rounding_never_makes_something_of_nothing_or_nothing_of_something(show, number, text):
    assert show(number) == text


def test_with_no_delivery_nothing_is_counted_and_a_past_alarm_is_listed_first(story):
    for number in range(12):
        story.add("run.started", f"r{number}")
        story.add("risk.scored", f"r{number}", risk=number / 100, step=1)
    story.add("band.changed", "r0", from_band="low", to_band="high")
    story.add("band.changed", "r0", from_band="high", to_band="low")
    text = text_of(report_of(story))
    assert "Not counted because no run has been delivered" in text and "--finished" in text
    assert "Riskiest runs 0.00 r0 low, was high, running" in text


def test_with_no_open_run_there_is_no_advice_to_finish_one(story):
    story.add("run.finished", "r", outcome="failed")
    report = report_of(story)
    for shown in (text_of(report), render_page(report)):
        assert "Not counted" in shown and "--finished" not in shown


def test_each_run_is_counted_under_one_standing(story):
    for run in ("defiant", "obedient"):
        story.add("directive.issued", run, kind="halt")
    story.deliver("defiant")
    story.add("run.finished", "obedient", outcome="failed")
    story.add("run.forked", "branch", parent="defiant", checkpoint="c")
    story.add("fork.finished", "branch", passed=True)
    assert "Runs 1 delivered, 1 halted, 1 forks or replaced by one band" in text_of(
        report_of(story)
    )


def test_an_assumption_that_changes_nothing_gets_no_line(story):
    story.audited("all", 1, runs=6, wrong=1, pending=5)
    silent = report_of(story)["fleets"][0]["silent_errors"]
    assert (silent["estimate"], silent["high"], silent["what_if"]) == (6, 6, [])
