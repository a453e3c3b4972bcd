"""The policy file of a run that names none: the one that `init` wrote, or one that is trusted."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tallystick.governor.policy.file import policy_tables
from tallystick.governor.policy.settings import Policy
from tallystick.ledger.errors import PolicyError, UsageError
from tallystick.ledger.files import write_durably
from tallystick.streams.home import home
from tallystick.streams.policy_file import load_policy
from tallystick.supervisor.policies import accept_commands, guarding
from tallystick.supervisor.state import digest

_USUAL_NAME = "policy.toml"


class Found(NamedTuple):
    file: Path
    policy: Policy
    """What the supervisor works by."""
    in_force: bool
    """Whether it becomes the fleet's. Otherwise only its checks are used."""


def remember(root: Path, file: Path, policy: Policy) -> None:
    """Notes that the user chose this file for this working tree, and accepts its commands."""
    _write(_note(root), bytes(file.parent.resolve() / file.name))
    accept_commands(policy, str(file), trust=True)
    _write(_mark(policy), b"")


def policy_file(root: Path) -> Path | None:
    return next(
        (file for file in (_noted(root), root / _USUAL_NAME) if file and file.is_file()), None
    )


@contextmanager
def found_policy(
    root: Path, fleets: Policy, say: Callable[[str], None], *, local: bool, trust: bool
) -> Iterator[Found | None]:
    """The tree's policy file, if it should be used beside or in place of the fleet's policy.

    A file that was only found never replaces a policy that someone set, or that of a ledger
    which is not `local`, since others may share it.
    """
    file = policy_file(root)
    replaceable = local and (fleets.untouched or _mark(fleets).exists())
    policy = _read(file, root, fleets, say, replaceable=replaceable) if file else None
    if file is None or policy is None:
        yield None
        return
    if file != _noted(root) and not trust:
        raise UsageError(
            f"{file} was not written by `tallystick init` here. Read it, and pass --trust "
            "to accept it, or --policy FILE to use another."
        )
    with guarding(file, policy, trust=trust):
        accept_commands(policy, str(file), trust=trust)
        remember(root, file, policy)
        if replaceable:
            yield Found(file, policy, True)
        else:
            say(f"the checks are those of {file}; the fleet's own policy governs the rest")
            yield Found(file, _with_checks_of(policy, fleets), False)


def _read(
    file: Path, root: Path, fleets: Policy, say: Callable[[str], None], *, replaceable: bool
) -> Policy | None:
    """None if the file has no part in this run."""
    noted = file == _noted(root)
    if not (noted or replaceable or fleets.untouched):
        return None
    try:
        policy = load_policy(file)
    except PolicyError:
        if noted:
            raise
        say(f"{file} is not a policy that can be read, so it is not used")
        return None
    if not replaceable and (fleets.suites or not policy.suites):
        if policy != fleets:
            say(f"the fleet's own policy applies; pass --policy to put {file} in its place")
        return None
    return policy


def _with_checks_of(policy: Policy, fleets: Policy) -> Policy:
    tables = {name: getattr(policy, name) for name in ("suites", "supervisor")}
    protected = list(dict.fromkeys([*fleets.contract.protected, *policy.contract.protected]))
    tables["contract"] = policy.contract.model_copy(update={"protected": protected})
    return fleets.model_copy(update=tables)


def _noted(root: Path) -> Path | None:
    return Path(os.fsdecode(_note(root).read_bytes())) if _note(root).exists() else None


def _note(root: Path) -> Path:
    return home() / "policy-files" / digest(root.resolve())


def _mark(policy: Policy) -> Path:
    """It exists if the policy came from a file that was found, and so may give way to the next."""
    return home() / "found-policies" / digest(policy_tables(policy))


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_durably(path, content, mode=0o600)
