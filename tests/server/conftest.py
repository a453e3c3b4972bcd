from contextlib import ExitStack

import pytest

from tests.server.support import serving


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One server for a module, which spares starting its readers again. Use `fleet` in it."""
    with serving(tmp_path_factory.mktemp("served") / "ledger") as running:
        yield running


@pytest.fixture
def site_with(tmp_path):
    """Starts a server of the test's own, with the given limits."""
    with ExitStack() as stack:
        yield lambda **limits: stack.enter_context(serving(tmp_path / "ledger", **limits))


@pytest.fixture
def fleet(request):
    return request.node.name
