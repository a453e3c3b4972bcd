"""Plain JSON from producers that know nothing of Tallystick."""

import json
import shutil
import subprocess
from contextlib import closing

import confluent_kafka
import pytest

from tallystick.streams.client.connect import connect
from tallystick.streams.kafka.wire import REQUEST_HEADER, Request, join_events
from tests.kafka.support import Site, assert_in_order, done, ids, on_kafka, recorded
from tests.support import event, eventually, require

pytestmark = on_kafka


@pytest.fixture(scope="module")
def site(kafka_broker, tmp_path_factory):
    with closing(Site(kafka_broker.address(), tmp_path_factory.mktemp("producers"))) as site:
        site.start_worker()
        yield site


def interleaved(prefix):
    return [done(f"{prefix}-{n % 8}", run=f"r{n % 5}") for n in range(800)]


def kcat(site, lines, *options):
    require(shutil.which("kcat"), "kcat")
    command = ["kcat", "-P", "-b", site.address, "-t", site.topic("intake"), *options]
    subprocess.run(command, input="".join(lines).encode(), check=True, timeout=60)


def rejected(site):
    return {r.value: dict(r.headers)["reason"].decode() for r in site.records("rejected")}


def test_events_from_kcat_land_in_their_fleets_in_order(site):
    events = interleaved("kcat")
    kcat(site, [f"{item['fleet']}\t{json.dumps(item)}\n" for item in events], "-K", "\t")
    assert_in_order(site, events)


@pytest.mark.parametrize("codec", ["none", "lz4", "snappy"])
def test_events_from_confluent_kafka_land_in_their_fleets_in_order(site, codec):
    events, placed = interleaved(codec), {}
    producer = confluent_kafka.Producer(
        {"bootstrap.servers": site.address, "compression.type": codec}
    )
    for item in events:
        producer.produce(
            site.topic("intake"),
            json.dumps(item),
            item["fleet"],
            on_delivery=lambda _, sent: placed.update({sent.key().decode(): sent.partition()}),
        )
    assert producer.flush(60) == 0
    with closing(connect(site.url)) as ledger:
        assert any(ledger.identity.owner(fleet) != number for fleet, number in placed.items())
    assert_in_order(site, events)


def test_a_bad_record_is_set_aside_with_its_reason_and_stalls_nothing(site):
    first, last = done("bad"), done("bad")
    token = "ghp_" + "a1" * 18
    bad = {
        b"not json": "not JSON",
        b"\xff\xfe": "not UTF-8",
        b"": "not JSON",
        b"[" * 5000: "nested",
        json.dumps(first | {"ok": False}).encode(): "already used",
        json.dumps(done("bad", colour="red")).encode(): "'colour' is not a field",
    }
    site.produce("intake", [first, *bad, f"oops {token}".encode(), None, last], key=b"bad")
    assert_in_order(site, [first, last])
    eventually(lambda: {*bad, b"oops [secret]"} <= rejected(site).keys())
    reasons = rejected(site)
    for record, reason in bad.items():
        assert reason in reasons[record]


def test_a_header_name_that_is_not_utf_8_stalls_nothing(site):
    events = [done("header"), done("header")]
    kcat(site, [json.dumps(item) + "\n" for item in events], "-p", "0", "-H", b"\xff=1")
    assert_in_order(site, events)


def test_only_the_control_topic_can_carry_a_review_or_a_policy(site):
    def proposal():
        return event("action.proposed", fleet="roles", action="a", tool="refund")

    review = event("review.decided", fleet="roles", action="a", decision="approve", reviewer="ana")
    policy = {
        "id": "p",
        "type": "policy.set",
        "fleet": "roles",
        "policy": {"gate": {"mode": "none"}},
    }
    encoded = json.dumps(review).encode()
    claim = Request(fleet="roles", sender="ana", role="admin", sizes=[len(encoded)])
    asked, still_asked, allowed = proposal(), proposal(), proposal()

    site.produce("intake", [asked, review, policy], key=b"roles")
    site.produce("intake", [join_events([encoded])], key=b"claim", headers=[claim.header()])
    site.produce("intake", [still_asked], key=b"roles")
    assert_in_order(site, [asked, still_asked])
    [answer] = eventually(lambda: [r.value for r in site.records("answers") if r.key == b"claim"])
    assert json.loads(answer)["result"][0]["code"] == "forbidden"
    assert "role agent may not" in rejected(site)[encoded]

    site.produce("control", [review], key=b"roles")
    assert_in_order(site, [asked, still_asked, review])
    site.produce("intake", [allowed], key=b"roles")
    assert_in_order(site, [asked, still_asked, review, allowed])
    assert [e.role for e in recorded(site.url, "roles")] == ["agent", "agent", "reviewer", "agent"]
    answers = [json.loads(r.value) for r in site.records("answers") if r.key == b"roles"]
    gates = {
        answer["id"]: decision["decision"]
        for answer in answers
        for decision in answer["decisions"]
        if decision["type"] == "gate.decided"
    }
    assert gates == {asked["id"]: "ask", still_asked["id"]: "ask", allowed["id"]: "allow"}


def test_a_request_writes_only_to_the_fleet_that_it_names(site):
    encoded = json.dumps(done("smuggled")).encode()
    request = Request(fleet="another", sizes=[len(encoded)])
    site.produce("intake", [encoded], key=b"one", headers=[request.header()])
    site.produce("intake", [b"junk"], key=b"two", headers=[(REQUEST_HEADER, b"{")])

    def answers():
        return {r.key: json.loads(r.value) for r in site.records("answers")}

    eventually(lambda: {b"one", b"two"} <= answers().keys())
    assert answers()[b"one"]["result"][0]["code"] == "forbidden"
    assert "not a request" in answers()[b"two"]["error"]
    assert ids(site.url, "smuggled") == []


def test_committed_intake_is_deleted(site):
    item = done("deleted")
    site.produce("intake", [item])
    assert_in_order(site, [item])
    eventually(lambda: not any(r.value for r in site.records("intake", "read_uncommitted")))


def test_more_partitions_give_no_fleet_a_second_writer(site):
    second = site.start_worker()
    with site.admin() as admin:
        admin.create_partitions({site.topic("intake"): 11})
    eventually(lambda: len(second.partitions()) + len(site.workers[0].partitions()) == 11)
    events = interleaved("grown")
    for fleet in {item["fleet"] for item in events}:
        mine = [item for item in events if item["fleet"] == fleet]
        site.produce("intake", mine, partition=8 + int(fleet[-1]) % 3)
    assert_in_order(site, events)
    site.cli("verify")
    assert "Traceback" not in second.said() + site.workers[0].said()
