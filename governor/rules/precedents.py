"""Carries a verdict over to the finished runs of the same task that still have none."""

from collections.abc import Iterator

from tallystick.governor.rules.bands import NOTICEABLE
from tallystick.governor.state import FleetState, RunState
from tallystick.ledger.decisions import RiskRevised
from tallystick.ledger.entry import Entry


def revise(state: FleetState, judged: RunState, verdict: Entry) -> Iterator[RiskRevised]:
    """Their bands and audit draws stay as they were at delivery."""
    if judged.detectors.shown != verdict.seq or not state.rules.policy.detectors.precedents:
        return
    precedents = state.detectors.precedents
    for attempt in precedents.awaiting_verdict(judged.detectors):
        run = state.runs.get(attempt.run)
        if run is None or run.outcome != "delivered":
            continue
        scored = run.detectors
        values, findings = precedents.score_again(attempt, scored.evidence)
        risk = scored.weights.risk(values)
        if abs(risk - (scored.risk if run.revised is None else run.revised)) >= NOTICEABLE:
            others = [f.text for f in scored.findings() if f.signal not in precedents.signals]
            texts = [finding.text for finding in findings] + others
            yield RiskRevised(
                run=run.name,
                reason="; ".join(texts[:3]) or "no signal stands out",
                risk=risk,
                evidence=[verdict.id, *dict.fromkeys(e for f in findings for e in f.events)],
            )


def apply_revision(state: FleetState, run: RunState, entry: Entry) -> None:
    run.revised = entry.data["risk"]


def apply_finish(state: FleetState, run: RunState) -> None:
    """A run that was judged before it ended becomes a precedent here, once it has its score."""
    run.revised = None
    if run.verdict and run.learned is None:
        context = state.rules.context
        state.detectors.precedents.judged(run.detectors, run.verdict.given.wrong, context)
