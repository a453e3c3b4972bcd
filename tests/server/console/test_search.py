from playwright.sync_api import expect

from tests.server.browser import REAL, check_accessible, check_accessible_on_phone, press, visit
from tests.support import event


def test_a_search_of_real_runs_leads_to_the_entry_and_back(screen, real):
    expected = real.get("/v1/search", fleet=REAL, text="grep -n")
    visit(screen, real, "search", fleet=REAL)
    screen.get_by_label("Text").fill("GREP -n")
    press(screen, "Search")
    summary = screen.get_by_text(f"{expected['entries']} matches in {expected['runs']} runs")
    expect(summary).to_be_visible()
    expect(screen.locator("mark").first).to_have_text("grep -n")
    assert screen.get_by_label("Text").bounding_box()["width"] > 280
    check_accessible_on_phone(screen)

    screen.locator(".matches li a").first.click()
    first = expected["matches"][0]
    expect(screen.get_by_role("heading", level=1)).to_contain_text(first["run"][:20])
    assert f"seq={first['seq']}" in screen.url
    screen.go_back()
    expect(summary).to_be_visible()
    expect(screen.get_by_label("Text")).to_have_value("GREP -n")


def test_found_text_stays_text_and_a_bad_time_is_explained(page, site, fleet):
    markup = "<img src=x onerror=alert(1)> (a+b)*"
    site.post([event("action.done", fleet=fleet, tool="t", output=markup, paths=["src/a.py"])])
    visit(page, site, "search", fleet=fleet, text="(a+b)*", path="*.py")
    expect(page.locator(".matches code")).to_have_text(markup)
    expect(page.locator("mark")).to_have_text("(a+b)*")
    check_accessible(page)
    page.get_by_label("Since").fill("a while")
    press(page, "Search")
    expect(page.get_by_role("alert")).to_contain_text("a while")
    expect(page.locator(".matches")).to_have_count(0)
