"""A worker that stops or hands a partition over leaves it sealed."""

import math
import threading
from contextlib import ExitStack, closing
from itertools import count
from types import SimpleNamespace

import pytest

from tallystick.streams.client.connect import connect
from tallystick.streams.kafka import partition, session
from tallystick.streams.kafka.cluster import Cluster
from tallystick.streams.kafka.housekeeping import Housekeeper
from tallystick.streams.kafka.mirrors import unsealed_fleets
from tallystick.streams.kafka.transactions import PartitionProducer
from tallystick.streams.kafka.worker import _reach
from tests.kafka.support import on_kafka
from tests.support import event, eventually

pytestmark = on_kafka


@pytest.fixture
def busy(kafka_site, monkeypatch):
    """A worker in this thread, with two partitions that each have a fleet with unsealed entries."""
    monkeypatch.setattr(partition, "_SEAL_SECONDS", math.inf)
    monkeypatch.setattr(session, "_PARTING_SECONDS", 60)
    cluster = Cluster.parse(kafka_site.url)
    identity = _reach(cluster, 2, threading.Event())
    fleets = [next(f"f{n}" for n in count() if identity.owner(f"f{n}") == own) for own in (0, 1)]
    for number, fleet in enumerate(fleets):
        kafka_site.produce("intake", [event("run.started", fleet=fleet)], partition=number)
    with ExitStack() as stack:
        housekeeper = stack.enter_context(closing(Housekeeper(cluster, identity)))
        worker = session.Session(cluster, identity, identity.keys(), housekeeper)
        stack.callback(worker.close)
        ledger = stack.enter_context(closing(connect(kafka_site.url)))

        def unsealed():
            return sorted(unsealed_fleets(ledger.reader()))

        eventually(lambda: worker.turn() or len(unsealed()) == 2)
        yield SimpleNamespace(worker=worker, cluster=cluster, fleets=fleets, unsealed=unsealed)


def test_a_partition_is_sealed_as_it_is_handed_over(busy, monkeypatch):
    monkeypatch.setattr(busy.worker._member, "assigned", lambda: {0})
    busy.worker.turn()
    eventually(lambda: busy.unsealed() == busy.fleets[:1], 30)


def test_a_worker_that_stops_seals_what_follows_a_fenced_partition(busy):
    first = next(iter(busy.worker._open))
    PartitionProducer(busy.cluster, first).close()
    busy.worker.finish()
    eventually(lambda: busy.unsealed() == [busy.fleets[first]], 30)


def test_a_worker_that_stops_seals_the_partition_that_it_was_opening(busy):
    busy.worker._release(1)
    busy.worker._advance_opening(1)
    busy.worker.finish()
    eventually(lambda: not busy.unsealed(), 30)
