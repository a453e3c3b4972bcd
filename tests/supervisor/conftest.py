import os

import pytest

from tests.supervisor.site import Site


@pytest.fixture
def site(tmp_path, cli, ledger, monkeypatch):
    """Jobs find a folder outside the tree in $OUT. Git has no configuration, not even a name."""
    monkeypatch.setenv("OUT", str(tmp_path))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    site = Site(tmp_path, cli, ledger)
    monkeypatch.chdir(site.tree)
    yield site
    site.close()
