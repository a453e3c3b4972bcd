"""The routes of the console's Run page. Each keeps to the token's fleets."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Annotated, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse

from tallystick.server.access import Reviewer
from tallystick.server.replies import NDJSON
from tallystick.server.routes_read import Data, _view
from tallystick.server.schemas import NameQuery, OptionalSeq, Seq
from tallystick.server.service import Served

router = APIRouter(prefix="/console", tags=["console"])

PAGE_ENTRIES = 120

_CHUNK_BYTES = 2**20


@router.get("/run", response_model=Data)
async def run_page(caller: Reviewer, service: Served, fleet: NameQuery, run: NameQuery) -> Response:
    return await _view(service, caller, "run", fleet, run)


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
    return await _view(service, caller, "transcript", fleet, run, *asked)


@router.get("/entry", response_model=Data)
async def entry_page(
    caller: Reviewer,
    service: Served,
    fleet: NameQuery,
    seq: Seq = 0,
    event_id: Annotated[str | None, Query(alias="id", max_length=512)] = None,
) -> Response:
    return await _view(service, caller, "entry", fleet, seq if event_id is None else event_id)


@router.post("/bundle", response_class=StreamingResponse)
async def post_bundle(
    caller: Reviewer, service: Served, fleet: NameQuery, run: NameQuery, content: bool = True
) -> Response:
    """What `tallystick export RUN` writes, under a new seal."""
    caller.require_fleet(fleet)
    with TemporaryDirectory(prefix="tallystick-") as folder:
        path = Path(folder) / "bundle"
        await service.bundles.call("write", path, fleet, run, content)
        # Open and unlinked, it is gone however the download ends.
        size, file = path.stat().st_size, path.open("rb")
    return StreamingResponse(
        _chunks(file), headers={"Content-Length": str(size)}, media_type=NDJSON
    )


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk
