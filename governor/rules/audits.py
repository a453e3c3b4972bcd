"""Draws delivered runs for audit, and records the chance that each one had."""

import math
from collections.abc import Iterator
from typing import Literal

from tallystick.governor.rules.tiers import tier_of
from tallystick.governor.rules.trust import warned
from tallystick.governor.state import Audit, Draw, FleetState, RunState
from tallystick.ledger.decisions import AuditDrawn, BaseDecision, FloorChanged
from tallystick.ledger.entry import Entry

_FEWEST_TO_RANK = 20
_MOST_WEIGHT = 3.0


def decide_delivery(
    state: FleetState, run: RunState, finish: Entry, draw: Draw
) -> Iterator[BaseDecision]:
    if finish.data["outcome"] == "delivered" and run.audit is None and not run.canary:
        audit, risk = state.rules_for(finish.mode).policy.audit, run.detectors.risk
        chance = probability(state, audit.rate, risk)
        value = draw(state.name, run.name, "audit", 0)
        yield AuditDrawn(
            run=run.name,
            reason=f"{'drawn' if value < chance else 'not drawn'}, with a chance of {chance:.1%}",
            probability=chance,
            value=value,
            drawn=value < chance,
            stratum=stratum(state, chance, risk),
            risk=risk,
            sensitivity=audit.sensitivity,
        )
    drifting = state.detectors.drifting(run.agent)
    if finish.mode != "imported" and drifting != state.agent(run.agent).floor_raised:
        reason = "are getting worse: checks are twice as dense" if drifting else "have settled"
        yield FloorChanged(
            run=run.name,
            reason=f"the runs of {run.agent} {reason}",
            agent=run.agent,
            raised=drifting,
        )


def probability(state: FleetState, rate: float, risk: float) -> float:
    """The chance that a delivered run is drawn for audit.

    Half of the audits are uniform, and half follow the root of the risk.

    Past a rate of one half the spread narrows, so that the expected share stays `rate`, up to 1.
    """
    if not state.root_risk_sum:
        return rate
    ratio = math.sqrt(risk) * state.deliveries / state.root_risk_sum
    return min(1.0, rate + min(rate, 1 - rate) * (min(ratio, _MOST_WEIGHT) - 1) / 2)


def stratum(
    state: FleetState, chance: float, risk: float
) -> Literal["low", "middle", "top", "all", "none"]:
    """The bottom 60%, the next 30% or the top 10% of the risks delivered before this one."""
    if chance in (0, 1):
        return "all" if chance else "none"
    earlier = state.delivered_risks
    if len(earlier) < _FEWEST_TO_RANK:
        return "low"
    rank = sum(other < risk for other in earlier) / len(earlier)
    return "low" if rank < 0.6 else "middle" if rank < 0.9 else "top"


def apply_draw(state: FleetState, run: RunState, entry: Entry) -> None:
    data = entry.data
    tier = tier_of(state, run) if entry.mode != "imported" else None
    run.audit = Audit(data["probability"], data["drawn"], tier)
    if entry.mode != "imported":
        run.audit.warned = warned(state, data["risk"])
    state.deliveries += 1
    state.root_risk_sum += math.sqrt(data["risk"])
    state.delivered_risks.append(data["risk"])


def apply_floor(state: FleetState, run: RunState, entry: Entry) -> None:
    state.agent(entry.data["agent"]).floor_raised = entry.data["raised"]
    state.wake_all()
