"""`evolve` folds an entry into the state. It applies recorded decisions and never makes one."""

from collections.abc import Callable

from tallystick.detectors.registry import OBSERVERS
from tallystick.governor.policy.compiled import GOVERNOR_VERSION, rules_from_tables
from tallystick.governor.rules import (
    audits,
    bands,
    budgets,
    checks,
    clock,
    compute,
    directives,
    fork_trials,
    forks,
    gate,
    overhead,
    periods,
    precedents,
    reviews,
    tiers,
    timers,
    trust,
)
from tallystick.governor.state import UNNAMED_AGENT, FleetState, RunState
from tallystick.ledger.entry import CLOCK_STEP, Entry
from tallystick.ledger.errors import LedgerError
from tallystick.ledger.runs import HELD, OPINIONS, OUTWEIGHED, REVIEWS

_OBSERVED = {*OBSERVERS, "forks.resolved"} - {"verdict.given", "canary.planted", "run.resumed"}
"""A decision or a reviewer's event reaches the detectors only if its type is here."""


def evolve(state: FleetState, entry: Entry) -> None:
    state.size = entry.seq + 1
    if entry.type == CLOCK_STEP:
        clock.apply_step(state, entry)
        return
    if entry.cause is None:
        clock.advance(state, entry)
    if entry.run is None:
        if entry.type == "policy.set":
            _apply_policy(state, entry)
        return
    if HELD in entry.facts or entry.data.get("sent_back"):
        return
    run = state.runs.get(entry.run)
    if run is None:
        if entry.type in REVIEWS or entry.cause is not None:
            return
        run = _open(state, entry.run, entry)
    if entry.type in OPINIONS:  # No budget is charged for one, and it is no sign of life.
        if entry.type == "opinion.given":
            bands.observe(state, run, entry)
        return

    if entry.cause is not None:
        if entry.type in _OBSERVED:
            bands.observe(state, run, entry)
    else:
        if entry.mode != "imported" and not budgets.COST_FIELDS.isdisjoint(entry.data):
            budgets.apply_costs(state, run, entry)
        if entry.type not in REVIEWS:
            _apply_activity(state, run, entry)
        elif entry.type in _OBSERVED:
            bands.observe(state, run, entry)
    if (apply := APPLY.get(entry.type)) and run.heeds(entry):
        apply(state, run, entry)
    run.advance(entry)


def _apply_policy(state: FleetState, entry: Entry) -> None:
    if entry.data["governor"] > GOVERNOR_VERSION:
        raise LedgerError(
            f"fleet {state.name} is run by governor version {entry.data['governor']}, and this "
            f"Tallystick has version {GOVERNOR_VERSION}: it can be read, but upgrade to write it"
        )
    state.detectors.recorded = entry.data.get("detectors", state.detectors.recorded)
    tables = entry.data.get("policy")
    if entry.mode == "imported":
        state.import_rules = None if tables is None else rules_from_tables(tables)
    else:
        before = state.rules.policy.budget
        state.version, state.rules = entry.data["governor"], rules_from_tables(entry.data["policy"])
        periods.apply_policy(state, before)
        state.wake_all()


def _open(state: FleetState, name: str, entry: Entry) -> RunState:
    """Adds a run. A fork takes its parent's agent, whether the governor or the agent started it."""
    parent = (
        state.runs.get(entry.data["parent"]) if entry.type == "run.forked" else state.run_of(entry)
    )
    agent = parent.agent if parent else UNNAMED_AGENT
    if entry.type == "run.started":
        agent = entry.data.get("agent", agent)
    run = RunState(name, agent, state.detectors.open_run(agent), check_at=state.now)
    state.runs[name] = run
    return run


def _apply_activity(state: FleetState, run: RunState, entry: Entry) -> None:
    if entry.mode != "imported":
        overhead.apply_activity(state, run, entry)
        if run.silent or run.name not in state.wake_at:
            run.silent = False
            state.wake(run, state.now + 1)
        run.last_seen = state.now
    gate.apply_place(run, entry)
    if entry.counted is None:
        bands.observe(state, run, entry)


def _apply_start(state: FleetState, run: RunState, entry: Entry) -> None:
    """Only the first start names the agent, and a declared tier can only lower the earned one."""
    if not run.starts:
        agent = entry.data.get("agent", run.agent) if run.root is None else run.agent
        budgets.reassign(state, run, agent, run.root)
        if state.rules.policy.tiers.enabled:
            run.tier = run.tier or tiers.earned(state, agent)
    if declared := entry.data.get("tier"):
        run.tier = min(declared, run.tier or declared)
    run.starts += 1


