"""The supervisor's side of the ledger, for one run."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from tallystick.ledger.errors import LedgerError
from tallystick.streams.client.connection import Connection, Sender
from tallystick.streams.client.envelope import new_event, new_id
from tallystick.streams.client.retrying import backoff, retried

OWN_PREFIX = "supervisor:"
"""Starts the ids of the supervisor's events and actions. The job may not use it."""

_LONGEST_RETRY_SECONDS = 5.0

Json = dict[str, Any]
T = TypeVar("T")


@dataclass(slots=True)
class Interruption:
    """The signal that asked the supervisor to stop.

    Set by a signal handler, which must take no lock, and read by every loop.
    """

    signal: int | None = None


@dataclass(frozen=True, slots=True)
class Recorder:
    """Sends one run's events, and reads its status."""

    connection: Connection
    sender: str
    fleet: str
    run: str
    say: Callable[[str], None]
    interruption: Interruption

    def of(self, branch: str) -> "Recorder":
        name = branch.rpartition("/")[2]
        return replace(self, run=branch, say=lambda text: self.say(f"{name}: {text}"))

    def event(self, type: str, **fields: Any) -> Json:
        envelope = {"id": OWN_PREFIX + new_id(), "fleet": self.fleet, "run": self.run}
        return new_event(type, **envelope | fields)

    def record(self, type: str, **fields: Any) -> list[Json]:
        return self.send([self.event(type, **fields)])

    def send(self, events: list[Json], policy: Json | None = None) -> list[Json]:
        """The decisions on the events, once they are durable."""
        sender = Sender(self.sender, "supervisor" if policy is None else None)
        receipts = self.with_retries(lambda: self.connection.submit(events, sender, policy))
        for event, receipt in zip(events, receipts, strict=True):
            if receipt.status == "refused":
                raise LedgerError(f"the ledger refused {event['type']}: {receipt.error}")
        decisions = [decision for receipt in receipts for decision in receipt.decisions]
        return decisions if events[-1]["type"] == "run.finished" else self.announce(decisions)

    def announce(self, decisions: list[Json]) -> list[Json]:
        for decision in decisions:
            if decision["type"] == "band.changed" and decision["run"] == self.run:
                self.say(f"{decision['to_band']} band: {decision['reason']}")
            elif decision["type"] == "run.escalated":
                self.say(f"escalated: {decision['reason']}")
        return decisions

    def acknowledge(self, directive: Json, status: str = "done") -> None:
        self.record("directive.acknowledged", directive=directive["seq"], status=status)

    def spend(
        self,
        purpose: str,
        cpu_seconds: float | None,
        memory_bytes: int | None = None,
        gpu_seconds: float | None = None,
    ) -> None:
        if cpu_seconds is not None:
            cpu_seconds = round(cpu_seconds, 4)
            self.record(
                "usage.recorded",
                purpose=purpose,
                cpu_seconds=cpu_seconds,
                gpu_seconds=gpu_seconds,
                memory_bytes=memory_bytes,
            )

    def known(self) -> Json | None:
        return self.with_retries(lambda: self.connection.status(self.fleet, self.run))

    def status(self) -> Json:
        status = self.known()
        if status is None:
            raise LedgerError(f"the ledger no longer has run {self.run}")
        return status

    def with_retries(self, call: Callable[[], T]) -> T:
        """Waits out an outage, unless the supervisor is told to stop."""
        failures = itertools.count()

        def failed(error: Exception) -> None:
            if self.interruption.signal:
                raise error
            if next(failures) == 0:
                self.say(f"waiting for the ledger: {error}")

        return retried(call, backoff(0.1, _LONGEST_RETRY_SECONDS), on_error=failed)


def storable(path: str) -> str:
    """A path as valid UTF-8. A file's name need not be UTF-8, but an entry must be."""
    return path.encode(errors="backslashreplace").decode()
