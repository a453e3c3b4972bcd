"""OTLP over HTTP, so that a stock OpenTelemetry exporter can report."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Header, Request, Response
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTracePartialSuccess,
    ExportTraceServiceResponse,
)

from tallystick.importers.otlp import request_events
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


@router.post(
    "/v1/traces",
    summary="Record OpenTelemetry spans",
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
async def post_traces(
    request: Request,
    caller: Reporter,
    service: Served,
    fleet: OptionalName = None,
    tallystick_fleet: Annotated[str | None, Header(min_length=1, max_length=512)] = None,
    mode: Mode = "live",
) -> Response:
    """A trace is a run. Its fleet is the one named, else the token's only one, else `default`."""
    protobuf = media_type(request) == _PROTOBUF
    try:
        answer = await _export(request, caller, service, fleet or tallystick_fleet, mode)
    except TallystickError as error:
        status = 400 if isinstance(error, InputError) else status_of(error)
        if not protobuf:
            return reply({"message": str(error), "error": str(error)}, status)
        # A google.rpc.Status has its message in field 2, as this has.
        said = ExportTracePartialSuccess(error_message=_encodable(error)).SerializeToString()
        return Response(said, status, headers_for(status), _PROTOBUF)
    body = answer.SerializeToString() if protobuf else MessageToJson(answer)
    return Response(body, media_type=_PROTOBUF if protobuf else JSON)


async def _export(
    request: Request, caller: Caller, service: Service, named: str | None, mode: Mode
) -> ExportTraceServiceResponse:
    [only] = caller.fleets if caller.fleets and len(caller.fleets) == 1 else [DEFAULT_FLEET]
    fleet = named or only
    caller.require_fleet(fleet)
    if not fleet.isprintable():
        raise InputError("the fleet's name holds a control character")
    if mode == "imported" and caller.role != "admin":
        raise RefusalError(403, "only an admin may import")
    sender = caller.sender(name="otlp", role=None if mode == "imported" else "agent", mode=mode)
    errors: list[object] = []
    async with service.bodies.read(request, (_PROTOBUF, JSON)) as body:
        events = await asyncio.to_thread(
            request_events,
            body,
            protobuf=media_type(request) == _PROTOBUF,
            fleet=fleet,
            memory=service.spans.shapes,
            reject=errors.append,
        )
        service.bodies.check_count(len(events))
        events = service.spans.news(events)
        receipts = await service.writes.submit(events, sender)
        service.spans.remember(events, receipts)
    answer = ExportTraceServiceResponse()
    errors += [receipt.error for receipt in receipts if receipt.status == "refused"]
    if errors:
        answer.partial_success.rejected_spans = len(errors)
        answer.partial_success.error_message = _encodable(errors[0])
    return answer


def _encodable(message: object) -> str:
    """A message may quote a lone surrogate, which protobuf refuses."""
    return str(message).encode(errors="backslashreplace").decode()
