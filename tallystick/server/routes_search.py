"""Search, for programs and for the console."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from tallystick.operations.search import Search
from tallystick.queries.period import Period
from tallystick.server.access import Reviewer
from tallystick.server.replies import JSON
from tallystick.server.schemas import OptionalName
from tallystick.server.service import Served

router = APIRouter(tags=["read"])

_Text = Annotated[str, Query(max_length=2000)]
_When = Annotated[str, Query(max_length=64, description="A time, a date or an age such as 7d.")]


@router.get(
    "/v1/search",
    summary="Entries by their text, or by a file written",
    response_model=dict[str, Any],
)
async def get_search(
    caller: Reviewer,
    service: Served,
    text: _Text = "",
    path: _Text = "",
    match_case: bool = False,
    since: _When = "",
    until: _When = "",
    fleet: OptionalName = None,
    runs: Annotated[int, Query(ge=1, le=1000, description="The most runs to list.")] = 20,
    each: Annotated[int, Query(ge=1, le=100, description="The most entries of each.")] = 5,
) -> Response:
    """`matches` are as `tallystick search --format json` prints them, for the newest runs.

    `entries` and `runs` count all that match. `damaged` names the fleets that were left out.
    """
    if fleet is not None:
        caller.require_fleet(fleet)
    period = Period.read(since or None, until or None)
    wanted = Search(text, path, match_case, period.since, period.until, runs, each)
    return Response(
        await service.search.call("find", caller.fleets, fleet, wanted), media_type=JSON
    )
