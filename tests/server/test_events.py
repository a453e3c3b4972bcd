import gzip
import json
import sqlite3
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tallystick.ledger.errors import LedgerUnavailableError
from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.server import bodies
from tallystick.streams.intake_pool import IntakePool
from tests.server.support import NDJSON, recorded, serving
from tests.support import Cli, event, eventually, ndjson


def proposal(fleet, **fields):
    return event("action.proposed", fleet=fleet, action="a", tool="refund", **fields)


def test_the_decisions_are_those_that_append_prints(site, fleet):
    sent = [proposal(fleet)]
    decisions = site.post(sent)
    assert decisions[-1]["decision"] == "ask"
    assert Cli(site.location).append(sent) == decisions == site.post(sent)


def test_a_refused_line_is_named_and_the_rest_are_kept(site, fleet):
    first, last = event("run.started", fleet=fleet), proposal(fleet)
    body = ndjson([first]) + "\n{oops\n" + ndjson([event("usage.recorded", usd=-1), last])
    reply = site.http.post("/v1/events", content=body, headers=NDJSON)
    answers = [json.loads(line) for line in reply.text.splitlines()]
    assert reply.status_code == 422
    assert [a["line"] for a in answers if a["type"] == "event.refused"] == [3, 4]
    assert answers[1]["error"].startswith("line 4: usd")
    assert answers[-1]["type"] == "gate.decided"
    assert recorded(site, fleet) == [first["id"], last["id"]]
    [conflict] = site.post([last | {"tool": "other"}], status=409)
    assert conflict["code"] == "conflict"


