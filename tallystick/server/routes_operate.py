"""Routes for whoever runs the server: health, metrics and tokens."""

import asyncio

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from tallystick.ledger.errors import TallystickError
from tallystick.server import schemas
from tallystick.server.access import Admin, Anyone, Reviewer
from tallystick.server.replies import JSON, RefusalError, reply
from tallystick.server.service import Served, Service

router = APIRouter(tags=["operate"])

_SCRAPE_SECONDS = 8
"""Prometheus gives up after 10, and the server's own figures matter most when reads are slow."""


@router.get(
    "/health",
    summary="Whether the server can record, and whether a fleet is damaged",
    response_model=schemas.Health,
    openapi_extra={"security": []},
)
async def get_health(service: Served) -> Response:
    if service.trouble:
        raise RefusalError(503, "the ledger cannot be written; the server's log says why")
    if damaged := _damaged(service):
        # Anyone may ask, so no fleet is named. A 503 would take the sound ones out of service.
        return reply({"status": "degraded", "damaged_fleets": len(damaged)})
    return reply({"status": "ok"})


def _damaged(service: Service) -> set[str]:
    """The fleets in which a write or a read has met damage."""
    readers = (service.views, service.sql, service.log)
    return service.writes.damaged.union(*(reader.damaged for reader in readers))


@router.get("/metrics", summary="Prometheus metrics", response_class=PlainTextResponse)
async def get_metrics(caller: Reviewer, service: Served) -> Response:
    caller.require_all_fleets()
    try:
        gauges = await asyncio.wait_for(service.views.call("gauges"), _SCRAPE_SECONDS)
    except (TallystickError, TimeoutError):
        gauges = None
    page = service.metrics.page(gauges, _damaged(service))
    return Response(page, media_type="text/plain; version=0.0.4")


@router.get("/v1/me", summary="The caller's name and rights", response_model=schemas.Identity)
async def get_me(caller: Anyone) -> Response:
    fleets = None if caller.fleets is None else sorted(caller.fleets)
    return reply({"name": caller.name, "role": caller.role, "fleets": fleets})


@router.get("/v1/tokens", summary="List the tokens", response_model=list[schemas.Token])
async def get_tokens(caller: Admin, service: Served) -> Response:
    caller.require_all_fleets()
    return reply(service.tokens.listing())


@router.post(
    "/v1/tokens",
    summary="Make a token",
    response_model=schemas.Secret,
    openapi_extra=schemas.takes_json(schemas.NewToken),
)
async def post_token(request: Request, caller: Admin, service: Served) -> Response:
    caller.require_all_fleets()
    async with service.bodies.read(request, (JSON,), schemas.SMALL_BODY_BYTES) as body:
        new = schemas.parse_body(schemas.NewToken, body)
    secret = await asyncio.to_thread(service.tokens.create, new.name, new.role, new.fleets)
    return reply({"token": secret})


@router.delete("/v1/tokens", summary="Revoke a token", response_model=list[schemas.Token])
async def delete_token(caller: Admin, service: Served, name: schemas.NameQuery) -> Response:
    """Answers with the tokens that remain."""
    caller.require_all_fleets()
    await asyncio.to_thread(service.tokens.revoke, name)
    return reply(service.tokens.listing())
