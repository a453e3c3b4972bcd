import json
from contextlib import suppress

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tallystick.ledger.content import open_content
from tallystick.ledger.decisions import decision_schema
from tallystick.ledger.entry import Entry
from tallystick.ledger.errors import InputError
from tallystick.ledger.events import EVENT_MODELS, event_schema
from tallystick.ledger.json import _CANONICAL, canonical, parse_json
from tallystick.ledger.keys import LedgerKeys
from tallystick.ledger.times import parse_time
from tallystick.streams.intake import prepare
from tallystick.streams.memory import MemoryFleet
from tests.support import ROOT, event

KEYS = LedgerKeys("0", bytes(32), bytes(32))
USAGE = '{"id": "u", "type": "usage.recorded", "run": "r", %s}'
DONE = '{"id": "d", "type": "action.done", "run": "r", "tool": "t", %s}'


def take(raw):
    return prepare(raw, KEYS)


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (USAGE % '"usd": NaN', "not a finite number"),
        (USAGE % '"usd": 1e999', "not a finite number"),
        (USAGE % '"usd": -50', "usd: should be greater than or equal to 0"),
        (USAGE % '"usd": true', "usd: should be a valid number"),
        (USAGE % '"usd": 1, "usd": 2', "'usd' appears twice"),
        (USAGE % '"input_tokens": 1.5', "input_tokens: should be a valid integer"),
        (USAGE % '"input_token": 1', "did you mean input_tokens"),
        (USAGE % '"v": 2', "version 1"),
        (USAGE % '"at": "2026-01-02 03:04:05"', "no zone"),
        (USAGE % ('"at": ' + "9" * 400), "not a Unix time"),
        (USAGE % ('"at": "a' + " " * 9000 + 'b"'), "too long for a time"),
        (
            {"id": "p", "type": "policy.set", "policy": {"tiers": {"review_every": 2**70}}},
            "recorded",
        ),
        (
            {"id": "p", "type": "policy.set", "policy": {"tools": {"low": ["ghp_" + "a1" * 18]}}},
            "looks like a secret",
        ),
        (USAGE % '"at": "01/02/2026"', "cannot read the time"),
        (DONE % '"args": {"a": {"k": 1, "k": 1}}', "'k' appears twice"),
        (DONE % ('"args": ' + "[" * 101 + "]" * 101), "nested more than 100"),
        (DONE % ('"args": ' + "[" * 100_000), "nested more than 100"),
        (DONE % ('"args": ' + "9" * 5000), "too many digits"),
        (DONE % ('"output": "' + "x" * 2**24 + '"'), "larger than 16 MiB"),
        ('{"id": "g", "type": "gate.decided", "run": "r"}', "is not an event"),
        ('{"id": "tallystick:1", "type": "run.started", "run": "r"}', "the ledger's own"),
        ('{"id": "a\\nb", "type": "run.started", "run": "r"}', "control character"),
        ('{"id": "s", "type": "run.started"}', "run: is missing"),
        ("[]", "a JSON object"),
        (b"\xff{}", "not UTF-8"),
        (event("review.decided", action="a", decision="edit", reviewer="x"), "edited arguments"),
        (event("action.done", tool="t", args={"when": object()}), "cannot be written as JSON"),
    ],
    ids=lambda value: str(value)[-40:] if isinstance(value, str) else "",
)
def test_what_is_refused_and_why(raw, cause):
    with pytest.raises(InputError, match=cause):
        take(raw)


@pytest.mark.parametrize(
    "spelling",
    [
        "2026-03-01T09:30:00Z",
        "2026-03-01t09:30:00z",
        "2026-03-01T09:30:00.000000000Z",
        "2026-03-01 18:30:00+09:00",
        "2026-03-01 18:30:00 +0900",
        "2026/03/01 09:30:00 UTC",
        "20260301T093000Z",
        "Sun, 01 Mar 2026 09:30:00 GMT",
        1772357400,
        1772357400.0,
        "1772357400000",
        1772357400 * 10**9,
    ],
)
def test_spellings_of_one_time(spelling):
    assert parse_time(spelling) == 1772357400 * 10**6


@pytest.mark.parametrize(
    "spelling",
    [
        "2016-12-31T23:59:60Z",
        "2016-12-31 23:59:60.5 UTC",
        "2017-01-01T05:29:60+05:30",
        "20161231T235960Z",
        "Sat, 31 Dec 2016 23:59:60 GMT",
    ],
)
def test_a_leap_second_is_the_last_instant_of_its_day(spelling):
    assert parse_time(spelling) == parse_time("2017-01-01T00:00:00Z") - 1


