"""Limits a wait: to a few seconds if no broker answers, and to longer if one does."""

import itertools
import time
from collections.abc import Callable
from typing import TypeVar

from kafka.errors import KafkaError, KafkaTimeoutError, RetriableError

from tallystick.ledger.errors import LedgerUnavailableError
from tallystick.streams.client.retrying import retried
from tallystick.streams.kafka.cluster import Cluster

PROBE_SECONDS = 2
RETRY_SECONDS = 0.5
TRANSIENT_ERRORS = (KafkaError, LedgerUnavailableError)
"""Errors that a worker outlasts."""

T = TypeVar("T")


class WaitBudget:
    """The time that one wait on a cluster may take without progress.

    `probe` is called every few seconds, and raises if waiting is of no use.
    """

    def __init__(self, cluster: Cluster, probe: Callable[[], None] | None = None) -> None:
        self._cluster = cluster
        self._probe = probe or (lambda: cluster.admin().close())
        self.renew()

    def renew(self) -> None:
        self._since = self._probed = time.monotonic()

    def check(self, problem: object) -> None:
        """Raises, naming the problem, if the time is up."""
        now = time.monotonic()
        if now - self._since > self._cluster.wait_seconds:
            raise LedgerUnavailableError(f"{self._cluster.url}: {problem}")
        if now - self._probed > PROBE_SECONDS:
            self._probe()
            self._probed = time.monotonic()


def with_retries(cluster: Cluster, call: Callable[[], T]) -> T:
    """Rides out the election of a new leader."""
    errors = (RetriableError, KafkaTimeoutError)
    return retried(call, itertools.repeat(0.1), errors, WaitBudget(cluster).check)
