"""The native events: a closed, versioned union.

Each field is either stored in the entry, for good, or is content: kept beside the log, scrubbed
of secrets and erasable. The JSON Schema says which under `x-stored`.
"""

from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, WithJsonSchema

from tallystick.ledger.times import parse_time

EVENT_VERSION = 1
DEFAULT_FLEET = "default"

Role = Literal["agent", "supervisor", "reviewer", "admin"]
Purpose = Literal["work", "check", "fork", "rework", "review"]
Outcome = Literal["delivered", "failed", "halted"]


def _whole(value: object) -> object:
    """Spreadsheets and data frames write the integer 100 as 100.0."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


_CONTENT = Field(json_schema_extra={"x-stored": "content"})
_NO_CONTROL_CHARACTERS = r"^[^\x00-\x1f\x7f]*$"

Name = Annotated[
    str,
    Field(min_length=1, max_length=512, pattern=_NO_CONTROL_CHARACTERS, coerce_numbers_to_str=True),
]
Label = Annotated[str, Field(max_length=4096)]
Amount = Annotated[float, Field(strict=True, ge=0, le=1e9, allow_inf_nan=False)]
Count = Annotated[int, Field(strict=True, ge=0, le=2**53), BeforeValidator(_whole)]
Integer = Annotated[int, Field(strict=True, ge=-(2**63), lt=2**63), BeforeValidator(_whole)]
Time = Annotated[
    int, BeforeValidator(parse_time), WithJsonSchema({"type": "string", "format": "date-time"})
]
Replaces = Annotated[
    Count | None, Field(description="The `seq` of the standing answer that this one changes.")
]
Content = Annotated[Any, _CONTENT]
Tag = Label | bool | Integer | Annotated[float, Field(allow_inf_nan=False)] | None


class BaseEvent(BaseModel):
    """The envelope that every event has."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    sent_by: ClassVar[Role] = "agent"
    """The least role that may send it."""

    v: Literal[1] = 1
    id: Name = Field(description="Unique in its fleet.")
    fleet: Name = DEFAULT_FLEET
    at: Time | None = Field(None, description="When it happened; by default, when it arrived.")


class RunEvent(BaseEvent):
    run: Name


class KeyedEvent(RunEvent):
    """Of the events in a fleet that share a `key`, one counts."""

    key: Name | None = Field(None, description="Names the call, so that it is counted once.")
    rank: Count | None = Field(
        None, description="The highest rank under a key gives the amounts; ties go to the latest."
    )
    owner_rank: Count | None = Field(
        None, description="The highest under a key gives the run; ties go to the latest."
    )


class RunStarted(RunEvent):
    """A run begins, or a finished one resumes."""

    type: Literal["run.started"]
    agent: Name | None = None
    model: Name | None = None
    task: Content = None
    task_id: Name | None = Field(None, description="Shared by the runs of one task.")
    parent: Name | None = None
    root: Label | None = Field(
        None, description="The working tree; by default, the `cwd` of the run's first call."
    )
    guards: list[Label] | None = Field(
        None, description="Files and folders that govern the run. A write to one is irreversible."
    )
    tier: Annotated[Count, Field(ge=1, le=3)] | None = None
    tags: list[Label] | dict[Label, Tag] | Label | None = None
    source: Label | None = Field(None, description="The file that the run was imported from.")


class MessageSent(RunEvent):
    """Prose from the user, the system or the agent."""

    type: Literal["message.sent"]
    speaker: Literal["user", "system", "agent"]
    text: Content


class ActionProposed(RunEvent):
    """The agent is about to call a tool, and asks the gate."""

    type: Literal["action.proposed"]
    action: Name = Field(description="Unique in its run.")
    tool: Name
    args: Content = None
    cwd: Label | None = Field(None, description="Where it will run. An approval is bound to it.")
    reason: Content = None
    evidence: Content = None
    undo: Content = None
    estimate_usd: Amount | None = None
    paths: list[Label] | None = Field(None, description="Files that it will write.")
    lines: Count | None = Field(None, description="Lines that it will change.")


class ActionDone(KeyedEvent):
    """A tool call ended."""

    type: Literal["action.done"]
    tool: Name
    action: Name | None = None
    args: Content = None
    cwd: Label | None = Field(None, description="Where it ran.")
    ok: bool | None = None
    exit_code: Integer | None = None
    output: Content = None
    paths: list[Label] | None = Field(None, description="Files that it wrote.")
    lines: Count | None = Field(None, description="Lines that it changed.")
    seconds: Amount | None = None
    usd: Amount | None = None
    purpose: Purpose | None = None


