"""The gate: one answer to every proposed action."""

from collections.abc import Generator, Iterator
from pathlib import PurePosixPath
from typing import NamedTuple

from tallystick.governor.policy.compiled import Rules
from tallystick.governor.rules import budgets, checks, compute, forks, open_requests, tiers
from tallystick.governor.state import FleetState, RunState, micros
from tallystick.ledger.decisions import (
    DELIVER_TOOL,
    FORK_TOOL,
    Answer,
    ApprovalRequested,
    BaseDecision,
    GateBypassed,
    GateCode,
    GateDecided,
)
from tallystick.ledger.entry import Entry

_NEVER_AGAIN: dict[GateCode, str] = {
    "outcome_unknown": "it was allowed before and no result has arrived: its outcome is unknown",
    "already_done": "it has already run",
    "rejected": "a reviewer rejected it",
}


class Ruling(NamedTuple):
    answer: Answer
    code: GateCode
    reason: str


Deciding = Generator[BaseDecision, None, Ruling | None]


def decide(state: FleetState, run: RunState, proposal: Entry) -> Iterator[BaseDecision]:
    if proposal.mode == "imported":
        why = why_ask(state, run, proposal)
        ruling = Ruling("ask", "needs_review", why) if why else _permitted(proposal)
        yield _answer(run, proposal, ruling, enforced=False)
        return
    ruling = (
        _refusal(run, proposal)
        or (yield from _limits(state, run, proposal))
        or (yield from _delivery(state, run, proposal))
        or _open_request(run, proposal)
        or (yield from _review(state, run, proposal))
        or _permitted(proposal)
    )
    if state.enforces(run):
        yield _answer(run, proposal, ruling, enforced=True)
        if ruling.answer == "allow" and proposal.data["tool"] == DELIVER_TOOL:
            yield from open_requests.withdraw_other_deliveries(run)
    else:
        shadow = Ruling("allow", ruling.code, f"shadow mode would {ruling.answer}: {ruling.reason}")
        yield _answer(run, proposal, shadow, enforced=False, would=ruling.answer)


def _answer(
    run: RunState, proposal: Entry, ruling: Ruling, *, enforced: bool, would: Answer | None = None
) -> GateDecided:
    reserves = enforced and ruling.answer == "allow"
    return GateDecided(
        run=run.name,
        reason=ruling.reason,
        action=proposal.data["action"],
        tool=proposal.data["tool"],
        decision=ruling.answer,
        code=ruling.code,
        tool_class=proposal.facts["gate"]["class"],
        costly=proposal.facts["gate"]["costly"],
        reserved_nano_usd=proposal.data.get("estimate_nano_usd") if reserves else None,
        enforced=enforced,
        would=would,
    )


def _permitted(proposal: Entry) -> Ruling:
    return Ruling("allow", "permitted", f"{_described(proposal)}, and needs no review")


def _described(proposal: Entry) -> str:
    gate = proposal.facts["gate"]
    costly = " and costly" if gate["costly"] else ""
    by = f"by the rule {gate['rule']}" if "rule" in gate else "as an unlisted tool"
    return f"{proposal.data['tool']} is {gate['class']}{costly} {by}"


def _refusal(run: RunState, proposal: Entry) -> Ruling | None:
    action = proposal.data["action"]
    if run.halted:
        return Ruling("deny", "halted", "the run is halted")
    if code := run.actions.get(action):
        return Ruling("deny", code, _NEVER_AGAIN[code])
    # An action stays bound to its call: otherwise a reviewer could see one and approve another.
    request = run.requests.get(action)
    cwd = None if request and request.anywhere else _cwd(proposal)
    call = (proposal.data["tool"], proposal.facts["args"], cwd)
    bound = {request.call} if request else run.reviewed_calls.get(action, {call})
    if call in bound:
        return None
    moved = any(seen[:2] == call[:2] for seen in bound)
    what = "the folder that a reviewer saw" if moved else "the call that a reviewer saw or wrote"
    return Ruling("deny", "other_arguments", f"this is not {what}")


