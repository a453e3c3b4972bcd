"""Events and gestures that the console's tests share."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from playwright.sync_api import expect

import tallystick
from tallystick.streams.client.connect import connect
from tallystick.streams.client.connection import Sender
from tallystick.streams.client.folder import FolderLedger
from tests.support import event


def set_policy(site, fleet, **tables):
    site.post([{"id": "policy", "type": "policy.set", "fleet": fleet, "policy": tables}])


def record_earlier(site, hours, events, **policy):
    """Records events by a clock that stands so many hours ago."""
    then = int((time.time() - hours * 3600) * 1e6)
    with closing(FolderLedger(site.location, clock=lambda: then)) as ledger:
        receipts = ledger.submit(events, Sender("test", None), policy)
    assert [receipt.error for receipt in receipts if receipt.error] == []


def supervise(site, events):
    """Records events in the supervisor's role, and returns the decisions."""
    with closing(connect(site.url)) as ledger:
        receipts = ledger.submit(events, Sender("test", "supervisor"))
    assert [receipt.error for receipt in receipts if receipt.error] == []
    return [decision for receipt in receipts for decision in receipt.decisions]


@contextmanager
def refunding(site, fleet, location, **args):
    """A live agent, in the run `shop`, that asks to refund. Its future gives what it refunded."""

    def refund(**allowed):
        return allowed

    def agent():
        with tallystick.Ledger(location, fleet=fleet) as ledger, ledger.run("shop") as run:
            return run.call(refund, args, reason="Charged twice.")

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(agent)
        try:
            yield running
        finally:
            if not running.done():  # It would wait for ever.
                site.cli("halt", "shop", "--fleet", fleet)


def alarm(fleet, run, **fields):
    """A failed contract check, which puts a run in the high band."""
    return event("check.done", run, fleet=fleet, suite="contract", passed=False, **fields)


def request(fleet, action, run="r", tool="refund", **fields):
    return event("action.proposed", run, fleet=fleet, action=action, tool=tool, **fields)


def states(site, fleet, *runs):
    return [site.get("/v1/status", fleet=fleet, run=run)["state"] for run in runs]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def centre(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def told(page, text):
    expect(page.locator("#toast")).to_contain_text(text)


def listed(page, *runs):
    expect(page.locator(".runs .run-name")).to_have_text(list(runs))


def tile(page, name):
    return page.locator(".tile", has_text=name).locator(".value")
