"""Routes that read the ledger. None is for agents, and each keeps to the token's fleets."""

from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response

from tallystick.server import schemas
from tallystick.server.access import Caller, Overseer, Reviewer
from tallystick.server.replies import JSON, download, reply
from tallystick.server.schemas import NameQuery, OptionalName, OptionalSeq, Seq
from tallystick.server.service import SQL_SECONDS, Served, Service

router = APIRouter(tags=["read"])
console = APIRouter(prefix="/console", tags=["console"])

Data = dict[str, Any]
Moment = Annotated[
    str | None, Query(max_length=80, description="A time, a date (UTC) or an age such as `7d`.")
]
By = Annotated[
    str | None, Query(max_length=512, description="`agent`, `model`, `tag` or `tag:NAME`.")
]

_FILE_TYPES = {"csv": "text/csv; charset=utf-8", "parquet": "application/vnd.apache.parquet"}


async def view(
    service: Service, caller: Caller, name: str, fleet: str | None, *arguments: object
) -> Response:
    if fleet is not None:
        caller.require_fleet(fleet)
    page = await service.views.call("page", name, caller.fleets, fleet, *arguments)
    return Response(page, media_type=JSON)


@router.get("/v1/report", summary="Risk, spend and silent errors", response_model=Data)
async def get_report(
    caller: Reviewer,
    service: Served,
    fleet: OptionalName = None,
    since: Moment = None,
    until: Moment = None,
    by: By = None,
) -> Response:
    """What `tallystick report --format json` prints."""
    return await view(service, caller, "report", fleet, since, until, by)


@router.post(
    "/v1/sql",
    summary="Run a read-only query",
    response_model=schemas.Table,
    responses={200: {"content": {kind: {} for kind in _FILE_TYPES.values()}}},
    openapi_extra=schemas.takes_json(schemas.Sql),
)
async def post_sql(request: Request, caller: Reviewer, service: Served) -> Response:
    """The views hold only the token's fleets."""
    async with service.bodies.read(request, (JSON,), schemas.SMALL_BODY_BYTES) as body:
        asked = schemas.parse_body(schemas.Sql, body)
    if asked.format == "json":
        answer = await service.sql.call("answer", caller.fleets, asked.query, SQL_SECONDS)
        return Response(answer, media_type=JSON)
    saved = await service.sql.call("save", caller.fleets, asked.query, SQL_SECONDS, asked.format)
    return download(Path(saved), f"query.{asked.format}", _FILE_TYPES[asked.format])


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


@console.get("/search", response_model=Data)
async def search_page(caller: Reviewer, service: Served, fleet: OptionalName = None) -> Response:
    return await view(service, caller, "search", fleet)


@console.get("/frame", response_model=Data)
async def page_frame(caller: Reviewer, service: Served) -> Response:
    return await view(service, caller, "frame", None)


@console.get("/fleet", response_model=Data)
async def fleet_page(
    caller: Reviewer,
    service: Served,
    fleet: OptionalName = None,
    since: Moment = None,
    show: Literal["risky", "wrong", "stopped", "open"] | None = None,
    search: Annotated[str, Query(max_length=512)] = "",
    more: Annotated[int, Query(ge=0, le=2000)] = 0,
) -> Response:
    return await view(service, caller, "fleet", fleet, since, show, search, more)


@console.get("/inbox", response_model=Data)
async def inbox_page(
    caller: Reviewer,
    service: Served,
    fleet: OptionalName = None,
    reviewer: OptionalName = None,
    item: OptionalName = None,
) -> Response:
    return await view(service, caller, "inbox", fleet, caller.name or reviewer or "local", item)


@console.get("/audit", response_model=Data)
async def audit_page(
    caller: Reviewer, service: Served, fleet: NameQuery, ticket: NameQuery, whole: bool = False
) -> Response:
    return await view(service, caller, "audit", fleet, ticket, whole)


@console.get("/accounting", response_model=Data)
async def accounting_page(
    caller: Reviewer,
    service: Served,
    fleet: OptionalName = None,
    since: Moment = None,
    until: Moment = None,
    by: By = None,
) -> Response:
    return await view(service, caller, "accounting", fleet, since, until, by)
