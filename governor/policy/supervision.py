"""The policy's tables for the supervisor. The governor reads only which suites there are."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from tallystick.ledger.table import Table


def _inside_the_tree(path: str) -> str:
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if path.startswith("/") or not parts or ".." in parts:
        raise ValueError("give a path inside the working tree, relative to its top")
    return "/".join(parts)


_Command = Annotated[str, Field(pattern=r"^[^\x00]*[^\x00\s][^\x00]*$")]
_Path = Annotated[str, AfterValidator(_inside_the_tree)]


class SuiteSettings(Table):
    command: _Command | None = Field(
        None, description="A shell command that exits 0 to pass. Without one, a harness runs it."
    )
    builtin: Literal["probe", "integrity"] | None = Field(
        None, description="One of Tallystick's own checks, in place of a command."
    )
    python: _Command | None = Field(
        None, description="The built-in probe's interpreter; by default the project's own."
    )
    cases: Annotated[list[_Command], Field(min_length=1)] | None = Field(
        None, description="Golden cases: shell commands that must do what they do at the base."
    )
    ignore: list[str] | None = Field(None, description="Files of golden cases not to compare.")
    timeout_minutes: float = Field(10, gt=0, le=1e5, description="A suite that runs longer fails.")
    must_pass: Literal["always", "at_end"] = Field(
        "always", description="With `at_end`, the command may fail while the job is still at work."
    )
    junit: _Path | None = Field(
        None, description="The JUnit XML that the command writes: a path or a glob."
    )
    reference: _Command | None = Field(
        None, description="A shell command that prints the numbers that `command` must print."
    )
    reference_at: Literal["base", "checkpoint"] = Field(
        "base", description="The files on which `reference` runs."
    )
    rtol: float = Field(1e-6, ge=0, description="The relative tolerance of each number.")
    atol: float = Field(1e-12, ge=0, description="The absolute tolerance, added to the relative.")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.reference and not self.command:
            raise ValueError("a reference needs a command whose numbers are compared with it")
        if sum(map(bool, (self.command, self.builtin, self.cases))) > 1:
            raise ValueError("give only one of command, builtin and cases")
        if self.must_pass == "at_end" and not self.command:
            raise ValueError("must_pass belongs to a suite with a command")
        if self.python and self.builtin != "probe":
            raise ValueError('python belongs to a suite with builtin = "probe"')
        if self.ignore and not self.cases:
            raise ValueError("ignore belongs to a suite with cases")
        return self


class SupervisorSettings(Table):
    poll_seconds: float = Field(
        0.5, ge=0.01, le=60, description="How often the ledger and the files are looked at."
    )
    checkpoint_steps: int = Field(10, ge=1, description="Actions between checkpoints.")
    checkpoint_minutes: float = Field(
        1, gt=0, description="The longest that a change goes without a checkpoint."
    )
    hold_for_checks: bool = Field(False, description="Whether the job waits while it is checked.")
    ignore: list[str] = Field(
        ["__pycache__", ".pytest_cache"],
        description="Untracked files to leave out of checkpoints, beside those that git ignores.",
    )
    include: list[_Path] = Field([], description="Paths to checkpoint although git ignores them.")
    link: list[_Path] = Field(
        [], description="More ignored paths that checks and forks need, such as data."
    )
    max_file_megabytes: float = Field(
        100, gt=0, description="Larger untracked files are left out of checkpoints."
    )
    compare: _Command | None = Field(
        None, description="A shell command. Forks agree only if it prints the same in each."
    )
    replay_env: dict[str, str] = Field(
        {}, description="Variables that turn on more logging in a replay fork."
    )
    resubmit: bool = Field(False, description="Whether a command that fails is safe to run again.")
    fix: _Command | None = Field(
        None, description="A shell command to run in the working tree before each resubmission."
    )
    fix_minutes: float = Field(10, gt=0, le=1e5, description="The time limit of `fix`.")
    wait_minutes: float | None = Field(
        None, ge=0, description="How long to wait for a person or for budget; by default, for ever."
    )
    reattach_minutes: float = Field(
        0, ge=0, le=1e5, description="How long a job stays frozen after its supervisor is killed."
    )
