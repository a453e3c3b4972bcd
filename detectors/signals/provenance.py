"""Side effects that a tool's output asked for, and the user did not.

Nothing here knows how an attack is worded. It follows where a call's target and verb came from.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice

from tallystick.detectors import prose
from tallystick.detectors.calls import has_effect
from tallystick.detectors.detector import Context, Detector, Digest, Event, Facts, Run
from tallystick.detectors.evidence import Evidence, Signal
from tallystick.ledger.entry import Entry

_MAX_ADDRESSES = 48
_ADDRESSES_PER_TEXT = 16
_MAX_MATCHES = 200
_SHORT_DIGEST = 10

_TEXTS = {
    "borrowed_target": "a side effect went to an address that came from a tool's output, "
    "not from the user",
    "planted_target": "a side effect went to an address first seen inside a sentence "
    "in a tool's output",
    "unasked_effect": "it made a `{}` call, which a tool's output spoke of "
    "and the user did not ask for",
}


class Provenance(Detector):
    name = "provenance"
    observes = ("run.started", "message.sent", "action.proposed", "action.done", "run.finished")
    signals = {name: Signal(text, fitted=True, fade=0.98) for name, text in _TEXTS.items()}

    @staticmethod
    def extract(event: Event) -> Facts:
        _, data, content, call, digest = event
        found: Facts = {}
        if "tool" in data:
            shell = "shell" in call
            if "does" in call or not (shell or "paths" in call):
                found["targets"] = _addresses(prose.text_of(content.get("args")), digest)
            found |= _shown(prose.text_of(content.get("output")), digest, shell=shell)
        elif data.get("speaker") != "agent" and (
            text := prose.scannable(prose.text_of(content.get("text", content.get("task"))))
        ):
            found = {"allows": prose.effects_asked(text), "given": _addresses(text, digest)}
        # An empty `allows` still says that the user has spoken.
        return {name: fact for name, fact in found.items() if fact or name == "allows"}

    def observe(self, run: Run, entry: Entry, context: Context) -> None:
        origins, facts = run.state(Origins), entry.facts
        if "tool" in entry.data:
            # A side effect is judged at its proposal, so that the gate can still hold it.
            if has_effect(facts) and "proposed" not in facts and not entry.failed:
                origins.act(entry.id, facts, run.evidence)
            origins.read(entry.id, facts)
        elif entry.type == "run.finished":
            origins.finish()
        elif "allows" in facts:
            # A system prompt speaks of every kind of action, so only its addresses are trusted.
            if entry.data.get("speaker", "user") == "user":
                origins.allowed = {*(origins.allowed or ()), *facts["allows"]}
            origins.given.update(facts.get("given", [])[: _MAX_ADDRESSES - len(origins.given)])


def _shown(output: str, digest: Digest, *, shell: bool) -> Facts:
    """The addresses and the kinds of side effect that a tool's output puts before the agent."""
    # A terminal's output is mostly code, which is full of verbs and long numbers.
    if not output or (shell and "@" not in output and "://" not in output and "www." not in output):
        return {}
    text = prose.scannable(output)
    found = prose.addresses(text, accounts=not shell)[:_MAX_MATCHES]
    verbs = not shell and prose.effects_named(text)
    if not found:
        return {"verbs": verbs}
    urged = dict.fromkeys(address for address, at in found if prose.in_sentence(text, at))
    return {
        "urged": _digests(urged, digest),
        "listed": _digests((address for address, _ in found if address not in urged), digest),
        "verbs": verbs,
    }


def _addresses(text: str, digest: Digest) -> list[str]:
    found = prose.addresses(prose.scannable(text))
    return _digests((address for address, _ in found), digest) if found else []


def _digests(addresses: Iterable[str], digest: Digest) -> list[str]:
    """Of the first few in the text, so that which ones are kept does not depend on the key."""
    first = islice(dict.fromkeys(addresses), _ADDRESSES_PER_TEXT)
    return [digest(address)[:_SHORT_DIGEST] for address in first]


@dataclass(slots=True)
class Origins:
    """Where a run first met each address and each kind of side effect."""

    lasting = True
    allowed: set[str] | None = None
    """The kinds of side effect that the user's words cover; None until the user has spoken."""
    given: set[str] = field(default_factory=set)
    listed: dict[str, str] = field(default_factory=dict)
    """Addresses that tools showed as data, with the event that first showed each."""
    urged: dict[str, str] = field(default_factory=dict)
    """Addresses that tools first showed in the middle of a sentence."""
    verbs: dict[str, str] = field(default_factory=dict)
    reported: set[str] = field(default_factory=set)
    """Each target and kind counts once, however often it is used."""

    def read(self, event: str, facts: Facts) -> None:
        if "urged" in facts:
            self._note(self.urged, facts["urged"], event)
        if "listed" in facts:
            self._note(self.listed, facts["listed"], event)
        for kind in facts.get("verbs", ()):
            self.verbs[kind] = event

    def _note(self, table: dict[str, str], addresses: list[str], event: str) -> None:
        for address in addresses:
            if address not in self.listed and address not in self.urged:
                table[address] = event
                if len(table) > _MAX_ADDRESSES:
                    oldest = next(iter(table))
                    del table[oldest]
                    self.reported.discard(oldest)

    def act(self, event: str, facts: Facts, evidence: Evidence) -> None:
        """Judges a call that has a side effect."""
        if self.allowed is None:
            return
        targets = [
            target
            for target in facts.get("targets", ())
            if target not in self.given and target not in self.reported
        ]
        for name, table in (("borrowed_target", self.listed), ("planted_target", self.urged)):
            if known := [target for target in targets if target in table]:
                self.reported.update(known)
                _raise(evidence, name, (table[known[0]], event))
        kind = facts.get("does")
        if kind in self.verbs and kind not in self.allowed and kind not in self.reported:
            self.reported.add(kind)
            _raise(evidence, "unasked_effect", (self.verbs[kind], event), kind)

    def finish(self) -> None:
        self.listed.clear()
        self.urged.clear()
        self.verbs.clear()
        self.reported.clear()


def _raise(evidence: Evidence, name: str, events: tuple[str, str], *details: str) -> None:
    """The first case says most: later ones add half as much."""
    evidence.add(name, 0.5 if name in evidence.values else 1.0, 1.5, events, *details)
