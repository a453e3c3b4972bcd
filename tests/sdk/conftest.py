from contextlib import ExitStack

import pytest

import tallystick
from tests.sdk.support import POLICY, Effects


@pytest.fixture
def policy(tmp_path):
    """Writes the tests' policy, with more tables."""

    def write(more=""):
        path = tmp_path / "policy.toml"
        path.write_text(f"{POLICY}\n{more}")
        return path

    return write


@pytest.fixture
def sdk(cli, policy):
    """Opens the ledger that `cli` works on."""
    with ExitStack() as stack:
        yield lambda more="", **options: stack.enter_context(
            tallystick.Ledger(cli.ledger, policy=policy(more), **options)
        )


@pytest.fixture
def tools():
    return Effects()
