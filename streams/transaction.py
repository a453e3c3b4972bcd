"""One commit of the write path: validate, drop duplicates, let the governor decide."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from tallystick.governor.policy.compiled import Rules
from tallystick.governor.policy.file import resolve_policy
from tallystick.governor.rules.budgets import COST_FIELDS
from tallystick.governor.status import status
from tallystick.ledger.content import open_content
from tallystick.ledger.decisions import UNDISCLOSED
from tallystick.ledger.entry import Entry
from tallystick.ledger.errors import InputError, StaleAnswerError
from tallystick.ledger.events import EVENT_MODELS
from tallystick.ledger.keys import LedgerKeys
from tallystick.ledger.reader import Record
from tallystick.ledger.scrub import mask_names, scrub_text
from tallystick.ledger.store.sqlite import Row, SqliteLog
from tallystick.ledger.times import MINUTE
from tallystick.streams.client.connection import RawEvent, Receipt, Sender
from tallystick.streams.fleets import Fleets
from tallystick.streams.home import home
from tallystick.streams.intake import Prepared, parse_event, prepare
from tallystick.streams.late_events import Digest, is_covered
from tallystick.streams.sequencer import (
    sequence_event,
    sequence_policy,
    sequence_step,
    sequence_tick,
)

_FOR_THE_GATE = ("action.proposed", "review.decided")
_MAY_SEND = {
    "agent": {"agent"},
    "supervisor": {"agent"},
    "reviewer": {"reviewer"},
    "admin": {"agent", "reviewer", "admin"},
}


class Submission:
    """One sender's events, taken through intake. That needs no lock."""

    def __init__(
        self,
        events: Sequence[RawEvent],
        sender: Sender,
        policy: Mapping[str, Any] | None,
        keys: LedgerKeys,
    ) -> None:
        self.sender = replace(sender, name=mask_names(sender.name, keys.digest))
        self.rules = None if policy is None else Rules(resolve_policy(policy))
        self.items = [self._admit(raw, keys) for raw in events]

    def _admit(self, raw: RawEvent, keys: LedgerKeys) -> Prepared | Receipt:
        sent: dict[str, Any] = {}
        try:
            sent = parse_event(raw)
            event = prepare(sent, keys)
        except Exception as error:
            # Even a bug in reading one event must not cost the others in its batch.
            why = str(error)
            if not isinstance(error, InputError):
                why = f"cannot be read: {scrub_text(repr(error)):.80}"
            named = sent.get("id")
            event_id = named if isinstance(named, str) and named.isprintable() else None
            return Receipt(
                "refused", event_id and event_id[:512], error=scrub_text(why), code="invalid"
            )
        sender = self.sender
        if sender.fleets is not None and event.fleet not in sender.fleets:
            return _refused(
                event, "forbidden", f"{sender.name} may not write to fleet {event.fleet}"
            )
        if sender.role is None or sender.role == "admin":
            return event
        if self.rules is not None or sender.mode == "imported":
            return _refused(event, "forbidden", "only an admin may import or set a policy")
        if EVENT_MODELS[event.type].sent_by not in _MAY_SEND[sender.role]:
            return _refused(event, "forbidden", f"the role {sender.role} may not send {event.type}")
        return event


def _refused(
    event: Prepared, code: Literal["invalid", "conflict", "forbidden"], why: str
) -> Receipt:
    return Receipt("refused", event.id, event.fleet, error=scrub_text(why), code=code)


def _as_sent(receipt: Receipt, event: Prepared) -> Receipt:
    """A sender knows its event and its run by the names that it gave them."""
    receipt.id = event.unmasked.get("id", receipt.id)
    for decision in receipt.decisions:
        decision["cause"] = receipt.id
        if decision["run"] == event.run:
            decision["run"] = event.unmasked.get("run", event.run)
    return receipt


def _answer(entries: Iterable[Entry], cause: str) -> list[dict[str, Any]]:
    return [e.as_decision() for e in entries if e.cause == cause and e.type not in UNDISCLOSED]