def _cwd(call: Entry) -> str | None:
    """The folder to which an approval is bound.

    A delivery is the same from any folder. `..` is kept, since it may follow a link.
    """
    cwd = call.data.get("cwd")
    return str(PurePosixPath(cwd)) if cwd and call.data["tool"] != DELIVER_TOOL else None


def apply_place(run: RunState, entry: Entry) -> None:
    """Notes the run's working tree and guards.

    An agent cannot move its tree once it has one, and guards only accumulate.
    """
    if entry.mode == "imported" and run.live:
        return
    if entry.type == "run.started":
        run.guards = tuple(dict.fromkeys([*run.guards, *entry.data.get("guards", ())]))
        if entry.data.get("root") and (run.tree is None or entry.role != "agent"):
            run.tree = entry.data["root"]
    elif run.tree is None:
        run.tree = entry.data.get("cwd") or None


def _limits(state: FleetState, run: RunState, proposal: Entry) -> Deciding:
    if excess := tiers.excess(state, run, proposal):
        yield from compute.halt(state, run, "tier", excess)
        return Ruling("deny", "beyond_tier", excess)
    tool, estimate = proposal.data["tool"], proposal.data.get("estimate_nano_usd", 0)
    if tool == FORK_TOOL and run.band == "low":
        return Ruling("deny", "no_forks", "a run in the low band does not fork")
    short = None if tool == DELIVER_TOOL else budgets.used_up(state, run)
    if short is None and estimate:
        short = budgets.shortfall(state, run, "usd", estimate)
    if short is None and tool == FORK_TOOL:
        short = budgets.shortfall(state, run, "forks", 1)
    if short is None:
        return None
    yield from budgets.announce(state, run, short)
    return Ruling("deny", "over_budget", f"over budget: {short}")


def _delivery(state: FleetState, run: RunState, proposal: Entry) -> Deciding:
    if proposal.data["tool"] != DELIVER_TOOL:
        return None
    if run.paused not in (None, "budget"):
        return Ruling("ask", "paused", "the run is paused")
    if not state.rules.policy.checks.final:
        return None
    final, waiting = run.final, Ruling("ask", "needs_check", "the final check comes first")
    if final is None or (final.result, final.step) != (proposal.facts["args"], run.step):
        yield checks.final_check(state, run, proposal.facts["args"])
        return waiting
    if checks.failed_outright(final):
        failed = [suite for suite, passed in final.outcomes.items() if not passed]
        return Ruling("deny", "check_failed", f"the final check failed: {', '.join(failed)}")
    if final.directive in run.directives:
        return waiting
    if missing := [suite for suite in state.rules.policy.suites if suite not in final.outcomes]:
        return Ruling("deny", "check_failed", f"the final check left out: {', '.join(missing)}")
    if final.repeat < checks.final_repeats(state, run) and not final.held:
        yield checks.final_check(state, run, proposal.facts["args"])
        return waiting
    return None


def _open_request(run: RunState, proposal: Entry) -> Ruling | None:
    if proposal.data["tool"] == DELIVER_TOOL and (action := open_requests.waiting_call(run)):
        return Ruling("ask", "request_open", f"action {action} waits for a reviewer")
    return None


def _review(state: FleetState, run: RunState, proposal: Entry) -> Deciding:
    action, gate = proposal.data["action"], state.rules.policy.gate
    request = run.requests.get(action)
    if request and request.state == "waiting":
        return Ruling("ask", "needs_review", "it waits for a reviewer")
    if run.paused == "reviewer":
        return Ruling("ask", "paused", "a reviewer paused the run")
    if request:
        return Ruling("allow", "approved", "a reviewer approved exactly this call")
    why = why_ask(state, run, proposal)
    if why is None and run.paused != "band":
        return None
    if why is None and gate.mode == "none":
        return Ruling("ask", "paused", "the run is paused in the high band")
    if short := budgets.shortfall(state, run, "human_minutes", 1e-9):
        yield from budgets.announce(state, run, short)
        return Ruling("ask", "no_reviewer_minutes", f"it needs a reviewer, and waits: {short}")
    reason = why or "the run is paused in the high band"
    if "masked" in proposal.facts:
        reason += "; part of its arguments looks like a secret, and is masked"
    if state.enforces(run):
        yield ApprovalRequested(
            run=run.name,
            reason=reason,
            action=action,
            tool=proposal.data["tool"],
            tool_class=proposal.facts["gate"]["class"],
            costly=proposal.facts["gate"]["costly"],
            proposal=proposal.seq,
            args=proposal.facts["args"],
            cwd=_cwd(proposal),
            root=run.tree,
            risk=run.detectors.risk,
            expires_at=state.now + micros(gate.request_minutes),
            only_paused=why is None,
        )
    return Ruling("ask", "needs_review" if why else "paused", reason)


