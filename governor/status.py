"""What an agent may know of its run."""

from collections.abc import Callable
from typing import Any

from tallystick.governor.rules.tiers import tier_of
from tallystick.governor.state import FleetState, Request, RunState

_LATEST_ANSWERS = 8

Content = Callable[[int], dict[str, Any]]
"""Fetches the content of the entry with a given `seq`."""


def status(state: FleetState, run: RunState, content: Content) -> dict[str, Any]:
    """A reviewer's edit and note are content, which the governor does not hold."""

    def described(request: Request) -> dict[str, Any]:
        where = {"cwd": request.cwd} if request.cwd else {}
        if request.state == "edited" and request.review is not None:
            return {"state": "edited", "args": content(request.review).get("args"), **where}
        return {"state": request.state, **where}

    latest = sorted(run.answers.items(), key=lambda item: item[1].seq)[-_LATEST_ANSWERS:]
    notes = {action: content(answer.seq).get("note") for action, answer in latest}
    run_notes = [{"seq": seq, "note": content(seq).get("note")} for seq in run.noted_commands]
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
        "notes": {action: note for action, note in notes.items() if note},
        "run_notes": [said for said in run_notes if said["note"]],
    }
