"""Routes that record, and the one that tells a run what to do."""

import io
import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fastapi import APIRouter, Request, Response

from tallystick.ledger.entry import Mode
from tallystick.ledger.events import DEFAULT_FLEET, EVENT_MODELS
from tallystick.server import schemas
from tallystick.server.access import Anyone, Caller, Reviewer, exact_json
from tallystick.server.bodies import Bodies, off_loop
from tallystick.server.replies import JSON, NDJSON, RefusalError, reply
from tallystick.server.schemas import NameQuery, component, parse_body, takes, takes_json
from tallystick.server.service import Served, Service
from tallystick.streams.client.connection import Receipt, Sender
from tallystick.streams.client.envelope import new_id
from tallystick.streams.client.recording import by_line
from tallystick.streams.intake import parse_event
from tallystick.streams.text import Line, read_events

router = APIRouter(tags=["record"])

_STATUS = {"damaged": 500, "forbidden": 403, "invalid": 422, "conflict": 409}
_LINES = {"content": {NDJSON: {"schema": {"type": "string"}}}}
_EXAMPLE = '{"id":"1","type":"action.proposed","run":"r1","action":"a1","tool":"read_file"}\n'


async def _record(
    service: Service,
    caller: Caller,
    events: list[bytes],
    sender: Sender,
    policy: dict[str, Any] | None = None,
) -> list[Receipt]:
    # History that an admin imports keeps its reviewers; each entry still names its sender.
    if caller.name and sender.role in (None, "reviewer", "admin") and sender.mode != "imported":
        sent = events
        events = await off_loop(sum(map(len, sent)), lambda: [*map(caller.signed, sent)])
    return await service.writes.submit(events, sender, policy)


@router.post(
    "/v1/events",
    summary="Record events and get the decisions",
    response_class=Response,
    openapi_extra=takes(
        {
            NDJSON: {
                "type": "string",
                "description": "One `Event` a line.",
                "examples": [_EXAMPLE],
            },
            JSON: {"anyOf": [component("Event"), {"type": "array", "items": component("Event")}]},
        }
    ),
    responses={
        200: {"description": "All are durable. One `Decision` a line.", **_LINES},
        **{
            status: {
                "description": f"Some lines were refused ({code}) and the rest are durable. Each "
                "refusal is a line of type `event.refused`, with `line`, `code` and `error`.",
                "content": {JSON: {"schema": component("Problem")}, **_LINES["content"]},
            }
            for code, status in _STATUS.items()
        },
    },
)
async def post_events(
    request: Request, caller: Anyone, service: Served, mode: Mode = "live"
) -> Response:
    """A recorded redaction that leaves a copy gives 409, and a line of type `event.unfinished`."""
    sender = caller.sender(mode=mode)
    async with service.bodies.read(request, (NDJSON, JSON, "application/jsonl")) as body:
        lines = await off_loop(len(body), lambda: _lines(body, service.bodies))
        events = [line.data for line in lines if line.data is not None]
        receipts = await _record(service, caller, events, sender)
        return await off_loop(len(body), lambda: _decisions(lines, receipts))


def _lines(body: bytes, bodies: Bodies) -> list[Line]:
    lines: list[Line] = []
    for batch in read_events(io.BytesIO(body)):
        lines += batch
        bodies.check_count(len(lines))
    return lines


def _decisions(lines: Sequence[Line], receipts: Sequence[Receipt]) -> Response:
    answers, codes = [], set()
    for line, receipt in by_line(lines, receipts):
        answers += receipt.decisions
        if receipt.status == "refused":
            codes.add(receipt.code)
            answers.append(
                {
                    "type": "event.refused",
                    "line": line,
                    "id": receipt.id,
                    "code": receipt.code,
                    "error": f"line {line}: {receipt.error}",
                }
            )
        elif receipt.error:
            codes.add("conflict")
            answers.append(
                {"type": "event.unfinished", "line": line, "id": receipt.id, "error": receipt.error}
            )
    status = next((status for code, status in _STATUS.items() if code in codes), 200)
    return Response("".join(json.dumps(a) + "\n" for a in answers), status, media_type=NDJSON)


@router.post(
    "/v1/batches",
    summary="Record events and get a receipt for each",
    response_model=list[Receipt],
    openapi_extra=takes_json(schemas.Batch),
)
async def post_batch(request: Request, caller: Anyone, service: Served) -> Response:
    """What the SDK and the command line use. A refused event is a receipt, not an error."""
    async with service.bodies.read(request, (JSON,)) as body:
        batch = await off_loop(len(body), lambda: parse_body(schemas.Batch, body))
        service.bodies.check_count(len(batch.events))
        if not all(isinstance(event, str) for event in batch.events):
            raise RefusalError(422, "events: give each event as a string of JSON")
        sender = caller.sender(batch.sender, batch.role, batch.mode)
        if batch.fleets is not None:
            sender = replace(sender, fleets=frozenset(filter(caller.sees, batch.fleets)))
        events = [event.encode("utf-8", "surrogatepass") for event in batch.events]
        receipts = await _record(service, caller, events, sender, batch.policy)
        return await off_loop(len(body), lambda: reply([*map(_fields, receipts)]))


def _fields(receipt: Receipt) -> dict[str, Any]:
    return {name: getattr(receipt, name) for name in Receipt.__dataclass_fields__}


@router.post(
    "/v1/reviews",
    summary="Approve, reject, judge, settle, pause, resume or halt",
    response_model=Receipt,
    openapi_extra=takes({JSON: component("Review")}),
)
async def post_review(request: Request, caller: Reviewer, service: Served) -> Response:
    """One reviewer's event. `id` is optional, and the reviewer is the token's name.

    The answer is 409 if it changed nothing, as when someone else answered first.
    """
    async with service.bodies.read(request, (JSON,)) as body:
        event = await off_loop(len(body), lambda: _review(body))
        [receipt] = await _record(service, caller, [event], caller.sender(role="reviewer"))
    if receipt.code is not None:
        raise RefusalError(_STATUS[receipt.code], str(receipt.error))
    for decision in receipt.decisions:
        if decision["type"] == "event.ignored":
            raise RefusalError(409, decision["reason"])
    return reply(_fields(receipt))


def _review(body: bytes) -> bytes:
    fields = parse_event(body)
    if fields.get("type") not in schemas.REVIEW_TYPES:
        raise RefusalError(422, f"type: must be one of {', '.join(schemas.REVIEW_TYPES)}")
    known = EVENT_MODELS[fields["type"]].model_fields
    who = {name: "local" for name in ("by", "reviewer") if name in known}
    return exact_json({"id": new_id()} | who | fields).encode()


@router.get(
    "/v1/status",
    summary="A run's state, open directives and requests",
    response_model=schemas.Status,
)
async def get_status(
    caller: Anyone, service: Served, run: NameQuery, fleet: NameQuery = DEFAULT_FLEET
) -> Response:
    """Poll it while an action waits. A `directive.acknowledged` event closes a directive."""
    caller.require_fleet(fleet)
    status = await service.writes.status(fleet, run)
    if status is None:
        raise RefusalError(404, f"fleet {fleet} has no run {run}")
    return reply(status)
