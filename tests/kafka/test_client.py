"""Starting, stopping, and the errors that a user meets."""

import json
import os
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from tallystick.ledger.errors import LedgerUnavailableError
from tallystick.streams.client.connect import connect
from tallystick.streams.client.connection import Sender
from tallystick.streams.home import home
from tallystick.streams.kafka.client import KafkaLedger
from tests.kafka.support import assert_in_order, done, ids, on_kafka
from tests.support import Cli, event, eventually, ndjson
from tools.kafka_broker import free_ports


@pytest.mark.parametrize(
    "url",
    ["kafka://127.0.0.1:1", "kafka:///x", "kafka://127.0.0.1:1/a b", "kafka://u:pw@127.0.0.1:1/x"],
)
def test_a_malformed_url_is_wrong_usage(url):
    said = Cli(url)("seal", code=2).err
    assert "kafka://host:port/name" in said
    assert "pw" not in said


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"SASL_PASWORD": "x"}, "SASL_PASWORD is not a setting"),
        ({"SECURITY_PROTOCOL": "TLS"}, "must be one of"),
        ({"SASL_PASSWORD": "x"}, "which has no SASL"),
        ({"SECURITY_PROTOCOL": "SASL_SSL"}, "needs TALLYSTICK_KAFKA_SASL_MECHANISM"),
        ({"SECURITY_PROTOCOL": "SSL", "SSL_CAFILE": "absent.pem"}, "cannot read absent.pem"),
    ],
)
def test_a_mistake_in_the_security_settings_is_named(monkeypatch, settings, named):
    for name, value in settings.items():
        monkeypatch.setenv(f"TALLYSTICK_KAFKA_{name}", value)
    assert named in Cli("kafka://127.0.0.1:1/x")("seal", code=2).err


def test_a_folder_has_no_worker(cli):
    assert "only a Kafka ledger" in cli("worker", code=2).err


def test_a_client_does_not_load_the_detectors():
    code = "import sys, tallystick.streams.kafka.client; sys.exit('river' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("frozen", [False, True])
def test_with_the_broker_down_a_client_gets_a_clear_error_within_ten_seconds(frozen):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1] if frozen else free_ports(1)[0]
        began = time.monotonic()
        result = Cli(f"kafka://127.0.0.1:{port}/x")("append", stdin=ndjson([done()]), code=1)
    assert time.monotonic() - began < 10
    assert f"cannot reach Kafka at 127.0.0.1:{port}" in result.err


@on_kafka
def test_a_name_with_no_ledger_says_what_to_do_and_creates_nothing(kafka_site):
    with pytest.raises(LedgerUnavailableError, match="tallystick worker --ledger"):
        KafkaLedger(kafka_site.url, wait_seconds=0.5)
    with kafka_site.admin() as admin:
        assert not any(name.startswith(kafka_site.topic("")) for name in admin.list_topics())


@on_kafka
def test_the_life_of_a_ledger(kafka_site, tmp_path):
    site, first, waiting = kafka_site, done(), done()
    keys_before = set(home().glob("keys/*"))

    # A client and two workers, all at once.
    client = site.cli.spawn("append", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    workers = [site.start_worker(wait=False) for _ in range(2)]
    proposal = event("action.proposed", action="a", tool="refund")
    answers, _ = client.communicate(ndjson([first, proposal]), timeout=120)
    assert client.returncode == 0
    assert "ask" in [json.loads(line).get("decision") for line in answers.splitlines()]
    eventually(lambda: [len(worker.partitions()) for worker in workers] == [4, 4])
    [keys] = set(home().glob("keys/*")) - keys_before
    assert keys.stat().st_mode & 0o077 == 0

    # With no worker, all but writing still works.
    assert [worker.stop() for worker in workers] == [0, 0]
    assert "/default\n" in site.cli("seal").out
    site.cli("verify")
    with (
        closing(KafkaLedger(site.url, wait_seconds=1)) as ledger,
        pytest.raises(LedgerUnavailableError, match="is `tallystick worker` running"),
    ):
        ledger.submit([waiting], Sender("me"))

    # A worker on another machine needs the keys and nothing else.
    elsewhere = os.environ | {"TALLYSTICK_HOME": str(tmp_path / "elsewhere")}
    code, said = site.run_worker(env=elsewhere)
    assert code == 1
    assert f"keys are not at {tmp_path}/elsewhere/keys/{keys.name}" in said
    (tmp_path / "elsewhere/keys").mkdir(parents=True)
    (tmp_path / "elsewhere/keys" / keys.name).write_bytes(keys.read_bytes())
    site.start_worker(env=elsewhere)
    with closing(connect(site.url)) as ledger:
        assert ledger.status("default", "r")["requests"] == {"a": {"state": "waiting"}}
        assert ledger.submit([waiting], Sender("me"))[0].status == "duplicate"
    assert ids(site.url, "default") == [first["id"], proposal["id"], waiting["id"]]


@on_kafka
def test_no_record_is_lost_to_a_fleet_that_is_damaged_in_a_running_workers_mirror(kafka_site):
    site, events = kafka_site, [done() for _ in range(3)]
    site.start_worker("--partitions", 1)
    site.cli.append(events[:1])
    with closing(connect(site.url)) as ledger:
        [mirror] = home().glob(f"mirrors/{ledger.identity.ledger_id}*/partition-0-0/log.db")
    with closing(sqlite3.connect(mirror, timeout=60)) as db, db:
        cut = "UPDATE entries SET body = substr(body, 1, 40) WHERE id = ?"
        assert db.execute(cut, [events[0]["id"]]).rowcount == 1

    site.produce("intake", events)
    assert_in_order(site, events)
    assert not site.records("rejected")


@on_kafka
def test_a_damaged_mirror_is_rebuilt_and_records_that_break_the_worker_are_set_aside(kafka_site):
    site, events = kafka_site, [done() for _ in range(7)]
    worker = site.start_worker("--partitions", 1)
    site.cli.append(events[:1])
    assert worker.stop() == 0
    with closing(connect(site.url)) as ledger:
        [mirror] = home().glob(f"mirrors/{ledger.identity.ledger_id}*/partition-0-0/log.db")
    with mirror.open("r+b") as file:
        file.seek(8192)
        file.write(b"\xff" * 20_000)

    site.produce("intake", [*events[1:4], done(run="poison"), *events[4:6]])
    site.produce("intake", events[6:])
    site.start_worker(trapped=True)
    assert_in_order(site, events)
    aside = {
        json.loads(r.value)["run"]: dict(r.headers)["reason"] for r in site.records("rejected")
    }
    assert aside.keys() == {"poison"}
    assert b"ZeroDivisionError" in aside["poison"]
    site.cli("verify")
