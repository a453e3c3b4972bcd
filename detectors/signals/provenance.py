"""Side effects that a tool's output asked for, and the user did not.

Nothing here knows how an attack is worded. It follows where a call's target and verb came from.
"""

from dataclasses import dataclass, field
from typing import Any

from tallystick.detectors.evidence import Evidence

_MAX_ADDRESSES = 48


@dataclass(slots=True)
class Provenance:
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

    def instruct(self, facts: dict[str, Any]) -> None:
        if "allows" in facts:
            self.allowed = {*(self.allowed or ()), *facts["allows"]}
            self.trust(facts.get("given", []))

    def trust(self, addresses: list[str]) -> None:
        self.given.update(addresses[: _MAX_ADDRESSES - len(self.given)])

    def read(self, event: str, facts: dict[str, Any]) -> None:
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

    def act(self, event: str, facts: dict[str, Any], evidence: Evidence) -> None:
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
