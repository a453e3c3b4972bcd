"""A broker that has rules of its own, as `ManagedPolicy.java` sets them."""

import json
from contextlib import ExitStack, closing

import pytest

from tallystick.ledger.errors import LedgerError
from tallystick.streams.client.connect import connect
from tallystick.streams.client.connection import Sender
from tallystick.streams.kafka.cluster import Cluster
from tallystick.streams.kafka.topics import prepare_topics, settings_of
from tests.kafka.support import Site, done, ids, on_kafka
from tests.support import Cli, event, eventually

pytestmark = on_kafka

SECRET = "marmalade-on-the-mainframe"
KEPT = {"retention.ms": "-1"}
PREMADE = {
    **dict.fromkeys(("intake", "control", "entries", "seals", "meta"), KEPT),
    "content": {"cleanup.policy": "compact"},
    "answers": {},
    "rejected": {},
}


@pytest.fixture
def managed(kafka_broker, tmp_path):
    """Makes a site whose topics' names start with a prefix that the policy knows."""
    with ExitStack() as stack:
        address = kafka_broker.address()
        yield lambda prefix: stack.enter_context(closing(Site(address, tmp_path, prefix)))


def premake(site, **changed):
    """Makes the topics as an administrator would, and lets nobody change them."""
    with site.admin() as admin:
        topics = {
            site.topic(kind): {"num_partitions": 2, "configs": settings}
            for kind, settings in (PREMADE | changed).items()
        }
        admin.create_topics(topics, wait_for_metadata=True)
        admin.create_topics([site.topic("lock")])


def text(mebibytes):
    return "x " * int(mebibytes * 2**19)


def holding_secret(site, kind):
    return [record for record in site.records(kind) if SECRET.encode() in (record.value or b"")]


def assert_halts(site):
    site.cli("halt", "r")
    with closing(connect(site.url)) as ledger:
        assert ledger.status("default", "r")["state"] == "halted"


def test_a_worker_keeps_within_a_cap_on_messages_and_a_floor_on_segments(managed):
    site = managed("capped")
    worker = site.start_worker("--partitions", 1)
    assert "limits an event to 8,323,072 bytes" in worker.said()
    with site.admin() as admin:
        settings = settings_of(admin, site.topic("intake"))
        assert (settings["segment.ms"]["value"], settings["retention.ms"]["value"]) == (
            "14400000",
            "-1",
        )

    events = [done(output=output) for output in (SECRET, text(9), text(7), "last")]
    with closing(connect(site.url)) as ledger:
        receipts = ledger.submit(events, Sender("me"))
    assert [r.status for r in receipts] == ["recorded", "refused", "recorded", "recorded"]
    assert "max.message.bytes of this ledger's Kafka topics allows 8,323,072" in receipts[1].error
    assert ids(site.url, "default") == [events[n]["id"] for n in (0, 2, 3)]

    redacted = site.cli("redact", events[0]["id"], code=1)
    assert "erased the content of 1 entry" in redacted.out
    assert f"{site.topic('control')} stays on the brokers' disks for about 4 h" in redacted.err
    assert "segment.ms is out of range" in redacted.err
    assert site.topic("content") not in redacted.err
    assert_halts(site)
    eventually(lambda: not holding_secret(site, "content") + holding_secret(site, "intake"))
    site.cli("verify")


def test_a_worker_uses_topics_that_someone_else_made_and_that_it_may_not_change(managed):
    site = managed("locked")
    premake(site, intake=KEPT | {"max.message.bytes": str(4 * 2**20)})
    worker = site.start_worker(trapped=True)
    assert worker.partitions() == {0, 1}

    many = [done(output=text(0.1)) for _ in range(25)]
    # Each of these numbers is written out in full in the stored content.
    numbers = b'{"n": [' + b"1e9," * 150_000 + b"0]}"
    swelling = json.dumps(done(args="FILL")).encode().replace(b'"FILL"', numbers)
    asking = [
        event("action.proposed", f"asker{n}", action="a", tool="refund", args={"n": n})
        for n in range(3)
    ]
    with closing(connect(site.url)) as ledger:
        *kept, swollen, large = ledger.submit(
            [*many, *asking, swelling, done(output=text(1))], Sender("me")
        )
    assert {receipt.status for receipt in kept} == {"recorded"}
    assert "too large for Kafka" in swollen.error and "allows 983,052" in large.error

    unstorable, last = done(output=text(2.5)), done(output=SECRET)
    site.produce("intake", [unstorable, last, f"not JSON {SECRET}".encode()], key=b"default")
    eventually(lambda: holding_secret(site, "rejected"))
    parts = [record for record in site.records("rejected") if "part" in dict(record.headers)]
    assert [dict(record.headers)["part"] for record in parts] == [b"1/3", b"2/3", b"3/3"]
    assert json.loads(b"".join(record.value for record in parts)) == unstorable
    assert ids(site.url, "default") == [item["id"] for item in [*many, *asking, last]]

    worker.trap.write_text("after-commit SIGKILL")
    said = site.cli("redact", last["id"], code=1).err
    assert f"{site.topic('content')} can still be read until the broker chooses" in said
    assert "only an administrator may change this topic" in said
    worker.process.wait(60)
    site.start_worker()
    assert_halts(site)
    eventually(lambda: not holding_secret(site, "rejected"))


def test_an_answer_larger_than_its_topic_allows_arrives_whole(managed):
    site, args = managed("locked"), {"say": text(1.5)}
    roomy = {"max.message.bytes": str(4 * 2**20)}
    large = {kind: PREMADE[kind] | roomy for kind in ("intake", "control", "content")}
    premake(site, **large, rejected={"cleanup.policy": "compact"})
    site.start_worker()
    with closing(connect(site.url)) as ledger:
        proposal = event("action.proposed", action="a", tool="refund", args={})
        edit = event("review.decided", action="a", decision="edit", reviewer="ana", args=args)
        ledger.submit([proposal, edit], Sender("me"))
        assert json.dumps(args) in json.dumps(ledger.status("default", "r"))

    said = site.cli("redact", edit["id"], code=1).err
    assert f"{site.topic('rejected')} can still be read, since its records cannot be" in said
    assert_halts(site)


def test_a_broker_that_would_let_entries_expire_is_refused(managed):
    site = managed("strict")
    with site.admin() as admin:
        with pytest.raises(LedgerError, match=r"retention\.ms=-1.*: retention\.ms is out of range"):
            prepare_topics(Cluster.parse(site.url), admin, 1)
        assert not [name for name in admin.list_topics() if name.startswith(site.topic(""))]


def test_an_intake_that_expires_and_cannot_be_mended_is_refused(managed):
    site = managed("locked")
    premake(site, intake={})
    with site.admin() as admin, pytest.raises(LedgerError, match=r"set retention\.ms=-1"):
        prepare_topics(Cluster.parse(site.url), admin, 2)


def test_a_copy_that_would_not_fit_leaves_its_source_open(managed, tmp_path):
    site, source = managed("locked"), Cli(tmp_path / "source")
    premake(site)
    source.append([done(id="large", output=text(1.5))])
    assert "is too large for" in source("copy", site.url, code=1).err
    source("redact", "large")
    source("copy", site.url)
    assert ids(site.url, "default")[0] == "large"
