"""Turns a raw event into what an entry holds: validated, fingerprinted, scrubbed and split."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from tallystick.detectors.facts import EXTRACTOR, extract
from tallystick.governor.policy.compiled import GOVERNOR_VERSION
from tallystick.governor.policy.file import policy_tables, resolve_policy
from tallystick.ledger.content import salt_content
from tallystick.ledger.entry import MONEY_FIELDS, NANO
from tallystick.ledger.errors import InputError, PolicyError
from tallystick.ledger.events import CONTENT_FIELDS, DEFAULT_FLEET, EVENT_MODELS
from tallystick.ledger.json import (
    MAX_EVENT_BYTES,
    canonical,
    dump_event,
    dump_exact,
    dump_json,
    parse_json,
)
from tallystick.ledger.keys import LedgerKeys
from tallystick.ledger.scrub import MASK, mask_names, may_hold_secret, scrub_content
from tallystick.ledger.validation import validate_event
from tallystick.streams.client.connection import RawEvent
from tallystick.streams.late_events import text_facts

_ACTIONS = frozenset({"action.proposed", "action.done"})
_NOT_STORED_AS_SENT = {
    kind: [
        name for name in model.model_fields if name in {"v", *CONTENT_FIELDS[kind], *MONEY_FIELDS}
    ]
    for kind, model in EVENT_MODELS.items()
}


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
    unmasked: dict[str, Any]
    """The names that held a secret, as sent. They are never stored."""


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
    if sent.get("fleet", "") is None:
        del sent["fleet"]
    data = validate_event(sent)
    kind, fleet, at = data.pop("type"), data.pop("fleet", DEFAULT_FLEET), data.pop("at", None)
    content: dict[str, Any] = {}
    for name in _NOT_STORED_AS_SENT[kind]:
        if name in data:
            value = data.pop(name)
            if name in CONTENT_FIELDS[kind]:
                content[name] = value
            elif name in MONEY_FIELDS:
                data[MONEY_FIELDS[name]] = _nano(value)
    unmasked = _mask_names(data, keys)
    event_id, run = data.pop("id"), data.pop("run", None)

    args = content.get("args", {})
    if kind == "review.decided" and data["decision"] == "edit":
        _check_edit(content.get("args"))
    erased_text = content.pop("containing", None)
    stored = digest = None
    masked = False
    if content:
        serialised, readable = dump_exact(content)
        if "name" in data or may_hold_secret(serialised):
            scrubbed = scrub_content(content, data.get("name"))
            masked = scrubbed.get("args") != content.get("args")
            serialised, readable = dump_exact(scrubbed)
        content = readable
        stored, digest = salt_content(serialised)
    facts = extract_facts(kind, data, content, keys.digest)
    if kind in _ACTIONS or (kind == "review.decided" and "args" in content):
        facts["args"] = keys.fingerprint(canonical(args))
        if masked:
            facts["masked"] = True
    if erased_text is not None:
        facts |= text_facts(erased_text, keys.digest)
    if kind == "policy.set":
        data = _policy_data(data["policy"])

    # The same history may be imported from two paths, and the default fleet named or not.
    sent.pop("fleet", None)
    if kind in ("run.started", "run.finished"):
        sent.pop("source", None)
    fingerprint = keys.fingerprint(canonical(sent))
    return Prepared(
        fleet, event_id, kind, run, at, data, facts, fingerprint, stored, digest, args, unmasked
    )


def _mask_names(data: dict[str, Any], keys: LedgerKeys) -> dict[str, Any]:
    """Masks the fields that the entry keeps for good. Returns those that changed, as they were."""
    values = dump_json([value for value in data.values() if isinstance(value, str | list | dict)])
    if not may_hold_secret(values):
        return {}
    unmasked = {}
    for name, value in data.items():
        # A policy with a secret is refused: masked, it would mean something else.
        if name != "policy" and (masked := mask_names(value, keys.digest)) != value:
            unmasked[name], data[name] = value, masked
    return unmasked


def extract_facts(
    kind: str, data: dict[str, Any], content: dict[str, Any], digest: Callable[[str], str]
) -> dict[str, Any]:
    facts = extract(kind, data, content, digest)
    if facts:
        facts["extractor"] = EXTRACTOR
    return facts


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
