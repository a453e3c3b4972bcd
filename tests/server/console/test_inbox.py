"""The Inbox: its cards, and correcting an answer."""

from playwright.sync_api import expect

from tests.server.browser import (
    WAIT_MS,
    check_accessible,
    check_accessible_on_phone,
    poll_quickly,
    press,
    visit,
)
from tests.server.console.support import (
    alarm,
    button,
    centre,
    refunding,
    request,
    set_policy,
    states,
    supervise,
    told,
)
from tests.support import event

UNHURRIED = """{
  const later = window.setTimeout;
  const waits = (act) => ["settle", "dismissToast"].includes(act.name);
  window.setTimeout = (act, ms) => later(act, waits(act) ? 600_000 : ms);
}"""


def test_the_waiting_agent_runs_the_edit_that_is_on_screen(site, screen, fleet):
    poll_quickly(screen)
    site.post([event("run.started", "idle", fleet=fleet)])
    visit(screen, site, "inbox", fleet=fleet)
    expect(screen.get_by_text("Nothing waits for you")).to_be_visible()
    with refunding(site, fleet, site.url, order=2**53 + 1, amount=900) as agent:
        expect(screen.locator(".case")).to_contain_text("Charged twice.")
        press(screen, "Edit")
        editor = screen.get_by_label("Arguments, as JSON")
        edit = editor.input_value().replace('": 900\n', '": 20\n')
        for text, fault in [("{oops", "not JSON"), ("20", "must be an object")]:
            editor.fill(text)
            press(screen, "Approve edit")
            expect(screen.get_by_role("alert")).to_contain_text(fault)
        editor.fill(edit)
        screen.get_by_label("Note").fill("Only the fee.")
        check_accessible_on_phone(screen)
        screen.locator(".case .run-name").click()
        expect(screen.locator("h1")).to_contain_text("shop")
        screen.go_back()
        expect(screen.locator(".changes")).to_have_text("amount: 900 → 20")
        expect(editor).to_have_value(edit)
        assert not agent.done()
        press(screen, "Approve edit")
        assert agent.result(WAIT_MS / 1000) == {"order": 2**53 + 1, "amount": 20}
    [review] = site.sql(f"SELECT decision, minutes FROM reviews WHERE fleet = '{fleet}'")
    assert review["decision"] == "edit"
    assert 0 < review["minutes"] < 5
    screen.get_by_role("link", name="shop used").click()
    expect(screen.locator(".case")).to_contain_text("Only the fee.")
    expect(screen.locator(".case")).to_contain_text("too late to take it back")


def test_a_tap_on_the_toast_or_a_second_tap_answers_nothing(site, phone, fleet):
    site.post([request(fleet, action, action) for action in "ab"])
    phone.add_init_script(UNHURRIED)
    visit(phone, site, "inbox", fleet=fleet)
    sent = []
    phone.on("request", lambda request: request.method == "POST" and sent.append(request))
    button(phone, "Reject").tap()
    expect(phone.locator(".case .run-name")).to_have_text("b")
    phone.touchscreen.tap(*centre(button(phone, "Reject")))
    toast = phone.get_by_text("Rejected refund.")
    phone.touchscreen.tap(*centre(toast))
    expect(toast).to_have_count(0)
    assert len(sent) == 1
    assert site.sql(f"SELECT run FROM inbox WHERE fleet = '{fleet}'") == [{"run": "b"}]


def test_an_approval_is_taken_back_unless_the_agent_is_quicker(site, page, fleet):
    def propose(action):
        return site.post([request(fleet, action, action)])[-1]["decision"]

    for action in "ab":
        assert propose(action) == "ask"
        approval = {"action": action, "decision": "approve", "reviewer": "ann"}
        site.post([event("review.decided", action, fleet=fleet, **approval)])
    visit(page, site, "inbox", fleet=fleet)
    page.get_by_role("link", name="a unused").click()
    press(page, "Take back")
    expect(page.locator(".case")).to_contain_text("taken back before the agent used it")
    assert propose("a") == "deny"

    def overtake(route):
        assert propose("b") == "allow"
        route.continue_()

    page.route("**/v1/reviews", overtake)
    page.get_by_role("link", name="b unused").click()
    press(page, "Take back")
    told(page, "too late to take it back")


