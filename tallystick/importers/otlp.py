"""OpenTelemetry data, from a file or a request. A trace is a run, as is a host's session."""

from collections.abc import Callable, Iterable
from functools import partial

from tallystick.importers import conventions
from tallystick.importers.fields import Json
from tallystick.importers.reader import Reader
from tallystick.importers.run import Log
from tallystick.importers.signals import Signal, from_protobuf
from tallystick.importers.spans import OTHER_SIGNALS, Reject, Span, json_spans, protobuf_spans
from tallystick.importers.telemetry.batch import HostBatch
from tallystick.importers.telemetry.sessions import RecentCalls
from tallystick.importers.traces import ClassifiedSpan, read_traces
from tallystick.ledger.errors import InputError
from tallystick.ledger.json import parse_json

_SPANS_AT_ONCE = 2_000


class Otlp(Reader):
    name = "OTLP"

    def __init__(self, log: Log, recent: RecentCalls | None = None) -> None:
        super().__init__(log)
        self._spans: list[ClassifiedSpan] = []
        self._hosts = HostBatch(log, {} if recent is None else recent)

    @staticmethod
    def recognises(record: Json) -> bool:
        batches = record.get("batches")
        first = batches[0] if isinstance(batches, list) and batches else None
        from_tempo = isinstance(first, dict) and "resource" in first
        envelopes = ("resourceSpans", "resource_spans", "resourceLogs", "resourceMetrics")
        return from_tempo or not record.keys().isdisjoint(envelopes)

    def read(self, record: Json) -> None:
        self.take(partial(self._spans_of, record))

    def read_protobuf(self, body: bytes) -> None:
        self.take(partial(protobuf_spans, body))

    def read_request(self, body: bytes, signal: Signal, reject: Reject, *, protobuf: bool) -> None:
        """One export request, whole. Raises `InputError` if it cannot be read."""
        if protobuf and signal == "traces":
            self._add(protobuf_spans(body, reject), reject)
        else:
            request = from_protobuf(body, signal) if protobuf else parse_json(body)
            if not isinstance(request, dict):
                raise InputError("an OTLP request is a JSON object")
            if request and signal != "traces" and request.keys().isdisjoint(OTHER_SIGNALS):
                raise InputError(f"it has no `resource{signal.capitalize()}`")
            self._add(self._spans_of(request, reject), reject)
        self.pause()

    def _spans_of(self, request: Json, reject: Reject) -> Iterable[Span]:
        """A Collector writes all three signals to one file, so the other two are taken here."""
        self._hosts.take_logs_and_metrics(request, reject)
        return json_spans(request, reject)

    def take(self, spans: Callable[[Reject], Iterable[Span]]) -> None:
        rejected: list[str] = []
        self._add(spans(rejected.append), rejected.append)
        if len(self._spans) + len(self._hosts) >= _SPANS_AT_ONCE:
            self.pause()
        if rejected:
            raise InputError(f"{len(rejected)} of its spans, the first because {rejected[0]}")

    def _add(self, spans: Iterable[Span], reject: Reject) -> None:
        for span in self._hosts.take_spans(list(spans), reject):
            try:
                read = ClassifiedSpan(span, conventions.kind(span), conventions.usage(span))
                self._spans.append(read)
            except InputError as error:
                reject(str(error))

    def pause(self) -> None:
        spans, self._spans = self._spans, []
        read_traces(self.log, spans)
        self._hosts.flush()
