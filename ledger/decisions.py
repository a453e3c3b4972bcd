"""What the governor can decide. Each decision is an entry that follows the event that caused it.

Times are microseconds since the Unix epoch. A reason never quotes content.
"""

from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

Band = Literal["low", "medium", "high"]
BANDS: tuple[Band, ...] = get_args(Band)
Scope = Literal["run", "agent", "fleet"]
Answer = Literal["allow", "ask", "deny"]
ToolClass = Literal["low", "reversible", "irreversible"]
DirectiveKind = Literal["check", "throttle", "pause", "resume", "halt", "fork", "adopt", "resubmit"]
Trigger = Literal[
    "floor", "band", "random", "final", "reviewer", "forks", "budget", "tier", "crash"
]
GateCode = Literal[
    "permitted",
    "approved",
    "needs_review",
    "needs_check",
    "request_open",
    "no_reviewer_minutes",
    "paused",
    "halted",
    "rejected",
    "other_arguments",
    "already_done",
    "outcome_unknown",
    "over_budget",
    "beyond_tier",
    "check_failed",
    "no_forks",
]

DELIVER_TOOL = "tallystick.deliver"
"""Proposing this tool asks to deliver the run. Its arguments hold the hash of the result."""

FORK_TOOL = "tallystick.fork"
"""Proposing this tool asks for a short A/B fork."""


