import json
import time
from contextlib import closing

from tallystick.streams.client.connect import connect
from tallystick.streams.client.connection import Sender
from tallystick.streams.home import home
from tests.kafka.support import done, on_kafka
from tests.support import event, eventually

SECRET = "marmalade-on-the-mainframe"
KINDS = ("intake", "control", "answers", "rejected", "entries", "content", "seals", "meta")
STATED_SECONDS = 90


def holding(files):
    """The files that hold the secret. The broker may remove one at any moment."""
    found = []
    for path in files:
        try:
            if SECRET.encode() in path.read_bytes():
                found.append(path)
        except (FileNotFoundError, IsADirectoryError):
            continue
    return found


@on_kafka
def test_a_redacted_secret_leaves_every_topic_disk_and_mirror_though_the_worker_dies(
    kafka_site, kafka_broker
):
    site = kafka_site
    worker = site.start_worker("--partitions", 2, trapped=True)

    def topics_with_secret():
        return {
            kind
            for kind in KINDS
            for record in site.records(kind, "read_uncommitted")
            if SECRET.encode() in (record.value or b"") + repr(record.headers).encode()
        }

    def segments():
        return holding(kafka_broker.data(1).glob(f"{site.name}.*/*.log*"))

    with closing(connect(site.url)) as ledger:
        mirrors = home() / "mirrors" / f"{ledger.identity.ledger_id}-{ledger.identity.instance}"
        edit = {"action": "a", "decision": "edit", "reviewer": "ana", "args": {"say": SECRET}}
        kept, *planted = ledger.submit(
            [
                done(output="harmless"),
                done(output=SECRET),
                event("action.proposed", action="a", tool="refund", args={"say": SECRET}),
                event("review.decided", **edit),
            ],
            Sender("me"),
        )
        assert SECRET in json.dumps(ledger.status("default", "r"))
        site.produce("intake", [f"not JSON {SECRET}".encode(), done(output=SECRET, colour="red")])
        eventually(lambda: len(site.records("rejected")) == 2)
        ledger.reader()
        assert {"content", "rejected", "answers"} <= topics_with_secret()
        assert segments()
        assert len({path.parent for path in holding(mirrors.rglob("*"))}) == 2

        worker.trap.write_text("after-commit SIGKILL")
        redaction = {"id": "x", "type": "content.redacted", "entries": [r.seq for r in planted]}
        assert ledger.submit([redaction], Sender("me"))[0].status == "recorded"
        worker.process.wait(60)
        site.start_worker()

        began = time.monotonic()
        eventually(lambda: not segments(), STATED_SECONDS)
        assert topics_with_secret() == set()
        print(f"gone after {time.monotonic() - began:.0f} s")
        assert holding(mirrors.rglob("*")) == []

        with ledger.fresh_reader() as log:
            assert b"harmless" in log.find("default", kept.id).content

    site.cli.append([event("run.finished", outcome="delivered")])
    [match] = site.cli("search", "harmless", "--format", "json").json()
    assert match["seq"] == kept.seq
    assert "1 run that ended" in site.cli("redact", "--before", "now").out
    assert site.cli("search", "harmless", "--format", "json").json() == []
    site.cli("verify")
