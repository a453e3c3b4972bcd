"""The writer's fleets: each one's state, kept in step with a log that other processes also write.

`Fleets` holds them between commits. A `Transaction` opens those that one commit touches.
"""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from tallystick.governor.evolve import evolve
from tallystick.governor.rules.budgets import COST_FIELDS
from tallystick.governor.state import FleetState
from tallystick.ledger.content import open_content
from tallystick.ledger.entry import Entry
from tallystick.ledger.errors import (
    DamagedFleetError,
    InvalidEventError,
    LedgerError,
    LedgerUnavailableError,
)
from tallystick.ledger.reader import Record, damaged_fleet
from tallystick.ledger.scrub import scrub_text
from tallystick.ledger.store.sqlite import Row, SqliteLog
from tallystick.ledger.times import MINUTE
from tallystick.ledger.tree import Frontier, leaf_hash
from tallystick.streams.intake import Prepared, Submission
from tallystick.streams.late_events import Digest, is_covered
from tallystick.streams.sequencer import is_on_time
from tallystick.streams.snapshots import PagedRuns, Snapshots, StaleSnapshotError

_FOR_THE_GATE = ("action.proposed", "review.decided")
_BULK_EVENTS = 800
"""More than the server puts in one commit."""


@dataclass(frozen=True, slots=True)
class SnapshotLimits:
    """After how many new entries a fleet's state is saved."""

    every: int = 20_000
    on_close: int = 200
    runs_a_commit: int = 16
    """How many runs a small commit pickles, once a snapshot is due."""


@dataclass(slots=True)
class LoadedFleet:
    state: FleetState
    runs: PagedRuns
    tree: Frontier
    saved_at: int


class Fleets:
    """The fleets that are in memory. Use it only under the ledger's lock."""

    def __init__(self, log: SqliteLog, limits: SnapshotLimits) -> None:
        self._log, self._limits = log, limits
        self._snapshots = Snapshots(log.cache, log.ledger_id)
        self._loaded: dict[str, LoadedFleet] = {}

    @contextmanager
    def transaction(self, submissions: Iterable[Submission], now: int) -> Iterator["Transaction"]:
        """What is added in it commits together or not at all, in memory too."""
        transaction = Transaction(self._log, self, submissions, now)
        try:
            with self._log.transaction(bulk=transaction.events >= _BULK_EVENTS):
                yield transaction
        except StaleSnapshotError as error:
            self._loaded.clear()
            self._start_over(error)
            raise
        except BaseException:
            for name in transaction.opened:
                self._loaded.pop(name, None)
            raise
        gradually = transaction.events < _BULK_EVENTS
        self.save_due(transaction.opened, self._limits.every, gradually=gradually)

    def current(self, name: str, head: Frontier) -> LoadedFleet:
        """The fleet as of `head`: from memory, else from a snapshot, else from its first entry."""
        fleet = self._loaded.pop(name, None)
        if fleet is None or not _same(fleet.tree, head):
            fleet = self._caught_up(name, fleet, head)
        self._loaded[name] = fleet
        return fleet

    @property
    def limit_retention(self) -> bool:
        """Whether the policy of any of them has content expire."""
        policies = [fleet.state.rules.policy for fleet in list(self._loaded.values())]
        return any(policy.retention.content_days for policy in policies)

    def is_on_time(self, name: str, head: Frontier | None, now: int) -> bool:
        """Whether the fleet is in memory as of `head`, with no deadline near."""
        if head is None or (fleet := self._loaded.get(name)) is None:
            return False
        return _same(fleet.tree, head) and is_on_time(fleet.state, now)

    def _start_over(self, why: StaleSnapshotError) -> None:
        """Discards the cache. A fleet in memory that needs it finds out when it next looks."""
        warnings.warn(f"rebuilding the cache from the log: {why}", RuntimeWarning, stacklevel=2)
        self._snapshots.discard()

    def _caught_up(self, name: str, fleet: LoadedFleet | None, head: Frontier) -> LoadedFleet:
        try:
            if fleet and self._may_continue(fleet) and self._follow(fleet, head):
                return fleet
            if (fleet := self._restore(name)) and self._follow(fleet, head):
                return fleet
        except StaleSnapshotError as error:
            self._start_over(error)
        runs = PagedRuns(self._snapshots, name)
        fleet = LoadedFleet(FleetState(name, runs), runs, Frontier(), 0)
        if not self._follow(fleet, head):
            raise LedgerError(f"fleet {name} does not match its hashes; run `tallystick verify`")
        return fleet

    def _may_continue(self, fleet: LoadedFleet) -> bool:
        """Whether a fleet in memory can catch up from where it is.

        Idle runs are read from the snapshot, so it must not be ahead of what is in memory.
        """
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
            if fleet.tree.size - fleet.saved_at >= self._limits.every:
                self._save(fleet)
        return _same(fleet.tree, head)

    def save_due(self, names: Iterable[str], due: int, *, gradually: bool = False) -> None:
        """Saves the fleets with so many new entries. All that is in memory must be committed."""
        for name in names:
            if (fleet := self._loaded.get(name)) and fleet.tree.size - fleet.saved_at >= due:
                if gradually and self._put_off(fleet):
                    continue
                with suppress(StaleSnapshotError):
                    if fleet.runs.epoch is None or self._may_continue(fleet):
                        self._save(fleet)
                        continue
                del self._loaded[name]

    def _put_off(self, fleet: LoadedFleet) -> bool:
        """Spreads the pickling of many runs over several commits, since the gate waits for it."""
        limits = self._limits
        overdue = fleet.tree.size - fleet.saved_at - limits.every
        if len(fleet.runs.hot) > 2 * limits.runs_a_commit and overdue < limits.every // 10:
            with suppress(StaleSnapshotError):
                fleet.runs.prepare(limits.runs_a_commit)
                return True
        return False

    def _save(self, fleet: LoadedFleet) -> None:
        """Saves a snapshot.

        A cache that cannot be written, on a full disk say, costs memory and nothing else.
        """
        with suppress(StaleSnapshotError):
            self._snapshots.save(fleet.state, fleet.runs, fleet.tree)
        fleet.saved_at = fleet.tree.size

    def close(self) -> None:
        self.save_due(list(self._loaded), self._limits.on_close)
        self._loaded.clear()
        self._snapshots.close()


