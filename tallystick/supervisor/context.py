"""What a run is to do, and what the parts of its supervisor share."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tallystick.governor.policy.settings import Policy
from tallystick.governor.policy.supervision import SupervisorSettings
from tallystick.ledger.errors import UsageError
from tallystick.supervisor.checks import Checker
from tallystick.supervisor.git import LOCATING_VARIABLES, Repository
from tallystick.supervisor.state import SupervisorState, slug
from tallystick.supervisor.store import REFS, Store
from tallystick.supervisor.workspace import Workspace


@dataclass(frozen=True, slots=True)
class RunSpec:
    """The command to supervise, and how to name it."""

    command: Sequence[str]
    folder: Path
    run: str | None = None
    agent: str | None = None
    task: str | None = None
    git_tag: str | None = None
    """The code must match it. It makes the run one of tier 2."""
    resubmit: bool = False
    env: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)
    refactor: bool = False
    """Whether the run must keep the base's behaviour."""


@dataclass(frozen=True, slots=True)
class RunContext:
    """What the parts of one run's supervisor share."""

    spec: RunSpec
    store: Store
    policy: Policy
    state: SupervisorState
    unasked_suites: Sequence[str]
    """Suites that the fleet's policy lacks. The governor cannot ask for them, so all checks do."""
    outside: Sequence[str]
    """Paths in the tree that belong to no checkpoint, the ledger's folder above all."""

    @property
    def repository(self) -> Repository:
        return self.store.repository

    @property
    def settings(self) -> SupervisorSettings:
        return self.policy.supervisor

    @property
    def refs(self) -> str:
        return refs_of(self.state.run)

    @property
    def environment(self) -> dict[str, str]:
        return bare_environment() | dict(self.spec.env)

    @property
    def job_environment(self) -> dict[str, str]:
        return self.environment | {"TALLYSTICK_FINDINGS": str(self.state.findings_file)}

    @property
    def refactor(self) -> bool:
        return self.state.added_checks is not None

    @property
    def suites(self) -> list[str]:
        return list(self.policy.suites)

    def checker(self, base: str, cancelled: Callable[[], bool]) -> Checker:
        scratch = self.state.scratch
        workspace = Workspace(self.store, self.policy, base, scratch, self.environment, cancelled)
        return Checker(workspace, refactor=self.refactor, seed=self.state.seed)


def refs_of(run: str) -> str:
    return f"{REFS}/{slug(run)}"


def bare_environment() -> dict[str, str]:
    """The environment of jobs and checks: ours, without the ledger's address and tokens."""
    return {
        name: value
        for name, value in os.environ.items()
        if name == "TALLYSTICK_HOME"
        or not (name.startswith("TALLYSTICK_") or name in LOCATING_VARIABLES)
    }


def paths_outside(
    repository: Repository, settings: SupervisorSettings, folders: Sequence[Path]
) -> list[str]:
    """The links, and those of `folders` that lie in the tree, relative to its top."""
    root = repository.root.resolve()
    # A folder may be named through a symbolic link, and then the link is kept out as well.
    named = [path for f in folders for path in (f.resolve(), f.parent.resolve() / f.name)]
    inside = {str(path.relative_to(root)) for path in named if path.is_relative_to(root)}
    if "." in inside:
        raise UsageError(f"{root} is the working tree itself; give the ledger a folder of its own")
    return [*sorted(inside), *settings.link]
