"""Records what detectors report and the risk, and moves a run between bands without flapping."""

from collections.abc import Iterator

from tallystick.governor.policy.settings import Bands
from tallystick.governor.rules.checks import mark_rewind
from tallystick.governor.state import FleetState, RunState
from tallystick.ledger.decisions import (
    BANDS,
    Band,
    BandChanged,
    BaseDecision,
    DetectorReported,
    RiskScored,
)
from tallystick.ledger.entry import Entry

NOTICEABLE = 0.025
_REASONS = 3
_EVIDENCE = 12
_REPORTS = {"learned": "has learned", "signals": "has new signals", "error": "failed"}


def observe(state: FleetState, run: RunState, entry: Entry) -> None:
    """Shows the entry to the detectors. They meet a verdict only as that of a finished run."""
    verdict = entry.type == "verdict.given"
    context = (state.rules if verdict else state.rules_for(entry.mode)).context
    if verdict:
        state.detectors.judged(run.detectors, entry, context)
    else:
        detectors = state.detectors
        show = detectors.opined if entry.type == "opinion.given" else detectors.observe
        show(run.detectors, entry, context)
        run.peak = max(run.peak, run.detectors.risk)


def learn(state: FleetState, run: RunState, cause: Entry) -> Iterator[BaseDecision]:
    for name, kind, report in state.detectors.learn(run.detectors, cause.seq):
        yield DetectorReported(
            run=run.name,
            reason=f"the detector {name} {_REPORTS[kind]}",
            detector=name,
            version=state.detectors.versions[name],
            **{kind: report},
        )


def assess(state: FleetState, run: RunState, cause: Entry) -> Iterator[BaseDecision]:
    yield from learn(state, run, cause)
    risk = run.detectors.risk
    final = cause.type == "run.finished"
    if run.outcome is not None and not final:
        return
    bands = state.rules_for(cause.mode).policy.bands
    alarm = (
        cause.type == "check.done"
        and not cause.data["passed"]
        and cause.data["suite"] in bands.alarm_suites
    )
    band = "high" if alarm else _band_for(run, risk, bands)
    if cause.type == "opinion.given":  # An opinion clears nothing.
        band = max(band, run.band, key=BANDS.index)
    moved = run.scored is None or abs(risk - run.scored) >= NOTICEABLE
    if not (final or moved or band != run.band):
        return

    findings = run.detectors.findings()
    told = findings[:_REASONS] + run.detectors.reassurances()
    why = "; ".join(finding.text for finding in told) or "no signal stands out"
    cited = [event for finding in told for event in finding.events]
    evidence = list(dict.fromkeys(cited))[:_EVIDENCE]
    yield RiskScored(
        run=run.name,
        reason=why,
        risk=risk,
        peak=max(run.peak, risk),
        step=run.step,
        final=final,
        signals={finding.signal: round(finding.weight, 3) for finding in findings},
        evidence=evidence,
    )
    if band == run.band:
        return
    if alarm:
        reason = f"the {cause.data['suite']} check failed, at risk {risk:.2f}"
        if others := [found.text for found in findings if found.signal != "failed_check"]:
            reason += f": {'; '.join(others[:_REASONS])}"
    elif BANDS.index(band) > BANDS.index(run.band):
        reason = f"risk rose to {risk:.2f}: {why}"
    else:
        reason = (
            f"risk is down to {risk:.2f} after {run.step - run.band_step} actions in {run.band}"
        )
    evidence = evidence if cause.id in evidence else [*evidence, cause.id]
    yield change_band(run, band, reason, evidence)


def change_band(run: RunState, band: Band, reason: str, evidence: list[str]) -> BandChanged:
    return BandChanged(
        run=run.name,
        reason=reason,
        from_band=run.band,
        to_band=band,
        risk=run.detectors.risk,
        step=run.step,
        evidence=evidence,
    )


def _band_for(run: RunState, risk: float, bands: Bands) -> Band:
    # A run that was cleared while its risk was high needs new evidence to go back.
    if risk >= bands.high_up and (
        run.cleared is None or risk > run.cleared + (1 - run.cleared) / 4
    ):
        return "high"
    if run.band == "low":
        return "medium" if risk >= bands.medium_up else "low"
    if run.step - run.band_step < bands.min_stay_steps:
        return run.band
    if run.band == "high":
        return "medium" if risk < bands.high_down else "high"
    return "low" if risk < bands.medium_down else "medium"


def apply_report(state: FleetState, run: RunState, entry: Entry) -> None:
    state.detectors.recall(run.detectors, entry)
    run.peak = max(run.peak, run.detectors.risk)


def apply_score(state: FleetState, run: RunState, entry: Entry) -> None:
    run.scored = entry.data["risk"]
    if run.cleared is not None:
        cleared = min(run.cleared, entry.data["risk"])
        run.cleared = cleared if cleared >= state.rules.policy.bands.high_down else None


def apply_change(state: FleetState, run: RunState, entry: Entry) -> None:
    band: Band = entry.data["to_band"]
    rose = BANDS.index(band) > BANDS.index(run.band)
    if run.band == "low":
        mark_rewind(state, run)
    run.band, run.band_step = band, run.step
    if entry.mode != "imported":
        run.owes_check = rose and state.rules.policy.checks.of(band).on_entry
        run.owes_pause = band == "high"
