"""The console in headless Chromium."""

import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from playwright.sync_api import expect

import tallystick
from tallystick.streams.client.connect import connect
from tallystick.streams.client.connection import Sender
from tests.server.browser import WAIT_MS, press, visit
from tests.server.fleet import FLEET
from tests.support import event, ndjson

MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script></pre><b>bold</b>'


def set_policy(site, fleet, **tables):
    site.post([{"id": "policy", "type": "policy.set", "fleet": fleet, "policy": tables}])


def test_the_waiting_agent_runs_the_call_as_the_reviewer_edited_it(site, page, fleet):
    set_policy(site, fleet, gate={"request_minutes": 3})
    refunded = []

    def refund(order, amount):
        refunded.append((order, amount))

    def agent():
        with tallystick.Ledger(site.url, fleet=fleet) as ledger, ledger.run("shop") as run:
            run.call(refund, {"order": 2**53 + 1, "amount": 500}, reason="Charged twice.")

    visit(page, site, "inbox", fleet=fleet)
    expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(agent)
        expect(page.locator(".case")).to_contain_text("Charged twice.")
        press(page, "Edit")
        editor = page.get_by_label("Arguments, as JSON")
        asked = editor.input_value()
        editor.fill("{oops")
        press(page, "Approve edit")
        expect(page.get_by_role("alert")).to_contain_text("not JSON")
        editor.fill(asked.replace("500", "50"))
        with page.expect_response(re.compile("console/inbox")):
            assert refunded == []
        press(page, "Approve edit")
        running.result(timeout=WAIT_MS / 1000)
    assert refunded == [(2**53 + 1, 50)]
    [review] = site.sql(f"SELECT decision, minutes FROM reviews WHERE fleet = '{fleet}'")
    assert review["decision"] == "edit"
    assert 0 < review["minutes"] < 5


def test_a_held_delivery_shows_the_call_with_both_results(site, page, fleet):
    set_policy(site, fleet, suites={"probe": {"builtin": "probe"}})
    found = "fee(5000)\nbefore: 0\nafter:  350"
    check = {"suite": "probe", "passed": False, "held": True, "findings": {"difference": 1}}

    def deliver():
        return event("action.proposed", fleet=fleet, action="a", tool="tallystick.deliver")

    events = [deliver(), event("check.done", fleet=fleet, output=found, **check), deliver()]
    with closing(connect(site.url)) as ledger:
        ledger.submit(events, Sender("test", "supervisor"))
    visit(page, site, "inbox", fleet=fleet)
    assert "  before: 0\n  after:  350" in page.locator(".case pre").first.inner_text()


def test_the_queue_names_the_tool_of_each_request(site, page, fleet):
    args = {"to": "production"}
    site.post([event("action.proposed", fleet=fleet, action="a", tool="deploy", args=args)])
    visit(page, site, "inbox", fleet=fleet)
    assert page.locator(".queue .detail").inner_text() == "deploy production"


def test_audits_by_keyboard_move_the_estimate(site, page, fleet):
    set_policy(site, fleet, audit={"rate": 1})
    site.post([event("run.finished", f"r{n}", fleet=fleet, outcome="delivered") for n in range(4)])
    visit(page, site, "inbox", fleet=fleet)
    estimate = page.locator(".estimate strong")
    expect(page.locator(".estimate")).to_contain_text("no drawn run is audited yet")
    for key, expected in [("r", "4"), ("a", "2")]:
        expect(page.locator(f"[data-key={key}]")).to_be_enabled()
        page.keyboard.press(key)
        page.keyboard.press("Enter")
        expect(estimate).to_have_text(expected)
    page.keyboard.press("3")
    expect(page.locator(".tile", has_text="Errors found")).to_contain_text("2 audits pending")
    [row] = site.sql(
        f"SELECT found, estimate, low, high FROM silent_errors WHERE fleet = '{fleet}'"
    )
    assert (row["found"], row["estimate"]) == (1, 2)
    expect(page.locator(".estimate")).to_have_text(f"295% interval {row['low']} to {row['high']}")


