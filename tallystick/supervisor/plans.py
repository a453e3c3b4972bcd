"""A campaign's file: its jobs, and the scheduler that runs them."""

import shlex
from collections import Counter
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    BeforeValidator,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic_core import InitErrorDetails

from tallystick.governor.policy.file import describe_faults, parse_toml
from tallystick.ledger.errors import UsageError
from tallystick.ledger.table import Table
from tallystick.streams.text import read_text


def _explain_name(name: object, validate: ValidatorFunctionWrapHandler) -> object:
    try:
        return validate(name)
    except ValidationError as error:
        if error.errors()[0]["type"] != "string_pattern_mismatch":
            raise
    raise ValueError("use letters, digits and _ . = + -, starting with a letter or digit")


_Name = Annotated[str, Field(pattern=r"^\w[\w.=+-]*$", max_length=60), WrapValidator(_explain_name)]
_Word = Annotated[str, Field(pattern=r"^[^\x00]*$", coerce_numbers_to_str=True)]
_Variables = dict[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], _Word]
_Shell = Annotated[str, Field(pattern=r"^[^\x00]+$")]


def _through_a_shell(command: object) -> object:
    return ["/bin/sh", "-c", command] if isinstance(command, str) and command.strip() else command


class SchedulerSettings(Table):
    submit: _Shell
    status: _Shell
    cancel: _Shell
    pause: _Shell | None = None
    resume: _Shell | None = None
    poll_seconds: float = Field(30, gt=0)
    done: list[str] = ["done", "completed"]
    failed: list[str] = [
        *("failed", "cancelled", "timeout", "out_of_memory"),
        *("node_fail", "boot_fail", "deadline", "preempted"),
    ]

    @model_validator(mode="after")
    def _paired(self) -> Self:
        if (self.pause is None) != (self.resume is None):
            raise ValueError("give both pause and resume, or neither")
        return self


class PlannedJob(Table):
    name: _Name
    command: Annotated[list[_Word], Field(min_length=1), BeforeValidator(_through_a_shell)]
    env: _Variables = {}
    git_tag: _Word | None = None

    @property
    def task(self) -> str:
        return shlex.join([*(f"{name}={value}" for name, value in self.env.items()), *self.command])


class Plan(Table):
    name: _Name
    parallel: int = Field(2, ge=1, le=1000)
    jobs: list[PlannedJob] = Field(min_length=1)
    scheduler: SchedulerSettings | None = None

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        names = [job.name.lower() for job in self.jobs]
        name, count = Counter(names).most_common(1)[0]
        if count > 1:
            repeat = InitErrorDetails(
                type="value_error",
                loc=("jobs", names.index(name, names.index(name) + 1), "name"),
                input=name,
                ctx={"error": f"{count} jobs are named {name}"},
            )
            raise ValidationError.from_exception_data("Plan", [repeat])
        return self


def load_plan(path: Path) -> Plan:
    text = read_text(path)
    try:
        return Plan.model_validate(parse_toml(text, str(path)))
    except ValidationError as error:
        tables = {"jobs": PlannedJob.model_fields, "scheduler": SchedulerSettings.model_fields}
        known = dict.fromkeys(Plan.model_fields) | tables
        raise UsageError(describe_faults(error, str(path), text, known)) from None
