"""Draws docs/images/console-*.png from a simulated fleet: python -m tests.server.screenshots"""

import io
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from tests.server.browser import chromium
from tests.server.fleet import FLEET, plant, troubled_night
from tests.server.support import serving
from tests.server.weeks import TEAMS, import_weeks
from tests.support import ROOT, event

IMAGES = ROOT / "docs" / "images"


def judge_most(site):
    """Simulated verdicts: a run that ended with its tests failing is wrong."""
    drawn = site.sql(
        "SELECT run, peak_band FROM runs SEMI JOIN (FROM audits WHERE drawn) USING (run)"
    )
    said = {"fleet": FLEET, "by": "simulated auditor", "minutes": 4}
    site.post(
        event("verdict.given", row["run"], wrong=row["peak_band"] != "low", **said)
        for row in drawn[3:]
    )


def shoot(page, name, sign, height):
    page.set_viewport_size({"width": 1200, "height": height})
    page.wait_for_selector(sign)
    image = Image.open(io.BytesIO(page.screenshot(animations="disabled")))
    palette = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=8)
    palette.save(IMAGES / f"console-{name}.png", optimize=True)


def main(scratch):
    os.environ["TALLYSTICK_HOME"] = str(scratch / "home")
    IMAGES.mkdir(exist_ok=True)
    run = plant(scratch / "ledger")
    with serving(scratch / "ledger") as site, chromium() as browser:
        judge_most(site)
        site.post(troubled_night())
        page = browser.new_page(device_scale_factor=1.5)
        page.goto(site.url)
        shoot(page, "fleet", ".runs", 900)
        page.get_by_role("link", name=run, exact=True).click()
        shoot(page, "run", ".turn", 1500)
        page.keyboard.press("2")
        page.get_by_role("link", name="git push").first.click()
        shoot(page, "inbox", ".case pre", 780)
        import_weeks(site.local, scratch)
        page.goto(f"{site.url}/#/accounting?fleet={TEAMS}&since=7d&by=tag")
        shoot(page, "accounting", ".groups", 1270)


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(folder))
