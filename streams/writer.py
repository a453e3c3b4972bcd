"""The one write path. The command line, the SDK, the server and the Kafka worker all call it.

`Writer._commit` is the order of a commit. It calls intake, the fleets and the sequencer, and none
of them calls back.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from tallystick.governor.status import status
from tallystick.ledger import times
from tallystick.ledger.decisions import UNDISCLOSED
from tallystick.ledger.entry import Entry
from tallystick.ledger.errors import (
    DamagedFleetError,
    ErasureHeldUpError,
    InvalidEventError,
    LedgerError,
    LedgerUnavailableError,
    StaleAnswerError,
)
from tallystick.ledger.keys import LedgerKeys
from tallystick.ledger.reader import Record
from tallystick.ledger.scrub import mask_names
from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.streams.client.connection import RawEvent, Receipt, RefusalCode, Sender
from tallystick.streams.edits import why_unusable
from tallystick.streams.fleets import Fleets, OpenFleet, SnapshotLimits, Transaction
from tallystick.streams.home import home
from tallystick.streams.intake import Prepared, Submission, admit
from tallystick.streams.intake_pool import IntakePool
from tallystick.streams.sequencer import keep_time, sequence_event, sequence_tick
from tallystick.streams.snapshots import StaleSnapshotError

_REFUSALS: dict[type[Exception], RefusalCode] = {
    InvalidEventError: "invalid",
    StaleAnswerError: "conflict",
    DamagedFleetError: "damaged",
}
"""What costs one event and spares the rest. Each is raised before the event changes the state."""


class Tick(NamedTuple):
    """Asks the governor to act on the deadlines that have passed; by default in every fleet."""

    fleets: Sequence[str] | None = None


class StatusQuery(NamedTuple):
    """Asks for a run's status, after any deadline that has passed."""

    fleet: str
    run: str


Request = Submission | Tick | StatusQuery
Publish = Callable[[list[Any], list[tuple[str, Record]]], None]
"""Given the answers and each new entry with its fleet, makes them durable ahead of the log."""


