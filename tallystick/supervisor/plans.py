"""A campaign's file: its jobs, and the scheduler that runs them."""

import shlex
from collections import Counter
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    field_validator,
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


def _check_option(word: str) -> str:
    if not word.startswith("-"):
        raise ValueError(f"{word!r} is no option; write each as one word, such as --partition=gpu")
    if word.partition("=")[0] in ("--wait", "--wrap", "--test-only") or word.startswith("-W"):
        raise ValueError(f"a job cannot be supervised with {word}")
    if word.startswith(("--clusters", "--cluster=", "-M")):
        raise ValueError("name the cluster in $SLURM_CLUSTERS, which all of Slurm's commands read")
    return word


_Options = list[Annotated[_Word, AfterValidator(_check_option)]]


class SchedulerSettings(Table):
    kind: Literal["commands", "slurm"] = "commands"
    options: _Options = []
    submit: _Shell | None = None
    status: _Shell | None = None
    cancel: _Shell | None = None
    pause: _Shell | None = None
    resume: _Shell | None = None
    poll_seconds: float = Field(30, gt=0)
    done: list[str] = ["done", "completed"]
    failed: list[str] = [
        *("failed", "cancelled", "timeout", "out_of_memory"),
        *("node_fail", "boot_fail", "deadline", "preempted"),
    ]

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.kind == "slurm":
            if given := self.model_fields_set & {"submit", "status", "cancel", "done", "failed"}:
                raise ValueError(f'kind = "slurm" takes no {", ".join(sorted(given))}')
        elif not (self.submit and self.status and self.cancel):
            raise ValueError('give kind = "slurm", or the commands submit, status and cancel')
        if (self.pause is None) != (self.resume is None):
            raise ValueError("give both pause and resume, or neither")
        return self


class PlannedJob(Table):
    name: _Name
    command: Annotated[list[_Word], Field(min_length=1), BeforeValidator(_through_a_shell)]
    env: _Variables = {}
    git_tag: _Word | None = None
    options: _Options = []

    @property
    def task(self) -> str:
        return shlex.join([*(f"{name}={value}" for name, value in self.env.items()), *self.command])


class Plan(Table):
    name: _Name
    parallel: int = Field(2, ge=1, le=1000)
    jobs: list[PlannedJob] = Field(min_length=1)
    scheduler: SchedulerSettings | None = None

    @field_validator("scheduler")
    @classmethod
    def _takes_options(cls, settings: SchedulerSettings, info: ValidationInfo) -> SchedulerSettings:
        given = settings.options or any(job.options for job in info.data.get("jobs", ()))
        if given and settings.kind != "slurm":
            raise ValueError('options are for sbatch, and need kind = "slurm"')
        return settings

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
