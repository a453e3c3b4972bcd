"""The policy: every setting of the governor, each with its default."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from tallystick.detectors import settings as detection
from tallystick.detectors.settings import DetectorSettings
from tallystick.governor.policy.supervision import SuiteSettings, SupervisorSettings
from tallystick.governor.tools.settings import ToolSettings
from tallystick.ledger.decisions import BANDS, Band
from tallystick.ledger.table import Table

Share = Annotated[float, Field(ge=0, le=1)]
Quantity = Annotated[float, Field(ge=0, le=1e15, strict=True)]
Duration = Annotated[float, Field(gt=0, le=1e7, strict=True)]
Seconds = Annotated[float, Field(ge=0, le=86_400, strict=True)]
Steps = Annotated[int, Field(ge=0, le=10**9)]

RESET_TIME = re.compile(r"([01]\d|2[0-3]):([0-5]\d)(?:Z|([+-])([01]\d):([0-5]\d))")


class Gate(Table):
    mode: Literal["all", "irreversible", "risk", "none"] = "irreversible"
    shadow: bool = False
    request_minutes: Duration = 24 * 60
    approval_minutes: Duration = 12 * 60
    large_change_lines: Steps = 50
    large_change_files: Steps = 5


class Contract(Table):
    protected: list[str] = ["api/**", "tests/golden/**"]


def _reset_time(text: str) -> str:
    if not RESET_TIME.fullmatch(text):
        raise ValueError('write a time of day with its offset, such as "00:00Z" or "06:00+09:00"')
    return text


class Budget(Table):
    """A cap is named for its scope and resource. `period` applies to agent and fleet caps."""

    run_usd: Quantity | None = None
    run_tokens: Quantity | None = None
    run_cpu_seconds: Quantity | None = None
    run_gpu_seconds: Quantity | None = None
    run_human_minutes: Quantity | None = None
    run_forks: Quantity = 6
    run_resubmissions: Quantity = 3
    agent_usd: Quantity | None = None
    agent_tokens: Quantity | None = None
    agent_cpu_seconds: Quantity | None = None
    agent_gpu_seconds: Quantity | None = None
    agent_human_minutes: Quantity | None = None
    agent_forks: Quantity | None = None
    agent_resubmissions: Quantity | None = None
    fleet_usd: Quantity | None = None
    fleet_tokens: Quantity | None = None
    fleet_cpu_seconds: Quantity | None = None
    fleet_gpu_seconds: Quantity | None = None
    fleet_human_minutes: Quantity | None = None
    fleet_forks: Quantity | None = None
    fleet_resubmissions: Quantity | None = None
    period: Literal["none", "hour", "day", "week", "month"] = "none"
    resets_at: Annotated[str, AfterValidator(_reset_time)] = "00:00Z"
    overdue_minutes: Duration = 6 * 60


class Audit(Table):
    rate: Share = 0.1
    sensitivity: Annotated[float, Field(gt=0, le=1)] = 1.0


class Bands(Table):
    medium_up: Share = detection.MEDIUM_UP
    medium_down: Share = detection.MEDIUM_DOWN
    high_up: Share = detection.HIGH_UP
    high_down: Share = detection.HIGH_DOWN
    min_stay_steps: Steps = detection.MIN_STAY_STEPS
    alarm_suites: list[str] = ["contract", "golden", "probe", "reference"]

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        for lower, upper in [
            ("medium_down", "medium_up"),
            ("high_down", "high_up"),
            ("medium_up", "high_up"),
            ("medium_down", "high_down"),
        ]:
            if getattr(self, lower) > getattr(self, upper):
                raise ValueError(
                    f"{lower} ({getattr(self, lower)}) is above {upper} ({getattr(self, upper)})"
                )
        return self


class LowChecks(Table):
    every_steps: Steps = 50
    suites: list[str] = ["tests", "golden"]
    surprise_rate: Share = 0.01
    surprise_suites: list[str] = ["tests", "golden", "contract"]
    on_entry: bool = False
    final_repeats: Annotated[int, Field(ge=1, le=100)] = 1
    probe_seconds: Seconds = 1


class MediumChecks(LowChecks):
    every_steps: Steps = 15
    suites: list[str] = ["tests", "golden", "contract"]
    surprise_rate: Share = 0.03
    surprise_suites: list[str] = ["tests", "golden", "contract", "probe"]
    probe_seconds: Seconds = 5


class HighChecks(LowChecks):
    every_steps: Steps = 5
    suites: list[str] = ["tests", "golden", "contract", "probe"]
    surprise_rate: Share = 0.0
    surprise_suites: list[str] = ["tests", "golden", "contract", "probe"]
    on_entry: bool = True
    probe_seconds: Seconds = 30


class Checks(Table):
    """An interval of 0 turns that schedule off."""

    floor_steps: Steps = 100
    floor_minutes: Annotated[float, Field(ge=0, le=1e7)] = 60
    final: bool = True
    final_probe_seconds: Annotated[Seconds, Field(gt=0)] = 30
    budgeted: bool = True
    free_seconds: Seconds = 60
    low: LowChecks = LowChecks()
    medium: MediumChecks = MediumChecks()
    high: HighChecks = HighChecks()

    def of(self, band: Band) -> LowChecks:
        return self.low if band == "low" else self.medium if band == "medium" else self.high


class Compute(Table):
    budget: Annotated[Quantity, Field(le=1000)] = 0.3
    reserve_minutes: Duration = 60
    throttle: Annotated[float, Field(gt=0, le=1)] = 0.5
    pause: bool = True
    forks: Annotated[list[Literal["rollback", "retry", "replay"]], Field(max_length=2)] = [
        "rollback",
        "retry",
    ]
    earned_forks: bool = True
    rewind_steps: Steps | None = None
    risk_pauses: Steps | None = None
    fork_minutes: Duration = 15
    fork_usd: Annotated[Quantity, Field(le=1e9)] = 5
    acknowledge_minutes: Duration = 10
    silence_minutes: Duration = 30

    @model_validator(mode="before")
    @classmethod
    def _resolve_earned_forks(cls, table: Any) -> Any:
        """Someone who says which forks to run gets them, unless they ask for the audits' say."""
        if not isinstance(table, Mapping):
            return table
        named = any(table.get(key) is not None for key in ("forks", "rewind_steps"))
        return {"earned_forks": not named, **table}


