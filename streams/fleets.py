"""Keeps each fleet's state in step with its log, which other processes also write."""

import warnings
from contextlib import suppress
from dataclasses import dataclass

from tallystick.governor.evolve import evolve
from tallystick.governor.state import FleetState
from tallystick.ledger.entry import Entry
from tallystick.ledger.errors import LedgerError
from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.ledger.tree import Frontier, leaf_hash
from tallystick.streams.snapshots import PagedRuns, Snapshots, StaleSnapshotError

SNAPSHOT_EVERY = 20_000
_WORTH_SAVING = 200


@dataclass(slots=True)
class LoadedFleet:
    state: FleetState
    runs: PagedRuns
    tree: Frontier
    saved_at: int


class Fleets:
    """Used only under the ledger's lock."""

    def __init__(self, log: SqliteLog) -> None:
        self._log = log
        self._snapshots = Snapshots(log.cache, log.ledger_id)
        self._loaded: dict[str, LoadedFleet] = {}

    def current(self, name: str, head: Frontier) -> LoadedFleet:
        """The fleet as of `head`: from memory, else from a snapshot, else from its first entry."""
        fleet = self._loaded.pop(name, None)
        if fleet is None or not _same(fleet.tree, head):
            fleet = self._caught_up(name, fleet, head)
        self._loaded[name] = fleet
        return fleet

    def forget(self, name: str) -> None:
        self._loaded.pop(name, None)

    def forget_all(self) -> None:
        self._loaded.clear()

    def start_over(self, why: StaleSnapshotError) -> None:
        """A fleet in memory that needs the discarded cache finds out when it next looks there."""
        warnings.warn(f"rebuilding the cache from the log: {why}", RuntimeWarning, stacklevel=2)
        self._snapshots.discard()

    def _caught_up(self, name: str, fleet: LoadedFleet | None, head: Frontier) -> LoadedFleet:
        try:
            if fleet and self._may_continue(fleet) and self._follow(fleet, head):
                return fleet
            if (fleet := self._restore(name)) and self._follow(fleet, head):
                return fleet
        except StaleSnapshotError as error:
            self.start_over(error)
        runs = PagedRuns(self._snapshots, name)
        fleet = LoadedFleet(FleetState(name, runs), runs, Frontier(), 0)
        if not self._follow(fleet, head):
            raise LedgerError(f"fleet {name} does not match its hashes; run `tallystick verify`")
        return fleet

    def _may_continue(self, fleet: LoadedFleet) -> bool:
        """Idle runs are read from the snapshot, so it must not be ahead of what is in memory."""
        position = self._snapshots.position(fleet.state.name)
        if position is None or fleet.runs.epoch is None:
            return position is None and fleet.runs.epoch is None
        return position[0] == fleet.runs.epoch and position[1] <= fleet.tree.size

    def _restore(self, name: str) -> LoadedFleet | None:
        loaded = self._snapshots.load(name)
        return None if loaded is None else LoadedFleet(*loaded, saved_at=loaded[2].size)

    def _follow(self, fleet: LoadedFleet, head: Frontier) -> bool:
        for record in self._log.records(fleet.state.name, fleet.tree.size, head.size):
            if record.seq != fleet.tree.size or leaf_hash(record.body) != record.leaf:
                return False
            evolve(fleet.state, Entry.decode(record.body))
            fleet.tree.append(record.leaf)
            if fleet.tree.size - fleet.saved_at >= SNAPSHOT_EVERY:
                self._save(fleet)
        return _same(fleet.tree, head)

    def save_due(self, *, closing: bool = False) -> None:
        """Call it only when all that is in memory is committed."""
        for fleet in list(self._loaded.values()):
            if fleet.tree.size - fleet.saved_at >= (_WORTH_SAVING if closing else SNAPSHOT_EVERY):
                with suppress(StaleSnapshotError):
                    if fleet.runs.epoch is None or self._may_continue(fleet):
                        self._save(fleet)
                        continue
                self.forget(fleet.state.name)

    def _save(self, fleet: LoadedFleet) -> None:
        """A cache that cannot be written, on a full disk say, costs memory and nothing else."""
        with suppress(StaleSnapshotError):
            self._snapshots.save(fleet.state, fleet.runs, fleet.tree)
        fleet.saved_at = fleet.tree.size

    def close(self) -> None:
        self.save_due(closing=True)
        self._loaded.clear()
        self._snapshots.close()


def _same(tree: Frontier, other: Frontier) -> bool:
    return tree.size == other.size and tree.pack() == other.pack()
