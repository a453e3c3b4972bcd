"""A fleet with the real intake and governor but no log, for simulations and studies."""

from tallystick.governor.decide import govern
from tallystick.governor.policy.compiled import Rules
from tallystick.governor.policy.settings import Policy
from tallystick.governor.state import FleetState
from tallystick.ledger.entry import Entry
from tallystick.ledger.keys import LedgerKeys
from tallystick.streams.client.connection import RawEvent, Sender
from tallystick.streams.intake import prepare
from tallystick.streams.sequencer import keep_time, sequence_event, sequence_policy

_OWNER = Sender("memory")


class MemoryFleet:
    """Runs steps 1, 4 and 5 of the writer's commit. `seed` fixes the draws.

    It keeps no entries, so it finds no duplicates or corrections.
    """

    def __init__(self, policy: Policy | None = None, *, name: str = "default", seed: int = 0):
        self.state = FleetState(name)
        self.keys = LedgerKeys("0", seed.to_bytes(32), bytes(32))
        self.set_policy(policy or Policy())

    def set_policy(self, policy: Policy) -> list[Entry]:
        return sequence_policy(self.state, Rules(policy), _OWNER, 0, self.keys.draw)

    def send(self, event: RawEvent, now: int = 0, sender: Sender = _OWNER) -> list[Entry]:
        """The entries made: a tick if one is due, the event, and the decisions on each."""
        prepared = prepare(event, self.keys)
        entries = keep_time(self.state, now, self.keys.draw, sender)
        return entries + sequence_event(self.state, prepared, sender, now, self.keys.draw)

    def tick(self, now: int) -> list[Entry]:
        return keep_time(self.state, now, self.keys.draw)

    def govern(self, entry: Entry) -> list[Entry]:
        """The decisions on an entry that is ready made, with `state.size` as its `seq`."""
        return govern(self.state, entry, self.keys.draw)
