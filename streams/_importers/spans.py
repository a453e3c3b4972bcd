"""OTLP spans, from protobuf, OTLP/JSON or Grafana Tempo's export."""

import base64
import binascii
import re
from collections.abc import Iterator
from dataclasses import dataclass

from tallystick.ledger._errors import InputError
from tallystick.streams._importers.fields import Json, amount, label, part, parts, text, wrong

ENVELOPES = ("resourceSpans", "resource_spans", "batches")

_SCOPES = ("scopeSpans", "scope_spans", "instrumentationLibrarySpans")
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


def from_protobuf(body: bytes) -> Json:
    from google.protobuf.json_format import MessageToDict
    from google.protobuf.message import DecodeError
    from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

    try:
        return MessageToDict(TracesData.FromString(body))
    except (DecodeError, UnicodeDecodeError):
        raise InputError("not an OTLP request in protobuf: it is damaged or cut short") from None


def read_spans(request: Json) -> Iterator[Span]:
    for batch in (batch for key in ENVELOPES for batch in parts(request, key)):
        service = label(_attributes(part(batch, "resource"), "attributes"), "service.name")
        if (service or "").startswith("unknown_service"):
            service = None
        for scope in (scope for key in _SCOPES for scope in parts(batch, key)):
            for span in parts(scope, "spans"):
                yield _span(_camel_case(span), service)


def _span(span: Json, service: str | None) -> Span:
    trace, id = _id(span, "traceId"), _id(span, "spanId")
    if trace is None or id is None:
        raise InputError("a span has no `traceId` or no `spanId`")
    return Span(
        trace=trace,
        id=id,
        parent=_id(span, "parentSpanId"),
        name=label(span, "name") or "span",
        service=service,
        start=_time(span, "startTimeUnixNano"),
        end=_time(span, "endTimeUnixNano"),
        failed=label(part(span, "status"), "code") in ("2", "STATUS_CODE_ERROR"),
        attributes=_attributes(span, "attributes"),
    )


def _camel_case(fields: Json) -> Json:
    """Protobuf's JSON may keep the field names of the `.proto` file."""
    return {
        re.sub("_(.)", lambda letter: letter[1].upper(), key) if "_" in key else key: value
        for key, value in fields.items()
    }


def _id(span: Json, key: str) -> str | None:
    """OTLP/JSON writes ids in hex, and protobuf's own JSON in base64."""
    written = text(span, key) or ""
    if not _HEX.fullmatch(written):
        try:
            written = base64.b64decode(written, altchars=b"-_", validate=False).hex() or written
        except (binascii.Error, ValueError):
            raise wrong(key, written, "hex or base64") from None
    return written.lower() if written.strip("0") else None


def _time(span: Json, key: str) -> int | None:
    if not amount(span, key, most=2**64):
        return None
    written = span[key]
    return (int(written) if str(written).isdecimal() else int(float(written))) // 1000


def _attributes(holder: Json, key: str) -> Json:
    return {text(pair, "key") or "": _value(part(pair, "value")) for pair in parts(holder, key)}


def _value(boxed: Json) -> object:
    for kind, value in boxed.items():
        if kind.startswith("array"):
            return [_value(item) for item in parts(part(boxed, kind), "values")]
        if kind.startswith("kvlist"):
            return _attributes(part(boxed, kind), "values")
        return value
    return None
