"""No run is delivered while one of its calls waits for a reviewer.

The gate holds back a proposal to deliver. A `run.finished` that says `delivered` all the same is
recorded with the fact `held`, and changes nothing.
"""

from collections.abc import Iterator

from tallystick.governor.rules import compute
from tallystick.governor.state import FleetState, RunState
from tallystick.ledger.decisions import DELIVER_TOOL, BaseDecision
from tallystick.ledger.entry import Entry


def waiting_call(run: RunState) -> str | None:
    """The first action that waits for a reviewer, leaving out requests to deliver."""
    waiting = (
        a for a, r in run.requests.items() if r.state == "waiting" and r.tool != DELIVER_TOOL
    )
    return next(waiting, None)


def holding_back(state: FleetState, event: Entry) -> str | None:
    """The waiting action, if a `run.finished` would deliver its run."""
    if event.data["outcome"] != "delivered":
        return None
    run = state.run_of(event)
    if run is None or event.mode == "imported" or not state.enforces(run):
        return None
    return next((a for a, request in run.requests.items() if request.state == "waiting"), None)


def withdraw_other_deliveries(run: RunState) -> Iterator[BaseDecision]:
    """Once one result may be delivered, a request for an earlier one must not hold it up."""
    for action, request in list(run.requests.items()):
        if request.tool == DELIVER_TOOL:
            yield compute.withdraw(run, action, "another result is being delivered")
