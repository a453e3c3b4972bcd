"""When a run is checked: by its band, by a floor, by surprise, and before delivery."""

import math
from collections.abc import Iterator

from tallystick.detectors.baselines import remember
from tallystick.governor.policy.settings import LowChecks
from tallystick.governor.rules import overhead, trust
from tallystick.governor.rules.directives import issue, superseded
from tallystick.governor.state import Draw, FinalCheck, FleetState, RunState, micros
from tallystick.ledger.decisions import BaseDecision, CheckDrawn, DirectiveIssued, Trigger
from tallystick.ledger.entry import Entry

_PATHS_REMEMBERED = 50
_CHECKPOINTS_REMEMBERED = 8
_FAILURES_REMEMBERED = 32
_REWIND_MARKS = 16


def _of_band(state: FleetState, run: RunState) -> LowChecks:
    checks = state.rules.policy.checks
    return checks.low if run.band == "low" or not _heeded(state, run) else checks.of(run.band)


def _heeded(state: FleetState, run: RunState) -> bool:
    """A signal that has stopped showing drift may still show a catastrophe."""
    return run.band == "high" or trust.obeys_bands(state)


def _floor_steps(state: FleetState, affordable: bool) -> int:
    policy = state.rules.policy
    usual = policy.checks.floor_steps
    if not (affordable and trust.fallen_back(state) and (fallback := policy.trust.floor_steps)):
        return usual
    return min(usual or fallback, fallback) if policy.trust.obey_bands else fallback


def final_repeats(state: FleetState, run: RunState) -> int:
    fallback = state.rules.policy.trust.final_repeats if trust.fallen_back(state) else None
    return fallback or _of_band(state, run).final_repeats


def schedule(state: FleetState, run: RunState, draw: Draw) -> Iterator[BaseDecision]:
    rules, band, density = state.rules, _of_band(state, run), _density(state, run)
    steps, rate = run.step - run.check_step, band.surprise_rate
    affordable = overhead.affords_check(state, run)
    thrift = "" if affordable else "; the compute budget has no room for checks between"
    if affordable and run.owes_check and _heeded(state, run) and not held_suites(run):
        suites = rules.full_suites(band.suites) if run.band == "high" else rules.suites(band.suites)
        yield _check(state, run, "band", f"the run entered the {run.band} band", suites)
    elif steps and 0 < _floor_steps(state, affordable) <= steps * density:
        reason = f"the floor: {steps} actions since the last check{thrift}"
        yield _check(state, run, "floor", reason, rules.full_suites(band.suites))
    elif (due := _due_at(state, run, density)) is not None and due <= state.now:
        minutes = (state.now - run.check_at) // micros(1)
        reason = f"the floor: {minutes} minutes since the last check{thrift}"
        yield _check(state, run, "floor", reason, rules.full_suites(band.suites))
    elif affordable and rate and run.surprise and run.surprise[1] <= run.step:
        yield _check(state, run, "random", "a surprise check", rules.suites(band.surprise_suites))
    elif affordable and 0 < band.every_steps <= steps * density:
        reason = f"{steps} actions since the last check, in the {run.band} band"
        yield _check(state, run, "band", reason, rules.suites(band.suites))

    if rate and run.step and (run.surprise is None or run.surprise[0] != rate):
        yield _next_surprise(run, rate, draw(state.name, run.name, "check", run.draws))


def _next_surprise(run: RunState, rate: float, value: float) -> CheckDrawn:
    gap = 1 if rate == 1 else 1 + int(math.log1p(-value) / math.log1p(-rate))
    return CheckDrawn(
        run=run.name,
        reason="the next surprise check",
        probability=rate,
        counter=run.draws,
        value=value,
        step=min(run.step + gap, 2**53),
    )


def _density(state: FleetState, run: RunState) -> int:
    agent = state.agents.get(run.agent)
    return 2 if agent and agent.floor_raised else 1


def floor_due_at(state: FleetState, run: RunState) -> int | None:
    return _due_at(state, run, _density(state, run))


def _due_at(state: FleetState, run: RunState, density: int) -> int | None:
    """When the run's next check by time is due.

    A run that is held or gone has nothing new to check.
    """
    minutes = state.rules.policy.checks.floor_minutes
    if not minutes or run.paused or run.silent:
        return None
    return run.check_at + micros(minutes / density)


def final_check(state: FleetState, run: RunState, result: str) -> DirectiveIssued:
    suites = state.rules.full_suites(state.rules.policy.checks.of(run.band).suites)
    return _check(state, run, "final", "the check before delivery", suites, result)


def held_suites(run: RunState) -> list[str]:
    """The suites whose findings a person must accept, if nothing else fails the run's result."""
    final = run.final
    if final is None or not final.held or final.step != run.step:
        return []
    return [] if failed_outright(final) else sorted(final.held)


def failed_outright(final: FinalCheck) -> bool:
    return not all(passed or suite in final.held for suite, passed in final.outcomes.items())


