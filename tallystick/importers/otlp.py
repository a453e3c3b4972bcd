"""OpenTelemetry traces, from a file or a request. A trace is a run."""

from collections.abc import Callable, Iterable
from functools import partial

from tallystick.importers import conventions
from tallystick.importers.fields import Json
from tallystick.importers.memory import Memory
from tallystick.importers.reader import Reader
from tallystick.importers.run import Log
from tallystick.importers.spans import Reject, Span, json_spans, protobuf_spans
from tallystick.importers.traces import ClassifiedSpan, read_traces
from tallystick.ledger.errors import InputError
from tallystick.ledger.json import parse_json

_SPANS_AT_ONCE = 2_000


class Otlp(Reader):
    name = "OTLP"

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._spans: list[ClassifiedSpan] = []

    @staticmethod
    def recognises(record: Json) -> bool:
        batches = record.get("batches")
        first = batches[0] if isinstance(batches, list) and batches else None
        from_tempo = isinstance(first, dict) and "resource" in first
        return from_tempo or "resourceSpans" in record or "resource_spans" in record

    def read(self, record: Json) -> None:
        self.take(partial(json_spans, record))

    def read_protobuf(self, body: bytes) -> None:
        self.take(partial(protobuf_spans, body))

    def take(self, spans: Callable[[Reject], Iterable[Span]]) -> None:
        rejected: list[str] = []
        self._spans += _classified(spans(rejected.append), rejected.append)
        if len(self._spans) >= _SPANS_AT_ONCE:
            self.pause()
        if rejected:
            raise InputError(f"{len(rejected)} of its spans, the first because {rejected[0]}")

    def pause(self) -> None:
        spans, self._spans = self._spans, []
        read_traces(self.log, spans)


def _refuse_request(cause: str) -> None:
    raise InputError(cause)


def request_events(
    body: bytes,
    *,
    protobuf: bool,
    fleet: str,
    memory: Memory | None = None,
    reject: Reject = _refuse_request,
) -> list[bytes]:
    """The native events of one export request. Raises `InputError` if it cannot be read."""
    if protobuf:
        spans = protobuf_spans(body, reject)
    elif isinstance(request := parse_json(body), dict):
        spans = json_spans(request, reject)
    else:
        raise InputError("an OTLP request is a JSON object")
    log = Log(None, fleet, memory=memory or Memory())
    read_traces(log, _classified(spans, reject))
    return [event.data for event in log.events]


def _classified(spans: Iterable[Span], reject: Reject) -> list[ClassifiedSpan]:
    read = []
    for span in spans:
        try:
            read.append(ClassifiedSpan(span, conventions.kind(span), conventions.usage(span)))
        except InputError as error:
            reject(str(error))
    return read
