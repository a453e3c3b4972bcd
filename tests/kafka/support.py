"""A real broker and real workers, for any test.

    from tests.kafka.support import on_kafka

    @on_kafka
    def test_it(kafka_url): ...

The fixtures `kafka_url`, `kafka_site` and `kafka_broker` are in `tests/kafka/fixtures.py`.
"""

import itertools
import json
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition

from tallystick.ledger.entry import Entry
from tallystick.streams.client.connect import connect
from tests.support import TALLYSTICK, Cli, event, eventually, require
from tools.kafka_broker import LIBS

on_kafka = pytest.mark.xdist_group("kafka")

_names = itertools.count(1)


def require_kafka():
    require(shutil.which("java") and LIBS.exists(), "Java, and `tools/kafka_broker.py fetch`")


class Worker:
    def __init__(self, url, log, *words, trapped=False, **options):
        self._log, self.trap = log, log.with_suffix(".trap")
        script = Path(__file__).with_name("trapped_worker.py")
        program = [sys.executable, "-P", script, self.trap] if trapped else TALLYSTICK
        with log.open("wb") as errors:
            command = [*program, *Cli(url).words(["worker", *words])]
            self.process = subprocess.Popen(command, stderr=errors, **options)

    def said(self):
        return self._log.read_text()

    def partitions(self):
        """Those that it last said it writes."""
        assert self.process.poll() is None, self.said()
        lines = [line for line in self.said().splitlines() if "writing partitions:" in line]
        words = lines[-1].rpartition(":")[2].split() if lines else []
        return {int(word) for word in words if word != "none"}

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()


class Site:
    """A new ledger's name on a cluster: its workers, its command line and its raw topics."""

    def __init__(self, address, folder, prefix="ledger"):
        self.address, self.folder = address, folder
        self.name = f"{prefix}{next(_names)}"
        self.url = f"kafka://{address}/{self.name}"
        self.cli = Cli(self.url)
        self.workers = []

    def close(self):
        for worker in self.workers:
            worker.kill()

    def start_worker(self, *words, wait=True, url=None, **options):
        log = self.folder / f"{self.name}-worker-{len(self.workers)}.log"
        worker = Worker(url or self.url, log, *words, **options)
        self.workers.append(worker)
        if wait:
            eventually(worker.partitions)
        return worker

    def topic(self, kind):
        return f"{self.name}.{kind}"

    def admin(self):
        return KafkaAdminClient(bootstrap_servers=self.address)

    def produce(self, kind, values, codec=None, **options):
        producer = KafkaProducer(
            bootstrap_servers=self.address, compression_type=codec, max_request_size=2**25
        )
        with closing(producer):
            encoded = (json.dumps(v).encode() if isinstance(v, dict) else v for v in values)
            for future in [producer.send(self.topic(kind), value, **options) for value in encoded]:
                future.get(60)

    def records(self, kind, isolation="read_committed"):
        """All that a consumer can get from the topic now."""
        consumer = KafkaConsumer(
            bootstrap_servers=self.address,
            isolation_level=isolation,
            auto_offset_reset="earliest",
            fetch_max_wait_ms=10,
        )
        with closing(consumer):
            topic = self.topic(kind)
            partitions = [TopicPartition(topic, n) for n in consumer.partitions_for_topic(topic)]
            consumer.assign(partitions)
            ends, found = consumer.end_offsets(partitions), []
            while any(consumer.position(partition) < ends[partition] for partition in partitions):
                for records in consumer.poll(50).values():
                    found += records
            return found

    def run_worker(self, *words, **options):
        """For a worker that must refuse to start."""
        process = self.cli.spawn("worker", *words, stderr=subprocess.PIPE, text=True, **options)
        try:
            _, said = process.communicate(timeout=90)
        finally:
            process.kill()
        return process.returncode, said


def events_of(log, fleet):
    """The entries of a fleet's events, in order."""
    entries = [Entry.decode(record.body) for record in log.records(fleet)]
    return [entry for entry in entries if entry.fingerprint]


def recorded(url, fleet):
    with closing(connect(url)) as ledger:
        return events_of(ledger.reader(), fleet)


def ids(url, fleet):
    return [entry.id for entry in recorded(url, fleet)]


def assert_in_order(site, events):
    """Waits for the events, which must be all that their fleets have."""
    wanted = {item["fleet"]: [] for item in events}
    for item in events:
        wanted[item["fleet"]].append(item["id"])
    with closing(connect(site.url)) as ledger:
        eventually(lambda: all(ledger.reader().find(f, found[-1]) for f, found in wanted.items()))
        log = ledger.reader()
        assert {fleet: [e.id for e in events_of(log, fleet)] for fleet in wanted} == wanted


def done(fleet="default", **fields):
    return event("action.done", fleet=fleet, tool="read_file", **fields)
