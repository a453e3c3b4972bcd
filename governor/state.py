"""What the governor remembers. Only `evolve` changes it."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from tallystick.detectors.risk import FleetDetectors, ScoredRun
from tallystick.governor.policy.compiled import Rules
from tallystick.governor.policy.settings import Policy
from tallystick.ledger.decisions import Band, GateCode
from tallystick.ledger.entry import Entry
from tallystick.ledger.runs import Lifecycle

UNNAMED_AGENT = "unknown"
RISKS_REMEMBERED = 500

Draw = Callable[[str, str, str, int], float]
"""Fleet, run, purpose and counter to a number in [0, 1) that an agent cannot predict."""


@dataclass(slots=True)
class Account:
    """What a run, an agent or the fleet has spent and reserved."""

    spent: dict[str, float] = field(default_factory=dict)
    """By resource: a run's in all, any other in the fleet's `period`. Money is in nano-dollars."""
    earlier: dict[str, float] = field(default_factory=dict)
    """The same for the period before, in case the clock steps back into it."""
    held: int = 0
    """Nano-dollars reserved for allowed actions."""
    reported: dict[str, float] = field(default_factory=dict)
    """The limit of each resource that has been announced as exhausted in this period."""


@dataclass(slots=True)
class Period:
    """The budget period that the accounts are in. Its times are the wall clock's."""

    until: int | None = None
    first_seq: int = 0
    earlier_until: int | None = None
    earlier_seq: int = 0
    with_earlier: bool = False
    """The clock has stepped back into the period before, whose spend counts again."""
    left_until: int | None = None
    """The end of the period that the clock stepped back out of."""


class Leap(NamedTuple):
    """A long gap before the entry `seq`: an idle fleet, or a clock that is far ahead."""

    seq: int
    start: int
    end: int
    lead: int


@dataclass(slots=True)
class Clock:
    """The fleet's wall clock, and how it has stepped. See `rules/clock.py`."""

    wall: int = 0
    lead: int = 0
    recorded_at: int = 0
    leap: Leap | None = None
    marks: list[tuple[int, int]] = field(default_factory=list)
    """Each time that the wall clock stepped back from and has yet to reach, with the lead then."""
    approvals_from: int = 0
    """An approval given before this `seq` has lapsed."""


class Answer(NamedTuple):
    """What a reviewer, or the governor in their place, said of something."""

    seq: int
    said: str
    approves: bool = False


class Settlement(NamedTuple):
    answer: Answer
    nano_usd: int
    first_seq: int
    """The action's first settlement, which dates the charge."""


class Judgement(NamedTuple):
    """One verdict, as it was given."""

    seq: int
    said: str
    judge: str
    wrong: bool


class Verdict(NamedTuple):
    """What is known of a run's result."""

    given: Judgement
    """The verdict that stands."""
    audit: Judgement | None
    """The latest audit, which a report may outweigh."""
    report: Judgement | None
    """The report of an error, until a verdict overturns it."""
    imported: bool


class Look(NamedTuple):
    """What an audit did to the `TrustRecord`, so that a correction can undo it."""

    wrong: bool
    steps: int
    clean: int
    """How many clean looks there had been, with this one."""
    doubt: float
    tally: int | None
    """The count of errors that it is in, if any."""


@dataclass(slots=True)
class Request:
    """An action that was put to a reviewer."""

    tool: str
    args: str
    expires_at: int
    """By the wall clock."""
    lead: int
    """The clock's lead when `expires_at` was set."""
    only_paused: bool
    cwd: str | None = None
    anywhere: bool = False
    """Governor 1 recorded no folders, so its requests hold in any."""
    state: str = "waiting"
    review: int | None = None
    proposal: int = 0

    @property
    def call(self) -> tuple[str, str, str | None]:
        return self.tool, self.args, self.cwd


@dataclass(slots=True)
class Reservation:
    """What is held for an allowed action until it reports its cost."""

    nano_usd: int
    tool: str
    since: int
    flagged: bool = False


@dataclass(slots=True)
class Directive:
    """A directive that is still open."""

    decision: dict[str, Any]
    due_at: int | None
    suites_left: list[str]


@dataclass(slots=True)
class FinalCheck:
    """The check before a delivery. It holds only for the result and step that it was asked for."""

    directive: int
    result: str
    step: int
    outcomes: dict[str, bool] = field(default_factory=dict)
    repeat: int = 1
    held: set[str] = field(default_factory=set)
    """The suites that failed only on findings which a person may accept."""


