"""The high band: pause, try small capped forks, and resume only if they agree and pass."""

from collections.abc import Iterator

from tallystick.governor.rules import budgets, checks, fork_trials, trust
from tallystick.governor.rules.compute import escalate, halt_branches, resume
from tallystick.governor.rules.directives import issue
from tallystick.governor.state import FleetState, Round, RunState, micros
from tallystick.ledger.decisions import BaseDecision, ForksResolved
from tallystick.ledger.entry import NANO, Entry

_NAME_ROOM = 480


def may_pause(state: FleetState, run: RunState) -> bool:
    """Whether a run in the high band may be paused.

    A failed check stops a run even while its risk alone would not.

    A result that only waits for a person to judge its findings is not worked on again.
    """
    if checks.held_suites(run):
        return False
    compute = state.rules.policy.compute
    spent = compute.risk_pauses is not None and run.risk_pauses >= compute.risk_pauses
    believed = bool(run.failing_suites) or (trust.obeys_bands(state) and not spent)
    return believed and run.steered and not run.paused and compute.pause


def pause_and_fork(state: FleetState, run: RunState) -> Iterator[BaseDecision]:
    rules = state.rules
    compute = rules.policy.compute
    yield issue(state, run, "pause", "band", "the run is in the high band")
    count, why = fork_trials.plan(state, run)
    for kind in compute.forks[:count]:
        if short := budgets.shortfall(state, run, "forks", 1) or budgets.used_up(state, run):
            why = str(short)
            yield from budgets.announce(state, run, short)
            break
        yield issue(
            state,
            run,
            "fork",
            "band",
            f"a capped {kind} fork, to compare with the paused run" + (why and f"; {why}"),
            branch=f"{run.name[:_NAME_ROOM]}/fork-{len(run.branches) + 1}",
            fork_kind=kind,
            checkpoint=_origin(state, run),
            suites=rules.full_suites(rules.policy.checks.high.suites),
            probe_seconds=checks.probe_seconds(state, run, final=True),
            max_seconds=compute.fork_minutes * 60,
            max_nano_usd=round(compute.fork_usd * NANO),
        )
    if run.paused and run.round is None:
        yield escalate(run, f"paused in the high band, and no fork can clear it: {why}")


def _origin(state: FleetState, run: RunState) -> str | None:
    """The checkpoint that a fork starts from.

    A fault that checks cannot see may be older than the last checkpoint that passed them.
    """
    if state.rules.policy.compute.rewind_steps is not None and not run.failing_suites:
        return run.rewind_to
    return run.good_checkpoints[-1] if run.good_checkpoints else None


def resolve(state: FleetState, run: RunState, cause: str) -> Iterator[BaseDecision]:
    """Ends the round, if every branch has reported or its time is up."""
    if run.round is None:
        return
    branches = list(run.round.results)
    results = [result for result in run.round.results.values() if result is not None]
    if len(results) < len(branches) and state.now < run.round.ends_at:
        return
    passed = sum(result["passed"] for result in results)
    agreed = len(results) == len(branches) and len({r.get("result") for r in results}) == 1
    cleared = "the forks agree and pass" if len(branches) > 1 else "the fork passes"
    if len(results) < len(branches):
        obstacle = "a fork did not report in time"
    elif any("skipped" in result for result in results):
        obstacle = "the run's harness does not fork"
    elif passed < len(branches):
        obstacle = f"{len(branches) - passed} of {len(branches)} forks failed their checks"
    elif not agreed:
        obstacle = "the forks passed but disagree"
    elif any(result["role"] == "agent" for result in results):
        obstacle = "the forks' results are the agent's own word"
    elif run.paused != "band":
        obstacle = f"{cleared}, but a person paused the run"
    else:
        obstacle = None

    looks = run.checks_since_pause.values()
    sound = looks and all(looks) and all(r.get("matches_parent", True) for r in results)
    adopted = None if obstacle or sound else branches[0]
    reason = obstacle or cleared + (", as does the run" if sound else "")
    yield ForksResolved(
        run=run.name,
        reason=reason,
        outcome="escalate" if obstacle else "adopt" if adopted else "resume",
        branches=branches,
        passed=passed,
        agreed=agreed,
        adopted=adopted,
    )
    if obstacle:
        yield from halt_branches(state, run, "forks", "the round of forks is over")
        yield escalate(run, obstacle)
        return
    if adopted:
        yield issue(state, run, "adopt", "forks", reason, branch=adopted)
    yield from resume(state, run, "forks", reason, cause)


