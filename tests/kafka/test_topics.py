"""Topic settings, and what `verify` makes of topics that someone has changed."""

import json
import shutil
import threading
from contextlib import closing
from unittest.mock import ANY

import pytest
from kafka import TopicPartition
from kafka.errors import KafkaConnectionError
from kafka.net.compat import KafkaNetClient

from tallystick.ledger.errors import LedgerError
from tallystick.streams.client.connect import connect
from tallystick.streams.kafka.cluster import Cluster
from tallystick.streams.kafka.topics import TRANSIENT, configure, prepare_topics, settings_of
from tallystick.streams.kafka.transactions import Message, PartitionProducer
from tallystick.streams.kafka.worker import serve
from tests.kafka.support import assert_in_order, done, ids, on_kafka
from tests.support import Cli, eventually

pytestmark = on_kafka


@pytest.mark.parametrize(
    ("kind", "settings", "named"),
    [
        ("entries", {}, "retention.ms=604800000"),
        ("entries", {"retention.ms": "-1", "retention.bytes": "1000000"}, "retention.bytes"),
        ("entries", {"retention.ms": "-1", "cleanup.policy": "compact"}, "cleanup.policy=compact"),
        ("seals", {"retention.ms": "1000"}, "retention.ms=1000"),
        ("content", {"cleanup.policy": "compact,delete"}, "cleanup.policy=compact,delete"),
        ("content", {}, "cleanup.policy=delete"),
        ("intake", {"cleanup.policy": "compact"}, "cleanup.policy=compact"),
        ("intake", {"max.message.bytes": "1000"}, "max.message.bytes=1000"),
        ("control", {"retention.ms": "1000"}, "retention.ms=1000"),
    ],
)
def test_a_topic_that_would_lose_records_is_refused(kafka_site, kind, settings, named):
    with kafka_site.admin() as admin:
        admin.create_topics({kafka_site.topic(kind): {"configs": settings}}, wait_for_metadata=True)
        with pytest.raises(LedgerError, match=f"{kafka_site.topic(kind)} has {named}"):
            prepare_topics(Cluster.parse(kafka_site.url), admin, 2)
        made = [name for name in admin.list_topics() if name.startswith(kafka_site.topic(""))]
    assert made == [kafka_site.topic(kind)]


def test_no_early_or_large_record_is_lost_and_later_unsafe_settings_stop_a_worker(
    kafka_site, kafka_broker
):
    site, codecs = kafka_site, [None, "gzip", "lz4", "snappy", "zstd"]
    events = [done(output=f"{codec} " * 1000) for codec in codecs]
    for codec, item in zip(codecs, events, strict=True):
        site.produce("intake", [item], codec)
    [segment] = kafka_broker.data(1).glob(f"{site.topic('intake')}-0/*.log")
    assert [e for e in events if e["output"].encode() in segment.read_bytes()] == events[:1]

    worker = site.start_worker("--partitions", 3)
    # Escaped as JSON usually is, this content would be too large for any topic.
    events += [done(output="FILL\ud800"), done()]
    large = json.dumps(events[-2]).encode().replace(b"FILL", b"\x7f" * 14 * 2**20)
    site.produce("intake", [large, events[-1]], partition=0)
    assert_in_order(site, events)
    assert "can lose events" not in worker.said()
    assert worker.stop() == 0
    with site.admin() as admin:
        for kind in ("intake", "control", "entries", "seals", "meta"):
            settings = settings_of(admin, site.topic(kind))
            assert settings["retention.ms"]["value"] == "-1"
            assert settings["cleanup.policy"]["value"] == "delete"
        configure(admin, site.topic("entries"), {"retention.ms": "86400000"})
    with pytest.raises(LedgerError, match=r"retention\.ms=86400000"):
        serve(site.url, threading.Event())


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A folder ledger's keys and entries, to be copied in: that needs no worker."""
    cli = Cli(tmp_path_factory.mktemp("topics") / "ledger")
    cli.append([done(id=f"e{n}", output=f"output {n}") for n in range(3)])
    cli("seal")
    return cli.ledger


@pytest.fixture
def site(kafka_site, original, tmp_path):
    """Its mirror is up to date, and so would hide any change to the topics."""
    source = shutil.copytree(original, tmp_path / "source")
    Cli(source)("copy", kafka_site.url, "--partitions", 1)
    assert len(ids(kafka_site.url, "default")) == 3
    return kafka_site


def test_the_topics_hold_format_1(site, original):
    """Later releases must read what this describes."""
    with closing(connect(str(original))) as ledger:
        log = ledger.reader()
        records, [note] = list(log.records("default", content=True)), log.seals("default")
        identity = {"ledger_id": log.ledger_id, "verifier_key": log.verifier_key, "partitions": 1}
        frontier = log.trees()["default"].pack().hex().encode()

    def stored(kind):
        return [(r.key.decode(), r.value, r.headers) for r in site.records(kind)]

    assert stored("entries") == [
        (f"default/{r.seq}", r.body, [("leaf", r.leaf.hex().encode())]) for r in records
    ]
    assert stored("content") == [(f"default/{r.seq}", r.content, []) for r in records if r.content]
    assert stored("seals") == [(f"default/{len(records)}", note.encode(), [("frontier", frontier)])]
    assert [json.loads(r.value) for r in site.records("meta")] == [
        {"v": 1, **identity, "instance": ANY, "state": state, "moved_to": None}
        for state in ("copying", "open")
    ]


