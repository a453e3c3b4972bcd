"""Whether a reviewer's event is stale: an answer to something that has changed since they saw it.

A stale event is refused before it is recorded. Changing an answer on purpose is its own act: the
event names, in `replaces`, the `seq` of the answer that stands.
"""

from collections.abc import Callable

from tallystick.governor.state import Answer, FleetState, Judgement, RunState
from tallystick.ledger.entry import Entry


def why_stale(state: FleetState, event: Entry) -> str | None:
    """Why the event is stale, or None. `state` does not hold it yet."""
    check = _CHECKS.get(event.type)
    if check is None or (run := state.run_of(event)) is None:
        return None
    if event.mode == "imported" and event.type != "verdict.given":
        return None
    return check(run, event)


def _named(answer: Answer) -> str:
    return f"{answer.said} (entry {answer.seq})"


def _hint(act: str, answer: Answer) -> str:
    return f"{act} with `--replaces {answer.seq}`, or `replaces` in the event"


def _replaces_nothing(event: Entry) -> str | None:
    if "replaces" not in event.data:
        return None
    return f"entry {event.data['replaces']} is no answer that this one could replace"


def _is_unseen(answer: Answer, event: Entry) -> bool:
    return bool(answer.seq > event.data.get("seen", answer.seq))


def _review(run: RunState, event: Entry) -> str | None:
    action = event.data["action"]
    answer, request = run.answers.get(action), run.requests.get(action)
    if answer is None:
        return _replaces_nothing(event)
    if request is None:
        used = "; it has since been used" if answer.approves else ""
        if used and "replaces" in event.data:
            return f"too late to take it back: action {action} was {_named(answer)}{used}"
        return f"action {action} no longer waits: {_named(answer)}{used}"
    if request.state == "waiting":
        if _is_unseen(answer, event):
            return f"action {action} was asked for again, after this: {_named(answer)}"
        return _replaces_nothing(event)
    if event.data.get("replaces") == answer.seq and event.data["decision"] == "reject":
        return None
    hint = _hint("to take that back, reject it", answer)
    return f"action {action} is already {_named(answer)}; {hint}"


def _settlement(run: RunState, event: Entry) -> str | None:
    action = event.data["action"]
    settled = run.settled.get(action)
    if run.actions.get(action) == "already_done":
        return f"action {action} has since reported its own result"
    if settled is None:
        return _replaces_nothing(event)
    if event.data.get("replaces") == settled.answer.seq:
        return None
    hint = _hint("to correct that, settle it", settled.answer)
    return f"action {action} is already {_named(settled.answer)}; {hint}"


def _verdict(run: RunState, event: Entry) -> str | None:
    """Why a verdict is stale.

    The reason leaves out the run's name, which would give a canary away.
    """
    standing, data = run.verdict, event.data
    if run.finished_seq > data.get("seen", run.finished_seq):
        return "the run has finished anew since you read it"
    if event.mode == "imported" and (standing is None or standing.imported):
        return None  # History is taken in the order in which it is told.
    if standing is None:
        return _replaces_nothing(event)
    rival: Judgement | None = standing.given
    # An auditor is blind: a refusal must not tell them of a report, so only an audit can cause it.
    if _is_audit(event) and (standing.audit is None or standing.given == standing.report):
        rival = standing.audit
    if "replaces" in data:
        if data["replaces"] in (standing.given.seq, rival and rival.seq):
            return None
        rival = standing.given
    elif rival is None or rival.wrong == data["wrong"]:
        return None  # A verdict that agrees is a second opinion.
    elif data["wrong"] and not _is_audit(event):
        return None  # A reported error is news.
    answer = Answer(rival.seq, rival.said)
    hint = _hint("to change that, record the verdict", answer)
    return f"the run is already {_named(answer)}; {hint}"


def _is_audit(verdict: Entry) -> bool:
    return bool(verdict.data.get("basis", "audit") == "audit")


def outweighing_report(state: FleetState, verdict: Entry) -> int | None:
    """The `seq` of a reported error that stands although this audit finds the run right.

    The auditor has not seen the report, so their verdict is a miss, as it would be had it come
    first. To overturn a report, a verdict names it, or another person's verdict that upholds it.
    """
    run = state.run_of(verdict)
    standing = run.verdict if run else None
    if standing is None or standing.report is None or verdict.data["wrong"]:
        return None
    if not _is_audit(verdict) or (verdict.mode == "imported" and standing.imported):
        return None
    judge, given = verdict.data.get("by", verdict.sender), standing.given
    corrects_own_audit = given == standing.audit and given.judge == judge
    if verdict.data.get("replaces") == given.seq and not corrects_own_audit:
        return None
    return standing.report.seq


def _command(run: RunState, event: Entry) -> str | None:
    order, seen = run.order, event.data.get("seen", run.finished_seq)
    if run.outcome and not run.halted and run.finished_seq > seen:
        return f"the run has since finished: {run.outcome} (entry {run.finished_seq})"
    if order is None:
        return None
    if run.halted or _is_unseen(order, event):
        stale = True
    elif event.type == "run.paused":
        stale = run.paused == "reviewer"
    else:
        stale = event.type == "run.resumed" and not run.paused
    return f"the run was already {_named(order)}" if stale else None


_CHECKS: dict[str, Callable[[RunState, Entry], str | None]] = {
    "review.decided": _review,
    "reservation.settled": _settlement,
    "verdict.given": _verdict,
    "run.paused": _command,
    "run.resumed": _command,
    "run.halted": _command,
}
