from contextlib import closing

import pytest

from tallystick.streams.client.connect import connect
from tests.kafka.support import Site, on_kafka
from tests.support import Cli


@pytest.fixture(scope="module", params=["folder", pytest.param("kafka", marks=on_kafka)])
def location(request, tmp_path_factory):
    """One ledger for a whole module, so each test has a fleet of its own."""
    folder = tmp_path_factory.mktemp("contract")
    if request.param == "folder":
        yield str(folder / "ledger")
        return
    with closing(Site(request.getfixturevalue("kafka_broker").address(), folder)) as site:
        site.start_worker()
        yield site.url


@pytest.fixture
def ledger(location):
    with closing(connect(location, create=True)) as connection:
        yield connection


@pytest.fixture
def cli(location):
    return Cli(location)


@pytest.fixture
def fleet(request):
    return request.node.name
