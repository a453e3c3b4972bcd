"""The simulator's connection to a real governor in memory."""

from random import Random
from typing import Any

from tallystick.governor.policy.settings import Policy
from tallystick.ledger.entry import Entry
from tallystick.ledger.events import CONTENT_FIELDS
from tallystick.ledger.runs import REVIEWS
from tallystick.streams.client.connection import Sender
from tallystick.streams.memory import MemoryFleet

FLEET = "simulated"
SIGNAL = "signal"
"""The name under which a simulated run reports its noisy signal."""

HARNESS = Sender("simulator", "supervisor")
PEOPLE = Sender("simulator", "reviewer")


def sender_of(kind: str) -> Sender:
    return PEOPLE if kind in REVIEWS else HARNESS


class Link:
    """The full way to the governor.

    Sends every event through intake. Simulated work takes no time, so no deadline passes.
    """

    def __init__(self, policy: Policy, seed: str) -> None:
        self.fleet = MemoryFleet(policy, name=FLEET, seed=Random(seed).getrandbits(256))
        self.state = self.fleet.state

    def send(self, kind: str, run: str, /, **fields: Any) -> list[Entry]:
        """The decisions on the event."""
        return self.admit(kind, run, fields)[1:]

    def read(self, run: str, value: float) -> None:
        self.send("value.observed", run, name=SIGNAL, value=value)

    def forget_runs(self) -> None:
        """Drops all runs once they are over, so that memory does not grow with the simulation."""
        self.state.runs = {}
        self.state.wake_at.clear()

    def admit(self, kind: str, run: str, fields: dict[str, Any]) -> list[Entry]:
        event = {"id": f"e{self.state.size}", "type": kind, "fleet": FLEET, "run": run, **fields}
        return self.fleet.send(event, sender=sender_of(kind))


class QuickLink(Link):
    """Makes the same entries several times as fast, by asking intake once for each kind of content.

    The entries lack only their fingerprint and the digest of their content, which no rule reads.
    """

    def __init__(self, policy: Policy, seed: str) -> None:
        super().__init__(policy, seed)
        self._known: dict[tuple[object, ...], Entry] = {}
        self._reading: Entry | None = None

    def send(self, kind: str, run: str, /, **fields: Any) -> list[Entry]:
        key = (kind, fields.get("tool"), str(fields["args"]) if "args" in fields else None)
        like = self._known.get(key)
        if like is None:
            self._known[key], *decisions = self.admit(kind, run, fields)
            return decisions
        if "args" in fields:
            fields = {name: v for name, v in fields.items() if name not in CONTENT_FIELDS[kind]}
        return self._govern(like, run, fields, like.facts)

    def read(self, run: str, value: float) -> None:
        like = self._reading
        if like is None:
            self._reading = self.admit("value.observed", run, {"name": SIGNAL, "value": value})[0]
        else:
            self._govern(like, run, like.data, like.facts | {"number": value})

    def _govern(
        self, like: Entry, run: str, data: dict[str, Any], facts: dict[str, Any]
    ) -> list[Entry]:
        seq = self.state.size
        return self.fleet.govern(
            Entry(
                FLEET, seq, f"e{seq}", like.type, 0, like.sender, like.role, like.mode, run, None,
                data, facts,
            )
        )  # fmt: skip
