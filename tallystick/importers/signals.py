"""OTLP log records and metric points, from protobuf or OTLP/JSON."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from tallystick.importers.fields import Json, amount, label, part, parts
from tallystick.importers.spans import Reject, attributes, camel_case, micros
from tallystick.ledger.errors import InputError

Signal = Literal["traces", "logs", "metrics"]


class LogRecord(NamedTuple):
    name: str
    at: int | None
    attributes: Json


class Point(NamedTuple):
    """Of a counter."""

    name: str
    start: int | None
    at: int | None
    value: float
    is_cumulative: bool
    attributes: Json


def from_protobuf(body: bytes, signal: Signal) -> Json:
    """A request of logs or metrics, as OTLP/JSON has it."""
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
    from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

    try:
        return MessageToDict((LogsData if signal == "logs" else MetricsData).FromString(body))
    except DecodeError:
        raise InputError("not an OTLP request in protobuf: it is damaged or cut short") from None


def log_records(request: Json, reject: Reject) -> Iterator[LogRecord]:
    for record in _within(request, "resourceLogs", "scopeLogs", "logRecords"):
        try:
            fields = attributes(record, "attributes")
            # Claude Code names an event in full in the body, and Codex in an attribute.
            body = label(camel_case(part(record, "body")), "stringValue") or ""
            name = body if body.startswith("claude_code.") else label(fields, "event.name")
            at = micros(record, "timeUnixNano") or micros(record, "observedTimeUnixNano")
            yield LogRecord(name or "", at, fields)
        except InputError as error:
            reject(str(error))


def points(request: Json, prefix: str, reject: Reject) -> Iterator[Point]:
    """Those of the counters whose names have the prefix."""
    for metric in _within(request, "resourceMetrics", "scopeMetrics", "metrics"):
        if not (name := label(metric, "name") or "").startswith(prefix):
            continue
        counter = camel_case(part(metric, "sum"))
        temporality = label(counter, "aggregationTemporality")
        for point in _within(counter, "dataPoints"):
            try:
                yield Point(
                    name,
                    micros(point, "startTimeUnixNano"),
                    micros(point, "timeUnixNano"),
                    amount(point, "asDouble", "asInt", most=1e14) or 0,
                    temporality in ("2", "AGGREGATION_TEMPORALITY_CUMULATIVE"),
                    attributes(point, "attributes"),
                )
            except InputError as error:
                reject(str(error))


def _within(holder: Json, key: str, *deeper: str) -> Iterator[Json]:
    for item in parts(camel_case(holder), key):
        yield from _within(item, *deeper) if deeper else [camel_case(item)]
