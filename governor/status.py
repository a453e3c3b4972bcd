"""What an agent may know of its run."""

from collections.abc import Callable
from typing import Any

from tallystick.governor.rules.tiers import tier_of
from tallystick.governor.state import FleetState, Request, RunState


def status(state: FleetState, run: RunState, edited_args: Callable[[int], Any]) -> dict[str, Any]:
    """`edited_args` fetches the arguments of the review with a given `seq`: they are content."""

    def described(request: Request) -> dict[str, Any]:
        where = {"cwd": request.cwd} if request.cwd else {}
        if request.state == "edited" and request.review is not None:
            return {"state": "edited", "args": edited_args(request.review), **where}
        return {"state": request.state, **where}

    enforced = state.enforces(run)
    return {
        "fleet": state.name,
        "run": run.name,
        "band": run.band,
        "state": run.state(shadow=state.rules.policy.gate.shadow),
        "escalated": run.escalated,
        "speed": run.speed if enforced else 1.0,
        "tier": tier_of(state, run),
        "enforced": enforced,
        "directives": [
            dict(directive.decision) for directive in run.directives.values() if enforced
        ],
        "requests": {action: described(request) for action, request in run.requests.items()},
    }