def adopt_by_hand(
    state: FleetState, run: RunState, branch: str, reason: str
) -> Iterator[BaseDecision]:
    results = run.round.results.values() if run.round else ()
    yield ForksResolved(
        run=run.name,
        reason=reason,
        outcome="adopt",
        branches=[branch],
        passed=sum(bool(result and result["passed"]) for result in results),
        agreed=False,
        adopted=branch,
    )
    yield issue(state, run, "adopt", "reviewer", reason, branch=branch)


def link(state: FleetState, branch: RunState, parent: RunState) -> None:
    root = parent.root or parent.name
    if branch.parent is None and root != branch.name:
        branch.parent = parent.name
        budgets.reassign(state, branch, parent.agent, root)
        branch.tier = parent.tier
        parent.branches.append(branch.name)


def apply_directive(state: FleetState, run: RunState, branch: RunState, entry: Entry) -> None:
    link(state, branch, run)
    branch.fork_nano_usd, branch.live = entry.data["max_nano_usd"], run.live
    run.rewind_to = entry.data.get("checkpoint")
    if entry.data["enforced"]:
        compute = state.rules.policy.compute
        permit(state, run)
        fork_trials.apply_fork(state, run)
        # The harness may check the run first, and may run the forks one after another.
        run.round = run.round or Round(state.now + micros(compute.acknowledge_minutes))
        run.round.ends_at += 2 * micros(compute.fork_minutes)
        run.round.results[branch.name] = None
        state.wake(run, run.round.ends_at)


def permit(state: FleetState, run: RunState) -> None:
    """A fork is charged when it is allowed, so that two cannot share the last place."""
    run.fork_permits += 1
    budgets.charge(state, run, {"forks": 1})


def apply_forked(state: FleetState, branch: RunState, entry: Entry) -> None:
    parent = state.runs.get(entry.data["parent"])
    if parent is None or branch.forked or (entry.mode == "imported" and parent.live):
        return
    branch.forked = True
    link(state, branch, parent)
    _close_directive(parent, branch)
    if parent.fork_permits:
        parent.fork_permits -= 1
    elif entry.mode != "imported":
        budgets.charge(state, parent, {"forks": 1})


def apply_finished(state: FleetState, branch: RunState, entry: Entry) -> None:
    parent = state.runs[branch.parent] if branch.parent else None
    if parent and parent.round and entry.mode != "imported":
        _close_directive(parent, branch)
        if parent.round.results.get(branch.name, True) is None:
            parent.round.results[branch.name] = {**entry.data, "role": entry.role}


def apply_refusal(run: RunState, entry: Entry) -> None:
    """Nobody waits for a fork that was skipped, or that was sent to a run that never listens."""
    directive = run.directives.get(entry.data["directive"])
    if run.round is None or directive is None or directive.decision["kind"] != "fork":
        return
    if entry.data.get("status") == "skipped" or entry.data.get("obeyed_before") is False:
        run.round.results[directive.decision["branch"]] = {"passed": False, "skipped": True}


def _close_directive(parent: RunState, branch: RunState) -> None:
    for seq, directive in list(parent.directives.items()):
        if directive.decision["kind"] == "fork" and directive.decision["branch"] == branch.name:
            del parent.directives[seq]


def apply_resolution(state: FleetState, run: RunState, entry: Entry) -> None:
    run.round = None
    run.directives = {
        seq: directive
        for seq, directive in run.directives.items()
        if directive.decision["kind"] != "fork"
    }
    if entry.data["outcome"] == "adopt":
        run.final, run.recent_checkpoints = None, []
