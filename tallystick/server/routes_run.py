"""The routes of the console's Run page. Each keeps to the token's fleets."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from tallystick.server.access import Reviewer
from tallystick.server.replies import NDJSON, download
from tallystick.server.routes_read import Data, view
from tallystick.server.schemas import NameQuery, OptionalSeq, Seq
from tallystick.server.service import Served

router = APIRouter(prefix="/console", tags=["console"])

PAGE_ENTRIES = 120


@router.get("/run", response_model=Data)
async def run_page(caller: Reviewer, service: Served, fleet: NameQuery, run: NameQuery) -> Response:
    return await view(service, caller, "run", fleet, run)


@router.get("/transcript", response_model=Data)
async def transcript_page(
    caller: Reviewer,
    service: Served,
    fleet: NameQuery,
    run: NameQuery,
    detail: Literal["notable", "transcript", "all"] = "transcript",
    direction: Literal["from", "before", "around"] = "from",
    seq: Seq = 0,
    most: Annotated[int, Query(ge=0)] = PAGE_ENTRIES,
    wanted: OptionalSeq = None,
) -> Response:
    asked = (detail, direction, seq, min(most, PAGE_ENTRIES), wanted)
    return await view(service, caller, "transcript", fleet, run, *asked)


@router.get("/entry", response_model=Data)
async def entry_page(
    caller: Reviewer,
    service: Served,
    fleet: NameQuery,
    seq: Seq = 0,
    event_id: Annotated[str | None, Query(alias="id", max_length=512)] = None,
) -> Response:
    return await view(service, caller, "entry", fleet, seq if event_id is None else event_id)


@router.post("/bundle", response_class=StreamingResponse)
async def post_bundle(
    caller: Reviewer, service: Served, fleet: NameQuery, run: NameQuery, content: bool = True
) -> Response:
    """What `tallystick export RUN` writes, under a new seal."""
    caller.require_fleet(fleet)
    with TemporaryDirectory(prefix="tallystick-") as folder:
        path = Path(folder) / "bundle"
        await service.bundles.call("write", path, fleet, run, content)
        return download(path, "bundle.jsonl", NDJSON)
