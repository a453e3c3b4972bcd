"""Three brokers, two workers and eight fleets, under every fault in turn.

FAULT_EVENTS=100000 gives the full form.
"""

import json
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import confluent_kafka
import psutil
import pytest

from tallystick.ledger.entry import Entry
from tallystick.ledger.errors import LedgerUnavailableError
from tallystick.ledger.seals import parse_seals
from tallystick.ledger.verify import verify_ledger
from tallystick.streams.client.connect import connect
from tallystick.streams.client.connection import Sender
from tallystick.streams.kafka.cluster import Cluster as Address
from tallystick.streams.kafka.worker import _reach
from tests.kafka.support import Site, on_kafka, require_kafka
from tests.support import eventually
from tools.kafka_broker import Cluster

EVENTS = int(os.environ.get("FAULT_EVENTS", 4800))
PARTITIONS = 4
FLEETS = [f"fleet-{n}" for n in range(8)]
PLAIN_FLEETS = FLEETS[:2]
BATCH = max(50, EVENTS // 200)
QUICK_TO_NOTICE = {
    "group.min.session.timeout.ms": 1000,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
}


def make_event(fleet, number):
    common = {"id": f"e{number}", "fleet": fleet, "run": f"r{number // 500}-{number % 25}"}
    if number % 10 == 0:
        return common | {"type": "action.proposed", "action": f"a{number}", "tool": "refund"}
    return common | {"type": "action.done", "tool": "read_file", "output": f"{number} " * 60}


class Traffic:
    """Every fleet sends, some through a foreign partitioner, and sends every third batch twice."""

    def __init__(self, site, ledger):
        self._site, self._ledger = site, ledger
        self._producer = confluent_kafka.Producer(
            {"bootstrap.servers": site.address, "enable.idempotence": True, "log_level": 0}
        )
        self.sent = 0
        self.acknowledged = {}
        self.retries = 0

    def during(self, fault, count):
        numbers, self.sent = range(self.sent, self.sent + count), self.sent + count
        with ThreadPoolExecutor(len(FLEETS)) as threads:
            sending = [threads.submit(self._send, fleet, numbers) for fleet in FLEETS]
            fault()
            for future in sending:
                future.result()
        assert self._producer.flush(120) == 0

    def _send(self, fleet, numbers):
        deliver = self._produce if fleet in PLAIN_FLEETS else self._submit
        for start in range(0, len(numbers), BATCH):
            events = [make_event(fleet, number) for number in numbers[start : start + BATCH]]
            for _ in range(2 if start // BATCH % 3 == 0 else 1):
                deliver(events)

    def _produce(self, events):
        for item in events:
            self._producer.produce(self._site.topic("intake"), json.dumps(item), item["fleet"])

    def _submit(self, events):
        def attempt():
            try:
                return self._ledger.submit(events, Sender("agent", "agent"))
            except LedgerUnavailableError:
                self.retries += 1
                return None

        for receipt in eventually(attempt, 300):
            assert receipt.status != "refused", receipt
            answer = receipt.seq, receipt.decisions
            assert self.acknowledged.setdefault((receipt.fleet, receipt.id), answer) == answer


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The last test kills its brokers."""
    require_kafka()
    with Cluster(tmp_path_factory.mktemp("brokers"), nodes=3, settings=QUICK_TO_NOTICE) as cluster:
        yield cluster


@on_kafka
def test_a_worker_warns_of_topics_that_would_lose_events_with_one_broker(cluster, tmp_path, caplog):
    site = Site(cluster.address(), tmp_path)
    weak = {
        site.topic("intake"): {"replication_factor": 1},
        site.topic("control"): {"configs": {"min.insync.replicas": "1"}},
    }
    with site.admin() as admin:
        admin.create_topics(weak, wait_for_metadata=True)
    _reach(Address.parse(site.url), 1, threading.Event())
    assert [said.partition(", so")[0] for said in caplog.messages if "lose events" in said] == [
        f"the topic {site.name}.intake has replication factor 1 and min.insync.replicas=2",
        f"the topic {site.name}.control has replication factor 3 and min.insync.replicas=1",
    ]


@on_kafka
@pytest.mark.timeout(3600)
def test_nothing_acknowledged_is_lost_or_doubled(cluster, tmp_path):
    with closing(Site(cluster.address(), tmp_path)) as site:
        live = [
            site.start_worker("--partitions", PARTITIONS, trapped=True, wait=False)
            for _ in range(2)
        ]

        def shared_out():
            shares = [worker.partitions() for worker in live]
            return all(shares) and sorted(n for s in shares for n in s) == list(range(PARTITIONS))

        def replace_the_dead():
            assert live.pop(0).process.wait(300) == -signal.SIGKILL
            live.append(site.start_worker(trapped=True, wait=False))

        def wake_the_frozen():
            frozen = psutil.Process(live[0].process.pid)
            eventually(lambda: frozen.status() == psutil.STATUS_STOPPED, 300)
            eventually(lambda: len(live[1].partitions()) == PARTITIONS)
            frozen.resume()
            eventually(lambda: "will be opened again" in live[0].said())

        def kill_the_leading_broker():
            with site.admin() as admin:
                [entries] = admin.describe_topics([site.topic("entries")])
            cluster.kill(entries["partitions"][0]["leader_id"])

        def add_a_worker():
            live.append(site.start_worker(wait=False))

        faults = [
            ("before-offsets SIGKILL", replace_the_dead),
            ("before-commit SIGKILL", replace_the_dead),
            ("after-commit SIGKILL", replace_the_dead),
            ("before-commit SIGSTOP", wake_the_frozen),
            ("", kill_the_leading_broker),
            ("", add_a_worker),
        ]
        eventually(shared_out, 300)
        with closing(connect(site.url)) as ledger:
            traffic, seals = Traffic(site, ledger), []
            for trap, fault in faults:
                eventually(shared_out)
                began = time.monotonic()
                live[0].trap.write_text(trap)
                traffic.during(fault, -(-EVENTS // len(FLEETS) // len(faults)))
                seals += ledger.seal()
                print(f"{trap} {fault.__name__}: {time.monotonic() - began:.1f} s")
            eventually(shared_out)
            last = f"e{traffic.sent - 1}"
            eventually(lambda: all(ledger.reader().find(fleet, last) for fleet in PLAIN_FLEETS))
            assert [worker.stop() for worker in live] == [0, 0, 0]

            # Seals of aborted transactions too: no two that were ever signed may conflict.
            seals += [record.value.decode() for record in site.records("seals", "read_uncommitted")]
            with ledger.fresh_reader() as log:
                check(log, traffic, parse_seals("".join(seals)))
                committed = sum(head.size for head in log.heads())
            aborted = len(site.records("entries", "read_uncommitted")) - committed
            assert aborted > 0
            assert site.records("rejected") == []
            print(
                f"{traffic.sent * len(FLEETS)} events, {committed} entries, {aborted} aborted, "
                f"{len(seals)} seals, {traffic.retries} retries by clients"
            )

            cluster.kill(*cluster.running())
            began = time.monotonic()
            with pytest.raises(LedgerUnavailableError, match="cannot reach Kafka"):
                ledger.status(FLEETS[0], "r0-0")
            assert time.monotonic() - began < 10


def check(log, traffic, anchors):
    results = verify_ledger(log, anchors)
    assert [(r.fleet, r.problems, r.anchored) for r in results] == [
        (head.fleet, [], head.size) for head in log.heads()
    ]
    stored = {}
    for fleet in FLEETS:
        entries = [Entry.decode(record.body) for record in log.records(fleet)]
        events = [entry for entry in entries if entry.fingerprint]
        assert [entry.id for entry in events] == [f"e{n}" for n in range(traffic.sent)]
        gates = [entry.cause for entry in entries if entry.type == "gate.decided"]
        assert gates == [entry.id for entry in events if entry.type == "action.proposed"]
        for entry in events:
            stored[fleet, entry.id] = entry.seq, []
        for entry in entries:
            stored.get((fleet, entry.cause), (0, []))[1].append(entry.as_decision())
    assert len(traffic.acknowledged) == traffic.sent * (len(FLEETS) - len(PLAIN_FLEETS))
    for name, (seq, decisions) in traffic.acknowledged.items():
        assert seq == stored[name][0]
        assert all(decision in stored[name][1] for decision in decisions)
