import pytest

from tallystick.server import service
from tests.server.support import serving


@pytest.fixture(scope="module", autouse=True)
def quick_ticks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(service, "_TICK_SECONDS", 0.1)
        yield


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """One server for a module, which spares starting its readers again. Use `fleet` in it."""
    with serving(tmp_path_factory.mktemp("served") / "ledger") as running:
        yield running


@pytest.fixture
def fleet(request):
    return request.node.name