def why_ask(state: FleetState, run: RunState, proposal: Entry) -> str | None:
    rules = state.rules_for(proposal.mode)
    mode, facts = rules.policy.gate.mode, proposal.facts["gate"]
    if proposal.data["tool"] == DELIVER_TOOL and run.final and run.final.held:
        suites = ", ".join(sorted(run.final.held))
        return f"the final check has findings that only a person can accept: {suites}"
    if facts["costly"] and "estimate_nano_usd" not in proposal.data:
        return f"{_described(proposal)}, and has no estimate"
    if proposal.data["tool"] == DELIVER_TOOL and (why := tiers.delivery_review(state, run)):
        return why
    if mode == "none":
        return None
    if mode == "all":
        return "the policy asks about every action"
    grave = facts["class"] == "irreversible" or facts["costly"]
    if grave and mode == "irreversible":
        return _described(proposal)
    if run.band == "low":
        return None
    if mode == "risk" and (grave or (run.band == "high" and facts["class"] != "low")):
        return f"{_described(proposal)}, and the run is in the {run.band} band"
    if _is_large_contract_change(rules, proposal):
        return f"a large change to protected files, and the run is in the {run.band} band"
    return None


def _is_large_contract_change(rules: Rules, proposal: Entry) -> bool:
    gate = rules.policy.gate
    files = sum(map(rules.protected, proposal.paths))
    lines = proposal.data.get("lines") or proposal.facts.get("lines", 0)
    return files > 0 and (files >= gate.large_change_files or lines >= gate.large_change_lines)


def apply_answer(state: FleetState, run: RunState, entry: Entry) -> None:
    data = entry.data
    if not data["enforced"] or data["decision"] != "allow":
        return
    run.actions[data["action"]], run.busy = "outcome_unknown", True
    run.requests.pop(data["action"], None)
    run.reviewed_calls.pop(data["action"], None)
    if nano_usd := data.get("reserved_nano_usd"):
        budgets.reserve(state, run, data["action"], data["tool"], nano_usd)
    if data["tool"] == FORK_TOOL:
        forks.permit(state, run)


def notice_bypass(run: RunState, result: Entry) -> Iterator[BaseDecision]:
    """Says so if an action ran without its approval. It must not then be approved and run again."""
    action = result.data.get("action", "")
    request = run.requests.get(action)
    rejected = run.actions.get(action) == "rejected"
    if rejected or request:
        what = "was rejected" if rejected else "was never allowed"
        reason = f"action {action} ran although it {what}"
        if request:
            yield compute.withdraw(run, action, reason)
        yield GateBypassed(run=run.name, reason=reason, action=action, rejected=rejected)


def apply_bypass(state: FleetState, run: RunState, entry: Entry) -> None:
    run.actions[entry.data["action"]] = "already_done"


def apply_result(state: FleetState, run: RunState, entry: Entry) -> None:
    """Settles an action by its result.

    A new result that names no action settles the oldest reservation for its tool.
    """
    action = entry.data.get("action")
    if action is None and entry.counted is None and run.reservations:
        held = (name for name, r in run.reservations.items() if r.tool == entry.data["tool"])
        action = next(held, None)
    if action in run.actions and run.actions[action] == "outcome_unknown":
        run.actions[action] = "already_done"
        budgets.release(state, run, action)
    if run.busy:
        run.busy = False
        state.wake(run, state.now + micros(state.rules.policy.compute.silence_minutes))
