"""OTLP spans, from protobuf, OTLP/JSON or Grafana Tempo's export."""

import base64
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tallystick.importers.fields import Json, amount, label, part, parts, text
from tallystick.ledger.errors import InputError

if TYPE_CHECKING:
    from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

NO_ID = "a span has no trace id or no span id"
_ENVELOPES = ("resourceSpans", "resource_spans", "batches")
OTHER_SIGNALS = ("resourceLogs", "resource_logs", "resourceMetrics", "resource_metrics")
_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
_ID_BYTES = (8, 16)
_SAYS_IF_REMOTE, _IS_REMOTE = 0x100, 0x200
_HEX = re.compile(r"[0-9a-fA-F]+")


@dataclass(frozen=True, slots=True)
class Span:
    trace: str
    id: str
    parent: str | None
    name: str
    service: str | None
    start: int | None
    end: int | None
    failed: bool
    attributes: Json
    events: dict[str, Json] = field(default_factory=dict)
    """The attributes of each, by its name."""
    has_remote_parent: bool | None = None
    """Whether another process made its parent, if the exporter says."""


Reject = Callable[[str], None]
"""Told why a span is left out. The others are still read."""


def protobuf_spans(body: bytes, reject: Reject) -> Iterator[Span]:
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.trace.v1.trace_pb2 import Status, TracesData

    try:
        request = TracesData.FromString(body)
    except DecodeError:
        raise InputError("not an OTLP request in protobuf: it is damaged or cut short") from None
    for batch in request.resource_spans:
        service = service_name(_unboxed_pairs(batch.resource.attributes))
        for span in (span for scope in batch.scope_spans for span in scope.spans):
            if not (any(span.trace_id) and any(span.span_id)):
                reject(NO_ID)
                continue
            yield Span(
                trace=span.trace_id.hex(),
                id=span.span_id.hex(),
                parent=span.parent_span_id.hex() if any(span.parent_span_id) else None,
                name=span.name or "span",
                service=service,
                start=span.start_time_unix_nano // 1000 or None,
                end=span.end_time_unix_nano // 1000 or None,
                failed=span.status.code == Status.STATUS_CODE_ERROR,
                attributes=_unboxed_pairs(span.attributes),
                events={event.name: _unboxed_pairs(event.attributes) for event in span.events},
                has_remote_parent=_has_remote_parent(span.flags),
            )


def _has_remote_parent(flags: object) -> bool | None:
    return bool(flags & _IS_REMOTE) if isinstance(flags, int) and flags & _SAYS_IF_REMOTE else None


def _unboxed_pairs(pairs: "Iterable[KeyValue]") -> Json:
    return {pair.key: _unboxed(pair.value) for pair in pairs}


def _unboxed(value: "AnyValue") -> object:
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return list(map(_unboxed, value.array_value.values))
    if kind == "kvlist_value":
        return _unboxed_pairs(value.kvlist_value.values)
    if kind == "bytes_value":
        return base64.b64encode(value.bytes_value).decode()
    return kind and getattr(value, kind)


def json_spans(request: Json, reject: Reject) -> Iterator[Span]:
    if request and request.keys().isdisjoint((*_ENVELOPES, *OTHER_SIGNALS)):
        raise InputError("it has no `resourceSpans`")
    for batch in (batch for key in _ENVELOPES for batch in parts(request, key)):
        service = service_name(attributes(part(batch, "resource"), "attributes"))
        for scope in (scope for key in _SCOPES for scope in parts(batch, key)):
            for span in parts(scope, "spans"):
                try:
                    yield _span(span if "spanId" in span else camel_case(span), service)
                except InputError as error:
                    reject(str(error))


def service_name(resource: Json) -> str | None:
    name = label(resource, "service.name")
    return None if name is None or name.startswith("unknown_service") else name


def _span(span: Json, service: str | None) -> Span:
    trace, id = _id(span, "traceId"), _id(span, "spanId")
    if trace is None or id is None:
        raise InputError(NO_ID)
    return Span(
        trace=trace,
        id=id,
        parent=_id(span, "parentSpanId"),
        name=label(span, "name") or "span",
        service=service,
        start=micros(span, "startTimeUnixNano"),
        end=micros(span, "endTimeUnixNano"),
        failed=label(part(span, "status"), "code") in ("2", "STATUS_CODE_ERROR"),
        attributes=attributes(span, "attributes"),
        events={label(e, "name") or "": attributes(e, "attributes") for e in parts(span, "events")},
        has_remote_parent=_has_remote_parent(span.get("flags")),
    )


def camel_case(fields: Json) -> Json:
    """Protobuf's JSON may keep the field names of the `.proto` file."""
    return {
        re.sub("_(.)", lambda letter: letter[1].upper(), key) if "_" in key else key: value
        for key, value in fields.items()
    }


def _id(span: Json, key: str) -> str | None:
    """OTLP/JSON writes ids in hex, protobuf's own JSON in base64, and scripts as they like."""
    written = text(span, key) or ""
    if _HEX.fullmatch(written):
        written = written.lower()
    else:
        with suppress(ValueError):
            decoded = base64.b64decode(written, altchars=b"-_", validate=True)
            written = decoded.hex() if len(decoded) in _ID_BYTES else written
    return written if written.strip("0") else None


def micros(span: Json, key: str) -> int | None:
    if not amount(span, key, most=2**64):
        return None
    written = span[key]
    return (int(written) if str(written).isdecimal() else int(float(written))) // 1000


def attributes(holder: Json, key: str) -> Json:
    return {text(pair, "key") or "": _value(part(pair, "value")) for pair in parts(holder, key)}


def _value(boxed: Json) -> object:
    for kind, value in boxed.items():
        if kind.startswith("array"):
            return [_value(item) for item in parts(part(boxed, kind), "values")]
        if kind.startswith("kvlist"):
            return attributes(part(boxed, kind), "values")
        return value
    return None