class BaseDecision(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    run: str | None
    reason: str


class RiskScored(BaseDecision):
    """The run's risk: recorded when it first has one, when it moves, and (`final`) at its end."""

    type: Literal["risk.scored"] = "risk.scored"
    risk: float
    peak: float = Field(description="The highest risk that the run has had, recorded or not.")
    step: int
    final: bool = False
    signals: dict[str, float] = Field(description="How much each raised signal adds.")
    evidence: list[str] = Field(description="Ids of the events behind the reason.")


class RiskRevised(BaseDecision):
    """A finished run's risk in the light of a verdict on another run of its task."""

    type: Literal["risk.revised"] = "risk.revised"
    risk: float
    evidence: list[str] = Field(description="Ids of the events behind the reason.")


class DetectorReported(BaseDecision):
    """What a detector worked out, so that opening the ledger needs neither it nor River."""

    type: Literal["detector.reported"] = "detector.reported"
    detector: str
    version: str
    learned: dict[str, Any] | None = Field(None, description="In the detector's own terms.")
    signals: dict[str, Any] | None = Field(
        None, description="A plug-in's signals on the run, each with `value`, `text` and `events`."
    )
    error: str | None = Field(None, description="The type of a plug-in's first error in the run.")


class BandChanged(BaseDecision):
    type: Literal["band.changed"] = "band.changed"
    from_band: Band
    to_band: Band
    risk: float
    step: int
    evidence: list[str] = Field(description="Ids of the events behind the reason.")


class GateDecided(BaseDecision):
    """The answer to a proposal. `ask` means wait, then propose the same action again."""

    type: Literal["gate.decided"] = "gate.decided"
    action: str
    tool: str
    decision: Answer
    code: GateCode
    tool_class: ToolClass
    costly: bool
    reserved_nano_usd: int | None = None
    enforced: bool = True
    would: Answer | None = Field(None, description="In shadow mode, what live mode would say.")


class GateBypassed(BaseDecision):
    """A result arrived for an action that still waited, or that a reviewer had rejected."""

    type: Literal["gate.bypassed"] = "gate.bypassed"
    action: str
    rejected: bool


class ApprovalRequested(BaseDecision):
    """An action waits for a reviewer."""

    type: Literal["approval.requested"] = "approval.requested"
    action: str
    tool: str
    tool_class: ToolClass
    costly: bool
    proposal: int = Field(description="The `seq` of the proposal, whose content is the request.")
    args: str = Field(description="The fingerprint of the arguments.")
    cwd: str | None = Field(None, description="The only folder in which the approval holds.")
    root: str | None = Field(None, description="The run's working tree.")
    risk: float
    expires_at: int
    only_paused: bool = Field(description="Asked only because the run is paused.")


class ApprovalResolved(BaseDecision):
    """A request was answered or lapsed. An approval that is not used in time lapses too."""

    type: Literal["approval.resolved"] = "approval.resolved"
    action: str
    outcome: Literal["approved", "edited", "rejected", "expired", "withdrawn"]
    reviewer: str | None = None
    review: int | None = Field(None, description="The `seq` of the review.")
    args: str | None = Field(None, description="The fingerprint of the approved arguments.")
    expires_at: int | None = None


class DirectiveIssued(BaseDecision):
    """Something that the run must do. It acknowledges by the directive's `seq`."""

    type: Literal["directive.issued"] = "directive.issued"
    kind: DirectiveKind
    trigger: Trigger
    enforced: bool = True
    due_at: int | None = Field(None, description="Not acknowledged by then, it is ignored.")
    suites: list[str] | None = Field(None, description="check, fork: the suites to run.")
    paths: list[str] | None = Field(None, description="check: recent writes, for probes.")
    probe_seconds: float | None = Field(None, description="check, fork: how long to search.")
    result: str | None = Field(None, description="final check: fingerprint of what is delivered.")
    speed: float | None = Field(None, description="throttle: the share of full speed; 1 ends it.")
    branch: str | None = Field(None, description="fork, adopt: the branch's run id.")
    fork_kind: Literal["rollback", "retry", "replay"] | None = None
    checkpoint: str | None = Field(None, description="fork: the last good one, if there is one.")
    max_seconds: float | None = None
    max_nano_usd: int | None = None


class DirectiveIgnored(BaseDecision):
    type: Literal["directive.ignored"] = "directive.ignored"
    directive: int
    kind: DirectiveKind
    obeyed_before: bool = Field(description="False for a run that only streams and never listens.")


class ForksResolved(BaseDecision):
    """A round of forks ended. Every branch but the adopted one is discarded."""

    type: Literal["forks.resolved"] = "forks.resolved"
    outcome: Literal["resume", "adopt", "escalate"]
    branches: list[str]
    passed: int
    agreed: bool
    adopted: str | None = None


class RunEscalated(BaseDecision):
    """A paused run waits for a person to resume or halt it."""

    type: Literal["run.escalated"] = "run.escalated"
    risk: float


class RunSilent(BaseDecision):
    type: Literal["run.silent"] = "run.silent"
    seconds: float


class RunReopened(BaseDecision):
    """A finished run is active again. It has no outcome until it finishes again."""

    type: Literal["run.reopened"] = "run.reopened"


class CheckDrawn(BaseDecision):
    """The step of the next surprise check, each step having `probability`."""

    type: Literal["check.drawn"] = "check.drawn"
    probability: float
    counter: int
    value: float
    step: int


class AuditDrawn(BaseDecision):
    """Made once for every delivered run, drawn or not."""

    type: Literal["audit.drawn"] = "audit.drawn"
    probability: float
    value: float
    drawn: bool
    stratum: Literal["low", "middle", "top", "all", "none"]
    risk: float
    sensitivity: float


class BudgetExhausted(BaseDecision):
    """A cap was reached or refused a call. Money is in nano-dollars."""

    type: Literal["budget.exhausted"] = "budget.exhausted"
    scope: Scope
    resource: str
    limit: float
    used: float
    agent: str | None = None


class ReservationOverdue(BaseDecision):
    """An allowed action never reported its cost. The money stays held."""

    type: Literal["reservation.overdue"] = "reservation.overdue"
    action: str
    nano_usd: int


class TierChanged(BaseDecision):
    type: Literal["tier.changed"] = "tier.changed"
    agent: str
    from_tier: int
    to_tier: int
    audits: int
    errors: int
    bound: float


class FloorChanged(BaseDecision):
    """An agent's runs are getting worse, or have recovered: its checks are denser meanwhile."""

    type: Literal["floor.changed"] = "floor.changed"
    agent: str
    raised: bool


class TrustChanged(BaseDecision):
    """The fleet's risk score has stopped saying where the errors are, or does so again."""

    type: Literal["trust.changed"] = "trust.changed"
    trusted: bool
    errors: int = Field(description="Errors found by checks and audits while the evidence grew.")
    warned: int = Field(description="How many of them the risk had warned of.")
    clean_warned: float = Field(description="The share of clean work that it had warned of.")


class EventIgnored(BaseDecision):
    """The event is recorded but changed nothing, such as a review that nobody asked for."""

    type: Literal["event.ignored"] = "event.ignored"


Decision = (
    RiskScored
    | RiskRevised
    | DetectorReported
    | BandChanged
    | GateDecided
    | GateBypassed
    | ApprovalRequested
    | ApprovalResolved
    | DirectiveIssued
    | DirectiveIgnored
    | ForksResolved
    | RunEscalated
    | RunSilent
    | RunReopened
    | CheckDrawn
    | AuditDrawn
    | BudgetExhausted
    | ReservationOverdue
    | TierChanged
    | FloorChanged
    | TrustChanged
    | EventIgnored
)

DECISION_MODELS: dict[str, type[BaseDecision]] = {
    model.model_fields["type"].default: model for model in get_args(Decision)
}

UNDISCLOSED = frozenset(
    {
        "risk.scored",
        "risk.revised",
        "detector.reported",
        "check.drawn",
        "audit.drawn",
        "trust.changed",
    }
)
"""Never part of an answer: an agent could use them to learn when it is being watched."""


def decision_schema() -> dict[str, Any]:
    """The published JSON Schema of a decision, less the `fleet`, `seq` and `cause` of its entry."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Tallystick decision",
        **TypeAdapter[Any](Annotated[Decision, Field(discriminator="type")]).json_schema(),
    }
