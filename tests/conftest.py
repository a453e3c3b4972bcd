import gc
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import Cli

pytest_plugins = ["tests.kafka.fixtures", "tests.server.fixtures"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

# As in the real program, whose commands the tests run inside this process.
gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """Keeps the tests away from the user's own ledger, keys and caches."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("TALLYSTICK_")]:
            patch.delenv(name)
        patch.setenv("TALLYSTICK_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture
def cli(tmp_path):
    return Cli(tmp_path / "ledger")


@pytest.fixture
def ledger(tmp_path):
    """A connection to the folder that `cli` works on."""
    from tallystick.streams.client.folder import FolderLedger

    connection = FolderLedger(tmp_path / "ledger", create=True)
    yield connection
    connection.close()
