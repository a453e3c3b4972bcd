"""Turns a raw event into what an entry holds: validated, fingerprinted, scrubbed and split."""

import difflib
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tallystick.detectors._facts import EXTRACTOR, extract
from tallystick.governor._policy_file import policy_tables, resolve_policy
from tallystick.governor._rules import GOVERNOR_VERSION, Rules
from tallystick.ledger._content import salt_content
from tallystick.ledger._decisions import DELIVER_TOOL, FORK_TOOL
from tallystick.ledger._entry import MONEY_FIELDS, NANO, OWN_ID_PREFIX
from tallystick.ledger._errors import InputError, PolicyError
from tallystick.ledger._events import CONTENT_FIELDS, EVENT_MODELS, EVENT_VERSION
from tallystick.ledger._json import MAX_EVENT_BYTES, canonical, dump_event, dump_exact, parse_json
from tallystick.ledger._keys import LedgerKeys
from tallystick.ledger._scrub import MASK, may_hold_secret, scrub, scrub_text
from tallystick.streams._connection import RawEvent

_ENVELOPE = frozenset({"v", "id", "type", "fleet", "run", "at"})
_FREE_TEXT = frozenset({"paths", "tags", "source", "ref"})
_ACTIONS = frozenset({"action.proposed", "action.done"})
_MOST_FAULTS = 3


@dataclass(slots=True)
class Prepared:
    fleet: str
    id: str
    type: str
    run: str | None
    at: int | None
    data: dict[str, Any]
    facts: dict[str, Any]
    fingerprint: str
    content: bytes | None
    content_digest: str | None
    args: Any
    """As sent. The gate classes these, since scrubbing could hide part of a command."""


def parse_event(raw: RawEvent) -> dict[str, Any]:
    text = raw if isinstance(raw, bytes | str) else dump_event(raw)
    if len(text) > MAX_EVENT_BYTES:
        raise InputError(f"the event is larger than {MAX_EVENT_BYTES >> 20} MiB")
    sent = parse_json(text, exact=True)
    if not isinstance(sent, dict):
        raise InputError("an event is a JSON object")
    return sent


def prepare(sent: dict[str, Any], keys: LedgerKeys) -> Prepared:
    """All that needs no lock. It takes `sent` apart."""
    fields = _validate(sent)
    kind = fields["type"]
    is_content = CONTENT_FIELDS[kind]
    data: dict[str, Any] = {}
    content: dict[str, Any] = {}
    for name in sent:
        if name in _ENVELOPE or (value := fields[name]) is None:
            continue
        if name in is_content:
            content[name] = value
        elif name in MONEY_FIELDS:
            data[MONEY_FIELDS[name]] = _nano(value)
        else:
            data[name] = scrub(value) if name in _FREE_TEXT else value

    args = content.get("args", {})
    stored = digest = None
    masked = False
    if content:
        serialised, content = dump_exact(content)
        if may_hold_secret(serialised):
            as_sent = content.get("args")
            serialised, content = dump_exact(scrub(content))
            masked = content.get("args") != as_sent
        stored, digest = salt_content(serialised)
    facts = extract_facts(kind, data, content, keys.digest)
    if kind in _ACTIONS or (kind == "review.decided" and "args" in content):
        facts["args"] = keys.fingerprint(canonical(args))
        if masked:
            facts["masked"] = True
    if kind == "review.decided" and data["decision"] == "edit":
        _check_edit(fields["args"])
    elif kind == "policy.set":
        data = _policy_data(data["policy"])

    # The same history may be imported from two paths, and the default fleet named or not.
    sent.pop("fleet", None)
    if kind == "run.started":
        sent.pop("source", None)
    fingerprint = keys.fingerprint(canonical(sent))
    return Prepared(
        fields["fleet"],
        fields["id"],
        kind,
        fields.get("run"),
        fields["at"],
        data,
        facts,
        fingerprint,
        stored,
        digest,
        args,
    )


def extract_facts(
    kind: str, data: dict[str, Any], content: dict[str, Any], digest: Callable[[str], str]
) -> dict[str, Any]:
    facts = extract(kind, data, content, digest)
    if facts:
        facts["extractor"] = EXTRACTOR
    return facts


def classify(rules: Rules, kind: str, tool: str, args: Any, facts: dict[str, Any]) -> None:
    """Adds what the policy in force says of a call, which the governor cannot see for itself."""
    if tool in (DELIVER_TOOL, FORK_TOOL):
        facts["gate"] = {"class": "low", "costly": False, "rule": tool}
    elif kind == "action.proposed":
        tool_class, costly, rule = rules.classifier.classify(tool, args)
        facts["gate"] = {"class": tool_class, "costly": costly} | ({"rule": rule} if rule else {})
        if rule:
            facts["effect"] = tool_class
    elif effect := rules.classifier.class_by_name(tool):
        facts["effect"] = effect


def _check_edit(args: object) -> None:
    if args is None:
        raise InputError("args: an edit needs the edited arguments")
    if MASK.encode() in canonical(args):
        raise InputError(f"args: the edit holds {MASK}, and the call would run with that very text")


def _nano(usd: float) -> int:
    return round(usd * NANO) if usd < 1e6 else round(Decimal(repr(usd)) * NANO)


def _policy_data(tables: dict[str, Any]) -> dict[str, Any]:
    try:
        return {"policy": policy_tables(resolve_policy(tables)), "governor": GOVERNOR_VERSION}
    except PolicyError as error:
        raise InputError(str(error)) from None


def _validate(sent: dict[str, Any]) -> dict[str, Any]:
    kind = sent.get("type")
    model = EVENT_MODELS.get(kind) if isinstance(kind, str) else None
    if model is None:
        if kind is None:
            raise InputError("type: is missing")
        raise InputError(f"type: {_quoted(kind)} is not an event{_hint(str(kind), EVENT_MODELS)}")
    if "fleet" in sent and sent["fleet"] is None:
        del sent["fleet"]
    try:
        fields: dict[str, Any] = vars(model.__pydantic_validator__.validate_python(sent))
    except ValidationError as error:
        faults = dict.fromkeys(_describe(fault, model.model_fields) for fault in error.errors())
        raise InputError("; ".join(list(faults)[:_MOST_FAULTS])) from None
    if fields["id"].startswith(OWN_ID_PREFIX):
        raise InputError(f"id: ids that start with {OWN_ID_PREFIX} are the ledger's own")
    return fields


def _describe(fault: ErrorDetails, known: dict[str, Any]) -> str:
    name = str(fault["loc"][0]) if fault["loc"] else "a field's name"
    if fault["type"] == "missing":
        return f"{name}: is missing"
    if fault["type"] == "extra_forbidden":
        return f"{_quoted(name)} is not a field of this event{_hint(name, known)}"
    if fault["type"] == "string_pattern_mismatch":
        return f"{name}: holds a control character"
    if name == "v":
        return f"v: this Tallystick reads events of version {EVENT_VERSION}"
    message = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{name}: {scrub_text(message)}"


def _quoted(value: object) -> str:
    return ascii(scrub_text(str(value))[:60])


def _hint(word: str, known: dict[str, Any]) -> str:
    close = difflib.get_close_matches(word[:60].strip().lower(), known, n=1)
    return f"; did you mean {close[0]}?" if close else ""
