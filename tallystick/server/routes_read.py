"""Routes that read the ledger. None is for agents, and each keeps to the token's fleets."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from tallystick.server import schemas
from tallystick.server.access import Caller, Overseer, Reviewer
from tallystick.server.replies import JSON, reply
from tallystick.server.schemas import NameQuery, OptionalName, OptionalSeq, Seq
from tallystick.server.service import SQL_SECONDS, Served, Service

router = APIRouter(tags=["read"])
console = APIRouter(prefix="/console", tags=["console"])

Data = dict[str, Any]


async def _view(
    service: Service, caller: Caller, name: str, fleet: str | None, *arguments: object
) -> Response:
    if fleet is not None:
        caller.require_fleet(fleet)
    page = await service.views.call("page", name, caller.fleets, fleet, *arguments)
    return Response(page, media_type=JSON)


@router.get("/v1/report", summary="Risk, spend and silent errors", response_model=Data)
async def get_report(caller: Reviewer, service: Served, fleet: OptionalName = None) -> Response:
    """What `tallystick report --format json` prints."""
    return await _view(service, caller, "report", fleet)


@router.post(
    "/v1/sql",
    summary="Run a read-only query",
    response_model=schemas.Table,
    openapi_extra=schemas.takes_json(schemas.Sql),
)
async def post_sql(request: Request, caller: Reviewer, service: Served) -> Response:
    """The views hold only the token's fleets."""
    async with service.bodies.read(request, (JSON,), schemas.SMALL_BODY_BYTES) as body:
        query = schemas.parse_body(schemas.Sql, body).query
    answer = await service.sql.call("answer", caller.fleets, query, SQL_SECONDS)
    return Response(answer, media_type=JSON)


@router.get("/v1/policy", summary="A fleet's policy in force", response_model=Data | None)
async def get_policy(caller: Overseer, service: Served, fleet: NameQuery) -> Response:
    """Its tables, with every default filled in; null if the fleet has recorded none."""
    caller.require_fleet(fleet)
    return reply(await service.views.call("policy", fleet))


@router.get("/v1/log", summary="The ledger's key and tree heads", response_model=schemas.Log)
async def get_log(caller: Reviewer, service: Served) -> Response:
    fleets = None if caller.fleets is None else sorted(caller.fleets)
    return reply(await service.log.call("heads", caller.fleets) | {"fleets": fleets})


@router.get(
    "/v1/log/records", summary="A page of stored entries", response_model=list[schemas.StoredRecord]
)
async def get_records(
    caller: Reviewer,
    service: Served,
    fleet: NameQuery,
    start: Seq = 0,
    stop: OptionalSeq = None,
    event_id: Annotated[str | None, Query(alias="id", max_length=512)] = None,
) -> Response:
    """Ask again from after the last `seq` until a page is empty. `id` picks one event."""
    caller.require_fleet(fleet)
    page = await service.log.call("records", fleet, start, stop, event_id)
    return Response(page, media_type=JSON)


@router.get("/v1/seals", summary="The seals kept of a fleet", response_model=list[str])
async def get_seals(caller: Reviewer, service: Served, fleet: NameQuery) -> Response:
    caller.require_fleet(fleet)
    return reply(await service.log.call("seals", fleet))


@router.post("/v1/seals", summary="Seal each fleet as it stands", response_model=list[str])
async def post_seals(caller: Reviewer, service: Served) -> Response:
    return reply(await service.log.call("seal", caller.fleets))


@console.get("/fleet", response_model=Data)
async def fleet_page(
    caller: Reviewer,
    service: Served,
    fleet: OptionalName = None,
    search: Annotated[str, Query(max_length=512)] = "",
    finished: bool | None = None,
) -> Response:
    return await _view(service, caller, "fleet", fleet, search, finished)


@console.get("/run", response_model=Data)
async def run_page(
    caller: Reviewer, service: Served, fleet: NameQuery, run: NameQuery, before: OptionalSeq = None
) -> Response:
    return await _view(service, caller, "run", fleet, run, before)


@console.get("/entry", response_model=Data)
async def entry_page(
    caller: Reviewer,
    service: Served,
    fleet: NameQuery,
    event_id: Annotated[str, Query(alias="id", max_length=512)],
) -> Response:
    return await _view(service, caller, "entry", fleet, event_id)


@console.get("/inbox", response_model=Data)
async def inbox_page(
    caller: Reviewer,
    service: Served,
    fleet: OptionalName = None,
    reviewer: OptionalName = None,
    item: OptionalName = None,
) -> Response:
    return await _view(service, caller, "inbox", fleet, caller.name or reviewer or "local", item)


@console.get("/audit", response_model=Data)
async def audit_page(
    caller: Reviewer, service: Served, fleet: NameQuery, ticket: NameQuery, whole: bool = False
) -> Response:
    return await _view(service, caller, "audit", fleet, ticket, whole)


@console.get("/accounting", response_model=Data)
async def accounting_page(
    caller: Reviewer, service: Served, fleet: OptionalName = None
) -> Response:
    return await _view(service, caller, "accounting", fleet)
