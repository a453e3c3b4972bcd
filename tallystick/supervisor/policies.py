"""The policy that a supervisor works by, and whether its commands may be run."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from tallystick.governor.policy.file import policy_tables, resolve_policy
from tallystick.governor.policy.settings import Policy
from tallystick.ledger.entry import Entry
from tallystick.ledger.errors import PolicyError, TallystickError, UsageError
from tallystick.ledger.files import write_durably
from tallystick.streams.client.connection import Connection
from tallystick.streams.home import home
from tallystick.streams.policy_file import load_policy
from tallystick.supervisor.state import digest

_BLOCK = 20_000


@runtime_checkable
class _Server(Protocol):
    """A server tells a supervisor the policy, though its token may not read the log."""

    def policy(self, fleet: str) -> dict[str, Any] | None: ...


def policy_in_force(connection: Connection, fleet: str) -> Policy:
    if isinstance(connection, _Server):
        return resolve_policy(connection.policy(fleet) or {}, f"fleet {fleet}")
    reader = connection.reader()
    size = next((head.size for head in reader.heads() if head.fleet == fleet), 0)
    for stop in range(size, 0, -_BLOCK):
        records = reader.records(fleet, max(0, stop - _BLOCK), stop)
        entries = [
            Entry.decode(record.body) for record in records if b'"policy.set"' in record.body
        ]
        for entry in reversed(entries):
            if entry.type == "policy.set" and entry.mode != "imported":
                return resolve_policy(entry.data["policy"], f"fleet {fleet}, entry {entry.seq}")
    return Policy()


def accept_commands(policy: Policy, source: str, *, trust: bool) -> None:
    """Refuses a policy whose commands the user has not accepted.

    A ledger can come with a clone or from a colleague, so its commands need the user's word.

    That word is remembered outside the ledger, for exactly these commands.
    """
    for name, suite in policy.suites.items():
        if not (suite.command or suite.builtin or suite.cases):
            raise PolicyError(f"{source}: suites.{name} has no command, so it cannot be run here")
    commands = _commands(policy)
    mark = home() / "trusted" / digest(commands)
    if not commands or mark.exists():
        return
    if not trust:
        listing = "".join(f"\n  {key} = {command!a}" for key, command in commands.items())
        raise UsageError(
            f"{source} would run commands that you have not accepted here:{listing}\n"
            "Pass --trust to accept them, or --policy FILE to use your own."
        )
    mark.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    mark.touch()


@contextmanager
def guarding(file: Path, policy: Policy, *, trust: bool) -> Iterator[None]:
    """Refuses a policy file that changed while a job could edit it, until the user accepts it."""
    note = home() / "policies-in-use" / digest(file.resolve())
    given = digest(policy_tables(policy))
    if note.exists() and note.read_text() != given and not trust:
        raise UsageError(
            f"{file} changed while a job was at work beside it. Read it, and pass --trust "
            "if the change is yours."
        )
    note.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_durably(note, given.encode(), mode=0o600)
    try:
        yield
    finally:
        with suppress(TallystickError, OSError):
            if digest(policy_tables(load_policy(file))) == given:
                note.unlink()
            else:
                write_durably(note, given.encode(), mode=0o600)


def _commands(policy: Policy) -> dict[str, object]:
    """All that decides what is run. Variables such as LD_PRELOAD do too."""
    named: dict[str, object] = {
        f"suites.{name}.{key}": getattr(suite, key)
        for name, suite in policy.suites.items()
        for key in ("command", "reference", "cases", "python")
    }
    for key in ("compare", "fix", "replay_env", "resubmit"):
        named[f"supervisor.{key}"] = getattr(policy.supervisor, key)
    return {key: value for key, value in sorted(named.items()) if value}