def _apply_action(state: FleetState, run: RunState, entry: Entry) -> None:
    if entry.counted is None:
        run.step += 1
    if entry.mode != "imported":
        gate.apply_result(state, run, entry)
        if paths := entry.paths:
            checks.apply_writes(run, paths)


def _apply_acknowledgement(state: FleetState, run: RunState, entry: Entry) -> None:
    if entry.mode != "imported":
        forks.apply_refusal(run, entry)
        directives.apply_acknowledgement(run, entry)


def _apply_ignored(state: FleetState, run: RunState, entry: Entry) -> None:
    forks.apply_refusal(run, entry)
    directives.apply_ignored(run, entry)


def _apply_finish(state: FleetState, run: RunState, entry: Entry) -> None:
    precedents.apply_finish(state, run)
    if entry.mode != "imported":
        run.directives, run.touched, run.round = {}, {}, None
        run.escalated = False
        state.out_of_budget.pop(run.name, None)


def _apply_reopening(state: FleetState, run: RunState, entry: Entry) -> None:
    run.check_at = state.now
    state.wake(run, state.now)


def _apply_fork_result(state: FleetState, branch: RunState, entry: Entry) -> None:
    if branch.parent is not None and branch.outcome != "forked":
        bands.observe(state, state.runs[branch.parent], entry)
    forks.apply_finished(state, branch, entry)


def _apply_resumption(state: FleetState, run: RunState, entry: Entry) -> None:
    reviews.apply_command(state, run, entry)
    if run.paused:
        bands.observe(state, run, entry)


def _apply_verdict(state: FleetState, run: RunState, entry: Entry) -> None:
    """The model learns from a run only once that run's last score is recorded."""
    wrong = reviews.apply_verdict(run, entry).given.wrong
    is_news = run.learned != wrong and OUTWEIGHED not in entry.facts
    if run.outcome is not None and is_news and not run.canary:
        run.learned = wrong
        bands.observe(state, run, entry)
    tiers.apply_verdict(state, run, entry, wrong)
    trust.apply_verdict(state, run, entry)
    fork_trials.apply_verdict(state, run, entry, wrong)


def _apply_canary(state: FleetState, run: RunState, entry: Entry) -> None:
    run.canary = run.detectors.canary = True


def _apply_directive(state: FleetState, run: RunState, entry: Entry) -> None:
    if entry.data["kind"] == "check":
        checks.apply_directive(state, run, entry)
    elif entry.data["kind"] == "fork":
        name = entry.data["branch"]
        forks.apply_directive(state, run, state.runs.get(name) or _open(state, name, entry), entry)
    else:
        compute.apply_directive(state, run, entry)
    if entry.data["enforced"]:
        directives.track(state, run, entry)


APPLY: dict[str, Callable[[FleetState, RunState, Entry], None]] = {
    "run.started": _apply_start,
    "action.done": _apply_action,
    "checkpoint.taken": checks.apply_checkpoint,
    "check.done": checks.apply_result,
    "run.forked": forks.apply_forked,
    "fork.finished": _apply_fork_result,
    "directive.acknowledged": _apply_acknowledgement,
    "run.finished": _apply_finish,
    "run.paused": reviews.apply_command,
    "run.resumed": _apply_resumption,
    "run.halted": reviews.apply_command,
    "reservation.settled": reviews.apply_settlement,
    "verdict.given": _apply_verdict,
    "canary.planted": _apply_canary,
    "risk.scored": bands.apply_score,
    "risk.revised": precedents.apply_revision,
    "detector.reported": bands.apply_report,
    "band.changed": bands.apply_change,
    "gate.decided": gate.apply_answer,
    "gate.bypassed": gate.apply_bypass,
    "approval.requested": reviews.apply_request,
    "approval.resolved": reviews.apply_resolution,
    "directive.issued": _apply_directive,
    "directive.ignored": _apply_ignored,
    "forks.resolved": forks.apply_resolution,
    "run.escalated": compute.apply_escalation,
    "run.silent": timers.apply_silence,
    "run.reopened": _apply_reopening,
    "check.drawn": checks.apply_draw,
    "audit.drawn": audits.apply_draw,
    "budget.exhausted": budgets.apply_announcement,
    "reservation.overdue": timers.apply_overdue,
    "tier.changed": tiers.apply_change,
    "floor.changed": audits.apply_floor,
    "trust.changed": trust.apply_change,
}
