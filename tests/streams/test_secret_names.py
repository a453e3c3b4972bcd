"""No field that an entry keeps for good takes in a secret."""

import pytest

import tallystick
from tallystick.ledger.entry import Entry
from tallystick.ledger.events import CONTENT_FIELDS, EVENT_MODELS
from tallystick.ledger.scrub import mask_names
from tallystick.streams import intake
from tallystick.streams.client.connection import Sender
from tests.ledger.secret_shapes import BODY
from tests.support import event

ONE, OTHER = f"ghp_{BODY}1", f"ghp_{BODY}2"
ME = Sender("me")


def stored(cli):
    return b"".join(path.read_bytes() for path in cli.ledger.rglob("*") if path.is_file())


def entries(ledger, kind):
    decoded = (Entry.decode(record.body) for record in ledger.reader().records("default"))
    return [entry for entry in decoded if entry.type == kind]


def example(schema):
    """A value that the schema allows, with a secret wherever text is allowed."""
    schema = schema.get("anyOf", [schema])[0]
    if "const" in schema or "enum" in schema:
        return schema.get("const") or schema["enum"][0]
    if schema.get("type") == "array":
        return [example(schema["items"])]
    return {"string": f"for {ONE}", "boolean": True, "object": {}}.get(schema.get("type"), 1)


def test_a_name_may_say_which_session_it_is():
    id = "4c2ddfdc-b619-4525-8d03-1950fb1b0257"
    for name in ("session:1234abcd", f"session:{id}", f"app:session:{id}:7", f"session_id={id}"):
        assert mask_names(name, None) == name
    for name in (f"session:{id}:{ONE}", f"/cart?session={id}", f"Cookie: session={id}"):
        assert "[secret" in mask_names(name, None)


def test_no_field_of_any_event_stores_a_secret_and_no_event_is_lost(cli, ledger):
    events = [
        {
            name: f"see {ONE}" if name in CONTENT_FIELDS[kind] else example(schema)
            for name, schema in model.model_json_schema()["properties"].items()
            if name not in ("at", "fleet")
        }
        | {"id": f"{kind} {ONE}"}
        for kind, model in EVENT_MODELS.items()
    ]
    for sent in events:
        if "run" in sent:
            sent["run"] = sent["id"]  # So that no review comes too late for its action.
    for command in (f"touch /etc/{ONE}", f"make {ONE}", f"{ONE} --version"):
        proposal = {"action": command, "tool": "bash", "args": {"command": command}, "cwd": "/w"}
        events.append(event("action.proposed", **proposal))
    events.append(event("run.started", tags={ONE: OTHER, "api_key": BODY}))
    events.append(event("value.observed", name="db_password", value=BODY))
    events.append(event("action.proposed", action="a", tool="bash", args={"command": f"{ONE} x"}))
    receipts = ledger.submit(events, Sender(ONE))
    assert [(r.id, r.status, r.error) for r in receipts] == [
        (sent["id"], "recorded", None) for sent in events
    ]
    assert {receipt.status for receipt in ledger.submit(events, ME)} == {"duplicate"}
    assert BODY.encode() not in stored(cli)


def test_masked_names_stay_distinct_and_go_on_matching(cli, ledger):
    def propose(run):
        sent = event("action.proposed", run, action=OTHER, tool=f"pay {ONE}", args={})
        [receipt] = ledger.submit([sent], ME)
        return next(d for d in receipt.decisions if d["type"] == "gate.decided")

    assert [propose(run)["run"] for run in (ONE, OTHER)] == [ONE, OTHER]
    first, second = (entry.run for entry in entries(ledger, "action.proposed"))
    assert first != second
    cli("approve", ONE, OTHER)
    assert ledger.status("default", ONE) == ledger.status("default", first)
    assert [propose(run)["decision"] for run in (ONE, OTHER)] == ["allow", "ask"]
    assert BODY.encode() not in stored(cli)


def test_the_longest_name_is_still_a_name_once_masked(ledger):
    name = "x" * 499 + " DB_PASS=wxyz"
    ledger.submit([event("run.started", name)], ME)
    [started] = entries(ledger, "run.started")
    assert "wxyz" not in started.run
    [receipt] = ledger.submit([event("run.finished", started.run, outcome="failed")], ME)
    assert receipt.status == "recorded"
    assert entries(ledger, "run.finished")[0].run == started.run


def test_names_that_were_stored_in_clear_are_not_counted_twice(cli, ledger, monkeypatch):
    usage = event("usage.recorded", ONE, id=ONE, key=OTHER, usd=1)
    with monkeypatch.context() as patch:
        patch.setattr(intake, "_mask_names", lambda *_: {})
        ledger.submit([usage], ME)
    again, corrected = ledger.submit([usage, usage | {"id": "later", "usd": 2}], ME)
    assert (again.status, corrected.status) == ("duplicate", "recorded")
    assert cli.sql("SELECT run, usd FROM runs") == [{"run": ONE, "usd": 2}]


def test_a_refusal_does_not_quote_a_secret(cli, ledger):
    twice = f'{{"{ONE}": 1, "{ONE}": 2}}'
    receipts = ledger.submit([twice, event("run.started", fleet=ONE), event(ONE)], ME)
    assert [BODY[:12] in receipt.error for receipt in receipts] == [False] * 3
    assert BODY.encode() not in stored(cli)


def test_the_sdk_takes_up_an_edit_of_an_action_whose_id_holds_a_secret(cli):
    with tallystick.Ledger(cli.ledger) as ledger:
        run = ledger.run(ONE, wait=0)
        with pytest.raises(tallystick.PendingError):
            run.call(lambda usd: usd, {"usd": 30}, tool="refund", action=OTHER)
        review = event("review.decided", ONE, action=OTHER, reviewer="ana", decision="edit")
        cli.append([review | {"args": {"usd": 20}}])
        assert run.call(lambda usd: usd, {"usd": 30}, tool="refund", action=OTHER) == 20
