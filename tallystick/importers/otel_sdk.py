"""Spans as the OpenTelemetry SDKs print or serialise them, one a record or in a list of `spans`."""

from collections.abc import Iterator
from functools import partial

from tallystick.importers.fields import Json, amount, label, moment, part, parts, unquoted
from tallystick.importers.otlp import Otlp
from tallystick.importers.spans import NO_ID, Reject, Span, service_name
from tallystick.ledger.errors import InputError

_NOT_SPANS = ("resource_metrics", "severity_number", "severityNumber")


class OtelSdk(Otlp):
    name = "OpenTelemetry SDK"

    @staticmethod
    def recognises(record: Json) -> bool:
        spans = record.get("spans")
        return _is_span(spans[0] if isinstance(spans, list) and spans else record)

    def read(self, record: Json) -> None:
        # The console exporters of metrics and logs write to the same stream.
        if record.keys().isdisjoint(_NOT_SPANS):
            self.take(partial(_spans, parts(record, "spans") if "spans" in record else [record]))


def _is_span(record: object) -> bool:
    if not isinstance(record, dict):
        return False
    if isinstance(context := record.get("context"), dict):
        return context.keys() >= {"trace_id", "span_id"} and "start_time" in record
    return record.keys() >= {"traceId", "id", "timestamp", "duration", "attributes"}


def _spans(records: list[Json], reject: Reject) -> Iterator[Span]:
    for record in records:
        try:
            yield _span(record)
        except InputError as error:
            reject(str(error))


def _span(record: Json) -> Span:
    """Python's SDK has a `context` and two times; JavaScript's has a start and a duration."""
    context = part(record, "context")
    trace = _id(context.get("trace_id") or record.get("traceId"), 32)
    id = _id(context.get("span_id") or record.get("id"), 16)
    if trace is None or id is None:
        raise InputError(NO_ID)
    parents = (
        record.get("parent_id") or record.get("parentId"),
        part(record, "parent").get("span_id"),
        part(record, "parentSpanContext").get("spanId"),
    )
    start, end = moment(record, "start_time", "timestamp"), moment(record, "end_time")
    if start and not end and (micros := amount(record, "duration", most=1e15)) is not None:
        end = start + round(micros)
    status = label({**record, **part(record, "status")}, "status_code", "code") or ""
    resource = unquoted(record.get("resource"))
    resource = resource if isinstance(resource, dict) else {}
    return Span(
        trace=trace,
        id=id,
        parent=_id(next(filter(None, parents), None), 16),
        name=label(record, "name") or "span",
        service=service_name(part(resource, "attributes") or resource),
        start=start,
        end=end,
        failed=status == "2" or status.upper().endswith("ERROR"),
        attributes=part(record, "attributes"),
    )


def _id(written: object, digits: int) -> str | None:
    """In OTLP's spelling, so that a span counts once whichever way it comes."""
    if type(written) is int:
        written = f"{written:0{digits}x}"
    hex = written.lower().removeprefix("0x") if isinstance(written, str) else ""
    return hex if hex.strip("0") else None