class _FleetWork:
    """What a transaction adds to one fleet."""

    def __init__(self, log: SqliteLog, fleets: Fleets, name: str) -> None:
        self._log, self.name = log, name
        self._number, head = log.tree(name)
        self._fleet = fleets.current(name, head)
        self.state = self._fleet.state
        self.rows: list[Row] = []
        """What has been inserted."""
        self._staged: list[Entry] = []
        self._contents: dict[int, bytes | None] = {}
        self._keyed: dict[str, list[Entry]] = {}
        self._redactions: list[Entry] | None = None
        self.known: dict[str, int] = {}

    def look_up(self, event_ids: list[str]) -> None:
        if self._number is not None:
            self.known.update(self._log.known(self._number, event_ids))

    def keep_stored_names(self, event: Prepared) -> None:
        """A name that an earlier release stored in clear goes on naming the same thing."""
        if self._number is None:
            return
        sent = event.unmasked
        if "id" in sent:
            self.look_up([sent["id"]])
            if sent["id"] in self.known:
                event.id = sent["id"]
        if "key" in sent and self._log.keyed(self._number, sent["key"]):
            event.data["key"] = sent["key"]
        if "run" in sent and self.state.runs.get(sent["run"]):
            event.run = sent["run"]
        run = self.state.runs.get(event.run) if "action" in sent and event.run else None
        if run and (sent["action"] in run.actions or sent["action"] in run.requests):
            event.data["action"] = sent["action"]

    def stage(self, entries: list[Entry]) -> None:
        self._staged += entries

    def stage_event(self, event: Prepared, entries: list[Entry]) -> None:
        """`entries` are the event's own, and then the decisions on it."""
        self._staged += entries
        seq = self.known[event.id] = entries[0].seq
        self._contents[seq] = event.content
        if "key" in event.data:
            self._keyed.setdefault(event.data["key"], []).append(entries[0])

    def flush(self) -> None:
        """Inserts what is staged, so that it can be read back."""
        if self._staged:
            content = self._contents.get
            rows = [Row.of(entry, entry.encode(), content(entry.seq)) for entry in self._staged]
            for row in rows:
                self._fleet.tree.append(row.leaf)
            self._number = self._log.insert(self.name, self._number, rows, self._fleet.tree)
            self.rows += rows
            self._staged, self._keyed = [], {}

    def _flushed_number(self) -> int:
        self.flush()
        if self._number is None:
            raise RuntimeError(f"fleet {self.name} has no entry to read back")
        return self._number

    def counted(self, event: Prepared) -> dict[str, float] | None:
        """The most that earlier entries with this key reported, if there are any."""
        key = event.data["key"]
        stored = [] if self._number is None else self._log.keyed(self._number, key)
        entries = [*map(Entry.decode, stored), *self._keyed.get(key, ())]
        earlier = [entry.data for entry in entries if entry.type == event.type]
        if not earlier:
            return None
        names = sorted(COST_FIELDS & {name for data in earlier for name in data})
        return {name: max(data.get(name, 0) for data in earlier) for name in names}

    def repeat(self, event: Prepared, seq: int) -> Receipt:
        first, *decisions = map(Entry.decode, self._log.answered(self._flushed_number(), seq))
        if first.fingerprint != event.fingerprint:
            why = f"the id {event.id} was already used by entry {seq}, with another body"
            return _refused(event, "conflict", why)
        return Receipt("duplicate", event.id, self.name, seq, _answer(decisions, event.id))

    def was_redacted(self, event: Prepared, digest: Digest) -> bool:
        """Whether a redaction since it happened covers it. The gate needs a request's content."""
        at, content = event.at, event.content
        if at is None or content is None or self._number is None or event.type in _FOR_THE_GATE:
            return False
        if self._redactions is None:
            self._redactions = [*map(Entry.decode, self._log.redactions(self._number))]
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

    def edited_args(self, seq: int) -> Any:
        return (open_content(self._log.content(self._flushed_number(), seq)) or {}).get("args")