@pytest.mark.parametrize(("name", "pack"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_a_compressed_body_is_read_whole_or_not_at_all(site, fleet, name, pack):
    sent = [event("run.started", fleet=fleet)]
    body, headers = pack(ndjson(sent).encode()), NDJSON | {"Content-Encoding": name}
    assert site.http.post("/v1/events", content=body[:-3], headers=headers).status_code == 400
    assert recorded(site, fleet) == []
    assert site.http.post("/v1/events", content=body, headers=headers).status_code == 200
    assert recorded(site, fleet) == [sent[0]["id"]]


def test_a_body_is_bounded_however_it_comes(site):
    def status(content, **headers):
        return site.http.post("/v1/events", content=content, headers=NDJSON | headers).status_code

    huge = b" " * (bodies.MAX_BODY_BYTES + 1)
    assert status(huge) == 413
    assert status(iter([huge])) == 413
    assert status(gzip.compress(huge, 1), **{"Content-Encoding": "gzip"}) == 413
    assert site.service.bodies.held_bytes == 0


def test_so_are_its_events_and_all_the_bodies_that_are_held(site_with):
    site = site_with(request_events=3, held_bytes=10)
    for content, status in ((b"1\n" * 4, 413), (b" " * 11, 429)):
        assert site.http.post("/v1/events", content=content, headers=NDJSON).status_code == status
    assert site.service.bodies.held_bytes == 0


def metric(site, name):
    page = site.service.metrics.page(None).decode()
    families = text_string_to_metric_families(page)
    return sum(s.value for family in families for s in family.samples if s.name == name)


def test_waiting_requests_share_a_commit_and_too_many_are_pushed_back(site_with, fleet):
    site = site_with(queued_requests=12)
    sent = [event("run.started", f"r{number}", fleet=fleet) for number in range(12)]
    commits, log = metric(site, "tallystick_commit_requests_count"), SqliteLog(site.location)
    with ThreadPoolExecutor(12) as pool:
        with log.exclusive():
            waiting = [pool.submit(site.post, [one]) for one in sent]
            eventually(lambda: metric(site, "tallystick_queued_requests") == 12)
            extra = site.http.post("/v1/events", content=ndjson([proposal(fleet)]), headers=NDJSON)
            assert not any(request.done() for request in waiting)
        assert [request.result() for request in waiting] == [[]] * 12
    log.close()
    assert (extra.status_code, extra.headers["Retry-After"]) == (429, "1")
    assert sorted(recorded(site, fleet)) == sorted(one["id"] for one in sent)
    assert metric(site, "tallystick_commit_requests_count") - commits <= 2


def test_a_bad_policy_does_not_fail_the_requests_that_share_its_commit(site, fleet):
    def batch(number):
        policy = {"gate": {"mood": "all"}} if number == 3 else None
        events = [json.dumps(event("run.started", f"r{number}", fleet=fleet))]
        return site.http.post("/v1/batches", json={"events": events, "policy": policy}).status_code

    log = SqliteLog(site.location)
    with ThreadPoolExecutor(6) as pool, log.exclusive():
        statuses = [pool.submit(batch, 0)]
        eventually(lambda: metric(site, "tallystick_queued_requests") == 1)
        statuses += [pool.submit(batch, number) for number in range(1, 6)]
        eventually(lambda: metric(site, "tallystick_queued_requests") == 6)
    log.close()
    assert [status.result() for status in statuses] == [200, 200, 200, 400, 200, 200]
    assert len(recorded(site, fleet)) == 5


def post_to_a_full_disk(site, sent):
    def full(*_):
        raise LedgerUnavailableError("database or disk is full")

    with pytest.MonkeyPatch.context() as patch:
        # As on a real disk, a transaction that adds nothing still succeeds.
        patch.setattr(SqliteLog, "insert", full)

        def unhealthy():
            reply = site.http.post("/v1/events", content=ndjson(sent), headers=NDJSON)
            assert (reply.status_code, reply.headers["Retry-After"]) == (503, "1")
            return site.http.get("/health").status_code == 503

        eventually(unhealthy)


def test_a_full_disk_is_a_503_and_unhealthy_until_an_event_is_recorded(site_with, fleet):
    site, sent = site_with(unhealthy_seconds=3600), [proposal(fleet)]
    post_to_a_full_disk(site, sent)
    assert recorded(site, fleet) == []
    assert site.post(sent)[-1]["decision"] == "ask"
    eventually(lambda: site.http.get("/health").status_code == 200)


def test_it_recovers_without_an_event_too_since_a_balancer_sends_it_none(site_with, fleet):
    site = site_with(unhealthy_seconds=0.5)
    post_to_a_full_disk(site, [proposal(fleet)])
    eventually(lambda: site.http.get("/health").status_code == 200)


def test_it_is_unhealthy_while_another_process_holds_the_ledger(site_with, fleet):
    site = site_with(stalled_seconds=0.3)
    site.post([event("run.started", fleet=fleet)])
    eventually(lambda: site.http.get("/health").status_code == 200)
    with closing(SqliteLog(site.location)) as log, log.exclusive():
        eventually(lambda: site.http.get("/health").status_code == 503)
        assert "another process" in site.service.trouble
    eventually(lambda: site.http.get("/health").status_code == 200)


def test_a_request_lapses_with_nobody_asking_though_another_fleet_is_damaged(cli, caplog):
    policy = {"gate": {"request_minutes": 0.001}}
    cli.append([event("run.started", fleet="damaged", agent="honest")])
    with closing(sqlite3.connect(cli.ledger / "log.db")) as db, db:
        db.execute("UPDATE entries SET body = replace(body, 'honest', 'forged') WHERE seq = 1")
    cli.append([{"id": "p", "type": "policy.set", "fleet": "sound", "policy": policy}])
    with serving(cli.ledger) as site, closing(SqliteLog(cli.ledger)) as log:
        assert site.post([proposal("sound")])[-1]["decision"] == "ask"
        eventually(lambda: any(b'"expired"' in record.body for record in log.records("sound")))
        site.get("/health")
        [refusal] = site.post([proposal("damaged")], status=500)
    assert "tallystick verify" in refusal["error"]
    assert caplog.text.count("cannot keep time in fleet damaged") == 1


def test_the_gate_answers_while_a_large_output_is_being_read(site, fleet, monkeypatch):
    reading, release, read = threading.Event(), threading.Event(), IntakePool._items

    def slowly(pool, job):
        reading.set()
        assert release.wait(90)
        return read(pool, job)

    monkeypatch.setattr(IntakePool, "_items", slowly)
    large = event("action.done", "other", fleet=fleet, tool="cat", output="line\n" * 20_000)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(site.post, [large])
        assert reading.wait(90)
        assert site.post([proposal(fleet, id="asked")])[-1]["decision"] == "ask"
        release.set()
        slow.result()
    assert recorded(site, fleet) == ["asked", large["id"]]


def test_the_inbox_counts_all_that_wait_and_lists_a_hundred_with_the_one_that_is_open(site, fleet):
    last = site.post([proposal(fleet) | {"run": f"r{number}"} for number in range(103)])
    inbox = site.get("/console/inbox", fleet=fleet)
    assert (len(inbox["items"]), inbox["counts"]) == (100, {"approval": 103, "audit": 0})
    [asked] = [d for d in last if d["type"] == "approval.requested" and d["run"] == "r102"]
    assert "r102" not in [item["run"] for item in inbox["items"]]
    items = site.get("/console/inbox", fleet=fleet, item=asked["seq"])["items"]
    assert (len(items), items[-1]["run"]) == (101, "r102")


def test_the_console_shows_an_event_at_its_own_time_even_the_epoch(site, fleet):
    site.post([event("run.started", id="old", fleet=fleet, at="1970-01-01T00:00:00Z")])
    assert site.get("/console/entry", fleet=fleet, id="old")["time"].startswith("1970-01-01")


def test_the_console_does_not_call_a_search_that_found_nothing_failed(site, fleet):
    ran = {"fleet": fleet, "tool": "bash", "exit_code": 1}
    site.post([event("action.done", args={"command": c}, **ran) for c in ("grep x a", "make")])
    page = site.get("/console/run", fleet=fleet, run="r")
    assert [mark.get("failed") for mark in page["chart"]["marks"]] == [None, True]
    entries = site.get("/console/transcript", fleet=fleet, run="r")["entries"]
    assert [entry["title"] for entry in entries] == ["bash", "bash FAILED"]


def test_a_review_that_comes_second_is_told_so(site, fleet):
    site.post([proposal(fleet)])
    review = {"type": "review.decided", "fleet": fleet, "run": "r", "action": "a"}
    assert site.http.post("/v1/reviews", json=review | {"decision": "reject"}).status_code == 200
    late = site.http.post("/v1/reviews", json=review | {"decision": "approve"})
    assert late.status_code == 409
    assert "action a no longer waits: rejected by local" in late.json()["error"]


def test_a_directive_stays_open_until_it_is_acknowledged(site, fleet):
    site.post([event("run.started", "a/b?c", fleet=fleet)])
    site.http.post("/v1/reviews", json={"type": "run.paused", "fleet": fleet, "run": "a/b?c"})
    [pause] = site.get("/v1/status", fleet=fleet, run="a/b?c")["directives"]
    assert pause["kind"] == "pause"
    site.post([event("directive.acknowledged", "a/b?c", fleet=fleet, directive=pause["seq"])])
    status = site.get("/v1/status", fleet=fleet, run="a/b?c")
    assert (status["state"], status["directives"]) == ("paused", [])


def test_metrics_tell_of_the_server_and_of_each_fleet(site):
    odd = 'a "fleet" \\ of {its} own'
    site.post([event("usage.recorded", fleet=odd, usd=1.5), proposal(odd)])

    def scraped():
        families = text_string_to_metric_families(site.http.get("/metrics").text)
        samples = [sample for family in families for sample in family.samples]
        return samples if any(sample.labels.get("fleet") == odd for sample in samples) else None

    samples = eventually(scraped)
    ours = {s.name: s.value for s in samples if s.labels.get("fleet") == odd}
    assert ours["tallystick_spend_usd"] == 1.5
    assert ours["tallystick_waiting"] == ours["tallystick_open_runs"] == 1
    assert any(s.labels.get("route") == "/v1/events" for s in samples)
    assert metric(site, "tallystick_gate_decisions_total") >= 1


def test_a_reader_that_died_is_started_again(site):
    site.get("/v1/log")
    process = site.service.log._child[0]
    process.kill()
    process.wait()
    assert site.get("/v1/log")["heads"] is not None
    assert site.service.log._child[0].pid != process.pid