class Transaction:
    """The fleets that one commit touches."""

    def __init__(
        self, log: SqliteLog, fleets: Fleets, submissions: Iterable[Submission], now: int
    ) -> None:
        self._log, self._fleets, self._now = log, fleets, now
        self.opened: dict[str, OpenFleet] = {}
        self._damaged: dict[str, str] = {}
        self._events: dict[str, list[Prepared]] = {}
        self.events = 0
        for submission in submissions:
            self.events += len(submission.items)
            for event in submission.items:
                if isinstance(event, Prepared):
                    self._events.setdefault(event.fleet, []).append(event)

    def has(self, name: str) -> bool:
        return name in self.opened or self._log.tree(name)[0] is not None

    def needing_time(self, names: Sequence[str] | None) -> list[str]:
        """Of these fleets, or all, those that a tick must open. It costs one query for any number.

        The first is always among them, so that a tick finds out when the ledger is closed.
        """
        heads, on_time = self._log.trees(), self._fleets.is_on_time
        return [
            name
            for place, name in enumerate(heads if names is None else names)
            if not (place and on_time(name, heads.get(name), self._now))
        ]

    def open(self, name: str) -> "OpenFleet":
        """The fleet, caught up with its log. A damaged one is read once, and raises each time."""
        if name not in self.opened:
            if name in self._damaged:
                raise DamagedFleetError(self._damaged[name])
            try:
                self.opened[name] = self._catch_up(name)
            except DamagedFleetError as error:
                self._damaged[name] = str(error)
                raise
        return self.opened[name]

    def _catch_up(self, name: str) -> "OpenFleet":
        number, head = self._log.tree(name)
        # A fleet's name chooses its Kafka partition and its tokens, so it cannot be masked.
        if number is None and scrub_text(name) != name:
            raise InvalidEventError("fleet: looks like a secret; choose another name")
        try:
            fleet = self._fleets.current(name, head)
        except LedgerUnavailableError:
            raise
        except LedgerError as error:
            raise DamagedFleetError(str(error)) from error
        if (behind := (fleet.state.clock.wall - self._now) // MINUTE) > 0:
            warnings.warn(
                f"the clock is {behind} minutes behind the last entry of fleet {name}, "
                "which goes by this clock from here on",
                RuntimeWarning,
                stacklevel=2,
            )
        return OpenFleet(self._log, number, fleet, self._events.get(name, []))

    def flush(self) -> None:
        for fleet in self.opened.values():
            fleet.flush()

    def written(self) -> list[tuple[str, Record]]:
        """Each new entry with its fleet, in order, as of the last `flush`."""
        return [
            (name, Record(row.seq, row.leaf, row.body, row.content))
            for name, fleet in self.opened.items()
            for row in fleet.rows
        ]


class OpenFleet:
    """A fleet during a commit: what its log holds, together with what the commit has added."""

    def __init__(
        self, log: SqliteLog, number: int | None, fleet: LoadedFleet, events: list[Prepared]
    ) -> None:
        self._log, self._number, self._tree = log, number, fleet.tree
        self.name, self.state = fleet.state.name, fleet.state
        self.rows: list[Row] = []
        """What has been inserted."""
        self._staged: list[Entry] = []
        self._contents: dict[int, bytes | None] = {}
        self._keyed: dict[str, list[Entry]] = {}
        self._redactions: list[Entry] | None = None
        self._known: dict[str, int] = {}
        self._look_up([event.id for event in events])
        keys = [event.data["key"] for event in events if "key" in event.data]
        self._used_keys = log.used_keys(number, keys) if keys and number is not None else set()
        """Of the keys of this commit's events, those that the log has."""

    def _look_up(self, event_ids: list[str]) -> None:
        if self._number is not None and event_ids:
            self._known.update(self._log.known(self._number, event_ids))

    def _decode(self, body: bytes) -> Entry:
        try:
            return Entry.decode(body)
        except LedgerError as error:
            raise damaged_fleet(self.name) from error

    def entries_of(self, event: Prepared) -> list[Entry]:
        """The entry that has this event's id, if there is one, and the decisions on it."""
        if event.unmasked:
            self._keep_stored_names(event)
        if (seq := self._known.get(event.id)) is None:
            return []
        return [*map(self._decode, self._log.answered(self._flushed_number(), seq))]

    def _keep_stored_names(self, event: Prepared) -> None:
        """A name that an earlier release stored in clear goes on naming the same thing."""
        if self._number is None:
            return
        sent = event.unmasked
        if "id" in sent:
            self._look_up([sent["id"]])
            if sent["id"] in self._known:
                event.id = sent["id"]
        if "key" in sent and self._log.keyed(self._number, sent["key"]):
            event.data["key"] = sent["key"]
            self._used_keys.add(sent["key"])
        if "run" in sent and self.state.runs.get(sent["run"]):
            event.run = sent["run"]
        run = self.state.runs.get(event.run) if "action" in sent and event.run else None
        if run and (sent["action"] in run.actions or sent["action"] in run.requests):
            event.data["action"] = sent["action"]

    def add(self, entries: list[Entry]) -> None:
        self._staged += entries

    def add_event(self, event: Prepared, entries: list[Entry]) -> None:
        """Adds an event's own entry, and then the decisions on it."""
        self._staged += entries
        seq = self._known[event.id] = entries[0].seq
        self._contents[seq] = event.content
        if "key" in event.data:
            self._keyed.setdefault(event.data["key"], []).append(entries[0])

    def flush(self) -> None:
        """Inserts what is staged, so that it can be read back."""
        if self._staged:
            content = self._contents.get
            rows = [Row.of(entry, entry.encode(), content(entry.seq)) for entry in self._staged]
            for row in rows:
                self._tree.append(row.leaf)
            self._number = self._log.insert(self.name, self._number, rows, self._tree)
            self.rows += rows
            self._used_keys.update(self._keyed)
            self._staged, self._keyed = [], {}

    def _flushed_number(self) -> int:
        self.flush()
        if self._number is None:
            raise RuntimeError(f"fleet {self.name} has no entry to read back")
        return self._number

    def counted(self, event: Prepared) -> dict[str, float] | None:
        """The most that earlier entries with this key reported, if there are any."""
        key = event.data["key"]
        stored = []
        if self._number is not None and key in self._used_keys:
            stored = self._log.keyed(self._number, key)
        elif key not in self._keyed:
            return None
        entries = [*map(self._decode, stored), *self._keyed.get(key, ())]
        earlier = [entry.data for entry in entries if entry.type == event.type]
        if not earlier:
            return None
        names = sorted(COST_FIELDS & {name for data in earlier for name in data})
        return {name: max(data.get(name, 0) for data in earlier) for name in names}

    def was_redacted(self, event: Prepared, digest: Digest) -> bool:
        """Whether a redaction since it happened covers it. The gate needs a request's content."""
        at, content = event.at, event.content
        if at is None or content is None or self._number is None or event.type in _FOR_THE_GATE:
            return False
        if self._redactions is None:
            self._redactions = [*map(self._decode, self._log.redactions(self._number))]
        return any(
            at <= redaction.written_at and is_covered(redaction, event.run, content, digest)
            for redaction in self._redactions
        )

    def erase(self, seqs: list[int]) -> None:
        self.flush()
        self._redactions = None
        self._log.erase(self.name, seqs)
        erased = set(seqs)
        self.rows = [row._replace(content=None) if row.seq in erased else row for row in self.rows]

    def content(self, seq: int) -> dict[str, Any]:
        return open_content(self._log.content(self._flushed_number(), seq)) or {}


def _same(tree: Frontier, other: Frontier) -> bool:
    return tree.size == other.size and tree.pack() == other.pack()
