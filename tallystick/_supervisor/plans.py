"""A campaign's file: its jobs, and the scheduler that runs them."""

import shlex
import tomllib
from collections import Counter
from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from tallystick.ledger._errors import InputError, UsageError
from tallystick.ledger._table import Table
from tallystick.streams._text import decode_text

_Name = Annotated[str, Field(pattern=r"^\w[\w.=+-]*$", max_length=60)]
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
        name, count = Counter(job.name.lower() for job in self.jobs).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{count} jobs are named {name}")
        return self


def load_plan(path: Path) -> Plan:
    try:
        text = decode_text(path.read_bytes())
        return Plan.model_validate(tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n")))
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except (InputError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path}: not TOML: {error}") from None
    except ValidationError as error:
        faults = (_describe(path, f["loc"], f["type"], f["msg"]) for f in error.errors())
        raise UsageError("\n".join(faults)) from None


def _describe(path: Path, where: tuple[int | str, ...], kind: str, message: str) -> str:
    key = "".join(f" number {part + 1}" if isinstance(part, int) else f", {part}" for part in where)
    if kind == "string_pattern_mismatch" and where[-1] == "name":
        message = "use letters, digits and _ . = + -, starting with a letter or digit"
    cause = "unknown key" if kind == "extra_forbidden" else message.removeprefix("Value error, ")
    return f"{path}{key}: {cause}"
