"""How a client reads the gate's answer to a proposal, and knows when to propose again."""

from collections.abc import Iterable, Mapping
from typing import Any

Json = dict[str, Any]


def gate_answer(decisions: Iterable[Json]) -> Json:
    """The gate's answer, from among the decisions on one proposal."""
    return next(decision for decision in decisions if decision["type"] == "gate.decided")


def awaits_reviewer(action: str, requests: Mapping[str, Json]) -> bool:
    """Whether the action's request, among those in a run's status, has had no answer."""
    return action in requests and requests[action]["state"] == "waiting"


def worth_proposing_again(answer: Json, state: str, requests: Mapping[str, Json]) -> bool:
    """Whether a run's status shows that what held the proposal back is over."""
    match answer["code"]:
        case "paused":
            return state != "paused"
        case "needs_review":
            return not awaits_reviewer(answer["action"], requests)
        case "request_open":
            return not any(awaits_reviewer(action, requests) for action in requests)
        case code:
            return bool(code == "needs_check")
