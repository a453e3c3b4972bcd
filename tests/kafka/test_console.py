"""A reviewer's morning in the console, on a Kafka ledger."""

from playwright.sync_api import expect

from tests.kafka.support import on_kafka
from tests.server.browser import DESKTOP, WAIT_MS, chromium, press, visit, watched_page
from tests.server.console.support import button, refunding, states, tile, told
from tests.server.support import serving
from tests.support import event, shared


@on_kafka
def test_a_reviewer_edits_a_call_pauses_a_run_and_corrects_a_verdict(kafka_url):
    with (
        serving(kafka_url) as site,
        chromium() as browser,
        watched_page(browser, DESKTOP) as page,
    ):
        site.local("import", *shared("formats/swe-agent").glob("marshmallow*"))
        [real] = site.local.sql("SELECT run FROM runs")
        verdict = event("verdict.given", real["run"], wrong=True, by="local")
        site.post([verdict, event("run.started", "busy")])
        with refunding(site, "default", kafka_url, amount=900) as agent:
            visit(page, site, "fleet")
            expect(tile(page, "Judged wrong")).to_have_text("1")
            expect(tile(page, "Waiting for a person")).to_have_text("1")
            page.get_by_role("link", name="waits for a person").click()
            press(page, "Edit")
            page.get_by_label("Arguments, as JSON").fill('{"amount": 20}')
            press(page, "Approve edit")
            assert agent.result(WAIT_MS / 1000) == {"amount": 20}
        page.locator(".item", has=page.locator(".pill.high")).click()
        press(page, "Change to right")
        told(page, "Changed the verdict")
        visit(page, site, "fleet")
        expect(tile(page, "Judged wrong")).to_have_text("0")
        press(page, "Pause busy")
        expect(button(page, "Resume busy")).to_be_visible()
        assert states(site, "default", "busy") == ["paused"]