@dataclass(slots=True)
class Round:
    """The forks started by one pause."""

    ends_at: int
    results: dict[str, dict[str, Any] | None] = field(default_factory=dict)


@dataclass(slots=True)
class Timesheet:
    """A run's time in seconds, for the fleet's compute budget."""

    elapsed: float = 0.0
    """Between its events, unless it was waiting."""
    acting: float = 0.0
    """What its actions say that they took."""
    checking: float = 0.0
    counted: float = 0.0
    """The work that the fleet's balance has been told of."""


@dataclass(slots=True)
class Audit:
    probability: float
    drawn: bool
    tier: int | None
    counted: tuple[int, bool] | None = None
    """The agent's term at its tier in which the verdict was counted, and that verdict."""
    warned: bool | None = None
    """Whether the risk warned of the run; None for imported history."""
    look: Look | None = None


@dataclass(slots=True)
class RunState(Lifecycle):
    """All that the governor remembers of one run."""

    name: str
    agent: str
    detectors: ScoredRun
    account: Account = field(default_factory=Account)
    starts: int = 0
    forked: bool = False
    canary: bool = False
    parent: str | None = None
    root: str | None = None
    """For a fork, the run whose budget it draws on."""
    tree: str | None = None
    """Its working tree: the `root` that it declared, or else the `cwd` of its first call."""
    guards: tuple[str, ...] = ()
    fork_nano_usd: int | None = None
    """For a fork that the governor started, its cap."""
    tier: int | None = None
    last_seen: int = 0
    silent: bool = False
    busy: bool = False
    """A call was allowed and no result has come since."""

    step: int = 0
    band: Band = "low"
    band_step: int = 0
    scored: float | None = None
    revised: float | None = None
    """Its risk since it finished, if verdicts on other runs have moved that."""
    peak: float = 0.0
    cleared: float | None = None
    """The risk at which it was last resumed; it must rise past that to be paused again."""
    audit: Audit | None = None
    learned: bool | None = None
    verdict: Verdict | None = None

    order: Answer | None = None
    """The last pause, resume or halt."""
    noted_commands: tuple[int, ...] = ()
    """The `seq` of the last few that a reviewer gave with a note."""
    escalated: bool = False
    speed: float = 1.0
    owes_check: bool = False
    owes_pause: bool = False
    risk_pauses: int = 0
    """How often it was paused for its risk alone, with no check failing."""
    directives: dict[int, Directive] = field(default_factory=dict)
    obeyed: bool = False

    check_step: int = 0
    check_at: int = 0
    surprise: tuple[float, int] | None = None
    """The rate that the next surprise check was drawn at, and its step."""
    draws: int = 0
    touched: dict[str, None] = field(default_factory=dict)
    checkpoint: str | None = None
    good_checkpoints: list[str] = field(default_factory=list)
    failed_checkpoint: str | None = None
    recent_checkpoints: list[tuple[int, str]] = field(default_factory=list)
    """With their steps; kept only under a policy that rewinds."""
    rewind_to: str | None = None
    failing_suites: set[str] = field(default_factory=set)
    warned: bool | None = None
    """Whether the risk warned of the run when the check under way was asked for."""
    unchecked_steps: int = 0
    """The actions between the check under way and the one before it."""
    checks_since_pause: dict[str, bool] = field(default_factory=dict)
    final: FinalCheck | None = None

    round: Round | None = None
    branches: list[str] = field(default_factory=list)
    fork_permits: int = 0
    fork_turns: dict[str, int] = field(default_factory=dict)
    """For each cause that it was paused for, how many runs were before it."""
    forked_for: set[str] = field(default_factory=set)
    """The causes for which it got an optional fork."""
    time: Timesheet = field(default_factory=Timesheet)

    actions: dict[str, GateCode] = field(default_factory=dict)
    """Each action that may not run again, with the gate's code for why."""
    requests: dict[str, Request] = field(default_factory=dict)
    reviewed_calls: dict[str, set[tuple[str, str, str | None]]] = field(default_factory=dict)
    """The tool and arguments that a reviewer has seen under an action, even once that lapsed."""
    reservations: dict[str, Reservation] = field(default_factory=dict)
    answers: dict[str, Answer] = field(default_factory=dict)
    """How each action's last request was resolved."""
    settled: dict[str, Settlement] = field(default_factory=dict)

    @property
    def active(self) -> bool:
        return self.outcome is None and not self.halted

    @property
    def steered(self) -> bool:
        """Whether the governor checks and throttles this run.

        The governor's own forks are left alone: they are short, and checked at their end.
        """
        return self.outcome is None and not self.halted and self.fork_nano_usd is None