def test_a_refresh_does_not_undo_a_move_to_another_page(site, page, fleet):
    set_policy(site, fleet, audit={"rate": 1})
    site.post([event("run.finished", fleet=fleet, outcome="delivered")])
    visit(page, site, "inbox", fleet=fleet)
    expect(page.locator("[data-key=r]")).to_be_enabled()
    page.evaluate(
        "document.querySelectorAll('nav a')[2].click(); dispatchEvent(new Event('redraw'))"
    )
    expect(page.locator(".tile", has_text="Errors found")).to_be_visible()


def test_markup_stays_text_on_every_page(site, page):
    here = {"fleet": MARKUP, "run": MARKUP}
    set_policy(site, MARKUP, audit={"rate": 1})
    work = [
        event("run.started", agent=MARKUP, task=MARKUP),
        event("usage.recorded", model=MARKUP, usd=1),
        event(
            "action.done", tool=MARKUP, args={MARKUP: MARKUP}, output=MARKUP + "\u202e\0", ok=False
        ),
    ]
    waiting = [
        event("check.done", suite="contract", passed=False, output=MARKUP),
        event("action.proposed", action=MARKUP, tool=MARKUP, args=MARKUP, reason=MARKUP),
    ]
    done = [*work, event("run.finished", outcome="delivered", summary=MARKUP)]
    site.post([one | here for one in work + waiting])
    site.post([one | {"fleet": MARKUP, "run": "done", "id": f"{one['id']}-2"} for one in done])

    def shown_as_text(selector):
        expect(page.locator(selector).last).to_contain_text(MARKUP)
        assert page.locator("img, script, b").count() == 2  # The logo and the console's script.
        assert page.evaluate("window.ran") is None

    visit(page, site, "fleet", fleet=MARKUP)
    shown_as_text(".runs")
    page.get_by_role("link", name=MARKUP, exact=True).click()
    shown_as_text(".timeline")
    page.locator(".timeline .entry", has_text=f"{MARKUP} failed").first.click()
    shown_as_text("dialog pre")
    expect(page.locator("dialog pre").last).to_have_text(MARKUP + "\\u202e\\u0000")
    visit(page, site, "inbox", fleet=MARKUP)
    shown_as_text(".case pre")
    page.get_by_role("link", name="done").click()
    page.locator(".step summary").click()
    shown_as_text(".step pre")
    visit(page, site, "accounting", fleet=MARKUP)
    press(page, "Model")
    shown_as_text(".budget")
    page.get_by_label("SQL query").fill(
        "SELECT content ->> 'output', 9007199254740993 FROM contents"
    )
    page.keyboard.press("Control+Enter")
    shown_as_text(".answer")
    expect(page.locator(".answer")).to_contain_text("9007199254740993")
    page.get_by_label("SQL query").fill(f"SELECT '{MARKUP}'::INT")
    press(page, "Run")
    shown_as_text("pre.fault")


def test_an_alarm_leads_to_its_evidence_and_a_fork_can_be_adopted(site, page, forked):
    visit(page, site, "run", fleet=FLEET, run=forked)
    expect(page.locator(".tree .node")).to_have_count(3)
    expect(page.locator(".chart .alarm.high")).to_be_visible()
    page.locator("article.alarm .entry", has_text="bash failed").first.click()
    expect(page.locator("dialog")).to_contain_text("assert 19.99 == 20.0")
    page.keyboard.press("Escape")
    page.keyboard.press("2")
    page.locator(".fork", has_text="rollback").get_by_role("button").click()
    expect(page.get_by_role("status")).to_contain_text("resumed")
    status = site.get("/v1/status", fleet=FLEET, run=forked)
    [adopt] = [order for order in status["directives"] if order["kind"] == "adopt"]
    assert (status["state"], adopt["branch"]) == ("running", f"{forked}/fork-1")