class Transaction:
    """Nothing that it returns may be acknowledged before the transaction has committed."""

    def __init__(
        self, log: SqliteLog, keys: LedgerKeys, fleets: Fleets, clock: Callable[[], int]
    ) -> None:
        self._log, self._keys, self._fleets = log, keys, fleets
        self._guards = (str(log.folder.absolute()), str(home().absolute()))
        self._now = clock()
        self.work: dict[str, _FleetWork] = {}
        self._fleets_named: set[str] = set()

    def _work_on(self, fleet: str) -> _FleetWork:
        if fleet not in self.work:
            self.work[fleet] = _FleetWork(self._log, self._fleets, fleet)
        return self.work[fleet]

    def _follow_clock(self, work: _FleetWork) -> None:
        if (behind := (work.state.clock.wall - self._now) // MINUTE) > 0:
            warnings.warn(
                f"the clock is {behind} minutes behind the last entry of fleet {work.name}, "
                "which goes by this clock from here on",
                RuntimeWarning,
                stacklevel=2,
            )
        work.stage(sequence_step(work.state, self._now, self._keys.draw))

    def submit(
        self, events: Sequence[RawEvent], sender: Sender, policy: Mapping[str, Any] | None = None
    ) -> list[Receipt]:
        """A `PolicyError` leaves the transaction as it was."""
        return self.record(Submission(events, sender, policy, self._keys))

    def record(self, submission: Submission) -> list[Receipt]:
        ids: dict[str, list[str]] = {}
        items = [self._unless_fleet_is_secret(item) for item in submission.items]
        for item in items:
            if isinstance(item, Prepared):
                ids.setdefault(item.fleet, []).append(item.id)
        # A repeated import must add nothing, so its policy waits for its first new event.
        unprepared = set(ids)
        for fleet, event_ids in ids.items():
            self._work_on(fleet).look_up(event_ids)
            if submission.sender.mode != "imported":
                self._prepare(self.work[fleet], submission)
                unprepared.remove(fleet)

        receipts = []
        for item in items:
            if isinstance(item, Receipt):
                receipts.append(item)
                continue
            work = self.work[item.fleet]
            if item.unmasked:
                work.keep_stored_names(item)
            if (seq := work.known.get(item.id)) is not None:
                receipt = work.repeat(item, seq)
            else:
                if item.fleet in unprepared:
                    self._prepare(work, submission)
                    unprepared.remove(item.fleet)
                receipt = self._append(work, item, submission.sender)
            receipts.append(_as_sent(receipt, item) if item.unmasked else receipt)
        return receipts

    def _unless_fleet_is_secret(self, item: Prepared | Receipt) -> Prepared | Receipt:
        """A fleet's name chooses its Kafka partition and its tokens, so it cannot be masked."""
        if isinstance(item, Receipt) or item.fleet in self._fleets_named:
            return item
        if scrub_text(item.fleet) != item.fleet and self._log.tree(item.fleet)[0] is None:
            return _refused(item, "invalid", "fleet: looks like a secret; choose another name")
        self._fleets_named.add(item.fleet)
        return item

    def _prepare(self, work: _FleetWork, submission: Submission) -> None:
        state, sender, draw = work.state, submission.sender, self._keys.draw
        self._follow_clock(work)
        work.stage(sequence_policy(state, submission.rules, sender, self._now, draw))
        if sender.mode != "imported":
            work.stage(sequence_tick(state, self._now, draw))

    def _append(self, work: _FleetWork, event: Prepared, sender: Sender) -> Receipt:
        state, seq = work.state, work.state.size
        redacts = event.data["entries"] if event.type == "content.redacted" else None
        if redacts and max(redacts) >= seq:
            return _refused(event, "invalid", f"fleet {work.name} has no entry {max(redacts)}")
        if sender.mode != "imported" and work.was_redacted(event, self._keys.digest):
            event.content = event.content_digest = None
            event.facts.pop("paths", None)
        counted = work.counted(event) if "key" in event.data else None
        try:
            entries = sequence_event(
                state, event, sender, self._now, self._keys.draw, counted, self._guards
            )
        except StaleAnswerError as error:
            return _refused(event, "conflict", str(error))
        work.stage_event(event, entries)
        if redacts:
            work.erase(redacts)
        elif event.type == "policy.set" or ("replaces" in event.data and sender.mode != "imported"):
            # Either may give a paused run a budget again.
            work.stage(sequence_tick(state, self._now, self._keys.draw))
        decisions = _answer(entries, event.id) if len(entries) > 1 else []
        return Receipt("recorded", event.id, work.name, seq, decisions)

    def tick(self, fleets: Iterable[str] | None = None) -> None:
        """Lets the governor act on the deadlines that have passed; by default in every fleet."""
        for fleet in self._log.trees() if fleets is None else fleets:
            work = self._work_on(fleet)
            self._follow_clock(work)
            work.stage(sequence_tick(work.state, self._now, self._keys.draw))

    def status(self, fleet: str, run: str) -> dict[str, Any] | None:
        if self._log.tree(fleet)[0] is None and fleet not in self.work:
            return None
        self.tick([fleet])
        work = self.work[fleet]
        runs = work.state.runs
        found = runs.get(run) or runs.get(mask_names(run, self._keys.digest))
        return None if found is None else status(work.state, found, work.edited_args)

    def flush(self) -> None:
        for work in self.work.values():
            work.flush()

    @property
    def written(self) -> list[tuple[str, Record]]:
        """Each new entry with its fleet, in order, as of the last `flush`."""
        return [
            (fleet, Record(row.seq, row.leaf, row.body, row.content))
            for fleet, work in self.work.items()
            for row in work.rows
        ]
