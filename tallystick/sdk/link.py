"""One ledger as the SDK sees it: reached when possible, spooled for when not."""

import contextlib
import functools
import hmac
import os
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from tallystick.governor.policy.file import policy_tables
from tallystick.governor.tools.classifier import Classifier
from tallystick.ledger import times
from tallystick.ledger.errors import InputError, LedgerError, LedgerUnavailableError
from tallystick.ledger.events import DEFAULT_FLEET, Role
from tallystick.ledger.files import private_folder, write_durably
from tallystick.ledger.json import canonical
from tallystick.sdk.spool import Spool, log
from tallystick.sdk.supervised import EventsFile, SupervisorSocket
from tallystick.sdk.types import Json, Status
from tallystick.streams.client.connect import (
    absolute_location,
    connect,
    folder_of,
    resolve_location,
)
from tallystick.streams.client.connection import Connection, Receipt, Sender
from tallystick.streams.client.envelope import new_event, user_name
from tallystick.streams.client.retrying import retried
from tallystick.streams.home import home
from tallystick.streams.policy_file import load_policy

if TYPE_CHECKING:
    import polars as pl

    from tallystick.queries.database import Database
    from tallystick.queries.period import When

T = TypeVar("T")
Place = str | os.PathLike[str]

_LONGEST_REST_SECONDS = 120


