"""What a ledger promises, wherever it is kept."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tallystick.ledger.content import open_content
from tallystick.ledger.decisions import UNDISCLOSED
from tallystick.ledger.entry import Entry
from tallystick.ledger.errors import PolicyError
from tallystick.ledger.json import MAX_EVENT_BYTES
from tallystick.ledger.seals import parse_seals
from tallystick.ledger.verify import verify_ledger
from tallystick.streams.client.connect import connect
from tallystick.streams.client.connection import Sender
from tests.kafka.support import events_of
from tests.support import event, eventually, ndjson

OWNER = Sender("owner")
AGENT = Sender("robot", "agent")


def entries(ledger, fleet):
    return [Entry.decode(record.body) for record in ledger.reader().records(fleet)]


def sent(ledger, fleet):
    return events_of(ledger.reader(), fleet)


def content(ledger, item):
    return open_content(ledger.reader().find(item["fleet"], item["id"]).content)


def verified(ledger, fleet, anchors=()):
    [result] = [r for r in verify_ledger(ledger.reader(), anchors) if r.fleet == fleet]
    assert result.problems == []
    return result


def done(fleet, **fields):
    return event("action.done", fleet=fleet, **{"tool": "read_file"} | fields)


def proposal(fleet, action="a", **fields):
    return event("action.proposed", fleet=fleet, action=action, tool="refund", **fields)


def review(fleet, decision, **fields):
    return event(
        "review.decided", fleet=fleet, action="a", decision=decision, reviewer="ana", **fields
    )


def gate(receipt):
    [answer] = [d["decision"] for d in receipt.decisions if d["type"] == "gate.decided"]
    return answer


def test_what_is_acknowledged_can_be_read_at_once_by_another_connection(ledger, location, fleet):
    with closing(connect(location)) as other:
        for number in range(10):
            item = done(fleet, output=f"line {number}")
            [receipt] = ledger.submit([item], OWNER)
            assert (receipt.status, receipt.id, receipt.fleet) == ("recorded", item["id"], fleet)
            assert other.reader().find(fleet, item["id"]).seq == receipt.seq
            assert content(other, item) == {"output": f"line {number}"}


def test_a_large_batch_over_many_fleets_keeps_the_order_of_each(ledger, fleet):
    fleets = [fleet] * 8 + [f"{fleet}/ü {n}" for n in range(5)]
    events = [done(fleets[n % len(fleets)], run=f"r{n % 50}") for n in range(1800)]
    receipts = ledger.submit(events, OWNER)
    assert [(r.id, r.status) for r in receipts] == [(e["id"], "recorded") for e in events]
    for name in set(fleets):
        assert [e.id for e in sent(ledger, name)] == [e["id"] for e in events if e["fleet"] == name]
        assert [e.seq for e in entries(ledger, name)] == list(range(verified(ledger, name).entries))


def test_a_fleet_may_be_a_number_or_left_out(ledger, fleet):
    events = [done(7), done(None), {"id": fleet, "type": "run.started", "run": "r"}]
    assert [r.fleet for r in ledger.submit(events, OWNER)] == ["7", "default", "default"]


def test_the_same_event_again_gets_its_first_answer_and_another_body_is_refused(ledger, fleet):
    item = proposal(fleet, args={"order": 1})
    [first] = ledger.submit([item], OWNER)
    size = len(entries(ledger, fleet))
    again, changed = ledger.submit([item, item | {"args": {"order": 2}}], OWNER)
    assert (again.status, again.seq, again.decisions) == ("duplicate", first.seq, first.decisions)
    assert (changed.status, changed.code) == ("refused", "conflict")
    assert len(entries(ledger, fleet)) == size


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (b"", "not JSON"),
        (b"\0\0\0", "not JSON"),
        (b"\xff{}", "not UTF-8"),
        ("[1]", "JSON object"),
        ('{"id": "a", "id": "b"}', "twice"),
        ({"id": "x", "type": "usage.recorded", "run": "r", "usd": float("nan")}, "JSON"),
        ({"id": "x", "type": "run.started", "run": "r", "fleet": ["a"]}, "fleet"),
        ({"id": "x", "type": ["run.started"], "run": "r"}, "type"),
        pytest.param(b" " * (MAX_EVENT_BYTES + 1), "larger than 16 MiB", id="too large"),
    ],
)
def test_a_bad_event_is_refused_with_its_reason_and_the_rest_are_kept(ledger, fleet, bad, reason):
    before, refused, after = ledger.submit([done(fleet[:60]), bad, done(fleet[:60])], OWNER)
    assert (before.status, after.status) == ("recorded", "recorded")
    assert (refused.status, refused.code) == ("refused", "invalid")
    assert reason in refused.error


def test_awkward_content_comes_back_as_it_was_sent(ledger, fleet):
    outputs = ["a\0b", "lone \ud800", "x" * 3_000_000, {"n": 2**70 + 1}, "line\nline"]
    events = [done(fleet, output=output) for output in outputs]
    as_sent = [*events[:-1], json.dumps(events[-1], indent=2)]
    assert {r.status for r in ledger.submit(as_sent, OWNER)} == {"recorded"}
    assert [content(ledger, item)["output"] for item in events] == outputs
    verified(ledger, fleet)


def test_a_batch_that_mixes_an_agents_events_and_reviews_keeps_its_order(ledger, fleet):
    events = [proposal(fleet), review(fleet, "approve"), proposal(fleet), proposal(fleet)]
    asked, _, allowed, denied = ledger.submit(events, OWNER)
    assert [gate(r) for r in (asked, allowed, denied)] == ["ask", "allow", "deny"]
    assert [e.role for e in sent(ledger, fleet)] == ["agent", "reviewer", "agent", "agent"]


def test_status_shows_an_edited_request_and_nothing_of_an_unknown_run(ledger, fleet):
    ledger.submit([proposal(fleet, args={"n": 1})], AGENT)
    assert ledger.status(fleet, "r")["requests"] == {"a": {"state": "waiting"}}
    ledger.submit([review(fleet, "edit", args={"n": 2**64 + 1})], Sender("ana", "reviewer"))
    edited = {"state": "edited", "args": {"n": 2**64 + 1}}
    assert ledger.status(fleet, "r")["requests"] == {"a": edited}
    assert ledger.status(fleet, "other") is None
    assert ledger.status("no such fleet", "r") is None
    assert ledger.status("", "r") is None


def test_a_deadline_that_has_passed_is_acted_on(ledger, fleet):
    ledger.submit([proposal(fleet)], OWNER, {"gate": {"request_minutes": 0.005}})
    eventually(lambda: not ledger.status(fleet, "r")["requests"])
    resolved = [e for e in entries(ledger, fleet) if e.type == "approval.resolved"]
    assert [e.data["outcome"] for e in resolved] == ["expired"]


def test_a_sender_has_only_its_rights(ledger, fleet):
    elsewhere = Sender("robot", "agent", fleets=frozenset({"elsewhere"}))
    receipts = [
        *ledger.submit([review(fleet, "approve")], AGENT),
        *ledger.submit([done(fleet)], AGENT, {"gate": {"mode": "none"}}),
        *ledger.submit([done(fleet)], Sender("robot", "agent", "imported")),
        *ledger.submit([done(fleet)], elsewhere),
    ]
    assert [r.code for r in receipts] == ["forbidden"] * 4
    assert entries(ledger, fleet) == []


def test_an_entry_records_its_sender_role_and_mode(ledger, fleet):
    senders = [
        Sender("a", "agent", "shadow"),
        Sender("b", "supervisor", "live"),
        Sender("c", "admin", "imported"),
    ]
    for sender in senders:
        ledger.submit([done(fleet, run=sender.name)], sender)
    assert [Sender(e.sender, e.role, e.mode) for e in sent(ledger, fleet)] == senders


def test_no_answer_tells_of_a_score_or_a_draw(ledger, fleet):
    events = [done(fleet), event("run.finished", fleet=fleet, outcome="delivered")]
    receipts = ledger.submit(events, AGENT) + ledger.submit(events, AGENT)
    assert {"risk.scored", "audit.drawn"} <= {entry.type for entry in entries(ledger, fleet)}
    assert not UNDISCLOSED & {d["type"] for receipt in receipts for d in receipt.decisions}


def test_a_policy_holds_until_the_next_and_a_bad_one_writes_nothing(ledger, fleet):
    with pytest.raises(PolicyError, match="mdoe"):
        ledger.submit([done(fleet)], OWNER, {"gate": {"mdoe": "none"}})
    assert entries(ledger, fleet) == []
    ledger.submit([done(fleet)], OWNER, {"gate": {"mode": "none"}})
    assert gate(*ledger.submit([proposal(fleet)], AGENT)) == "allow"


def test_a_budget_is_exact_among_connections_and_threads(ledger, location, fleet):
    policy = {"gate": {"mode": "none"}, "budget": {"fleet_usd": 1}}
    ledger.submit([done(fleet)], OWNER, policy)
    with closing(connect(location)) as other, ThreadPoolExecutor(10) as threads:

        def ask(number):
            item = proposal(fleet, run=f"r{number}", estimate_usd=0.3)
            [receipt] = (ledger, other)[number % 2].submit([item], AGENT)
            assert receipt.id == item["id"]
            return gate(receipt)

        assert sorted(threads.map(ask, range(10))) == ["allow"] * 3 + ["deny"] * 7
    verified(ledger, fleet)


def test_a_seal_covers_all_that_was_acknowledged_and_anchors_what_follows(ledger, fleet):
    ledger.submit([done(fleet)], OWNER)
    anchors = parse_seals("".join(ledger.seal()))
    assert [anchor.head for anchor in anchors] == ledger.reader().heads()
    size = len(entries(ledger, fleet))
    ledger.submit([done(fleet)], OWNER)
    assert verified(ledger, fleet, anchors).anchored == size
    assert ledger.reader().seals(fleet)


def test_redaction_erases_content_and_the_log_still_verifies(ledger, location, fleet):
    secret, kept = done(fleet, output="plum pudding"), done(fleet, output="kept")
    receipt, _ = ledger.submit([secret, kept], OWNER)
    with closing(connect(location)) as other:
        assert content(other, secret) == {"output": "plum pudding"}
        redaction = {
            "id": "x",
            "type": "content.redacted",
            "fleet": fleet,
            "entries": [receipt.seq],
        }
        assert ledger.submit([redaction], OWNER)[0].status == "recorded"
        assert (content(other, secret), content(other, kept)) == (None, {"output": "kept"})
    assert verified(ledger, fleet).redacted == 1
    assert ledger.submit([secret], OWNER)[0].status == "duplicate"


def test_the_commands_mean_the_same(cli, fleet, tmp_path):
    lines = ndjson([proposal(fleet), done(fleet, usd=0.25)]) + "nonsense\n"
    appended = cli("append", stdin=lines, code=1)
    assert "line 3: not JSON" in appended.err
    assert [d["decision"] for d in appended.lines() if d["type"] == "gate.decided"] == ["ask"]
    assert cli.sql(f"SELECT usd FROM runs WHERE fleet = '{fleet}'") == [{"usd": 0.25}]
    anchor = tmp_path / "anchor.txt"
    anchor.write_text(cli("seal").out)
    cli.append([review(fleet, "reject"), event("run.finished", fleet=fleet, outcome="delivered")])
    cli("verify", "--anchor", anchor)
    assert cli.sql(f"SELECT delivered FROM silent_errors WHERE fleet = '{fleet}'") == [
        {"delivered": 1}
    ]
    assert fleet in cli("report", "--fleet", fleet).out


def test_the_largest_event_is_recorded(ledger, fleet):
    item = done(fleet, output="")
    item["output"] = "." * (MAX_EVENT_BYTES - len(json.dumps(item)))
    assert ledger.submit([json.dumps(item)], AGENT)[0].status == "recorded"
    assert content(ledger, item) == {"output": item["output"]}


def test_an_answer_that_comes_second_is_refused_and_not_recorded(ledger, fleet):
    first, second = review(fleet, "approve"), review(fleet, "reject")
    _, approval, late = ledger.submit([proposal(fleet), first, second], OWNER)
    assert (late.status, late.code) == ("refused", "conflict")
    assert f"(entry {approval.seq})" in late.error
    assert ledger.reader().find(fleet, second["id"]) is None
    [change] = ledger.submit([second | {"replaces": approval.seq}], OWNER)
    assert change.decisions[0]["outcome"] == "rejected"
