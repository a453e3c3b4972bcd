"""Issues directives, and tracks them until they are acknowledged."""

from collections.abc import Iterator
from typing import Any

from tallystick.governor.state import Directive, FleetState, RunState, micros
from tallystick.ledger.decisions import DirectiveIgnored, DirectiveIssued, DirectiveKind, Trigger
from tallystick.ledger.entry import Entry

_SUPERSEDES: dict[str, tuple[str, ...]] = {
    "check": ("check",),
    "throttle": ("throttle",),
    "pause": ("pause", "resume"),
    "resume": ("pause", "resume", "fork"),
    "resubmit": ("resubmit",),
    "halt": ("check", "throttle", "pause", "resume", "fork", "adopt", "resubmit"),
}


def issue(
    state: FleetState,
    run: RunState,
    kind: DirectiveKind,
    trigger: Trigger,
    reason: str,
    **details: Any,
) -> DirectiveIssued:
    enforced = state.enforces(run)
    patience = state.rules.policy.compute.acknowledge_minutes
    return DirectiveIssued(
        run=run.name,
        reason=reason,
        kind=kind,
        trigger=trigger,
        enforced=enforced,
        due_at=state.now + micros(patience) if enforced else None,
        **details,
    )


def superseded(run: RunState, kind: str) -> list[int]:
    """The open directives that a new one replaces.

    A final check is superseded only by another, or by a halt: a delivery waits for it.
    """
    kinds = _SUPERSEDES.get(kind, ())
    awaited = run.final.directive if run.final and kind != "halt" else None
    return [
        seq
        for seq, directive in run.directives.items()
        if directive.decision["kind"] in kinds and seq != awaited
    ]


def track(state: FleetState, run: RunState, entry: Entry) -> None:
    """Notes a directive as open.

    A newer directive inherits the deadline, so that reissuing never hides being ignored.
    """
    older = [run.directives.pop(seq).due_at for seq in superseded(run, entry.data["kind"])]
    due_at = min(
        due for due in [entry.data["due_at"] + state.clock.lead, *older] if due is not None
    )
    suites = entry.data["suites"] if entry.data["kind"] == "check" else []
    run.directives[entry.seq] = Directive(entry.as_decision(), due_at, list(suites))
    state.wake(run, due_at)


def apply_acknowledgement(run: RunState, entry: Entry) -> None:
    run.obeyed = True
    if entry.data.get("status") != "started":
        run.directives.pop(entry.data["directive"], None)
    elif directive := run.directives.get(entry.data["directive"]):
        directive.due_at = None


def ignored(state: FleetState, run: RunState) -> Iterator[DirectiveIgnored]:
    for seq, directive in list(run.directives.items()):
        if directive.due_at is not None and directive.due_at <= state.now:
            kind = directive.decision["kind"]
            yield DirectiveIgnored(
                run=run.name,
                reason=f"the {kind} directive was not acknowledged in time",
                directive=seq,
                kind=kind,
                obeyed_before=run.obeyed,
            )


def apply_ignored(run: RunState, entry: Entry) -> None:
    if directive := run.directives.get(entry.data["directive"]):
        directive.due_at = None
