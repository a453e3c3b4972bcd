"""Intake turns a raw event into what an entry holds: validated, fingerprinted, scrubbed and split.

It reads no log and takes no lock, and its result can be pickled, so it can run in any process.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache
from typing import Any

from tallystick.detectors.facts import EXTRACTOR, extract
from tallystick.governor.policy.compiled import GOVERNOR_VERSION, Rules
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
from tallystick.ledger.scrub import MASK, mask_names, may_hold_secret, scrub_content, scrub_text
from tallystick.ledger.validation import validate_event
from tallystick.streams.client.connection import RawEvent, Receipt, RefusalCode, Sender
from tallystick.streams.estimates import add_estimate
from tallystick.streams.late_events import text_facts
from tallystick.streams.sellers import model_name

_ACTIONS = frozenset({"action.proposed", "action.done"})
_ABREAST = 64
_MAY_HOLD_TEXT = (str, list, dict)
_MAY_SEND = {
    "agent": {"agent"},
    "supervisor": {"agent"},
    "reviewer": {"reviewer"},
    "admin": {"agent", "reviewer", "admin"},
}
_NOT_STORED_AS_SENT = {
    kind: [
        name for name in model.model_fields if name in {"v", *CONTENT_FIELDS[kind], *MONEY_FIELDS}
    ]
    for kind, model in EVENT_MODELS.items()
}


@dataclass(slots=True)
class Prepared:
    """An event that has passed intake."""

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
    """A proposal's, as sent. The gate classes these, since scrubbing could hide part of one."""
    unmasked: dict[str, Any]
    """The names that held a secret, as sent. They are never stored."""

    def refusal(self, code: RefusalCode, why: str) -> Receipt:
        return Receipt("refused", self.id, self.fleet, error=scrub_text(why), code=code)

    def as_sent(self, receipt: Receipt) -> Receipt:
        """The receipt with the names by which the sender knows its event and its run."""
        if self.unmasked:
            receipt.id = self.unmasked.get("id", receipt.id)
            for decision in receipt.decisions:
                decision["cause"] = receipt.id
                if decision["run"] == self.run:
                    decision["run"] = self.unmasked.get("run", self.run)
        return receipt


Item = Prepared | Receipt
"""An event after intake. One that was refused is already a receipt."""


@dataclass(frozen=True, slots=True)
class Submission:
    """One sender's events after intake, in order."""

    sender: Sender
    rules: Rules | None
    """The policy that the sender wants in force."""
    items: list[Item]


def admit(
    events: Sequence[RawEvent], sender: Sender, policy: Mapping[str, Any] | None, keys: LedgerKeys
) -> Submission:
    """Takes events through intake. A bad policy raises, and a bad event costs only itself."""
    return submission(*terms(sender, policy, keys), examine(events, keys))


def terms(
    sender: Sender, policy: Mapping[str, Any] | None, keys: LedgerKeys
) -> tuple[Sender, Rules | None]:
    """The sender as entries will name it, and the rules that it wants in force."""
    if (name := _masked_name(sender.name, keys)) != sender.name:
        sender = replace(sender, name=name)
    return sender, None if policy is None else Rules(resolve_policy(policy))


@lru_cache(maxsize=256)
def _masked_name(name: str, keys: LedgerKeys) -> str:
    return str(mask_names(name, keys.digest))


def examine(events: Sequence[RawEvent], keys: LedgerKeys) -> list[Item]:
    """The costly part of intake, which is the same whoever sent the events.

    A few dozen events take each step together, which keeps its code in the processor's caches.
    """
    items: list[Item] = []
    for start in range(0, len(events), _ABREAST):
        drafts = [_Draft(raw) for raw in events[start : start + _ABREAST]]
        for step in _STEPS:
            for draft in drafts:
                if draft.refusal is None:
                    try:
                        step(draft, keys)
                    except Exception as error:  # Even a bug must not cost the other events.
                        draft.refusal = _refusal(draft.sent, error)
        items += [draft.refusal or draft.event for draft in drafts]
    return items


def prepare(raw: RawEvent, keys: LedgerKeys) -> Prepared:
    """Takes one event through intake, and raises if it is refused."""
    draft = _Draft(raw)
    for step in _STEPS:
        step(draft, keys)
    return draft.event


def submission(sender: Sender, rules: Rules | None, items: list[Item]) -> Submission:
    """Refuses the events that are beyond the sender's rights."""
    if sender.fleets is not None or sender.role not in (None, "admin"):
        for place, event in enumerate(items):
            if isinstance(event, Prepared) and (why := _why_forbidden(event, sender, rules)):
                items[place] = event.refusal("forbidden", why)
    return Submission(sender, rules, items)


def _refusal(sent: dict[str, Any], error: Exception) -> Receipt:
    why = str(error)
    if not isinstance(error, InputError):
        why = f"cannot be read: {scrub_text(repr(error)):.80}"
    named = sent.get("id")
    event_id = named[:512] if isinstance(named, str) and named.isprintable() else None
    return Receipt("refused", event_id, error=scrub_text(why), code="invalid")