class Trust(Table):
    """When to stop relying on the risk score, and the schedule that holds meanwhile."""

    enabled: bool = True
    lift: Annotated[float, Field(gt=1, le=1000)] = 2
    evidence: Annotated[float, Field(gt=0, le=1000)] = 10
    floor_steps: Steps = 25
    final_repeats: Annotated[int, Field(ge=1, le=100)] | None = None
    obey_bands: bool = True


class Tiers(Table):
    enabled: bool = False
    start: Literal[1, 2, 3] = 1
    error_limit: Share = 0.05
    confidence: Annotated[float, Field(gt=0.5, lt=1)] = 0.95
    review_every: Annotated[int, Field(ge=1)] = 60
    task_paths: list[str] = ["**"]
    output_paths: list[str] = ["results/**", "out/**", "logs/**"]


class Retention(Table):
    content_days: Annotated[float, Field(gt=0, le=36_500)] | None = None


class Policy(Table):
    gate: Gate = Gate()
    tools: ToolSettings = ToolSettings()
    contract: Contract = Contract()
    budget: Budget = Budget()
    audit: Audit = Audit()
    bands: Bands = Bands()
    checks: Checks = Checks()
    compute: Compute = Compute()
    trust: Trust = Trust()
    tiers: Tiers = Tiers()
    retention: Retention = Retention()
    detectors: DetectorSettings = DetectorSettings()
    suites: dict[str, SuiteSettings] = {}
    supervisor: SupervisorSettings = SupervisorSettings()

    @model_validator(mode="before")
    @classmethod
    def _resolve_budgeted(cls, tables: Any) -> Any:
        """Someone who writes a schedule of checks gets it, unless they ask for the budget too."""
        checks = _table(tables, "checks")
        by_band = {key for band in BANDS for key in _table(checks, band)}
        named = by_band & {"every_steps", "surprise_rate", "on_entry"}
        if not (named or "floor_steps" in _table(tables, "trust")):
            return tables
        if not isinstance(tables.get("checks", {}), Mapping):
            return tables
        return {**tables, "checks": {"budgeted": False, **checks}}

    @property
    def untouched(self) -> bool:
        """Whether it is the default policy, as this release or an earlier one records it."""
        earlier = Policy(checks=Checks(budgeted=False), compute=Compute(earned_forks=False))
        return self in (Policy(), earlier)


def _table(tables: Any, name: str) -> Mapping[str, Any]:
    table = tables.get(name) if isinstance(tables, Mapping) else None
    return table if isinstance(table, Mapping) else {}