class UsageRecorded(KeyedEvent):
    """Tokens, money, machine time or human time were spent."""

    type: Literal["usage.recorded"]
    model: Name | None = None
    calls: Count | None = Field(
        None, description="Model calls covered; by default 1 if it has a model or tokens, else 0."
    )
    input_tokens: Count | None = Field(None, description="Uncached input only.")
    output_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    hour_cache_write_tokens: Count | None = Field(
        None, description="The part of `cache_write_tokens` that is kept for an hour."
    )
    web_searches: Count | None = None
    provider: Name | None = Field(None, description="Who sold it, if `model` does not say.")
    service_tier: Name | None = None
    speed: Name | None = None
    inference_geo: Name | None = None
    usd: Amount | None = Field(None, description="By default, an estimate from the list price.")
    pricing: Literal["estimated", "unknown", "elsewhere"] | None = Field(
        None,
        description="`usd` is from a price table; no price is known; or another event has it.",
    )
    cpu_seconds: Amount | None = None
    gpu_seconds: Amount | None = None
    human_minutes: Amount | None = None
    memory_bytes: Count | None = None
    purpose: Purpose | None = None


class ValueObserved(RunEvent):
    """A measurement."""

    type: Literal["value.observed"]
    name: Name
    value: Content
    source: Content = None


class ClaimMade(RunEvent):
    """Something that the agent says is so."""

    type: Literal["claim.made"]
    name: Name
    value: Content
    source: Content = None


class CheckpointTaken(RunEvent):
    """The run's state was saved."""

    type: Literal["checkpoint.taken"]
    checkpoint: Name
    ref: Label | None = None


class CheckDone(RunEvent):
    """A suite of checks ended."""

    type: Literal["check.done"]
    suite: Name
    passed: bool
    checkpoint: Name | None = None
    directive: Count | None = Field(None, description="The `seq` of the directive that asked.")
    values: Content = None
    output: Content = None
    margin: Amount | None = Field(
        None, description="Error against a reference over its tolerance: above 1 fails."
    )
    findings: dict[Name, Count] | None = Field(
        None, description="How many findings of each kind would stop a delivery."
    )
    held: bool | None = Field(
        None, description="It failed on findings that a person may accept, so delivery waits."
    )
    sent_back: bool | None = Field(
        None, description="The agent was told, and mended its work. The governor takes no notice."
    )
    tests: Count | None = None
    failures: Count | None = None
    seconds: Amount | None = None


class RunForked(RunEvent):
    """`run` branches from a checkpoint of `parent`."""

    type: Literal["run.forked"]
    parent: Name
    checkpoint: Name
    kind: Name | None = None


class ForkFinished(RunEvent):
    """The branch `run` ended and was checked."""

    type: Literal["fork.finished"]
    passed: bool
    result: Name | None = Field(None, description="Branches agree when their results are equal.")
    matches_parent: bool | None = None
    checkpoint: Name | None = None
    summary: Content = None


class JobCrashed(RunEvent):
    """The run's process died. The governor answers with `resubmit` or `halt`."""

    type: Literal["job.crashed"]
    exit_code: Integer | None = None
    kind: Name | None = Field(None, description="The class of cause, such as `out_of_memory`.")
    log: Content = None


class DirectiveAcknowledged(RunEvent):
    """The run has seen a directive. `started` leaves it open."""

    type: Literal["directive.acknowledged"]
    directive: Count = Field(description="The directive's `seq`.")
    status: Literal["started", "done", "skipped"] = "done"


class RunFinished(RunEvent):
    """The run ended."""

    type: Literal["run.finished"]
    outcome: Outcome
    summary: Content = None
    keeps_requests: bool | None = Field(
        None, description="Its requests stay open, so that it can be reopened to meet the answers."
    )
    source: Label | None = Field(None, description="The file that the run was imported from.")


class ReviewerEvent(RunEvent):
    sent_by: ClassVar[Role] = "reviewer"

    reviewer: Name
    seen: Count | None = Field(
        None,
        description="The `seq` of the inbox item answered, or the last that was read. "
        "A later answer refuses this one.",
    )
    minutes: Amount | None = None
    note: Content = None


class ReviewDecided(ReviewerEvent):
    """A reviewer answers a request."""

    type: Literal["review.decided"]
    action: Name
    decision: Literal["approve", "edit", "reject"]
    replaces: Replaces = None
    args: Content = None


class ReservationSettled(ReviewerEvent):
    """A reviewer says what an action with no result cost."""

    type: Literal["reservation.settled"]
    action: Name
    usd: Amount
    replaces: Replaces = None


class RunPaused(ReviewerEvent):
    """A reviewer pauses a run."""

    type: Literal["run.paused"]


class RunResumed(ReviewerEvent):
    """A reviewer resumes a run, as it stands or from one of its forks."""

    type: Literal["run.resumed"]
    adopt: Name | None = None


