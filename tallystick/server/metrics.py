"""Prometheus metrics."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.exposition import generate_latest
from prometheus_client.metrics_core import GaugeMetricFamily
from prometheus_client.registry import Collector

from tallystick.streams.client.connection import Receipt

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)

LEDGER_GAUGES = {
    "entries": "Entries in the fleet's log.",
    "fleet_damaged": "1 for a fleet whose log is damaged.",
    "open_runs": "Runs that are running or paused.",
    "waiting": "Things that wait for a person.",
    "spend_usd": "Recorded spend, as far as prices are known.",
    "budget_used_ratio": "The share of a fleet's cap that is spent.",
    "silent_errors": "Delivered runs that are wrong: found, estimate, and its 95% interval.",
}


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        ours: dict[str, Any] = {"namespace": "tallystick", "registry": self._registry}
        self.requests = Histogram(
            "request_seconds", "Time to answer.", ["route", "status"], buckets=_SECONDS, **ours
        )
        self.commits = Histogram(
            "commit_requests", "Requests that shared a commit.", buckets=(1, 2, 8, 32, 128), **ours
        )
        self.queued = Gauge("queued_requests", "Requests that wait for the ledger.", **ours)
        self.webhooks = Counter("webhook_posts", "Posts to the webhook.", ["result"], **ours)
        self._events = Counter("events", "Events sent to this server.", ["status"], **ours)
        self._gate = Counter("gate_decisions", "Answers of the gate.", ["decision"], **ours)
        self._readable = Gauge("ledger_readable", "1 if the fleets' gauges were read.", **ours)

    def count(self, receipts: Sequence[Receipt]) -> None:
        statuses = [receipt.status for receipt in receipts]
        for status in set(statuses):
            self._events.labels(status).inc(statuses.count(status))
        for receipt in receipts:
            for decision in receipt.decisions if receipt.status == "recorded" else ():
                if decision["type"] == "gate.decided":
                    self._gate.labels(decision["decision"]).inc()

    def page(
        self, gauges: dict[str, list[dict[str, Any]]] | None, damaged: Iterable[str] = ()
    ) -> bytes:
        self._readable.set(gauges is not None)
        marks = {"fleet_damaged": [{"fleet": fleet, "value": 1} for fleet in sorted(damaged)]}
        ledger = _LedgerGauges((gauges or {}) | marks)
        return generate_latest(self._registry) + generate_latest(ledger)


class _LedgerGauges(Collector):
    """Each row is a `value` and its labels."""

    def __init__(self, gauges: dict[str, list[dict[str, Any]]]) -> None:
        self._gauges = gauges

    def collect(self) -> Iterator[GaugeMetricFamily]:
        for name, rows in self._gauges.items():
            family = GaugeMetricFamily(f"tallystick_{name}", LEDGER_GAUGES[name])
            for row in rows:
                labels = {key: value for key, value in row.items() if key != "value"}
                family.add_sample(family.name, labels, row["value"])
            yield family
