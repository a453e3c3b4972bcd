"""The values that pass between an agent and the SDK."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any, Literal, Self, TypeAlias, TypedDict, TypeVar

from tallystick.ledger.entry import NANO

T = TypeVar("T")
Json = dict[str, Any]
FromArgs: TypeAlias = T | Callable[[Json], T]


class ToolOptions(TypedDict, total=False):
    """What the gate and a reviewer are told of a call. A function gets the arguments as a dict."""

    tool: str
    """The name that the policy knows; by default the function's."""
    action: FromArgs[str]
    """An id within the run. The ledger allows each id once, across processes and restarts."""
    reason: FromArgs[str | None]
    evidence: FromArgs[str | Sequence[Any] | Mapping[str, Any] | None]
    undo: FromArgs[str | None]
    estimate_usd: FromArgs[float | None]
    paths: FromArgs[Sequence[str] | None]
    """The files that it writes."""
    lines: FromArgs[int | None]
    cwd: FromArgs[str | os.PathLike[str] | None]
    """Where it runs; by default, the working directory of this process."""
    context: str
    """An argument to pass on without recording it. A framework's own context is known."""
    usd: Callable[[Any], float | None]
    """The cost, from the result. Without it the estimate is charged."""
    ok: Callable[[Any], bool]
    """Whether the result is a success. Without it, whether the function returned."""
    output: Callable[[Any], object]
    """What to record of the result. Without it, the result."""
    wait: float
    """Seconds to wait for a person; by default the run's."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Directive:
    """Something that the governor wants of the run."""

    seq: int
    kind: str
    trigger: str
    reason: str
    suites: Sequence[str] = ()
    paths: Sequence[str] = ()
    """For a check outside the low band: the files written lately, to probe."""
    branch: str | None = None
    fork_kind: str | None = None
    checkpoint: str | None = None
    """For a fork: the last checkpoint whose checks all passed, if there is one."""
    max_seconds: float | None = None
    max_usd: float | None = None

    @classmethod
    def _of(cls, decision: Json) -> Self:
        known = {one.name: decision[one.name] for one in fields(cls) if one.name in decision}
        cap = decision.get("max_nano_usd")
        return cls(**known, max_usd=None if cap is None else cap / NANO)


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    """What an agent may know of its run."""

    band: Literal["low", "medium", "high"] = "low"
    state: Literal["running", "paused", "halted", "finished"] = "running"
    speed: float = 1.0
    tier: int | None = None
    enforced: bool = True
    directives: Sequence[Directive] = ()
    requests: Mapping[str, Json] = field(default_factory=dict)
    """For each action put to a reviewer: its `state` and `cwd`, and after an edit its `args`."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """By action, the notes on the last few reviews."""

    @property
    def ready(self) -> bool:
        """Whether an agent that stopped to wait would get further if it were resumed."""
        states = {request["state"] for request in self.requests.values()}
        return self.state != "paused" and states != {"waiting"}

    @classmethod
    def _of(cls, status: Json) -> Self:
        known = {one.name: status[one.name] for one in fields(cls)}
        known["directives"] = tuple(map(Directive._of, status["directives"]))
        return cls(**known)


@dataclass(frozen=True, slots=True)
class CheckResult:
    """What a check found."""

    passed: bool
    _: KW_ONLY
    output: object = None
    values: Mapping[str, Any] | None = None
    tests: int | None = None
    failures: int | None = None
    margin: float | None = None
    """Error against a reference over its tolerance: above 1 fails."""


@dataclass(frozen=True, slots=True)
class ForkResult:
    """What came of a fork."""

    passed: bool
    result: str
    """Forks agree when this is equal, so make it a digest of what they produced."""
    _: KW_ONLY
    matches_parent: bool | None = None
    """False if the paused run produced something else, so that it must not resume as it is."""
    checkpoint: str | None = None
    summary: str | None = None


Check = Callable[[Directive], bool | CheckResult | Awaitable[bool | CheckResult]]


class RunOptions(TypedDict, total=False):
    """The fields of `run.started`, and how the run carries out directives."""

    agent: str
    model: str
    task: object
    task_id: str
    parent: str
    root: str
    guards: Sequence[str]
    tier: int
    tags: Sequence[str] | Mapping[str, Any]
    checks: Mapping[str, Check]
    fork: Callable[[Any, Directive], ForkResult | Awaitable[ForkResult]]
    """Gets the branch, a run like its parent, and does the fork's work in it."""
    adopt: Callable[[Directive], object]
    """Makes the state of `directive.branch` the run's own."""
    wait: float
    """Seconds to wait for a person or a pause before `PendingError`; by default for ever."""
