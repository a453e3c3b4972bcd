"""A world: everything about a simulated fleet that no policy can change."""

import tomllib
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import ConfigDict, Field, ValidationError, model_validator

from tallystick.governor.policy.file import describe_faults, parse_toml
from tallystick.ledger.errors import UsageError
from tallystick.ledger.table import Table
from tallystick.streams.text import read_text

Share = Annotated[float, Field(ge=0, le=1)]
Rate = Annotated[float, Field(ge=0, le=5)]
Positive = Annotated[float, Field(gt=0, le=1e9)]
Count = Annotated[int, Field(ge=1, le=10**6)]

Base = Literal["measured", "hopeful"]

BASES: tuple[Base, ...] = get_args(Base)
_MOST_STRETCHES = 200


class _Table(Table):
    model_config = ConfigDict(strict=True)


class Work(_Table):
    steps: Count
    stretch: Count
    seconds: Positive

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


class Search(_Table):
    """A check whose probe searches for at most `seconds`, in shares of a full check."""

    seconds: Positive
    cost: Annotated[float, Field(gt=0, le=1)]
    catch: Share


FULL_SEARCH = Search(seconds=30, cost=1, catch=1)


class Checks(_Table):
    cost: Positive
    drift_catch: Share
    catastrophe_catch: Share
    half_life: Positive
    shorter: list[Search]

    def search(self, seconds: float) -> Search:
        enough = (search for search in self.shorter if seconds <= search.seconds)
        return min(enough, key=lambda search: search.seconds, default=FULL_SEARCH)


class Forks(_Table):
    cure: Share
    fresh: Share
    shared: Share
    wrong_alike: Share
    right_alike: Share


class Signal(_Table):
    auroc: Annotated[float, Field(ge=0.5, le=0.99)]
    tells_attempts: bool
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
    base: Base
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


def shipped_world(name: Base = "measured") -> World:
    text = files("tallystick.lab").joinpath(f"worlds/{name}.toml").read_text(encoding="utf-8")
    base = {} if name == "measured" else shipped_world().model_dump()
    return _validated(base, tomllib.loads(text), name)


def load_world(path: Path) -> World:
    """A shipped world by its name, or the one that a file changes."""
    if (name := str(path)) in BASES and not path.is_file():
        return shipped_world(name)
    text = read_text(path)
    tables = parse_toml(text, name)
    base = shipped_world("hopeful" if tables.get("base") == "hopeful" else "measured")
    return _validated(base.model_dump(), tables, name, text)


def _validated(
    base: dict[str, Any], tables: Mapping[str, Any], source: str, text: str = ""
) -> World:
    sections = {name for name, table in base.items() if isinstance(table, dict)}
    merged = base | {
        name: base[name] | table if isinstance(table, dict) and name in sections else table
        for name, table in tables.items()
    }
    try:
        return World.model_validate(merged)
    except ValidationError as error:
        raise UsageError(describe_faults(error, source, text, base)) from None