@pytest.mark.parametrize("clock", ["12:30:60", "23:59:61", "23:60:00"])
def test_no_other_minute_has_a_second_too_many(clock):
    with pytest.raises(ValueError, match=clock):
        parse_time(f"2016-12-31T{clock}Z")


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ('{"a": 1, "b": [2]}', '{"b": [2], "a": 1}', True),
        ("0.50", "5e-1", True),
        ("0.100000000000000001", "0.1000000000000000010", True),
        ("9007199254740992", "9007199254740993", False),
        (str(2**80), str(2**80 + 1), False),
        ("9007199254740992.0", "9007199254740993.0", False),
        ("0.1", "0.100000000000000001", False),
        ("1", "true", False),
        ("1", '"1"', False),
        ('{"password": "first-one"}', '{"password": "second-one"}', False),
    ],
)
def test_arguments_are_fingerprinted_exactly_and_before_scrubbing(one, other, same):
    prints = {take(DONE % f'"args": {args}').facts["args"] for args in (one, other)}
    assert (len(prints) == 1) == same


def test_content_stays_out_of_the_entry_and_money_is_whole():
    sent = event("action.done", tool="t", args={"q": "zebra"}, output="zebra", usd=0.1 + 0.2)
    [entry, *_] = MemoryFleet().send(sent)
    assert b"zebra" not in entry.encode()
    assert entry.data == {"tool": "t", "nano_usd": 300_000_000}
    assert open_content(take(sent).content) == {"args": {"q": "zebra"}, "output": "zebra"}


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=5,
)


@given(JSON)
def test_a_fingerprint_does_not_depend_on_which_encoder_took_it(value):
    with suppress(InputError):
        parsed = parse_json(json.dumps(value), exact=True)
        assert canonical(parsed) == _CANONICAL.encode(parsed).encode("utf-8", "surrogatepass")


def test_the_canonical_form_is_fixed():
    sent = '{"\\u00e9\\n": [1.50, 1e-7, -0.0, 1e3, null], "a": 18446744073709551616}'
    expected = '{"a":18446744073709551616,"é\\n":[1.5,[NaN,0,"1",-7],-0.0,1000.0,null]}'
    assert canonical(parse_json(sent, exact=True)) == expected.encode()


@pytest.mark.parametrize("number", ["1e-7", "0.1000000000000000055"])
def test_a_number_in_any_notation_reaches_the_detectors(number):
    sent = f'{{"id": "v", "type": "value.observed", "run": "r", "name": "n", "value": {number}}}'
    assert take(sent).facts["number"] == float(number)


@pytest.mark.parametrize("beside", ["plain", "password=hunter2hunter2"])
def test_content_keeps_every_digit_of_a_fraction(beside):
    stored = take(DONE % f'"args": ["{beside}", 0.1000000000000000055]').content
    assert b"0.1000000000000000055" in stored
    assert b"hunter2" not in stored


FILLERS = {"outcome": "delivered", "decision": "approve", "speaker": "agent", "entries": [0]}
FILLERS |= dict.fromkeys(["passed", "wrong"], True) | {"usd": 1, "directive": 1, "policy": {}}


@pytest.mark.parametrize("kind", EVENT_MODELS)
@given(data=st.data())
def test_any_value_in_any_field_is_stored_readably_or_refused(kind, data):
    fields = EVENT_MODELS[kind].model_fields
    sent = {name: FILLERS.get(name, "x") for name, field in fields.items() if field.is_required()}
    sent["type"] = kind
    sent[data.draw(st.sampled_from(sorted(fields)))] = data.draw(JSON)
    try:
        entries = FLEET.send(json.dumps(sent))
    except InputError as error:
        assert str(error)
    else:
        assert [Entry.decode(entry.encode()).id for entry in entries] == [e.id for e in entries]


FLEET = MemoryFleet()


@pytest.mark.parametrize(
    ("name", "make"), [("events", event_schema), ("decisions", decision_schema)]
)
def test_the_published_schemas_are_current(name, make):
    published = json.loads((ROOT / "docs" / "schema" / f"{name}.json").read_text())
    assert published == make(), f"run: tallystick schema {name} > docs/schema/{name}.json"
    jsonschema.Draft202012Validator.check_schema(published)


def test_the_schema_judges_events_and_marks_content():
    schema = event_schema()
    validator = jsonschema.Draft202012Validator(schema)
    assert validator.is_valid(
        event("usage.recorded", usd=1, input_tokens=5, at="2026-01-01T00:00:00Z")
    )
    assert not validator.is_valid(event("usage.recorded", usd=-1))
    assert not validator.is_valid(event("usage.recorded", input_tokens=-1))
    fields = schema["$defs"]["ActionDone"]["properties"]
    assert (fields["tool"]["x-stored"], fields["output"]["x-stored"]) == ("entry", "content")


def test_a_lone_surrogate_does_not_make_content_grow():
    output = "\x7fé" * 1000 + "\\\ud800"
    content = take(event("action.done", tool="t", output=output)).content
    assert open_content(content) == {"output": output}
    assert len(content) < 3100
