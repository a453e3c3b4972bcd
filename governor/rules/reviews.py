"""What reviewers say: answers to requests, settlements, and pause, resume and halt."""

from collections.abc import Iterator

from tallystick.governor.rules import budgets, compute, forks
from tallystick.governor.rules.directives import issue
from tallystick.governor.state import FleetState, Request, RunState, micros
from tallystick.ledger.decisions import ApprovalResolved, BaseDecision, EventIgnored
from tallystick.ledger.entry import Entry


def decide_review(state: FleetState, run: RunState, review: Entry) -> Iterator[BaseDecision]:
    action, decision, reviewer = (review.data[name] for name in ("action", "decision", "reviewer"))
    request = run.requests.get(action)
    if request is None:
        yield EventIgnored(run=run.name, reason=f"no request for action {action} is open")
    elif decision == "reject":
        yield ApprovalResolved(
            run=run.name,
            reason=f"rejected by {reviewer}",
            action=action,
            outcome="rejected",
            reviewer=reviewer,
            review=review.seq,
        )
    elif request.state != "waiting":
        reason = f"action {action} is already {request.state}; it can still be rejected"
        yield EventIgnored(run=run.name, reason=reason)
    else:
        edited = decision == "edit"
        yield ApprovalResolved(
            run=run.name,
            reason=f"approved by {reviewer}" + (", with an edit" if edited else ""),
            action=action,
            outcome="edited" if edited else "approved",
            reviewer=reviewer,
            review=review.seq,
            args=review.facts["args"] if edited else request.args,
            expires_at=state.now + micros(state.rules.policy.gate.approval_minutes),
        )


def expired(state: FleetState, run: RunState) -> Iterator[ApprovalResolved]:
    for action, request in list(run.requests.items()):
        if request.expires_at <= state.now:
            reason = (
                "nobody answered" if request.state == "waiting" else "the approval was not used"
            )
            yield ApprovalResolved(
                run=run.name, reason=f"{reason} in time", action=action, outcome="expired"
            )


def decide_command(state: FleetState, run: RunState, command: Entry) -> Iterator[BaseDecision]:
    verb = command.type.removeprefix("run.")
    reason = f"{verb} by {command.data['reviewer']}"
    if obstacle := _obstacle(state, run, command):
        yield EventIgnored(run=run.name, reason=f"not {verb}: {obstacle}")
    elif verb == "halted":
        yield from compute.halt(state, run, "reviewer", reason)
    elif verb == "paused":
        yield issue(state, run, "pause", "reviewer", reason)
    else:
        if branch := command.data.get("adopt"):
            yield from forks.adopt_by_hand(state, run, branch, reason)
        yield from compute.halt_branches(state, run, "reviewer", "the run was resumed")
        yield from compute.resume(state, run, "reviewer", reason, command.id)


def _obstacle(state: FleetState, run: RunState, command: Entry) -> str | None:
    if run.halted:
        return "the run is halted"
    if not state.enforces(run):
        return "the run is imported or in shadow mode, where nothing is enforced"
    if command.type != "run.resumed":
        return None
    if not run.paused:
        return "the run is not paused"
    if short := budgets.used_up(state, run):
        return f"{short}; raise the cap first"
    if "adopt" in command.data and command.data["adopt"] not in run.branches:
        return f"{command.data['adopt']} is not one of its forks"
    return None


def decide_settlement(state: FleetState, run: RunState, entry: Entry) -> Iterator[EventIgnored]:
    if entry.data["action"] not in run.settled:
        reason = f"action {entry.data['action']} is not waiting for a result"
        yield EventIgnored(run=run.name, reason=reason)


def apply_settlement(state: FleetState, run: RunState, entry: Entry) -> None:
    """Like any correction, a second settlement is charged only what it adds."""
    action, nano_usd = entry.data["action"], entry.data["nano_usd"]
    if run.actions.get(action) == "outcome_unknown" and entry.mode != "imported":
        earlier = run.settled.get(action, 0)
        budgets.release(state, run, action)
        budgets.charge(state, run, {"usd": max(nano_usd - earlier, 0)})
        run.settled[action] = max(nano_usd, earlier)


def apply_request(state: FleetState, run: RunState, entry: Entry) -> None:
    data = entry.data
    request = Request(data["tool"], data["args"], data["expires_at"], data["only_paused"])
    request.cwd, request.anywhere = data.get("cwd"), state.version == 1
    run.requests[data["action"]] = request
    run.reviewed_calls.setdefault(data["action"], set()).add(request.call)
    state.wake(run, request.expires_at)


def apply_resolution(state: FleetState, run: RunState, entry: Entry) -> None:
    data = entry.data
    request = run.requests.pop(data["action"], None)
    if data["outcome"] == "rejected":
        run.actions[data["action"]] = "rejected"
    elif request and data["outcome"] in ("approved", "edited"):
        request.state, request.review = data["outcome"], data["review"]
        request.args, request.expires_at = data["args"], data["expires_at"]
        run.requests[data["action"]] = request
        run.reviewed_calls[data["action"]].add(request.call)
    # Time spent waiting for a person is not silence.
    run.last_seen = state.now
    state.wake(run, state.now)
