"""A verified copy of a folder ledger that is in use."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from tallystick.ledger.errors import UsageError
from tallystick.ledger.store.backup import backing_up
from tallystick.ledger.store.sqlite import SqliteLog
from tallystick.operations.verification import verify_log
from tallystick.server.tokens import Tokens
from tallystick.streams.client.connection import Connection
from tallystick.streams.copies import note_copy


def back_up(
    ledger: Connection, target: Path, warn: Callable[[str], None], *, keys: bool
) -> tuple[int, list[str]]:
    """Returns how many entries the copy has, and the problems that verifying it found."""
    if ledger.folder is None:
        raise UsageError("backup copies a folder ledger: run it where the folder is")
    with backing_up(ledger.folder, target, keys=keys) as draft:
        note_copy(ledger.reader().ledger_id, "backup", target)
        # Copied tokens would bring back those revoked since, and none would let everyone in.
        if Tokens(ledger.folder).exist:
            Tokens(draft).require()
            warn("tokens are not copied: a server on the copy refuses everyone until it has some")
        with closing(SqliteLog(draft)) as copy:
            fleets, problems = verify_log(copy)
    problems += [f"fleet {fleet.fleet}: {fault}" for fleet in fleets for fault in fleet.problems]
    return sum(fleet.entries for fleet in fleets), problems
