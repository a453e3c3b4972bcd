"""Whether a run continues, slows, pauses, restarts or halts."""

from collections import deque
from collections.abc import Iterator

from tallystick.governor.rules import budgets, fork_trials
from tallystick.governor.rules.bands import change_band
from tallystick.governor.rules.directives import issue
from tallystick.governor.state import Answer, FleetState, RunState
from tallystick.ledger.decisions import (
    ApprovalResolved,
    BaseDecision,
    DirectiveIssued,
    RunEscalated,
    Trigger,
)
from tallystick.ledger.entry import Entry

_ORDERS = {"pause": "paused", "resume": "resumed", "halt": "halted"}


def throttle(state: FleetState, run: RunState) -> DirectiveIssued | None:
    speed = 1.0 if run.band == "low" else state.rules.policy.compute.throttle
    if speed == run.speed:
        return None
    return issue(state, run, "throttle", "band", f"the run is in the {run.band} band", speed=speed)


def mind_budget(state: FleetState, run: RunState) -> Iterator[BaseDecision]:
    """Pauses a run that has nothing left to spend, until a period or a policy gives it more."""
    short = budgets.used_up(state, run)
    if short is None:
        if run.paused == "budget" and state.enforces(run):
            yield from resume(state, run, "budget", "there is budget again")
        return
    yield from budgets.announce(state, run, short)
    if not state.enforces(run):
        return
    if run.fork_nano_usd is not None:
        yield from halt(state, run, "budget", f"the fork is out of budget: {short}")
    elif not run.paused:
        yield issue(state, run, "pause", "budget", str(short))
        if short.scope == "run" or state.rules.policy.budget.period == "none":
            yield escalate(run, f"out of budget: {short}; raise the cap, or halt the run")


def escalate(run: RunState, reason: str) -> RunEscalated:
    return RunEscalated(run=run.name, reason=reason, risk=run.detectors.risk)


def resume(
    state: FleetState, run: RunState, trigger: Trigger, reason: str, cause: str | None = None
) -> Iterator[BaseDecision]:
    """Lets a paused run go on. `cause` is the event that cleared it, if anything did."""
    yield issue(state, run, "resume", trigger, reason)
    if cause is not None and run.band == "high":
        yield change_band(run, "medium", f"cleared: {reason}", [cause])
    for action, request in list(run.requests.items()):
        if request.only_paused and request.state == "waiting":
            yield withdraw(run, action, "the run was resumed")


def halt(state: FleetState, run: RunState, trigger: Trigger, reason: str) -> Iterator[BaseDecision]:
    yield issue(state, run, "halt", trigger, reason)
    if run.halted:
        yield from wind_up(state, run, trigger, "the run was halted")


def wind_up(
    state: FleetState, run: RunState, trigger: Trigger, reason: str
) -> Iterator[BaseDecision]:
    """Withdraws the requests and ends the forks of a run that is over."""
    for action in list(run.requests):
        yield withdraw(run, action, reason)
    yield from halt_branches(state, run, trigger, reason)


def halt_branches(
    state: FleetState, run: RunState, trigger: Trigger, reason: str
) -> Iterator[BaseDecision]:
    waiting = deque(run.branches)
    while waiting:
        branch = state.runs[waiting.popleft()]
        if branch.active and branch.forked:
            yield issue(state, branch, "halt", trigger, reason)
            for action in list(branch.requests):
                yield withdraw(branch, action, reason)
            waiting += branch.branches


def withdraw(run: RunState, action: str, reason: str) -> ApprovalResolved:
    return ApprovalResolved(run=run.name, reason=reason, action=action, outcome="withdrawn")


def answer_crash(state: FleetState, run: RunState) -> Iterator[BaseDecision]:
    short = budgets.shortfall(state, run, "resubmissions", 1)
    if short is None:
        yield issue(state, run, "resubmit", "crash", "the job crashed, and may be tried again")
    else:
        yield from budgets.announce(state, run, short)
        yield from halt(state, run, "crash", f"the job crashed again: {short}")


def apply_directive(state: FleetState, run: RunState, entry: Entry) -> None:
    kind, trigger = entry.data["kind"], entry.data["trigger"]
    if kind == "throttle":
        run.speed = entry.data["speed"]
    elif kind == "pause" and trigger == "band":
        run.owes_pause = False
        run.risk_pauses += not run.failing_suites
        fork_trials.apply_pause(state, run)
    if not entry.data["enforced"]:
        return
    if done := _ORDERS.get(kind):
        said = str(entry.reason)
        run.order = Answer(entry.seq, said if said.startswith(done) else f"{done}: {said}")
    if kind == "resubmit":
        budgets.charge(state, run, {"resubmissions": 1})
    elif kind == "pause":
        run.checks_since_pause = {}
        if trigger == "budget":
            state.out_of_budget[run.name] = None
            state.wake(run, state.now)
    elif kind in ("resume", "halt"):
        run.escalated, run.round, run.failing_suites = False, None, set()
        run.check_at = run.last_seen = state.now
        state.out_of_budget.pop(run.name, None)
        state.wake(run, state.now)
        if trigger != "budget" and run.band == "high":
            run.cleared, run.owes_pause = run.detectors.risk, False


def apply_escalation(state: FleetState, run: RunState, entry: Entry) -> None:
    run.escalated = True