class RunHalted(ReviewerEvent):
    """A reviewer stops a run for good."""

    type: Literal["run.halted"]


class VerdictGiven(RunEvent):
    """Whether a run's result is wrong. To contradict the standing verdict, name it."""

    sent_by: ClassVar[Role] = "reviewer"

    type: Literal["verdict.given"]
    wrong: bool
    basis: Literal["audit", "report"] = "audit"
    by: Name | None = None
    replaces: Replaces = None
    seen: Count | None = Field(
        None, description="The last `seq` that was read. A later finish of the run refuses this."
    )
    minutes: Amount | None = None
    kind: Name | None = Field(None, description="Such as `drift` or `catastrophe`.")
    onset: Count | Name | None = Field(
        None, description="Where it went wrong: a step, an event's id, a checkpoint or a time."
    )
    note: Content = None


class JudgeEvent(RunEvent):
    sent_by: ClassVar[Role] = "reviewer"

    judge: Name
    reason: Content = None
    usd: Amount | None = Field(None, description="A cost of checking, which no budget is charged.")
    pricing: Literal["estimated", "unknown"] | None = Field(
        None, description="`usd` is from a price table; or no price is known."
    )


class OpinionGiven(JudgeEvent):
    """What a script or a model thinks of a run. It is never a verdict."""

    type: Literal["opinion.given"]
    score: Annotated[Amount, Field(le=1)] = Field(description="The chance that the run is wrong.")


class OpinionFailed(JudgeEvent):
    """A judge was asked about a run, and gave no score."""

    type: Literal["opinion.failed"]


class RunTagged(RunEvent):
    """Gives a run tags, each in place of any that it has of the same name."""

    sent_by: ClassVar[Role] = "reviewer"

    type: Literal["run.tagged"]
    tags: dict[Annotated[Name, Field(pattern=r"^[^=\x00-\x1f\x7f]*$")], Label]


class AuditWidened(BaseEvent):
    """Draws more of the runs delivered so far for audit."""

    sent_by: ClassVar[Role] = "reviewer"

    type: Literal["audit.widened"]
    probability: float = Field(
        strict=True,
        gt=0,
        le=1,
        description="What the least risky runs' chance rises to. The others' rises in proportion.",
    )


class CanaryPlanted(RunEvent):
    """`run` is a known error, planted to test auditors. It is not counted as a run."""

    sent_by: ClassVar[Role] = "admin"

    type: Literal["canary.planted"]
    copy_of: Name | None = None


class PolicySet(BaseEvent):
    """The fleet's policy from here on. The entry holds it with every default resolved."""

    sent_by: ClassVar[Role] = "admin"

    type: Literal["policy.set"]
    policy: dict[str, Any]


class ContentRedacted(BaseEvent):
    """Erases the content of earlier entries."""

    sent_by: ClassVar[Role] = "admin"

    type: Literal["content.redacted"]
    entries: list[Count] = Field(min_length=1, description="The `seq` of each.")
    of_run: Name | None = Field(
        None, description="Earlier events of this run that arrive later lose their content too."
    )
    containing: str | None = Field(
        None,
        description="So do those that hold this text, of which only a keyed digest is stored.",
        min_length=1,
        json_schema_extra={"x-stored": "digest"},
    )
    note: Content = None


Event = (
    RunStarted
    | MessageSent
    | ActionProposed
    | ActionDone
    | UsageRecorded
    | ValueObserved
    | ClaimMade
    | CheckpointTaken
    | CheckDone
    | RunForked
    | ForkFinished
    | JobCrashed
    | DirectiveAcknowledged
    | RunFinished
    | ReviewDecided
    | ReservationSettled
    | RunPaused
    | RunResumed
    | RunHalted
    | VerdictGiven
    | OpinionGiven
    | OpinionFailed
    | RunTagged
    | AuditWidened
    | CanaryPlanted
    | PolicySet
    | ContentRedacted
)

EVENT_MODELS: dict[str, type[BaseEvent]] = {
    get_args(model.model_fields["type"].annotation)[0]: model for model in get_args(Event)
}

CONTENT_FIELDS: dict[str, frozenset[str]] = {
    name: frozenset(key for key, field in model.model_fields.items() if field.json_schema_extra)
    for name, model in EVENT_MODELS.items()
}


def event_schema() -> dict[str, Any]:
    """The published JSON Schema of one native event."""
    schema = TypeAdapter[Any](Annotated[Event, Field(discriminator="type")]).json_schema()
    for model in schema["$defs"].values():
        for field in model["properties"].values():
            field.setdefault("x-stored", "entry")
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"Tallystick event, version {EVENT_VERSION}",
        **schema,
    }
