import json
from contextlib import closing

import pytest

from tallystick.ledger.errors import LedgerError, LedgerUnavailableError
from tallystick.streams.client.connect import connect
from tallystick.streams.client.connection import Sender
from tallystick.streams.kafka import moving
from tests.kafka.support import Site, done, ids, on_kafka
from tests.support import Cli, event, ndjson

pytestmark = on_kafka


def everything(cli):
    with closing(connect(cli.ledger)) as ledger:
        log = ledger.reader()
        records = {h.fleet: list(log.records(h.fleet, content=True)) for h in log.heads()}
        return log.verifier_key, log.heads(), records


def proposal():
    return event("action.proposed", fleet="a", action="x", tool="refund", args={"n": 1})


def test_a_ledger_moves_to_kafka_and_back_with_its_roots_keys_and_state(cli, kafka_site, tmp_path):
    site, asked, anchor = kafka_site, proposal(), tmp_path / "anchor.txt"
    first_answer = cli.append([asked])
    cli.append([done(fleet, output=f"output {n}") for n in range(20) for fleet in "abc"])
    cli.append([{"id": "x", "type": "content.redacted", "fleet": "a", "entries": [1]}])
    anchor.write_text(cli("seal").out)
    before = everything(cli)

    assert len(cli("copy", site.url, "--partitions", 2).out.splitlines()) == 3
    assert everything(site.cli) == before
    assert site.cli("seal").out == anchor.read_text()
    assert f"moved to {site.url}" in cli("append", stdin=ndjson([done()]), code=1).err
    assert everything(cli) == before

    worker = site.start_worker()
    assert site.cli.append([asked]) == first_answer
    review = event("review.decided", fleet="a", action="x", decision="approve", reviewer="ana")
    site.cli.append([review])
    site.cli("verify", "--anchor", anchor)

    back = Cli(tmp_path / "back")
    with closing(connect(site.url)) as connected_before:
        cli("copy", site.url, back.ledger)
        with pytest.raises(LedgerError, match="closed to writes"):
            connected_before.submit([done("a")], Sender("me"))
    assert worker.process.wait(60) == 1
    assert "closed to writes" in worker.said()
    assert "closed to writes" in site.cli("append", stdin=ndjson([done()]), code=1).err
    assert everything(back) == everything(site.cli)
    assert "allow" in [decision.get("decision") for decision in back.append([proposal()])]
    back("verify", "--anchor", anchor)


def test_a_redaction_reaches_the_closed_source_of_a_copy(cli, kafka_site):
    cli.append([done("a", output="Ada Quill")])
    cli("copy", kafka_site.url, "--partitions", 1)
    kafka_site.start_worker()
    assert f"closed source {cli.ledger}" in kafka_site.cli("redact", "--containing", "Quill").out
    assert not [path for path in cli.ledger.glob("log.db*") if b"Quill" in path.read_bytes()]
    cli("verify")


def test_an_interrupted_copy_is_closed_until_it_is_run_again(cli, kafka_site, monkeypatch):
    cli.append([done(fleet) for fleet in "abc"])

    def fail(*_):
        raise LedgerUnavailableError("the network is down")

    with monkeypatch.context() as patch:
        patch.setattr(moving._KafkaTarget, "add_seals", fail)
        cli("copy", kafka_site.url, "--partitions", 2, code=1)
    assert "unfinished copy" in kafka_site.cli("verify", code=1).err
    assert "closed to writes" in cli("copy", kafka_site.url + "-other", code=1).err
    cli("copy", kafka_site.url)
    assert everything(kafka_site.cli) == everything(cli)

    with closing(Site(kafka_site.address, kafka_site.folder)) as wider:
        kafka_site.cli("copy", wider.url, "--partitions", 3)
        assert everything(wider.cli) == everything(cli)


@pytest.mark.parametrize("source_on_kafka", [False, True])
def test_of_two_copies_that_overlap_only_one_succeeds(
    cli, kafka_site, tmp_path, monkeypatch, source_on_kafka
):
    cli.append([done()])
    source, early, late = cli, kafka_site.url + "-early", kafka_site.url + "-late"
    if source_on_kafka:
        cli("copy", kafka_site.url, "--partitions", 1)
        source, early, late = kafka_site.cli, tmp_path / "early", tmp_path / "late"

    def overtake(_):
        monkeypatch.undo()
        source("copy", early, "--partitions", 1)

    monkeypatch.setattr(moving, "_require_sound", overtake)
    assert f"moved to {early}" in source("copy", late, "--partitions", 1, code=1).err
    assert everything(Cli(early)) == everything(source)
    assert f"moved to {early}" in source("append", stdin=ndjson([done()]), code=1).err
    Cli(late)("append", stdin=ndjson([done()]), code=1)


def test_a_copy_that_would_lose_anything_leaves_the_source_open(
    cli, kafka_site, tmp_path, monkeypatch
):
    site, other = kafka_site, Cli(tmp_path / "other")
    cli.append([done()])
    other.append([done()])
    other("copy", site.url, "--partitions", 1)
    assert "already holds a ledger" in cli("copy", site.url, code=1).err
    assert "already holds a ledger" in site.cli("copy", cli.ledger, code=1).err
    cli.append([done()])
    assert len(ids(cli.ledger, "default")) == 2

    site.produce("intake", [json.dumps(done()).encode()])
    with pytest.raises(LedgerError, match="no worker has recorded"):
        moving.move(site.url, str(tmp_path / "new"), None, print, drain_seconds=0)
    with closing(connect(site.url)) as ledger:
        assert ledger.identity.state == "open"
    assert "tallystick backup" in cli("copy", tmp_path / "new", code=2).err