def test_a_commit_outlasts_a_coordinator_that_is_out_of_reach(site, monkeypatch):
    def unreachable_once(*_):
        monkeypatch.undo()
        raise KafkaConnectionError

    with closing(PartitionProducer(Cluster.parse(site.url), 0)) as producer:
        monkeypatch.setattr(KafkaNetClient, "await_ready", unreachable_once)
        producer.commit([Message(site.topic("answers"), 0, b"key", b"sent")])
    assert KafkaNetClient.await_ready is not unreachable_once
    assert eventually(lambda: [record.value for record in site.records("answers")]) == [b"sent"]


def test_a_commit_of_several_batches_is_whole_and_in_order_or_else_fails(site):
    """A topic that takes less than a batch makes kafka-python split it, which could hide a loss."""
    cluster, answers, rejected = Cluster.parse(site.url), *map(site.topic, TRANSIENT)
    sizes = [*[1000] * 400, 400_000, 0, *[1000] * 100]
    sent = [Message(answers, 0, b"%d" % n, b"x" * size) for n, size in enumerate(sizes)]
    sent += [Message(answers, 0, None, None, [("name", b"value")])]
    aside = [Message(rejected, 0, None, b"y" * 1000)] * 100
    with closing(PartitionProducer(cluster, 0)) as producer:
        reached = producer.commit([*sent[:50], aside[0], *sent[50:]])
    records = eventually(lambda: site.records("answers"))
    assert [(r.key, r.value, r.headers or None) for r in records] == [m[2:] for m in sent]
    assert reached == {answers: records[-1].offset + 1, rejected: 1}

    with site.admin() as admin:
        configure(admin, rejected, {"max.message.bytes": "60000"})
        eventually(lambda: settings_of(admin, rejected)["max.message.bytes"]["value"] == "60000")

    def refusal():
        """The log learns of its new limit a little after the broker does."""
        before = len(site.records("rejected"))
        with closing(PartitionProducer(cluster, 0)) as producer:
            try:
                producer.commit(aside)
            except LedgerError as error:
                return before, str(error)
        eventually(lambda: len(site.records("rejected")) == before + len(aside))
        return None

    eventually(lambda: site.records("rejected"))
    before, why = eventually(refusal)
    assert "max.message.bytes must be at least 1,000,000" in why
    with closing(PartitionProducer(cluster, 0)) as successor:
        successor.commit([Message(rejected, 0, None, b"last")])
    eventually(lambda: site.records("rejected")[-1].value == b"last")
    assert len(site.records("rejected")) == before + 1


def test_a_newer_format_is_refused(site):
    site.produce("meta", [{"v": 2, "anything": "else"}])
    said = "format version 2, and this Tallystick reads up to 1; upgrade"
    assert said in site.cli("sql", "SELECT 1", code=1).err
    with pytest.raises(LedgerError, match=said):
        serve(site.url, threading.Event())


@pytest.mark.parametrize("value", [None, b"0123456789abcdef{}"])
def test_verify_finds_content_that_was_replaced_without_a_redaction(site, value):
    site.produce("content", [value], key=site.records("content")[1].key)
    result = site.cli("verify", code=1)
    assert "(id e1) is missing, and no entry redacts it" in result.out + result.err


def test_verify_finds_entries_deleted_from_the_topic(site):
    with site.admin() as admin:
        admin.delete_records({TopicPartition(site.topic("entries"), 0): 2})
    assert "has lost records" in site.cli("verify", code=1).err


def test_verify_finds_an_entry_written_twice(site):
    record = site.records("entries")[1]
    site.produce("entries", [record.value], key=record.key, headers=record.headers)
    assert "is entry 1 of fleet default" in site.cli("verify", code=1).err


def test_verify_finds_a_record_that_is_no_entry(site):
    site.produce("entries", [b"junk"])
    assert "was not written by a worker" in site.cli("verify", code=1).err


def test_no_new_ledger_is_started_over_entries_that_have_lost_their_identity(site):
    with site.admin() as admin:
        admin.delete_records({TopicPartition(site.topic("meta"), 0): -1})
    with pytest.raises(LedgerError, match="no longer says which ledger"):
        serve(site.url, threading.Event())


def test_a_broker_with_no_replica_syncs_what_must_last(kafka_site):
    cluster = Cluster.parse(kafka_site.url)
    with cluster.admin() as admin:
        prepare_topics(cluster, admin, 1)
        for kind in ("entries", "content", "seals", "meta"):
            assert settings_of(admin, cluster.topic(kind))["flush.messages"]["value"] == "1"
