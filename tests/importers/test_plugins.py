"""A user's importer, installed as a package and found by its entry point."""

import shutil
import subprocess
import sys

import pytest
from uv import find_uv_bin

from tallystick.importers.registry import plugins
from tests.importers.logs import chat, write
from tests.support import ROOT

EXAMPLE = ROOT / "examples" / "importer"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(EXAMPLE, folder / "source")
    options = ["--offline", "--no-deps", "--no-cache"]
    where = ["--python", sys.executable, "--target", folder / "site"]
    subprocess.run([find_uv_bin(), "pip", "install", *options, *where, source], check=True)
    return folder / "site"


@pytest.fixture
def use(monkeypatch):
    def use(site):
        monkeypatch.syspath_prepend(site)
        plugins.cache_clear()

    yield use
    plugins.cache_clear()


def test_the_example_imports_once_it_is_installed(cli, site, use, tmp_path):
    assert "not a log in a known format" in cli("import", EXAMPLE / "jobs.jsonl", code=1).err
    use(site)
    assert "1 Nightshift" in cli("import", EXAMPLE / "jobs.jsonl").out
    cli("import", EXAMPLE / "jobs.jsonl", write(tmp_path / "chat.json", chat("a")))
    rows = cli.sql("select outcome, tool_calls, input_tokens, usd from runs order by 3 desc")
    assert [tuple(row.values()) for row in rows] == [
        ("delivered", 1, 1000, 0.00145),
        ("failed", 1, 900, 0.001225),
        (None, 1, 10, None),
    ]


def test_a_line_that_a_plugin_trips_on_is_refused_alone(cli, site, use, tmp_path):
    use(site)
    log = tmp_path / "jobs.jsonl"
    log.write_text('{"nightshift_job": "x"}\n' + (EXAMPLE / "jobs.jsonl").read_text())
    said = cli("import", log, code=1).err
    assert "line 1: the importer Nightshift failed on it: KeyError('model')" in said
    assert len(cli.sql("select run from runs")) == 2


@pytest.mark.parametrize(
    ("target", "cause"), [("absent:Reader", "cannot be loaded"), ("json:dumps", "must be a Reader")]
)
def test_a_broken_plugin_is_named(cli, use, tmp_path, target, cause):
    (about := tmp_path / "broken-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: broken\nVersion: 1\n")
    (about / "entry_points.txt").write_text(f"[tallystick.importers]\nbroken = {target}\n")
    use(tmp_path)
    said = cli("import", EXAMPLE / "jobs.jsonl", code=2).err
    assert f"the importer broken ({target}) {cause}" in said
