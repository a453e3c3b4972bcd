"""For `pytest_plugins`, or to import into a conftest."""

import pytest


@pytest.fixture
def server(tmp_path):
    """A `Site` with no tokens, on the folder that the fixtures `cli` and `ledger` use."""
    from tests.server.support import serving

    with serving(tmp_path / "ledger") as site:
        yield site