def _why_forbidden(event: Prepared, sender: Sender, rules: Rules | None) -> str | None:
    if sender.fleets is not None and event.fleet not in sender.fleets:
        return f"{sender.name} may not write to fleet {event.fleet}"
    if sender.role is None or sender.role == "admin":
        return None
    if rules is not None or sender.mode == "imported":
        return "only an admin may import or set a policy"
    if EVENT_MODELS[event.type].sent_by not in _MAY_SEND[sender.role]:
        return f"the role {sender.role} may not send {event.type}"
    return None


def parse_event(raw: RawEvent) -> dict[str, Any]:
    text = raw if isinstance(raw, (bytes, str)) else dump_event(raw)
    if len(text) > MAX_EVENT_BYTES:
        raise InputError(f"the event is larger than {MAX_EVENT_BYTES >> 20} MiB")
    sent = parse_json(text, exact=True)
    if not isinstance(sent, dict):
        raise InputError("an event is a JSON object")
    return sent


class _Draft:
    """An event on its way through `_STEPS`."""

    __slots__ = ("content", "event", "masked", "raw", "refusal", "sent", "sent_content")

    event: Prepared
    sent_content: dict[str, Any]
    content: dict[str, Any]
    """Scrubbed."""
    masked: bool
    """Whether scrubbing changed its `args`."""

    def __init__(self, raw: RawEvent) -> None:
        self.raw = raw
        self.sent: dict[str, Any] = {}
        self.refusal: Receipt | None = None


def _parse(draft: _Draft, keys: LedgerKeys) -> None:
    sent = draft.sent = parse_event(draft.raw)
    if sent.get("fleet", "") is None:
        del sent["fleet"]


def _validate(draft: _Draft, keys: LedgerKeys) -> None:
    """Also sets the content apart from what the entry keeps, and masks the latter."""
    data = validate_event(draft.sent)
    kind, fleet, at = data.pop("type"), data.pop("fleet", DEFAULT_FLEET), data.pop("at", None)
    if "model" in data:
        data["model"] = model_name(data["model"])
    if kind == "usage.recorded":
        add_estimate(data, at)
    content = draft.sent_content = {}
    for name in _NOT_STORED_AS_SENT[kind]:
        if name in data:
            value = data.pop(name)
            if name in CONTENT_FIELDS[kind]:
                content[name] = value
            elif name in MONEY_FIELDS:
                data[MONEY_FIELDS[name]] = _nano(value)
    unmasked = _mask_names(data, keys)
    if kind == "review.decided" and data["decision"] == "edit":
        _check_edit(content.get("args"))
    event_id, run = data.pop("id"), data.pop("run", None)
    args = content.get("args", {}) if kind == "action.proposed" else None
    draft.event = Prepared(fleet, event_id, kind, run, at, data, {}, "", None, None, args, unmasked)


def _scrub(draft: _Draft, keys: LedgerKeys) -> None:
    event, content = draft.event, draft.sent_content
    if "containing" in content:
        content = {name: value for name, value in content.items() if name != "containing"}
    draft.content, draft.masked = content, False
    if content:
        scrubbed = scrub_content(content, event.data.get("name"))
        draft.masked = scrubbed.get("args") != content.get("args")
        serialised, draft.content = dump_exact(scrubbed)
        event.content, event.content_digest = salt_content(serialised)


def _extract(draft: _Draft, keys: LedgerKeys) -> None:
    event = draft.event
    event.facts = extract_facts(event.type, event.data, draft.content, keys.digest)
    if event.type == "policy.set":
        event.data = _policy_data(event.data["policy"])


def _fingerprint(draft: _Draft, keys: LedgerKeys) -> None:
    """These are of what was sent, secrets and all."""
    event, sent, content = draft.event, draft.sent, draft.sent_content
    if event.type in _ACTIONS or (event.type == "review.decided" and "args" in content):
        event.facts["args"] = keys.fingerprint(canonical(content.get("args", {})))
        if draft.masked:
            event.facts["masked"] = True
    if "containing" in content:
        event.facts |= text_facts(content["containing"], keys.digest)
    # The same history may be imported from two paths, and the default fleet named or not.
    sent.pop("fleet", None)
    if event.type in ("run.started", "run.finished"):
        sent.pop("source", None)
    event.fingerprint = keys.fingerprint(canonical(sent))


_STEPS = (_parse, _validate, _scrub, _extract, _fingerprint)


def _mask_names(data: dict[str, Any], keys: LedgerKeys) -> dict[str, Any]:
    """Masks the fields that the entry keeps for good. Returns those that changed, as they were."""
    if not may_hold_secret(dump_json([*data.values()])):
        return {}
    unmasked = {}
    for name, value in data.items():
        # A policy with a secret is refused: masked, it would mean something else.
        if name == "policy" or not isinstance(value, _MAY_HOLD_TEXT):
            continue
        if (masked := mask_names(value, keys.digest)) != value:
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
