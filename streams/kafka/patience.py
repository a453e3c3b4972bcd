"""Limits a wait: to a few seconds if no broker answers, and to longer if one does."""

import time
from collections.abc import Callable
from typing import TypeVar

from kafka.errors import KafkaError, KafkaTimeoutError, RetriableError

from tallystick.ledger.errors import LedgerUnavailableError
from tallystick.streams.kafka.cluster import Cluster

PATIENCE_SECONDS = 30
"""Longer than a failover of a worker or a broker, or the time-out of an abandoned transaction."""

PROBE_SECONDS = 2
RETRY_SECONDS = 0.5
PASSING = (KafkaError, LedgerUnavailableError)
"""Errors that a worker outlasts."""

T = TypeVar("T")


class Patience:
    """`probe` is called every few seconds, and raises if waiting is of no use."""

    def __init__(
        self, cluster: Cluster, complaint: str, probe: Callable[[], None] | None = None
    ) -> None:
        self._cluster, self.complaint = cluster, complaint
        self._probe = probe or (lambda: cluster.admin().close())
        self.renew()

    def renew(self) -> None:
        self._since = self._probed = time.monotonic()

    def check(self) -> None:
        now = time.monotonic()
        if now - self._since > PATIENCE_SECONDS:
            raise LedgerUnavailableError(f"{self._cluster.url}: {self.complaint}")
        if now - self._probed > PROBE_SECONDS:
            self._probe()
            self._probed = time.monotonic()


def retried(cluster: Cluster, call: Callable[[], T]) -> T:
    """Rides out the election of a new leader."""
    patience = Patience(cluster, "no answer")
    while True:
        try:
            return call()
        except (RetriableError, KafkaTimeoutError) as error:
            patience.complaint = str(error)
            patience.check()
            time.sleep(0.1)
