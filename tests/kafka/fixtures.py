"""Loaded for every test, so that all of them share one broker. It starts on first use."""

import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.kafka.support import Site, require_kafka
from tools.kafka_broker import LEAN_JVM, LIBS, Cluster

# The broker's periodic chores, more often than its defaults, so that tests need not wait for them.
BRISK = {
    "group.min.session.timeout.ms": 1000,
    "log.cleaner.backoff.ms": 1000,
    "log.retention.check.interval.ms": 1000,
    "log.initial.task.delay.ms": 1000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
}
POLICY = {
    "create.topic.policy.class.name": "ManagedPolicy",
    "alter.config.policy.class.name": "ManagedPolicy",
}


@pytest.fixture(scope="session")
def kafka_broker(tmp_path_factory):
    require_kafka()
    folder, source = (
        tmp_path_factory.mktemp("kafka"),
        Path(__file__).with_name("ManagedPolicy.java"),
    )
    javac = ["java", *LEAN_JVM, "--module", "jdk.compiler/com.sun.tools.javac.Main", "-proc:none"]
    [clients] = LIBS.glob("kafka-clients-*.jar")
    subprocess.run([*javac, "-cp", clients, "-d", folder / "plugins", source], check=True)
    with Cluster(folder, settings=BRISK | POLICY, plugins=folder / "plugins") as cluster:
        yield cluster


@pytest.fixture
def kafka_site(kafka_broker, tmp_path):
    """A name that has no ledger and no worker yet."""
    with closing(Site(kafka_broker.address(), tmp_path)) as site:
        yield site


@pytest.fixture
def kafka_url(kafka_site):
    """An empty ledger with a worker."""
    kafka_site.start_worker("--partitions", 2)
    return kafka_site.url
