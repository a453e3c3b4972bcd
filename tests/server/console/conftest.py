"""What the console's tests share: one Chromium, its pages, and servers with runs to look at.

Playwright keeps an event loop running in the thread that started it, which breaks other tests'
`asyncio.run`. So the browser lasts as long as this package, whose tests one worker runs together.
"""

import itertools
import tarfile
from pathlib import Path

import pytest

from tests.server.browser import DESKTOP, PHONE, REAL, chromium, watched_page
from tests.server.fleet import plant
from tests.server.support import serving
from tests.support import shared

_SWE_BENCH_RUNS = 12


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.xdist_group("console"))


@pytest.fixture(scope="package")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    with watched_page(browser, DESKTOP) as tab:
        yield tab


@pytest.fixture
def phone(browser):
    with watched_page(browser, PHONE) as tab:
        yield tab


@pytest.fixture(params=["page", "phone"])
def screen(request):
    """Runs the test at both widths."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    """One server for all these tests. Each writes to its own `fleet`."""
    with serving(tmp_path_factory.mktemp("console") / "ledger", tick_seconds=1) as running:
        yield running


@pytest.fixture(scope="package")
def forked(site):
    """Adds the simulated fleet `FLEET` to the site. It is the run there whose forks disagree."""
    return plant(site.location, finished=10, running=5)


@pytest.fixture(scope="package")
def real_logs(tmp_path_factory):
    """Public logs: the first SWE-bench runs, two of SWE-agent, and a Claude Code session."""
    folder = tmp_path_factory.mktemp("logs")
    with tarfile.open(shared("traces/swebench-verified-mini/runs.tar.xz"), "r|xz") as archive:
        runs = (member for member in archive if member.name.endswith(".traj.json"))
        for member in itertools.islice(runs, _SWE_BENCH_RUNS):
            (folder / Path(member.name).name).write_bytes(archive.extractfile(member).read())
    return [folder, shared("formats/swe-agent"), *shared("formats/claude-code").glob("4c2d*")]


@pytest.fixture(scope="package")
def real(site, real_logs):
    """The site, with those logs imported into the fleet `REAL`. Tests only read that fleet."""
    site.local("import", *real_logs, "--fleet", REAL)
    return site
