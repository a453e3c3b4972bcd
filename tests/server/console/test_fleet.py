"""The Fleet page: what it opens on, its filters, and its controls."""

import time

from playwright.sync_api import expect

from tests.server.browser import (
    REAL,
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
    listed,
    record_earlier,
    request,
    set_policy,
    states,
    tile,
    told,
)
from tests.support import event

DAY = 86400
TILES = ("Waiting for a person", "Delivered at high risk", "Judged wrong", "Stopped", "Open now")


def start(site, fleet, *runs):
    site.post([event("run.started", run, fleet=fleet) for run in runs])


def expect_tiles(page, *counts):
    for name, count in zip(TILES, counts, strict=True):
        expect(tile(page, name)).to_have_text(str(count))


def test_it_opens_on_the_night_and_counts_what_its_period_leaves_out(site, page, fleet):
    def end(run, outcome="delivered", **fields):
        return event("run.finished", run, fleet=fleet, outcome=outcome, **fields)

    long_ago = {"at": time.time() - 5 * DAY}
    spent = [event("usage.recorded", "fine", fleet=fleet, usd=4), end("fine")]
    record_earlier(site, 2, spent, compute={"pause": False}, budget={"fleet_usd": 10})
    site.post(
        [
            *[alarm(fleet, "risky"), end("risky")],
            *[alarm(fleet, "old", **long_ago), end("old", **long_ago)],
            *[end("wrong"), event("verdict.given", "wrong", fleet=fleet, wrong=True, by="ann")],
            *[end("failed", "failed"), request(fleet, "a", "asks")],
            event("run.started", "busy", fleet=fleet),
        ]
    )
    visit(page, site, "fleet", fleet=fleet)
    expect_tiles(page, 1, 1, 1, 1, 2)
    listed(page, "asks", "wrong", "risky", "failed", "busy", "fine")
    expect(page.locator(".overview")).to_contain_text("Last 24 hours: 6 runs. 1 earlier not listed")
    # Nothing has been spent for two hours, so there is no burn to warn of.
    expect(page.locator(".budget small")).to_have_text("$6.00 left")
    check_accessible(page)
    page.get_by_role("link", name="and 1 earlier").click()
    expect(page.locator(".runs .run-name")).to_have_count(2)
    page.reload()
    expect_tiles(page, 1, 2, 1, 1, 2)
    expect(page.get_by_role("note")).to_contain_text("Only some runs are listed: delivered at high")
    press(page, "Clear the filter")
    page.get_by_label("Period").select_option("12h")
    expect_tiles(page, 1, 1, 1, 1, 2)
    assert "since=12h" in page.url

    page.get_by_role("link", name="judged wrong", exact=True).click()
    press(page, "Change to right")
    expect(page.locator(".case h2")).to_have_text("wrong was reported right")
    page.go_back()
    expect_tiles(page, 1, 1, 0, 1, 2)


def test_the_period_is_the_shortest_with_live_work_and_a_bad_one_is_named(site, fleet):
    site.post([event("run.finished", fleet=fleet, outcome="failed", at=time.time() - 3 * DAY)])
    night = site.get("/console/fleet", fleet=fleet)
    assert (night["since"], night["totals"]["stopped"]) == ("7d", 1)
    assert "since:" in site.get("/console/fleet", fleet=fleet, since="lately", status=400)["error"]


def test_imported_history_is_shown_whole_and_back_keeps_the_place(real, screen):
    visit(screen, real, "fleet", fleet=REAL)
    expect(screen.locator(".overview")).to_contain_text("All time: 15 runs.")
    screen.get_by_label("Search runs").fill("DELIVERED  astropy")
    names = screen.locator(".runs .run-name")
    expect(names).to_have_count(12)
    check_accessible_on_phone(screen)
    last = names.last.inner_text()
    names.last.scroll_into_view_if_needed()
    top = screen.evaluate("scrollY")
    assert top > 0
    names.last.click()
    expect(screen.locator("h1")).to_contain_text(last)
    screen.go_back()
    expect(names.last).to_be_focused()
    assert (names.count(), screen.evaluate("scrollY")) == (12, top)
    expect(screen.get_by_label("Search runs")).to_have_value("DELIVERED  astropy")


