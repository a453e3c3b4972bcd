import pytest

from tests.support import Cli


@pytest.fixture(scope="session")
def demo_ledger(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo") / "ledger"
    Cli(folder)("demo")
    return folder
