"""The one write path. The command line, the SDK, the server and the Kafka worker all call it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from tallystick.ledger import times
from tallystick.ledger.errors import LedgerError, LedgerUnavailableError
from tallystick.ledger.keys import LedgerKeys
from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.streams.client.connection import RawEvent, Sender
from tallystick.streams.fleets import Fleets
from tallystick.streams.snapshots import StaleSnapshotError
from tallystick.streams.transaction import Submission, Transaction

T = TypeVar("T")


class Writer:
    def __init__(
        self, log: SqliteLog, keys: LedgerKeys, clock: Callable[[], int] = times.now
    ) -> None:
        if keys.verifier_key != log.verifier_key:
            raise LedgerError(f"{log.folder}: the keys are those of another ledger")
        self._log, self._keys, self._clock = log, keys, clock
        self._fleets = Fleets(log)

    def admit(
        self, events: Sequence[RawEvent], sender: Sender, policy: Mapping[str, Any] | None = None
    ) -> Submission:
        """Intake, ahead of the lock. `Transaction.record` does the rest."""
        return Submission(events, sender, policy, self._keys)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Events and the decisions on them commit together, or not at all, in memory too."""
        with self._log.exclusive():
            transaction = Transaction(self._log, self._keys, self._fleets, self._clock)
            try:
                with self._log.transaction():
                    yield transaction
                    transaction.flush()
            except StaleSnapshotError as error:
                self._fleets.forget_all()
                self._fleets.start_over(error)
                raise LedgerUnavailableError(f"the cache is being rebuilt: {error}") from error
            except BaseException:
                for fleet in transaction.work:
                    self._fleets.forget(fleet)
                raise
            self._fleets.save_due()

    def commit(self, work: Callable[[Transaction], T]) -> T:
        """Runs `work` in a transaction, and once more if a damaged cache got in its way."""
        try:
            with self.transaction() as transaction:
                return work(transaction)
        except LedgerUnavailableError as error:
            if not isinstance(error.__cause__, StaleSnapshotError):
                raise
        with self.transaction() as transaction:
            return work(transaction)

    def close(self) -> None:
        with self._log.exclusive():
            self._fleets.close()
