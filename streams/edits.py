"""Whether a reviewer's edit is one that the waiting agent could run."""

from collections.abc import Callable
from typing import Any

from tallystick.governor.state import FleetState
from tallystick.ledger.content import open_content
from tallystick.ledger.decisions import DELIVER_TOOL
from tallystick.streams.intake import Prepared

_KINDS = {dict: "an object", list: "a list", str: "text", bool: "true or false"}


def why_unusable(
    state: FleetState, edit: Prepared, content: Callable[[int], dict[str, Any]]
) -> str | None:
    """Why not, or None. `content` reads an entry's content, which the governor may not."""
    run = state.runs.get(edit.run or "")
    request = run.requests.get(edit.data["action"]) if run else None
    if request is None or request.state != "waiting":
        return None  # The governor says what became of the request.
    if request.tool == DELIVER_TOOL:
        return "a delivery cannot be edited; approve it as it is, or reject it"
    if "masked" in edit.facts:
        return "args: an edit cannot carry a secret, since the ledger keeps none"
    asked = content(request.proposal).get("args")
    wanted = _kind({} if asked is None else asked)
    given = _kind((open_content(edit.content) or {}).get("args"))
    return None if wanted == given else f"args: the arguments must be {wanted}, not {given}"


def _kind(value: object) -> str:
    return _KINDS.get(type(value), "a number")