def probe_seconds(state: FleetState, run: RunState, *, final: bool) -> float:
    """Whatever may be delivered gets the longest search."""
    by_band = _of_band(state, run).probe_seconds
    return max(by_band, state.rules.policy.checks.final_probe_seconds) if final else by_band


def _check(
    state: FleetState,
    run: RunState,
    trigger: Trigger,
    reason: str,
    suites: list[str],
    result: str | None = None,
) -> DirectiveIssued:
    owed = [suite for seq in superseded(run, "check") for suite in run.directives[seq].suites_left]
    suites = list(dict.fromkeys([*suites, *owed]))
    paths = list(run.touched) if run.band != "low" else None
    return issue(
        state,
        run,
        "check",
        trigger,
        reason,
        suites=suites,
        paths=paths,
        probe_seconds=probe_seconds(state, run, final=trigger == "final"),
        result=result,
    )


def apply_directive(state: FleetState, run: RunState, entry: Entry) -> None:
    run.unchecked_steps = run.step - run.check_step
    run.check_step, run.check_at, run.owes_check = run.step, state.now, False
    # After a failure the risk is high because of it, which foretells nothing.
    run.warned = None if run.failing_suites else trust.warned(state, run.detectors.risk)
    if entry.data["trigger"] == "random":
        run.surprise = None
    elif entry.data["trigger"] == "final":
        last, run.final = run.final, FinalCheck(entry.seq, entry.data["result"], run.step)
        if last and (last.result, last.step) == (run.final.result, run.step):
            run.final.repeat = last.repeat + 1


def apply_draw(state: FleetState, run: RunState, entry: Entry) -> None:
    run.surprise = (entry.data["probability"], entry.data["step"])
    run.draws = entry.data["counter"] + 1


def apply_writes(run: RunState, paths: list[str]) -> None:
    for path in paths[-_PATHS_REMEMBERED:]:
        remember(run.touched, path, None, _PATHS_REMEMBERED)


def apply_checkpoint(state: FleetState, run: RunState, entry: Entry) -> None:
    run.checkpoint = entry.data["checkpoint"]
    rewind, recent = state.rules.policy.compute.rewind_steps, run.recent_checkpoints
    if rewind is None or (recent and (run.step - recent[-1][0]) * _REWIND_MARKS <= rewind):
        return
    recent.append((run.step, entry.data["checkpoint"]))
    while len(recent) > 1 and recent[1][0] <= run.step - rewind:
        del recent[0]


def mark_rewind(state: FleetState, run: RunState) -> None:
    """The run is leaving the low band: notes a checkpoint from before whatever raised its risk."""
    rewind = state.rules.policy.compute.rewind_steps or 0
    for step, checkpoint in run.recent_checkpoints:
        if step <= run.step - rewind and checkpoint != run.failed_checkpoint:
            run.rewind_to = checkpoint


def apply_result(state: FleetState, run: RunState, entry: Entry) -> None:
    suite, passed = entry.data["suite"], entry.data["passed"]
    answers = entry.data.get("directive")
    if run.final and answers in (None, run.final.directive):
        _apply_final(run.final, entry)
    for seq, directive in list(run.directives.items()):
        if answers in (None, seq) and suite in directive.suites_left:
            directive.suites_left.remove(suite)
            if not directive.suites_left:
                del run.directives[seq]
            if run.warned is not None and not (passed and directive.suites_left):
                trust.apply_look(state, run.warned, not passed, run.unchecked_steps)
                run.warned = None
    if passed:
        run.failing_suites.discard(suite)
    elif len(run.failing_suites) < _FAILURES_REMEMBERED:
        run.failing_suites.add(suite)
    clean = passed and not entry.data.get("findings")
    # Bad news is believed from anyone; good news clears a run only if it is not the agent's own.
    if run.paused and (entry.role != "agent" or not clean):
        run.checks_since_pause[suite] = clean and run.checks_since_pause.get(suite, True)
    _judge_checkpoint(run, entry.data.get("checkpoint", run.checkpoint), clean)


def _apply_final(final: FinalCheck, entry: Entry) -> None:
    """An agent cannot turn its own failure into a question, nor can anyone an outright one."""
    suite, passed = entry.data["suite"], entry.data["passed"]
    passed_before = final.outcomes.get(suite, True)
    final.outcomes[suite] = passed and passed_before
    if passed:
        return
    if entry.data.get("held") and entry.role != "agent" and (passed_before or suite in final.held):
        final.held.add(suite)
    else:
        final.held.discard(suite)


def _judge_checkpoint(run: RunState, checkpoint: str | None, passed: bool) -> None:
    """A checkpoint is good while every check of it has passed, with no finding."""
    if checkpoint is None:
        return
    if not passed:
        run.failed_checkpoint = checkpoint
        if checkpoint in run.good_checkpoints:
            run.good_checkpoints.remove(checkpoint)
    elif checkpoint != run.failed_checkpoint and checkpoint not in run.good_checkpoints:
        run.good_checkpoints = [*run.good_checkpoints[1 - _CHECKPOINTS_REMEMBERED :], checkpoint]
