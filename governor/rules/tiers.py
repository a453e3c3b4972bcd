"""Earned autonomy: what a run may do at its tier, and when its agent moves."""

from collections.abc import Iterator

from tallystick.governor.state import FleetState, RunState, TierRecord
from tallystick.ledger.decisions import DELIVER_TOOL, TierChanged
from tallystick.ledger.entry import Entry

_TOP = 3


def earned(state: FleetState, agent: str) -> int:
    return state.agent(agent).tier or state.rules.policy.tiers.start


def tier_of(state: FleetState, run: RunState) -> int | None:
    """The tier in force for a run.

    A run keeps the tier that it started at, unless its agent has since moved down.
    """
    if not state.rules.policy.tiers.enabled:
        return None
    return min(run.tier or _TOP, earned(state, run.agent))


def excess(state: FleetState, run: RunState, action: Entry) -> str | None:
    """How an action, proposed or done, goes beyond the run's tier."""
    tier, rules = tier_of(state, run), state.rules
    if tier is None or tier == _TOP or action.data["tool"] == DELIVER_TOOL:
        return None
    paths = action.paths
    if tier == 2:
        beyond = [path for path in paths if not rules.output_path(path)]
        return f"tier 2 runs on pinned, read-only code, but writes {beyond[0]}" if beyond else None
    if action.facts.get("gate", {}).get("costly"):
        return "tier 1 runs no costly tool"
    beyond = [path for path in paths if rules.protected(path) or not rules.task_path(path)]
    return f"tier 1 may not write {beyond[0]}" if beyond else None


def delivery_review(state: FleetState, run: RunState) -> str | None:
    tier = tier_of(state, run)
    if tier == _TOP:
        return "at tier 3 a person reviews every change before it is delivered"
    if tier == 1 and not (run.final and run.final.outcomes):
        return "tier 1 is for tasks that a script checks, and none has checked this one"
    return None


def review(state: FleetState, run: RunState) -> Iterator[TierChanged]:
    """Moves an agent between tiers.

    After a verdict. Down at once on evidence; up only at the set review points.
    """
    tiers, agent = state.rules.policy.tiers, state.agent(run.agent)
    counted = run.audit.counted if run.audit else None
    if not tiers.enabled or counted is None or counted[0] != agent.term:
        return
    tier, record = earned(state, run.agent), agent.record
    lower, upper = error_bounds(record, tiers.confidence)
    if lower > tiers.error_limit and tier > 1:
        to_tier, bound, side = tier - 1, lower, "at least"
    elif upper < tiers.error_limit and tier < _TOP and record.audits % tiers.review_every == 0:
        to_tier, bound, side = tier + 1, upper, "at most"
    else:
        return
    yield TierChanged(
        run=run.name,
        reason=f"{record.errors} of {record.audits} audits at tier {tier} were wrong: the error "
        f"rate is {side} {bound:.1%}, against a limit of {tiers.error_limit:.1%}",
        agent=run.agent,
        from_tier=tier,
        to_tier=to_tier,
        audits=record.audits,
        errors=record.errors,
        bound=bound,
    )


def error_bounds(record: TierRecord, confidence: float) -> tuple[float, float]:
    """One-sided Clopper-Pearson bounds, at the effective size of a weighted sample."""
    from scipy.special import betaincinv  # Loading it would double the time of a short command.

    size = record.weight**2 / record.squares
    wrong = size * record.wrong_weight / record.weight
    lower = betaincinv(wrong, size - wrong + 1, 1 - confidence) if record.errors else 0.0
    upper = (
        betaincinv(wrong + 1, size - wrong, confidence) if record.errors < record.audits else 1.0
    )
    return float(lower), float(upper)


def apply_verdict(state: FleetState, run: RunState, verdict: Entry, wrong: bool) -> None:
    """Counts a verdict toward its agent's tier.

    Only a drawn run says anything about a rate. `wrong` is the verdict that now stands.
    """
    audit, agent = run.audit, state.agent(run.agent)
    if audit is None or not audit.drawn or audit.tier != earned(state, run.agent):
        return
    record, weight = agent.record, 1 / audit.probability
    if audit.counted is None:
        if verdict.data.get("basis", "audit") != "audit":
            return
        record.audits += 1
        record.weight += weight
        record.squares += weight**2
    elif audit.counted[0] != agent.term:
        return
    change = wrong - (audit.counted is not None and audit.counted[1])
    record.errors += change
    record.wrong_weight += change * weight
    audit.counted = (agent.term, wrong)


def apply_change(state: FleetState, run: RunState, entry: Entry) -> None:
    agent = state.agent(entry.data["agent"])
    agent.tier, agent.term, agent.record = entry.data["to_tier"], agent.term + 1, TierRecord()
