"""The Accounting page, on real imported runs."""

import csv
import re

import polars as pl
from playwright.sync_api import expect

from tests.server.browser import REAL, check_accessible, check_accessible_on_phone, press, visit

WHOLE = "SELECT run, range AS n FROM runs, range(800) WHERE fleet = 'real'"


def test_a_period_and_a_grouping_are_chosen_and_kept_in_the_address(real, screen):
    visit(screen, real, "accounting", fleet=REAL)
    spend = screen.locator(".measure", has_text="Spend").locator("strong")
    [whole] = real.sql(f"SELECT sum(usd) AS usd FROM spend WHERE fleet = '{REAL}'")
    expect(spend).to_contain_text(f"${whole['usd']:,.2f}")
    expect(screen.get_by_role("img", name="Spend over time")).to_be_visible()

    screen.get_by_label("Since").fill("soon")
    press(screen, "Show")
    expect(screen.get_by_role("alert")).to_contain_text("'soon' is not a time")

    press(screen, "7 days")
    expect(screen.get_by_label("Since")).to_have_value("7d")
    press(screen, "By agent")
    expect(screen).to_have_url(re.compile("(?=.*since=7d)(?=.*by=agent)"))
    screen.reload()
    [week] = real.get("/v1/report", fleet=REAL, since="7d", by="agent")["fleets"]
    assert 0 < week["spend"]["usd"] < whole["usd"]
    expect(spend).to_contain_text(f"${week['spend']['usd']:,.2f}")
    expect(screen.locator(".groups tbody tr")).to_have_count(len(week["groups"]))
    expect(screen.get_by_role("note").first).to_contain_text("give no times")
    check_accessible_on_phone(screen)


def test_a_query_survives_a_reload_and_its_whole_result_downloads(real, page):
    visit(page, real, "accounting", fleet=REAL)
    page.get_by_label("SQL query").fill(WHOLE)
    page.reload()
    expect(page.get_by_label("SQL query")).to_have_value(WHOLE)
    check_accessible(page)
    press(page, "Run")
    expect(page.locator(".answer")).to_contain_text("The first 500 of more than 10,000 rows")

    page.get_by_label("SQL query").fill("SELECT 'not run yet'")
    files = {}
    for name in ("CSV", "Parquet"):
        with page.expect_download() as saving:
            press(page, f"Download {name}")
        files[saving.value.suggested_filename] = saving.value.path()
    [counted] = real.sql(f"SELECT count(*) AS n FROM ({WHOLE})")
    assert len(pl.read_parquet(files["query.parquet"])) == counted["n"]
    assert len(list(csv.DictReader(files["query.csv"].read_text().splitlines()))) == counted["n"]
