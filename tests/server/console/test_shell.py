"""The frame around the pages: signing in, dead ends, and a server that stops answering."""

from playwright.sync_api import expect

from tests.server.browser import check_accessible, poll_quickly, press, visit
from tests.server.console.support import button, listed, states, told
from tests.support import event

IMPATIENT = """{
  const later = window.setTimeout;
  const waits = (act, ms) => ["noteSilence", "askAgain"].includes(act.name) || ms === 8000;
  window.setTimeout = (act, ms) => later(act, window.impatient && waits(act, ms) ? 200 : ms);
}"""


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    press(page, "Sign in")


def test_each_sign_in_has_a_way_on_and_keeps_nothing_of_the_last(server, page):
    poll_quickly(page)
    agent, everywhere = server.token("bot", "agent"), server.token("lead", "reviewer")
    limited = server.token("on-call", "reviewer", "open")
    page.goto(server.url)
    for token, fault in [("wrong", "does not know"), (agent, "has the role agent")]:
        sign_in(page, token)
        expect(page.get_by_role("alert")).to_contain_text(fault)
    check_accessible(page)
    sign_in(page, everywhere)
    expect(page.get_by_text("Nothing is recorded yet")).to_be_visible()
    server.post([event("run.started", f"{f}-run", fleet=f) for f in ("open", "private")], agent)
    visit(page, server, "accounting", fleet="open")
    page.get_by_label("SQL query").fill("SELECT run FROM runs")
    page.keyboard.press("Control+Enter")
    expect(page.locator("main")).to_contain_text("private-run")

    server.local("token", "revoke", "lead")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert "private" not in page.content()
    sign_in(page, limited)
    expect(page.get_by_label("SQL query")).to_be_visible()
    assert "private" not in page.content()

    visit(page, server, "run", fleet="private", run="private-run")
    expect(page.locator("main")).to_contain_text("is not for fleet private")
    check_accessible(page)
    page.get_by_label("Fleet", exact=True).select_option("open")
    press(page, "Pause open-run")
    expect(button(page, "Resume open-run")).to_be_visible()
    press(page, "Halt open-run")
    press(page, "Halt the run")
    told(page, "halted")
    status = server.get("/v1/status", agent, fleet="open", run="open-run")
    assert (status["state"], status["directives"][-1]["reason"]) == ("halted", "halted by on-call")


def test_an_unknown_run_is_no_outage(site, phone, fleet):
    site.post([event("run.started", "known", fleet=fleet)])
    visit(phone, site, "run", fleet=fleet, run="unknown")
    expect(phone.locator("main")).to_contain_text("no run unknown")
    expect(phone.locator(".live")).to_have_text("Live")
    expect(phone.get_by_role("link", name="Tallystick", exact=True)).to_be_visible()
    phone.get_by_role("link", name="Go to fleet").click()
    listed(phone, "known")


def test_a_silent_server_is_not_live_and_an_unconfirmed_act_counts_once(site, page, fleet):
    poll_quickly(page)
    site.post([event("run.started", run, fleet=fleet) for run in "ab"])
    page.add_init_script(IMPATIENT)
    visit(page, site, "fleet", fleet=fleet)
    listed(page, "a", "b")
    unanswered = []
    page.route("**/*", lambda route: unanswered.append(route))
    page.evaluate("window.impatient = true")
    expect(page.locator(".live")).to_have_text("Not live")
    for run in "ab":
        button(page, f"Pause {run}").press("Enter")
        told(page, f"Unconfirmed: Pause {run}")
    check_accessible(page)

    # The first act reaches the ledger after all, and the second is lost.
    first = next(route.request for route in unanswered if route.request.method == "POST")
    site.http.post("/v1/reviews", json=first.post_data_json).raise_for_status()
    page.route("**/*", lambda route: route.continue_())
    page.evaluate("window.impatient = false")
    expect(page.locator(".unconfirmed strong")).to_have_text(["Unconfirmed: Pause b"])
    assert states(site, fleet, "a", "b") == ["paused", "running"]
    press(page, "Try again")
    told(page, "b is paused")
    expect(page.locator(".live")).to_have_text("Live")
    pauses = f"SELECT run FROM entries WHERE fleet = '{fleet}' AND type = 'run.paused' ORDER BY 1"
    assert site.sql(pauses) == [{"run": "a"}, {"run": "b"}]
