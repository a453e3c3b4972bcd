"""The result of one suite, and the event that reports it."""

import textwrap
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tallystick.render.text import counted
from tallystick.supervisor.recorder import Json, Recorder, storable

_FINDINGS_SHOWN = 20


class Finding(NamedTuple):
    """Something that a person should see before the result is trusted."""

    kind: str
    text: str
    stops: bool
    """Whether delivery waits until a person accepts it. Otherwise it is only evidence."""
    subject: str | None = None
    """What it is about, if the run should be rolled back once it outlasts several checks."""


@dataclass(slots=True)
class Outcome:
    """The result of one suite."""

    suite: str
    fault: str | None = None
    log: str = ""
    seconds: float = 0.0
    margin: float | None = None
    tests: int | None = None
    failures: int | None = None
    values: dict[str, Any] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    """What the suite left unchecked."""
    held: bool = False
    """Whether the fault is one that a person may accept."""
    deferred: str | None = None
    """The fault of unfinished work, which counts only if it is still there at the end."""

    def defer(self) -> None:
        """Turns the fault into a finding, so the run goes on but no fork starts from here."""
        self.findings.append(Finding("failing", f"Fails for now: {self.fault}", stops=True))
        self.deferred, self.fault, self.margin = self.fault, None, None

    def __str__(self) -> str:
        if self.fault:
            return f"{self.suite} failed ({self.fault})"
        if self.deferred:
            return f"{self.suite} must pass by the end ({self.deferred})"
        if self.findings:
            return f"{self.suite} noted {counted(len(self.findings), 'finding')}"
        if self.gaps:
            return f"{self.suite} passed in part"
        margin = "" if self.margin is None else f" (at {self.margin:.0%} of its tolerance)"
        return f"{self.suite} passed{margin}"

    @property
    def details(self) -> str:
        """The findings, those that stop a delivery first, and then the gaps."""
        findings = sorted(self.findings, key=lambda finding: not finding.stops)
        lines = _first([finding.text for finding in findings])
        return storable("\n".join([*lines, *_first([f"Not checked: {gap}" for gap in self.gaps])]))


def _first(lines: list[str]) -> list[str]:
    more = len(lines) - _FINDINGS_SHOWN
    return lines[:_FINDINGS_SHOWN] + [f"and {more} more"] * (more > 0)


def describe(outcomes: Iterable[Outcome]) -> str:
    """All that a check has to say beyond a plain pass, for an agent to read."""
    return "\n".join(
        f"{storable(str(outcome))}\n{textwrap.indent(outcome.details, '  ')}".rstrip()
        for outcome in outcomes
        if outcome.fault or outcome.details
    )


def check_events(
    recorder: Recorder, outcomes: list[Outcome], checkpoint: str, directive: int | None = None
) -> list[Json]:
    """The `check.done` events for these outcomes.

    Failures go last, so that a pause which they cause finds no older pass to count.
    """
    return [
        recorder.event(
            "check.done",
            suite=outcome.suite,
            passed=not outcome.fault,
            checkpoint=checkpoint,
            directive=directive,
            values=outcome.values or None,
            output=outcome.details or (outcome.fault and f"{outcome.fault}\n{outcome.log}"),
            findings=Counter(found.kind for found in outcome.findings if found.stops) or None,
            held=outcome.held or None,
            margin=outcome.margin,
            tests=outcome.tests,
            failures=outcome.failures,
            seconds=round(outcome.seconds, 3),
        )
        for outcome in sorted(outcomes, key=lambda outcome: (bool(outcome.fault), not outcome.held))
    ]
