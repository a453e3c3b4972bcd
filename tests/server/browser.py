"""Headless Chromium, found on PATH, and what tests do with its pages."""

import shutil
from contextlib import contextmanager
from urllib.parse import urlencode

from playwright.sync_api import expect, sync_playwright

from tests.support import require
from tools import axe_core

REAL = "real"
WAIT_MS = 60_000
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}

_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_QUICK_POLLS = """{
  const later = window.setTimeout;
  window.setTimeout = (act, ms) => later(act, act.name === "refresh" ? 300 : ms);
}"""
_VIOLATIONS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations.flatMap(
  (rule) => rule.nodes.map((node) => `${rule.id} at ${node.target}: ${node.failureSummary}`),
)"""

expect.set_options(timeout=WAIT_MS)


@contextmanager
def chromium():
    """The headless shell comes first: it draws the same pages, and opens a window far sooner."""
    names = ("chromium-headless-shell", "chromium", "chromium-browser")
    program = next(filter(None, map(shutil.which, names)), None)
    require(program, "chromium on PATH")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_QUIET)
        yield browser
        browser.close()


@contextmanager
def watched_page(browser, device):
    """A page that fails on a script error, a broken policy or a request to a second server."""
    faults, origins = [], set()
    with browser.new_context(reduced_motion="reduce", **device) as context:
        context.set_default_timeout(WAIT_MS)
        tab = context.new_page()
        tab.on("pageerror", faults.append)
        tab.on("console", lambda m: "Failed to load" in m.text or faults.append(m.text))
        tab.on("request", lambda request: origins.add(request.url.split("/")[2]))
        yield tab
    assert (faults, len(origins)) == ([], 1)


def poll_quickly(page):
    """For a test that waits for a refresh. Call it before the first visit."""
    page.add_init_script(_QUICK_POLLS)


def visit(page, site, name, **place):
    page.goto(f"{site.url}/#/{name}?{urlencode(place)}")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def check_accessible(page):
    """Fails on whatever axe-core finds in the page as it stands, or if it scrolls sideways."""
    require(axe_core.SCRIPT.exists(), "axe-core: python tools/axe_core.py")
    if not page.evaluate("'axe' in window"):
        page.evaluate(axe_core.SCRIPT.read_text(encoding="utf-8") + ";null")
    violations = page.evaluate(_VIOLATIONS)
    assert not violations, "\n".join(violations)
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def check_accessible_on_phone(screen):
    """For a flow that runs at both widths. Another test checks its page at a desktop's."""
    if screen.viewport_size == PHONE["viewport"]:
        check_accessible(screen)
