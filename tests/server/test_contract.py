"""A server keeps the contract of the two logs."""

from contextlib import closing

import pytest

from tallystick.streams.client.connect import connect
from tests.contract.test_contract import *  # noqa: F403


@pytest.fixture
def location(site):
    return site.url


@pytest.fixture
def ledger(location):
    with closing(connect(location)) as connection:
        yield connection


@pytest.fixture
def cli(site):
    return site.cli