def test_no_page_is_wider_than_a_phone(site, page, forked):
    page.set_viewport_size({"width": 360, "height": 740})
    for name, sign in [
        ("fleet", ".runs"),
        ("run", ".chart"),
        ("inbox", ".case"),
        ("accounting", "#query"),
    ]:
        visit(page, site, name, fleet=FLEET, run=forked)
        expect(page.locator(sign).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, name


def test_a_reviewer_is_warned_of_overload(site, page, fleet):
    for number in range(30):
        call = {"fleet": fleet, "action": f"a{number}"}
        review = {"decision": "approve", "reviewer": "hasty", "minutes": 0.02}
        site.post(
            [
                event("action.proposed", tool="refund", **call),
                event("review.decided", **call, **review),
            ]
        )
    visit(page, site, "inbox", fleet=fleet)
    expect(page.locator(".case")).to_be_visible()
    expect(page.get_by_role("note")).to_have_count(0)
    press(page, "local")
    page.get_by_role("textbox").fill("hasty")
    press(page, "Save")
    expect(page.get_by_role("note")).to_contain_text(["30 reviews in an hour", "approved all"])


def test_a_reviewer_signs_in_then_pauses_and_halts_a_run_that_appears_live(server, page):
    agent, reviewer = server.token("bot", "agent"), server.token("on-call", "reviewer")
    page.goto(server.url)
    page.get_by_label("Token").fill("wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_be_visible()
    page.get_by_label("Token").fill(reviewer)
    press(page, "Sign in")
    expect(page.get_by_text("Nothing is recorded yet")).to_be_visible()
    server.post([event("run.started", "night")], agent)
    press(page, "Pause night")
    expect(page.get_by_role("button", name="Resume night")).to_be_visible()
    press(page, "Halt night")
    press(page, "Halt the run")
    expect(page.get_by_role("status")).to_contain_text("halted")
    status = server.get("/v1/status", agent, run="night")
    assert (status["state"], status["directives"][-1]["reason"]) == ("halted", "halted by on-call")


def test_a_decision_stands_at_the_time_of_its_cause_as_in_explain(site, fleet, tmp_path):
    then, log = "2025-03-01T02:00:00Z", tmp_path / "history.jsonl"
    failed = event("check.done", fleet=fleet, at=then, suite="golden", passed=False)
    log.write_text(ndjson([failed]))
    site.local("import", log)
    told = site.local("explain", "r", "--fleet", fleet, "--format", "json").json()["timeline"]
    times = {row["id"]: row["at"] for row in told}
    run = site.get("/console/run", fleet=fleet, run="r")
    [alarm] = run["alarms"]
    for row in (alarm, *run["timeline"]):
        assert row["time"] == times[row["id"]] == times[failed["id"]]


def test_a_supervisors_summary_is_previewed_as_its_sentence(site, fleet):
    summary = {"text": "no budget", "commit": "a" * 40}
    site.post([event("run.finished", id="end", fleet=fleet, outcome="halted", summary=summary)])
    assert site.get("/console/entry", fleet=fleet, id="end")["preview"] == "no budget"


def test_a_reviewer_who_answers_second_is_told_who_was_first(site, page, fleet):
    site.post([event("action.proposed", fleet=fleet, action="a", tool="deploy")])
    first = event("review.decided", fleet=fleet, action="a", decision="approve", reviewer="ann")

    def overtake(route):
        site.post([first])
        route.continue_()

    page.route("**/v1/reviews", overtake)
    visit(page, site, "inbox", fleet=fleet)
    press(page, "Reject")
    expect(page.get_by_text("already approved by ann")).to_be_visible()
    assert site.sql(f"SELECT reviewer FROM reviews WHERE fleet = '{fleet}'") == [
        {"reviewer": "ann"}
    ]