class Link:
    """The connection, spool and outage state that the runs of one `Ledger` share."""

    def __init__(
        self,
        location: Place | None,
        fleet: str | None,
        policy: Place | None,
        role: Role,
        shadow: bool,
    ) -> None:
        supervised = not location and os.environ.get("TALLYSTICK_EVENTS")
        self.supervised_run = os.environ.get("TALLYSTICK_RUN") if supervised else None
        if self.supervised_run:
            fleet, policy, shadow = None, None, False  # These are the supervisor's to set.
        self.fleet = fleet or os.environ.get("TALLYSTICK_FLEET") or DEFAULT_FLEET
        self.sender = Sender(user_name(), role, "shadow" if shadow else "live")
        self.policy = load_policy(Path(policy)) if policy else None
        self.classifier = Classifier(self.policy.tools) if self.policy else None
        self._unsent_policy = policy_tables(self.policy) if self.policy else None

        where = resolve_location(location)
        self._location = absolute_location(where) if folder_of(where) else where
        self._spool = (
            EventsFile() if self.supervised_run else Spool(self._location, self.fleet, role)
        )
        self._lock = threading.RLock()
        self._connection: Connection | None = None
        self._backlog = True
        self._outage: LedgerUnavailableError | None = None
        self._retry_at = 0.0
        self.left_waiting: dict[str, set[str]] = {}
        """For each run, the actions whose callers stopped waiting and have had no answer."""

    def event(self, kind: str, run: str, fields: Json) -> Json:
        """Dated now, since it may wait in the spool."""
        return new_event(
            kind, fleet=self.fleet, run=run, at=times.format_time(times.now()), **fields
        )

    def ask(self, events: Sequence[Json], *, insist: bool = True) -> list[Json]:
        """The decisions on events that are of no use later. Raises if out of reach.

        To insist is to try twice: if only the answer was lost, the same id fetches it.
        """
        receipts = retried(
            lambda: self._reach(lambda connection: self._submit(connection, events), insist),
            pauses=[0] if insist else [],
        )
        if refusals := [receipt.error for receipt in receipts if receipt.error]:
            raise InputError("; ".join(refusals))
        return [decision for receipt in receipts for decision in receipt.decisions]

    def record(self, events: Sequence[Json]) -> list[Json]:
        """Returns once the events are in the ledger, or on disk for later."""
        try:
            return self.ask(events, insist=False)
        except LedgerError as error:
            with self._lock:
                self._spool.keep(events, self.sender)
                self._backlog = True
            # A revoked token or a damaged ledger will not mend by itself, so that is raised.
            if not isinstance(error, LedgerUnavailableError):
                raise
            return []

    def status(self, run: str, *, insist: bool = True) -> Status | None:
        """Under a supervisor a name stands for the job's run, as it does when a run is opened."""
        own = self.supervised_run
        name = own if own and not run.startswith(f"{own}/") else run
        found = self._reach(lambda connection: connection.status(self.fleet, name), insist)
        return None if found is None else Status._of(found)

    def sql(self, query: str) -> "pl.DataFrame":
        with self._database() as database:
            return database.frame(query)

    def report(self, fleet: str | None, since: "When", until: "When", by: str | None) -> Json:
        from tallystick.queries.period import Grouping, Period
        from tallystick.render.report import build_report

        period, grouping = Period.read(since, until), Grouping.read(by)
        with self._database() as database:
            return build_report(database, fleet, period, grouping)

    def extract(
        self, target: Place, fleet: str | None, with_content: bool, replace: bool
    ) -> dict[str, int]:
        from tallystick.operations.extract import write_extract

        with self._database() as database:
            path = Path(target)
            return write_extract(database, path, fleet, content=with_content, replace=replace)

    def _database(self) -> "Database":
        from tallystick.queries.database import Database

        # A mistyped folder must not become a new ledger in which nothing has happened.
        self._connected(create=False)
        return Database(self._reach(lambda connection: connection.reader(), True))

    def flush(self) -> None:
        self._backlog = True
        self._reach(lambda _: None, True)

    def close(self) -> None:
        with self._lock:
            try:
                if self._outage:
                    with contextlib.suppress(LedgerUnavailableError):
                        self.flush()
            finally:
                self._spool.close()
                connection, self._connection = self._connection, None
                if connection:
                    connection.close()

    def _submit(self, connection: Connection, events: Sequence[Json]) -> list[Receipt]:
        """The policy goes once, so that it does not undo one that is set later."""
        policy = self._unsent_policy
        if policy is None:
            return connection.submit(events, self.sender)
        receipts = connection.submit(
            events, Sender(self.sender.name, None, self.sender.mode), policy
        )
        if not all(receipt.error for receipt in receipts):
            self._unsent_policy = None
        return receipts

    def _reach(self, work: Callable[[Connection], T], insist: bool) -> T:
        """After a failure it rests for longer than that took, so an outage barely slows a run."""
        began = time.monotonic()
        if (outage := self._outage) and not insist and began < self._retry_at:
            raise LedgerUnavailableError(str(outage))
        try:
            result = work(self._caught_up())
        except LedgerUnavailableError as error:
            if self._outage is None:
                log.warning("the ledger is out of reach, so records wait on disk: %s", error)
            ended = time.monotonic()
            self._outage = error
            self._retry_at = ended + min(0.5 + 5 * (ended - began), _LONGEST_REST_SECONDS)
            raise
        with self._lock:
            if not self._backlog:
                self._outage = None
        return result

    def _caught_up(self) -> Connection:
        with self._lock:
            connection = self._connected(create=True)
            if self._backlog:
                self._spool.send(connection.submit)
                self._backlog = False
            return connection

    def _connected(self, *, create: bool) -> Connection:
        with self._lock:
            if self._connection is None:
                self._connection = (
                    SupervisorSocket()
                    if self.supervised_run
                    else connect(self._location, create=create)
                )
            return self._connection


def call_digest(tool: str, args: object) -> str:
    """Lets a restarted agent recognise its own open request. Keyed, as ids cannot be redacted."""
    return hmac.new(_key(home()), canonical([tool, args]), "sha256").hexdigest()[:10]


@functools.cache
def _key(folder: Path) -> bytes:
    path, fresh = folder / "actions.key", secrets.token_bytes(32)
    try:
        if not path.exists():
            private_folder(folder)
            write_durably(path, fresh, replace=False)
        return path.read_bytes()
    except OSError:
        # With no home to write in, a restart merely asks the reviewer again.
        return fresh