class Writer:
    """Writes one log. Any number of processes may each have one."""

    def __init__(
        self,
        log: SqliteLog,
        keys: LedgerKeys,
        clock: Callable[[], int] = times.now,
        limits: SnapshotLimits | None = None,
    ) -> None:
        if keys.verifier_key != log.verifier_key:
            raise LedgerError(f"{log.folder}: the keys are those of another ledger")
        self._log, self._keys, self._clock = log, keys, clock
        self._fleets = Fleets(log, limits or SnapshotLimits())
        self.intake = IntakePool(keys)
        """For a caller with a stream of batches."""
        self._guards = (str(log.folder.absolute()), str(home().absolute()))

    def admit(
        self, events: Sequence[RawEvent], sender: Sender, policy: Mapping[str, Any] | None = None
    ) -> Submission:
        """Intake in this thread. It needs no lock."""
        return admit(events, sender, policy, self._keys)

    def commit(self, requests: Sequence[Request], publish: Publish | None = None) -> list[Any]:
        """Each request's answer, once all are durable: receipts, a status, or None for a tick."""
        try:
            return self._commit(requests, publish)
        except StaleSnapshotError:
            pass  # The cache is discarded, so a second try reads the log.
        try:
            return self._commit(requests, publish)
        except StaleSnapshotError as error:
            raise LedgerUnavailableError(f"the cache is being rebuilt: {error}") from error

    def _commit(self, requests: Sequence[Request], publish: Publish | None) -> list[Any]:
        answers: list[Any] = []
        draw = self._keys.draw
        submissions = [request for request in requests if isinstance(request, Submission)]
        with (
            _noting_held_up(requests, answers),
            self._log.exclusive(),
            self._fleets.transaction(submissions, now := self._clock()) as transaction,
        ):
            for request in requests:
                if not isinstance(request, Submission):
                    answers.append(self._answer(request, transaction, now))
                    continue
                sender, receipts, up_to_date = request.sender, [], set()
                for event in request.items:
                    # 1. Intake has validated and scrubbed the event, or refused it.
                    if isinstance(event, Receipt):
                        receipts.append(event)
                        continue
                    try:
                        # 2. Catch up with what other processes committed.
                        fleet = transaction.open(event.fleet)
                        # 3. An id that was seen before gets its first answer again.
                        earlier = fleet.entries_of(event)
                        # 4. Tell the governor the time, and the policy if it is a change.
                        #    An import that is repeated must add nothing, not even these.
                        if fleet not in up_to_date and not (earlier and sender.mode == "imported"):
                            fleet.add(keep_time(fleet.state, now, draw, sender, request.rules))
                            up_to_date.add(fleet)
                        # 5. The governor decides on a new event, unless it is a stale answer.
                        if earlier:
                            receipt = _repeat(event, earlier, fleet)
                        else:
                            receipt = self._record(event, sender, fleet, now)
                    except tuple(_REFUSALS) as error:
                        receipt = event.refusal(_REFUSALS[type(error)], str(error))
                    receipts.append(event.as_sent(receipt))
                answers.append(receipts)
            # 6. Events and decisions commit together, as this block ends. Answers come after.
            transaction.flush()
            if publish:
                publish(answers, transaction.written())
        return answers

    def _record(self, event: Prepared, sender: Sender, fleet: OpenFleet, now: int) -> Receipt:
        state, draw, live = fleet.state, self._keys.draw, sender.mode != "imported"
        redacts = event.data["entries"] if event.type == "content.redacted" else None
        if redacts and max(redacts) >= state.size:
            raise InvalidEventError(f"fleet {fleet.name} has no entry {max(redacts)}")
        is_edit = live and event.type == "review.decided" and event.data["decision"] == "edit"
        if is_edit and (why := why_unusable(state, event, fleet.content)):
            raise InvalidEventError(why)
        if live and fleet.was_redacted(event, self._keys.digest):
            event.content = event.content_digest = None
            event.facts.pop("paths", None)
        counted = fleet.counted(event) if "key" in event.data else None
        entries = sequence_event(state, event, sender, now, draw, counted, self._guards)
        fleet.add_event(event, entries)
        if redacts:
            fleet.erase(redacts)
        elif event.type == "policy.set" or ("replaces" in event.data and live):
            # Either may give a paused run a budget again.
            fleet.add(sequence_tick(state, now, draw))
        return _receipt("recorded", event, entries)

    def _answer(
        self, request: Tick | StatusQuery, transaction: Transaction, now: int
    ) -> dict[str, Any] | None:
        if isinstance(request, Tick):
            for name in transaction.needing_time(request.fleets):
                fleet = transaction.open(name)
                fleet.add(keep_time(fleet.state, now, self._keys.draw))
            return None
        if not transaction.has(request.fleet):
            return None
        fleet = transaction.open(request.fleet)
        fleet.add(keep_time(fleet.state, now, self._keys.draw))
        runs = fleet.state.runs
        run = runs.get(request.run) or runs.get(mask_names(request.run, self._keys.digest))
        return None if run is None else status(fleet.state, run, fleet.content)

    @property
    def limits_retention(self) -> bool:
        """Whether content expires in any fleet that this writer has written."""
        return self._fleets.limit_retention

    def close(self) -> None:
        self.intake.close()
        with self._log.exclusive():
            self._fleets.close()


def redaction_receipts(requests: Sequence[Request], answers: list[Any]) -> list[Receipt]:
    """Among a commit's answers, the receipts of the redactions that stand."""
    return [
        receipt
        for request, answer in zip(requests, answers, strict=True)
        if isinstance(request, Submission)
        for event, receipt in zip(request.items, answer, strict=True)
        if isinstance(event, Prepared)
        and event.type == "content.redacted"
        and receipt.status != "refused"
    ]


@contextmanager
def _noting_held_up(requests: Sequence[Request], answers: list[Any]) -> Iterator[None]:
    """An erasure is held up only after the commit, so every answer stands."""
    try:
        yield
    except ErasureHeldUpError as error:
        for receipt in redaction_receipts(requests, answers):
            receipt.error = str(error)


def _repeat(event: Prepared, earlier: list[Entry], fleet: OpenFleet) -> Receipt:
    if earlier[0].fingerprint != event.fingerprint:
        why = f"the id {event.id} was already used by entry {earlier[0].seq}, with another body"
        return event.refusal("conflict", why)
    if event.type == "content.redacted":  # Its first erasure may still be held up.
        fleet.erase(event.data["entries"])
    return _receipt("duplicate", event, earlier)


def _receipt(
    outcome: Literal["recorded", "duplicate"], event: Prepared, entries: list[Entry]
) -> Receipt:
    """The receipt of an event, given its own entry and then the decisions on it."""
    if len(entries) == 1:
        return Receipt(outcome, event.id, event.fleet, entries[0].seq, [])
    disclosed = [e for e in entries if e.cause == event.id and e.type not in UNDISCLOSED]
    decisions = [entry.as_decision() for entry in disclosed]
    return Receipt(outcome, event.id, event.fleet, entries[0].seq, decisions)
