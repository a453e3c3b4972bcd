"""Serves the partitions that the consumer group gives a worker."""

import logging
import threading
import time
from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress

from kafka.errors import AuthorizationError, KafkaError

from tallystick.ledger.errors import LedgerError, LedgerUnavailableError
from tallystick.ledger.keys import LedgerKeys
from tallystick.streams.intake_pool import IntakePool
from tallystick.streams.kafka.cluster import Cluster
from tallystick.streams.kafka.group import SESSION_SECONDS, Member
from tallystick.streams.kafka.housekeeping import Housekeeper
from tallystick.streams.kafka.identity import Identity
from tallystick.streams.kafka.partition import CancelledError, Partition
from tallystick.streams.kafka.waiting import RETRY_SECONDS, TRANSIENT_ERRORS

_log = logging.getLogger("tallystick.worker")

_LONGEST_JOIN_SECONDS = 10 * SESSION_SECONDS
_PARTING_SECONDS = 5


class Session:
    """One membership of the group. A partition is read only while it is open.

    Opening may have a long history to catch up on, so it runs beside the serving of the others.
    """

    def __init__(
        self, cluster: Cluster, identity: Identity, keys: LedgerKeys, housekeeper: Housekeeper
    ) -> None:
        self._intake = IntakePool(keys)
        self._ledger = cluster, identity, keys, housekeeper, self._intake
        self._housekeeper = housekeeper
        self._member = Member(cluster)
        self._opener = ThreadPoolExecutor(4, "opener")
        self._open: dict[int, Partition] = {}
        self._opening: dict[int, tuple[Future[Partition], threading.Event]] = {}
        self._not_before: dict[int, float] = {}
        self._settled_at = time.monotonic()
        self._announced: set[int] = set()

    def turn(self) -> None:
        polled = self._member.poll(20 if self._opening else 200)
        assigned, settled = self._member.assigned(), self._member.settled()
        # The next owner may stop before it has opened them.
        _seal(self._open[number] for number in self._open.keys() - assigned)
        for number in (self._open.keys() | self._opening.keys()) - assigned:
            self._release(number)
        received = {n: part.receive(polled[n]) for n, part in self._open.items() if n in polled}
        for number, partition in list(self._open.items()):
            try:
                if number in received:
                    partition.serve(received[number], self._member.generation())
                elif settled:
                    partition.idle()
            except TRANSIENT_ERRORS as error:
                self._failed(number, error)
        self._intake.forget_waiting()  # Those of a partition that failed.
        for number in assigned - self._open.keys():
            self._member.pause(number)
            if settled:
                self._advance_opening(number)
        if settled:
            self._settled_at = time.monotonic()
            self._announce()
        elif time.monotonic() - self._settled_at > _LONGEST_JOIN_SECONDS:
            raise LedgerUnavailableError("the group has not settled")

    def finish(self) -> None:
        """Leaves every fleet sealed, unless the cluster is out of reach."""
        _seal(self._open.values())
        # Opening has fenced the last owner, which may not have sealed its part.
        opened, _ = wait([opening for opening, _ in self._opening.values()], _PARTING_SECONDS)
        _seal(opening.result() for opening in opened if not opening.exception())

    def close(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._opener.shutdown, wait=False)
            stack.callback(self._intake.close)
            stack.callback(self._member.close)
            for number in self._open.keys() | self._opening.keys():
                stack.callback(self._release, number)

    def _advance_opening(self, number: int) -> None:
        if number not in self._opening:
            if time.monotonic() >= self._not_before.get(number, 0):
                cancel = threading.Event()
                opening = self._opener.submit(Partition, *self._ledger, number, cancel)
                self._opening[number] = opening, cancel
        elif self._opening[number][0].done():
            try:
                self._open[number] = self._opening.pop(number)[0].result()
                self._housekeeper.committed(self._member.resume(number))
                self._housekeeper.took_over()
            except TRANSIENT_ERRORS as error:
                self._failed(number, error)

    def _failed(self, number: int, error: Exception) -> None:
        if isinstance(error, AuthorizationError):
            raise error
        _log.warning("partition %d will be opened again: %s", number, error)
        self._release(number)
        self._not_before[number] = time.monotonic() + RETRY_SECONDS

    def _release(self, number: int) -> None:
        if number in self._open:
            self._open.pop(number).close()
        if number in self._opening:
            opening, cancel = self._opening.pop(number)
            cancel.set()
            opening.add_done_callback(_close_unwanted)

    def _announce(self) -> None:
        if self._open.keys() != self._announced and not self._opening:
            self._announced = set(self._open)
            _log.info("writing partitions: %s", " ".join(map(str, sorted(self._open))) or "none")


def _seal(partitions: Iterable[Partition]) -> None:
    """Before they are closed. One that is fenced fails at once; with no broker, each is slow."""
    deadline = time.monotonic() + _PARTING_SECONDS
    for partition in partitions:
        try:
            partition.seal()
        except TRANSIENT_ERRORS:
            if time.monotonic() > deadline:
                return


def _close_unwanted(opening: Future[Partition]) -> None:
    with suppress(CancelledError, KafkaError, LedgerError):
        opening.result().close()
