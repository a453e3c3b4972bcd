import pytest

from tests.support import Cli


@pytest.fixture(scope="session")
def first_demo(tmp_path_factory):
    """The ledger that `tallystick demo` made, and what it printed."""
    folder = tmp_path_factory.mktemp("demo") / "ledger"
    return folder, Cli(folder)("demo").out


@pytest.fixture
def demo_ledger(first_demo):
    return first_demo[0]


@pytest.fixture
def demo_report(first_demo):
    return first_demo[1]
