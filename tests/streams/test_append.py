import json
import subprocess

import pytest

from tallystick.ledger.content import open_content
from tallystick.streams.client.connection import Sender
from tests.support import event, ndjson

OWNER = Sender("test")


def stored_ids(ledger, fleet="default"):
    ids = (json.loads(record.body)["id"] for record in ledger.reader().records(fleet))
    return [name for name in ids if not name.startswith("tallystick:")]


def test_a_repeat_gets_the_first_answer_and_another_body_is_refused(cli, ledger):
    proposal = event("action.proposed", action="a", tool="refund", args={"a": 1, "b": 2})
    first = cli.append([proposal, event("run.started", "other")])
    cli.append([event("review.decided", action="a", decision="approve", reviewer="x")])
    size = ledger.reader().heads()[0].size
    reordered = dict(reversed(proposal.items())) | {"fleet": "default"}
    assert cli.append([proposal]) == cli.append([reordered]) == first
    refusal = cli("append", stdin=ndjson([proposal | {"args": {"a": 1, "b": 3}}]), code=1)
    assert "line 1" in refusal.err
    assert "another body" in refusal.err
    assert ledger.reader().heads()[0].size == size


def test_a_repeat_within_one_batch(ledger):
    proposal = event("action.proposed", action="a", tool="refund")
    first, second, third = ledger.submit([proposal, proposal, proposal | {"tool": "x"}], OWNER)
    assert [r.status for r in (first, second, third)] == ["recorded", "duplicate", "refused"]
    assert first.decisions == second.decisions != []


def test_ids_belong_to_their_fleet(ledger):
    start = event("run.started")
    receipts = ledger.submit([start, start | {"fleet": "b", "agent": "other"}], OWNER)
    assert [receipt.status for receipt in receipts] == ["recorded", "recorded"]


def test_a_line_of_nuls_is_reported_and_its_neighbours_are_kept(cli, ledger):
    one, two = event("run.started"), event("run.started", "s")
    result = cli("append", stdin=ndjson([one]) + "\0" * 40 + "\n" + ndjson([two]), code=1)
    assert "line 2" in result.err
    assert stored_ids(ledger) == [one["id"], two["id"]]


@pytest.mark.parametrize(
    "output", ["a\0b", "cut \ud83d", {"\udc00": 2**80}, "z" * 3_000_000], ids=len
)
def test_any_output_is_stored_whole(cli, ledger, output):
    events = [event("action.done", tool="t", output=value) for value in ("a", output, "b")]
    cli.append(events)
    assert (
        open_content(ledger.reader().find("default", events[1]["id"]).content)["output"] == output
    )
    assert cli.sql("select tool_calls from runs") == [{"tool_calls": 3}]
    assert cli.sql("select count(*) as n from contents") == [{"n": 3}]
    cli("verify")


def test_odd_times_and_floats_verify_after_reopening(cli):
    at = "2026-01-02T03:04:05.123456789+05:30"
    cli.append([event("value.observed", name="v", value=v, at=at) for v in (10.0, -0.0, 1e-7)])
    assert cli("verify").out.startswith("ok")


def test_a_bad_policy_writes_nothing(cli, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text('[audit]\nrate = 0.5\n\n[gate]\nmod = "none"\n')
    result = cli("append", "--policy", policy, stdin=ndjson([event("run.started")]), code=2)
    assert "policy.toml, line 5: unknown key gate.mod; did you mean mode?" in result.err
    assert not cli.ledger.exists()


def test_a_policy_is_recorded_when_it_changes_and_stays_in_force(cli, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_bytes('[tools]\r\nlow = ["café"]\r\n'.encode("utf-16"))
    for options in (["--policy", policy], ["--policy", policy], []):
        proposal = event("action.proposed", tool="café")
        [answer] = cli.append([proposal | {"action": proposal["id"]}], *options)
        assert answer["decision"] == "allow"
    assert cli.sql("select count(*) as n from entries where type = 'policy.set'") == [{"n": 1}]


def test_a_policy_given_with_no_events_is_still_put_in_force(cli, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text('[gate]\nmode = "none"\n')
    cli("append", "--policy", policy)
    [answer] = cli.append([event("action.proposed", action="a", tool="refund")])
    assert answer["decision"] == "allow"


def test_an_import_touches_no_cap_and_replaces_no_policy(ledger):
    ledger.submit([event("run.started")], OWNER, {"budget": {"fleet_usd": 1}})
    history = [
        event("usage.recorded", "old", usd=50),
        event("run.finished", "old", outcome="delivered"),
    ]
    importer = Sender("test", mode="imported")
    ledger.submit(history, importer, {"gate": {"mode": "none"}, "audit": {"rate": 1}})
    [receipt] = ledger.submit(
        [event("action.proposed", action="a", tool="x", estimate_usd=1)], OWNER
    )
    assert receipt.decisions[-1]["decision"] == "ask"
    size = ledger.reader().heads()[0].size
    ledger.submit(history, importer)
    assert ledger.reader().heads()[0].size == size


def test_a_correction_is_charged_only_what_it_adds(ledger):
    costs = [event("usage.recorded", key="k", usd=usd) for usd in (0.4, 0.6, 0.1, 0.6)]
    ledger.submit(costs[:2], OWNER, {"budget": {"fleet_usd": 1}, "gate": {"mode": "none"}})
    ledger.submit(costs[2:], OWNER)
    asks = [event("action.proposed", action=str(n), tool="t", estimate_usd=n) for n in (0.41, 0.4)]
    assert [r.decisions[-1]["decision"] for r in ledger.submit(asks, OWNER)] == ["deny", "allow"]


@pytest.mark.parametrize(
    ("sender", "sent", "policy"),
    [
        (Sender("a", "agent"), event("verdict.given", wrong=False), None),
        (Sender("a", "supervisor"), event("run.resumed", reviewer="a"), None),
        (Sender("a", "agent"), event("run.started"), {"gate": {"mode": "none"}}),
        (Sender("a", "agent", "imported"), event("run.started"), None),
        (Sender("a", "reviewer"), {"id": "p", "type": "policy.set", "policy": {}}, None),
        (Sender("a", "admin", fleets=frozenset({"mine"})), event("run.started"), None),
    ],
)
def test_a_role_cannot_go_beyond_its_rights(ledger, sender, sent, policy):
    [receipt] = ledger.submit([sent], sender, policy)
    assert receipt.code == "forbidden"
    assert ledger.reader().heads() == []


def test_no_answer_reveals_a_draw(cli):
    answers = cli.append(
        [event("action.done", tool="t"), event("run.finished", outcome="delivered")]
    )
    drawn = cli.sql("select type from entries where type like '%.drawn' order by seq")
    assert drawn == [{"type": "check.drawn"}, {"type": "audit.drawn"}]
    assert not [answer for answer in answers if answer["type"].endswith(".drawn")]


def test_each_line_is_answered_while_the_pipe_stays_open(cli):
    with cli.spawn("append", stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for action in "ab":
            process.stdin.write(ndjson([event("action.proposed", action=action, tool="Read")]))
            process.stdin.flush()
            while (answer := json.loads(process.stdout.readline()))["type"] != "gate.decided":
                pass
            assert answer["action"] == action
    assert process.returncode == 0
