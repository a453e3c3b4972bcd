"""What holds on every page of the console."""

from playwright.sync_api import expect

from tests.server.browser import press, visit
from tests.server.console.support import set_policy
from tests.server.fleet import FLEET
from tests.support import event, ndjson

MARKUP = '<img src=x onerror="window.ran=1"><script>window.ran=1</script></pre><b>bold</b>'


def test_a_refresh_does_not_undo_a_move_to_another_page(site, page, fleet):
    set_policy(site, fleet, audit={"rate": 1})
    site.post([event("run.finished", fleet=fleet, outcome="delivered")])
    visit(page, site, "inbox", fleet=fleet)
    expect(page.locator("[data-key=r]")).to_be_enabled()
    page.evaluate(
        "document.querySelectorAll('nav a')[2].click(); dispatchEvent(new Event('redraw'))"
    )
    expect(page.locator("h1")).to_have_text("Accounting")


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
    shown_as_text(".notable .runs")
    page.get_by_role("link", name=MARKUP, exact=True).click()
    shown_as_text(".transcript")
    page.locator(".turn .head", has_text=f"{MARKUP} failed").first.click()
    shown_as_text("dialog pre")
    expect(page.locator("dialog .output")).to_have_text(MARKUP + "\\u202e\\u0000")
    visit(page, site, "inbox", fleet=MARKUP)
    shown_as_text(".case pre")
    page.get_by_role("link", name="done").click()
    press(page, "Open all")
    shown_as_text(".audit-steps pre")
    visit(page, site, "accounting", fleet=MARKUP)
    press(page, "Model")
    shown_as_text(".budget")
    page.get_by_label("SQL query").fill(
        "SELECT content ->> 'output', 9007199254740993 FROM contents WHERE fleet LIKE '<img%'"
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
    page.locator("li.alarm summary").first.click()
    page.locator("li.alarm .entry", has_text="bash failed").first.click()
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


def test_a_decision_stands_at_the_time_of_its_cause_as_in_explain(site, fleet, tmp_path):
    then, log = "2025-03-01T02:00:00Z", tmp_path / "history.jsonl"
    failed = event("check.done", fleet=fleet, at=then, suite="golden", passed=False)
    log.write_text(ndjson([failed]))
    site.local("import", log)
    told = site.local("explain", "r", "--fleet", fleet, "--format", "json").json()["timeline"]
    times = {row["id"]: row["at"] for row in told}
    run = site.get("/console/run", fleet=fleet, run="r")
    [alarm] = run["alarms"]["rows"]
    for row in (alarm, *site.get("/console/transcript", fleet=fleet, run="r")["entries"]):
        assert row["time"] == times[row["id"]] == times[failed["id"]]


def test_a_supervisors_summary_is_previewed_as_its_sentence(site, fleet):
    summary = {"text": "no budget", "commit": "a" * 40}
    site.post([event("run.finished", id="end", fleet=fleet, outcome="halted", summary=summary)])
    assert site.get("/console/entry", fleet=fleet, id="end")["preview"] == "no budget"
