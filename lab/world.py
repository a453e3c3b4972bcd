"""A world: everything about a simulated fleet that no policy can change."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, ValidationError, model_validator

from tallystick.governor.policy.file import describe_faults, parse_toml
from tallystick.ledger.errors import UsageError
from tallystick.ledger.table import Table
from tallystick.streams.text import read_text

Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, le=5)]
Positive = Annotated[float, Field(gt=0, le=1e9)]
Count = Annotated[int, Field(ge=1, le=10**6)]

_MOST_STRETCHES = 200


class _Table(Table):
    model_config = ConfigDict(strict=True)


class Work(_Table):
    steps: Count
    stretch: Count

    @property
    def stretches(self) -> int:
        return self.steps // self.stretch

    @model_validator(mode="after")
    def _divides(self) -> Self:
        if self.steps % self.stretch or self.stretches > _MOST_STRETCHES:
            raise ValueError(f"stretch must divide steps into at most {_MOST_STRETCHES} parts")
        return self


class Faults(_Table):
    drifts: Annotated[float, Field(ge=0, le=2)]
    catastrophes: Annotated[float, Field(ge=0, le=0.5)]
    invisible: Share


class Checks(_Table):
    cost: Positive
    drift_catch: Share
    catastrophe_catch: Share
    half_life: Positive


class Forks(_Table):
    cure: Share


class Signal(_Table):
    auroc: Annotated[float, Field(ge=0.5, le=0.99)]
    silent: Share | None = None
    correlation: Annotated[float, Field(ge=0, lt=1)]
    ramp: Positive
    catastrophe_gain: Positive
    bursts: Rate
    burst_steps: Positive
    burst_size: Annotated[float, Field(ge=0, le=100)]
    faded: bool


class People(_Table):
    minutes: Annotated[float, Field(gt=0, le=1e4)]
    catch: Share
    stamina: Positive
    shift: Count
    audit_catch: Annotated[float, Field(gt=0, le=1)]


class Budget(_Table):
    compute: Annotated[float, Field(ge=0, le=10)]
    reviews: Share
    audits: Share


class Gates(_Table):
    actions: Annotated[int, Field(ge=1, le=1000)]
    reversible: Share
    irreversible: Share
    harmful: Share
    reversible_harm: Share
    harmless_score: Share
    harmful_score: Share
    score_spread: Positive
    tasks_per_hour: Positive
    catch: Share
    stamina: Positive
    repeat: Share
    tries: Annotated[int, Field(ge=1, le=100)]
    edit_cure: Share

    @model_validator(mode="after")
    def _shares_fit(self) -> Self:
        if self.reversible + self.irreversible > 1:
            raise ValueError("reversible and irreversible add up to more than 1")
        return self


class World(_Table):
    work: Work
    faults: Faults
    checks: Checks
    forks: Forks
    signal: Signal
    people: People
    budget: Budget
    gates: Gates

    def changed(self, source: str = "world", /, **tables: Mapping[str, Any]) -> "World":
        return _validated(self.model_dump(), tables, source)


def default_world() -> World:
    text = files("tallystick.lab").joinpath("worlds/default.toml").read_text(encoding="utf-8")
    return World.model_validate(tomllib.loads(text))


def load_world(path: Path) -> World:
    """The default world, changed by whatever the file says."""
    text = read_text(path)
    return _validated(default_world().model_dump(), parse_toml(text, str(path)), str(path), text)


def _validated(
    base: dict[str, Any], tables: Mapping[str, Any], source: str, text: str = ""
) -> World:
    merged = base | {
        name: base.get(name, {}) | table if isinstance(table, dict) else table
        for name, table in tables.items()
    }
    try:
        return World.model_validate(merged)
    except ValidationError as error:
        raise UsageError(describe_faults(error, source, text, base)) from None
