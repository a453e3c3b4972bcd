"""OTLP over HTTP, so that a stock OpenTelemetry exporter can report."""

import asyncio
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Header, Request, Response
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import (
    ExportMetricsServiceResponse,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)

from tallystick.importers.otlp import Otlp
from tallystick.importers.run import Log
from tallystick.importers.signals import Signal
from tallystick.ledger.entry import Mode
from tallystick.ledger.errors import InputError, TallystickError
from tallystick.ledger.events import DEFAULT_FLEET
from tallystick.server.access import Caller, Reporter
from tallystick.server.bodies import media_type
from tallystick.server.replies import JSON, RefusalError, headers_for, reply, status_of
from tallystick.server.schemas import OptionalName, takes
from tallystick.server.service import Served, Service

router = APIRouter(tags=["record"])

_PROTOBUF = "application/x-protobuf"
_SCHEMAS = {JSON: {"type": "object"}, _PROTOBUF: {"type": "string", "format": "binary"}}
_CONTENT = {media: {"schema": schema} for media, schema in _SCHEMAS.items()}


class _Answer(NamedTuple):
    message: type[Any]
    rejected: str
    """The field of its `partial_success` that counts what was left out."""


_ANSWERS: dict[Signal, _Answer] = {
    "traces": _Answer(ExportTraceServiceResponse, "rejected_spans"),
    "logs": _Answer(ExportLogsServiceResponse, "rejected_log_records"),
    "metrics": _Answer(ExportMetricsServiceResponse, "rejected_data_points"),
}


def _add_route(signal: Signal, summary: str) -> None:
    @router.post(
        f"/v1/{signal}",
        name=f"post_{signal}",
        summary=summary,
        response_class=Response,
        openapi_extra=takes(_SCHEMAS),
        responses={
            200: {"description": "Durable, but for any `partialSuccess`.", "content": _CONTENT},
            **{
                status: {"description": "Refused, with a `google.rpc.Status`.", "content": _CONTENT}
                for status in (400, 403, 413, 429, 503)
            },
        },
    )
    async def post(
        request: Request,
        caller: Reporter,
        service: Served,
        fleet: OptionalName = None,
        tallystick_fleet: Annotated[str | None, Header(min_length=1, max_length=512)] = None,
        mode: Mode = "live",
    ) -> Response:
        """The fleet is the one named, else the token's only one, else `default`."""
        protobuf, named = media_type(request) == _PROTOBUF, fleet or tallystick_fleet
        try:
            errors = await _export(request, signal, caller, service, named, mode)
        except TallystickError as error:
            status = 400 if isinstance(error, InputError) else status_of(error)
            if not protobuf:
                return reply({"message": str(error), "error": str(error)}, status)
            # A google.rpc.Status has its message in field 2, as this has.
            said = ExportTracePartialSuccess(error_message=_encodable(error)).SerializeToString()
            return Response(said, status, headers_for(status), _PROTOBUF)
        message, rejected = _ANSWERS[signal]
        partly = errors and {rejected: len(errors), "error_message": _encodable(errors[0])}
        answer = message(partial_success=partly or None)
        body = answer.SerializeToString() if protobuf else MessageToJson(answer)
        return Response(body, media_type=_PROTOBUF if protobuf else JSON)


_add_route("traces", "Record OpenTelemetry spans")
_add_route("logs", "Record the log records of Claude Code and Codex")
_add_route("metrics", "Record the counters of Claude Code")


async def _export(
    request: Request,
    signal: Signal,
    caller: Caller,
    service: Service,
    named: str | None,
    mode: Mode,
) -> list[object]:
    """Records a request. Gives the reason for each part of it that was left out."""
    [only] = caller.fleets if caller.fleets and len(caller.fleets) == 1 else [DEFAULT_FLEET]
    fleet = named or only
    caller.require_fleet(fleet)
    if not fleet.isprintable():
        raise InputError("the fleet's name holds a control character")
    if mode == "imported" and caller.role != "admin":
        raise RefusalError(403, "only an admin may import")
    sender = caller.sender(name="otlp", role=None if mode == "imported" else "agent", mode=mode)
    errors: list[object] = []
    log, protobuf = Log(None, fleet, notes=service.spans.notes), media_type(request) == _PROTOBUF

    def read(body: bytes) -> None:
        service.spans.notes.refresh()
        Otlp(log, service.spans.calls).read_request(body, signal, errors.append, protobuf=protobuf)

    async with service.bodies.read(request, (_PROTOBUF, JSON)) as body:
        await asyncio.to_thread(read, body)
        service.spans.expect_endings(log, sender)
        service.bodies.check_count(len(log.events))
        events = service.spans.news(event.data for event in log.events)
        receipts = await service.writes.submit(events, sender)
        service.spans.remember(events, receipts)
    return errors + [receipt.error for receipt in receipts if receipt.status == "refused"]


def _encodable(message: object) -> str:
    """A message may quote a lone surrogate, which protobuf refuses."""
    return str(message).encode(errors="backslashreplace").decode()