@dataclass(slots=True)
class TierRecord:
    """An agent's audits at its present tier, weighted by the inverse of their probability."""

    audits: int = 0
    errors: int = 0
    weight: float = 0.0
    squares: float = 0.0
    wrong_weight: float = 0.0


@dataclass(slots=True)
class AgentState:
    """All that the governor remembers of one agent, across its runs."""

    account: Account = field(default_factory=Account)
    tier: int | None = None
    term: int = 0
    record: TierRecord = field(default_factory=TierRecord)
    floor_raised: bool = False


@dataclass(slots=True)
class TrustRecord:
    """How well the risk has foretold what checks and audits found."""

    lost: bool = False
    doubt: float = 0.0
    clean: int = 0
    clean_steps: float = 0.0
    clean_warned: float = 0.0
    """The share of `clean_steps`, the actions that clean looks covered, that it had warned of."""
    errors: int = 0
    errors_warned: int = 0
    tallies: int = 0
    """How often the count of errors has started afresh."""


@dataclass(slots=True)
class ForkTrial:
    """The runs paused for one cause, and the latest audits of those with and without forks.

    An audit is a verdict of wrong or not, with the inverse of the chance that its run was drawn.
    """

    runs: int = 0
    forked: dict[str, tuple[bool, float]] = field(default_factory=dict)
    spared: dict[str, tuple[bool, float]] = field(default_factory=dict)


class Runs(Protocol):
    """Where runs are kept: a dict, or the write path's store, which pages idle ones to disk."""

    def get(self, name: str, /) -> RunState | None: ...

    def __getitem__(self, name: str, /) -> RunState: ...

    def __setitem__(self, name: str, run: RunState, /) -> None: ...


@dataclass(slots=True)
class FleetState:
    """All that the governor remembers of one fleet."""

    name: str
    runs: Runs = field(default_factory=dict[str, RunState])
    size: int = 0
    now: int = 0
    """The time in which deadlines are kept. It never goes back."""
    clock: Clock = field(default_factory=Clock)
    period: Period = field(default_factory=Period)
    version: int | None = None
    rules: Rules = field(default_factory=lambda: Rules(Policy()))
    import_rules: Rules | None = None
    detectors: FleetDetectors = field(default_factory=FleetDetectors)
    agents: dict[str, AgentState] = field(default_factory=dict)
    account: Account = field(default_factory=Account)
    out_of_budget: dict[str, None] = field(default_factory=dict)
    trust: TrustRecord = field(default_factory=TrustRecord)
    overhead_balance: float = 0.0
    """The seconds that work has earned for checks and forks, less those that they took."""
    fork_trials: dict[str, ForkTrial] = field(default_factory=dict)
    deliveries: int = 0
    root_risk_sum: float = 0.0
    delivered_risks: deque[float] = field(default_factory=lambda: deque(maxlen=RISKS_REMEMBERED))
    wake_at: dict[str, int] = field(default_factory=dict)
    """For each run with a deadline, a time no later than it. A hint: it decides nothing."""
    next_wake: int | None = None

    def rules_for(self, mode: str) -> Rules:
        return self.import_rules if mode == "imported" and self.import_rules else self.rules

    def enforces(self, run: RunState) -> bool:
        return run.live and not self.rules.policy.gate.shadow

    def run_of(self, entry: Entry) -> RunState | None:
        return None if entry.run is None else self.runs.get(entry.run)

    def agent(self, name: str) -> AgentState:
        return self.agents.get(name) or self.agents.setdefault(name, AgentState())

    def wake_all(self) -> None:
        """Has every run's deadlines looked at again, after a change that may have moved them."""
        self.wake_at = dict.fromkeys([*self.wake_at, *self.out_of_budget], self.now)
        self.next_wake = self.now

    def wake(self, run: RunState, at: int) -> None:
        if at < self.wake_at.get(run.name, at + 1):
            self.wake_at[run.name] = at
            if self.next_wake is None or at < self.next_wake:
                self.next_wake = at


def micros(minutes: float) -> int:
    return round(minutes * 60_000_000)