def test_the_search_box_and_the_list_agree(site, page, fleet):
    start(site, fleet, "alpha", "beta")
    start(site, f"{fleet}-2", "gamma")
    visit(page, site, "fleet", fleet=fleet)
    box = page.get_by_label("Search runs")
    box.fill("alp")
    listed(page, "alpha")
    box.press("Escape")
    listed(page, "alpha", "beta")
    expect(box).to_have_value("")
    box.fill("bet")
    listed(page, "beta")
    page.get_by_label("Fleet", exact=True).select_option(f"{fleet}-2")
    listed(page, "gamma")
    expect(box).to_have_value("")


def test_a_click_pauses_the_run_that_the_pointer_rested_on(site, page, fleet):
    poll_quickly(page)
    start(site, fleet, "a", "b")
    visit(page, site, "fleet", fleet=fleet)
    spot = centre(button(page, "Pause a"))
    page.mouse.move(*spot)
    site.post([alarm(fleet, "b")])
    expect(tile(page, "Stopped")).to_have_text("1")
    expect(button(page, "Show changes")).to_be_visible()
    page.mouse.click(*spot)
    told(page, "a is paused")
    assert states(site, fleet, "a", "b") == ["paused", "paused"]


def test_a_phone_keeps_its_controls_in_place_until_asked(site, phone, fleet):
    poll_quickly(phone)
    start(site, fleet, "a", "b")
    visit(phone, site, "fleet", fleet=fleet)
    button(phone, "Pause a").scroll_into_view_if_needed()
    spot = centre(button(phone, "Pause a"))
    site.post([event("run.paused", "a", fleet=fleet, reviewer="ann")])
    expect(button(phone, "Show changes")).to_be_visible()
    phone.touchscreen.tap(*spot)
    told(phone, "already paused by ann")
    expect(button(phone, "Resume a")).to_be_visible()
    assert states(site, fleet, "a", "b") == ["paused", "running"]


def test_the_focus_follows_its_run_when_rows_reorder(site, page, fleet):
    poll_quickly(page)
    start(site, fleet, "a", "b")
    visit(page, site, "fleet", fleet=fleet)
    link = page.get_by_role("link", name="b", exact=True)
    link.focus()
    site.post([alarm(fleet, "b")])
    listed(page, "b", "a")
    expect(link).to_be_focused()
    button(page, "Pause a").press("Enter")
    expect(button(page, "Resume a")).to_be_visible()
    # On Resume, a second Enter would undo the first.
    expect(page.get_by_role("link", name="a", exact=True)).to_be_focused()


def test_a_halt_is_refused_if_the_run_changed_behind_its_dialog(site, page, fleet):
    poll_quickly(page)
    start(site, fleet, "a", "b")
    site.post([event("run.paused", "a", fleet=fleet, reviewer="ann")])
    resumed = event("run.resumed", "a", fleet=fleet, reviewer="bob")
    finished = event("run.finished", "b", fleet=fleet, outcome="delivered")
    for name, change, sign, why in [
        ("inbox", resumed, "This no longer waits", "already resumed by bob"),
        ("fleet", finished, "of 1 delivered", "has since finished"),
    ]:
        visit(page, site, name, fleet=fleet)
        press(page, "Halt" if name == "inbox" else "Halt b")
        site.post([change])
        expect(page.locator("main")).to_contain_text(sign)
        press(page, "Halt the run")
        told(page, why)
    assert states(site, fleet, "a", "b") == ["running", "finished"]


def test_shadow_runs_say_so_and_long_names_stay_short(site, phone, fleet):
    name = "long-" * 100 + "end"
    set_policy(site, fleet, gate={"shadow": True})
    site.post([event("run.started", name, fleet=fleet, agent=name), alarm(fleet, name)])
    visit(phone, site, "fleet", fleet=fleet)
    row = phone.locator(".runs li")
    expect(row).to_contain_text("not enforced")
    expect(row.locator(".run-name")).to_contain_text("long-end")
    assert row.get_by_role("button").count() == 0
    assert row.bounding_box()["height"] < 260
    phone.get_by_role("link", name="Inbox").click()
    expect(phone.locator("h1")).to_have_text("Inbox")
    expect(phone.get_by_role("note")).to_contain_text("not enforced")