def test_a_paused_run_names_its_check_and_warns_of_a_failed_fork(site, screen, fleet):
    broken = "\x1b[31mround_total() was removed\x1b[0m"
    story = "It tried this and that. " * 30 + "The end."
    checkpoint = event("checkpoint.taken", fleet=fleet, checkpoint="c1")
    orders = site.post([checkpoint, alarm(fleet, "r", output=broken)])
    forks = [order["branch"] for order in orders if order.get("kind") == "fork"]
    for fork in forks:
        supervise(
            site,
            [
                event("run.forked", fork, fleet=fleet, parent="r", checkpoint="c1"),
                event("check.done", fork, fleet=fleet, suite="golden", passed=False),
                event("fork.finished", fork, fleet=fleet, passed=False, summary=story),
            ],
        )
    visit(screen, site, "inbox", fleet=fleet)
    expect(screen.locator(".failure").first).to_have_text(
        "The check contract failedround_total() was removed"
    )
    expect(screen.locator(".fork").first).to_contain_text(story)
    check_accessible_on_phone(screen)
    button(screen, "Resume from this fork").first.click()
    expect(screen.locator("dialog")).to_contain_text("failed its checks (golden)")
    assert states(site, fleet, "r") == ["paused"]
    press(screen, "Resume from it anyway")
    told(screen, "r is resumed")
    orders = site.get("/v1/status", fleet=fleet, run="r")["directives"]
    assert [order["branch"] for order in orders if order["kind"] == "adopt"] == forks[:1]


def test_cards_name_their_call_and_who_paused(site, page, fleet):
    poll_quickly(page)
    set_policy(site, fleet, tools={"low": ["train"]}, budget={"overdue_minutes": 0.0001})
    site.post(
        [
            request(fleet, "a", "costs", "train", args={"epochs": 3}, estimate_usd=5),
            request(fleet, "a", "asks", "deploy", args={"to": "production"}),
            event("run.started", "held", fleet=fleet),
            event("run.paused", "held", fleet=fleet, reviewer="ann"),
        ]
    )
    visit(page, site, "inbox", fleet=fleet)
    expect(page.locator(".queue .detail")).to_have_text(
        ["Paused by ann", "deploy production", "train 3"]
    )
    expect(page.locator("section", has_text="Paused runs").locator(".item")).to_contain_text("held")
    page.get_by_role("link", name="train 3").click()
    expect(page.locator(".case h2")).to_have_text("What did train cost?")
    expect(page.locator(".case")).to_contain_text('"epochs": 3')
    page.get_by_label("Cost in dollars").fill("2")
    press(page, "Settle")
    told(page, "Settled train at $2.00")


def test_a_held_delivery_shows_its_diff_and_the_call_with_both_results(site, page, fleet):
    set_policy(site, fleet, suites={"probe": {"builtin": "probe"}})
    found = "fee(5000)\nbefore: 0\nafter:  350"
    check = {"suite": "probe", "passed": False, "held": True, "findings": {"difference": 1}}

    diff = "diff --git a/a.py b/a.py\n--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-old\n+<b>new</b>\n"
    evidence = {"show": "git diff c0 c1", "files": ["a.py"], "diff": diff}

    def deliver():
        return request(fleet, "a", tool="tallystick.deliver", evidence=evidence)

    events = [deliver(), event("check.done", fleet=fleet, output=found, **check), deliver()]
    supervise(site, events)
    visit(page, site, "inbox", fleet=fleet)
    assert "  before: 0\n  after:  350" in page.locator(".case pre").first.inner_text()
    expect(page.locator(".case .diff .added")).to_have_text("+<b>new</b>")
    expect(page.locator(".case")).to_contain_text("git diff c0 c1")
    expect(button(page, "Edit")).to_be_disabled()


def test_audits_by_keyboard_and_a_correction_move_the_estimate(site, page, fleet):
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
    page.locator(".item", has=page.locator(".pill.low")).click()
    press(page, "Change to wrong")
    expect(estimate).to_have_text("4")
    check_accessible(page)
    [row] = site.sql(f"SELECT found, pending FROM silent_errors WHERE fleet = '{fleet}'")
    assert row == {"found": 2, "pending": 2}


def test_a_reviewer_is_warned_of_overload(site, page, fleet):
    review, events = {"decision": "approve", "reviewer": "hasty", "minutes": 0.02}, []
    for number in range(30):
        call = {"fleet": fleet, "action": f"a{number}"}
        events += [request(**call), event("review.decided", **call, **review)]
    site.post(events)
    visit(page, site, "inbox", fleet=fleet)
    expect(page.locator(".case")).to_be_visible()
    expect(page.get_by_role("note")).to_have_count(0)
    press(page, "local")
    page.locator("dialog input").fill("hasty")
    press(page, "Save")
    expect(page.get_by_role("note")).to_contain_text(["30 reviews in an hour", "approved all"])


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
