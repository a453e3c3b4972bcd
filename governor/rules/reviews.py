"""What reviewers say: answers to requests, settlements, and pause, resume and halt."""

from collections.abc import Iterator

from tallystick.governor.rules import budgets, compute, forks
from tallystick.governor.rules.directives import issue
from tallystick.governor.state import (
    Answer,
    FleetState,
    Judgement,
    Request,
    RunState,
    Settlement,
    Verdict,
    micros,
)
from tallystick.ledger.decisions import ApprovalResolved, BaseDecision, EventIgnored
from tallystick.ledger.entry import NANO, Entry
from tallystick.ledger.runs import OUTWEIGHED

_NOTES_REMEMBERED = 4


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
        yield EventIgnored(run=run.name, reason=f"action {action} is already {request.state}")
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


def lapses_at(state: FleetState, request: Request) -> int:
    """When a request or an approval lapses.

    In `state.now`: once its time has run, or once the wall clock reaches `expires_at`.
    """
    if request.review is not None and request.review < state.clock.approvals_from:
        return state.now
    return request.expires_at + min(request.lead, state.clock.lead)


def expired(state: FleetState, run: RunState) -> Iterator[ApprovalResolved]:
    for action, request in list(run.requests.items()):
        if lapses_at(state, request) <= state.now:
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


def apply_command(state: FleetState, run: RunState, entry: Entry) -> None:
    if entry.content and entry.mode != "imported":
        run.noted_commands = (*run.noted_commands[1 - _NOTES_REMEMBERED :], entry.seq)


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
    """Charges what a reviewer settled.

    Only a settlement that replaces another can lower the charge.
    """
    action, nano_usd = entry.data["action"], entry.data["nano_usd"]
    if run.actions.get(action) != "outcome_unknown" or entry.mode == "imported":
        return
    earlier = run.settled.get(action)
    charged, first_seq = (earlier.nano_usd, earlier.first_seq) if earlier else (0, entry.seq)
    if nano_usd < charged and "replaces" not in entry.data:
        return
    budgets.release(state, run, action)
    budgets.amend(state, run, nano_usd - charged, first_seq)
    said = f"settled at {nano_usd / NANO:.12g} USD by {entry.data['reviewer']}"
    run.settled[action] = Settlement(Answer(entry.seq, said), nano_usd, first_seq)
    if nano_usd < charged:
        state.wake_all()


def apply_verdict(run: RunState, entry: Entry) -> Verdict:
    """Returns the verdict that stands after this one."""
    wrong, judge = entry.data["wrong"], entry.data.get("by", entry.sender)
    is_report, before = entry.data.get("basis") == "report", run.verdict
    said = f"{'reported' if is_report else 'judged'} {'wrong' if wrong else 'right'} by {judge}"
    given = Judgement(entry.seq, said, judge, wrong)
    audit, report = (before.audit, before.report) if before else (None, None)
    if is_report:
        report = given
    else:
        audit = given
    if report and OUTWEIGHED in entry.facts:
        given = report
    # History that agrees with a person's verdict does not make that verdict history.
    imported = entry.mode == "imported" and (before is None or before.imported)
    run.verdict = Verdict(given, audit, report if given.wrong else None, imported)
    return run.verdict


def apply_request(state: FleetState, run: RunState, entry: Entry) -> None:
    data = entry.data
    request = Request(
        data["tool"], data["args"], data["expires_at"], state.clock.lead, data["only_paused"]
    )
    request.cwd, request.anywhere = data.get("cwd"), state.version == 1
    request.proposal = data["proposal"]
    run.requests[data["action"]] = request
    run.reviewed_calls.setdefault(data["action"], set()).add(request.call)
    state.wake(run, lapses_at(state, request))


def apply_resolution(state: FleetState, run: RunState, entry: Entry) -> None:
    data = entry.data
    request = run.requests.pop(data["action"], None)
    approves = data["outcome"] in ("approved", "edited")
    said = str(entry.reason) if "review" in data else f"{data['outcome']}, as {entry.reason}"
    run.answers[data["action"]] = Answer(data.get("review", entry.seq), said, approves)
    if data["outcome"] == "rejected":
        run.actions[data["action"]] = "rejected"
    elif request and approves:
        request.state, request.review = data["outcome"], data["review"]
        request.args, request.expires_at = data["args"], data["expires_at"]
        request.lead = state.clock.lead
        run.requests[data["action"]] = request
        run.reviewed_calls[data["action"]].add(request.call)
    # Time spent waiting for a person is not silence.
    run.last_seen = state.now
    state.wake(run, state.now)
