"""Says when a ledger or a fleet is new, since a misspelt one has none of the user's policy."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from tallystick.ledger.errors import TallystickError
from tallystick.ledger.store.sqlite_file import LOG_FILE
from tallystick.streams.client.connect import connect, folder_of, resolve_location
from tallystick.streams.client.connection import Connection

_NAMED = 10


@contextmanager
def recording(
    args: argparse.Namespace, say: Callable[[str], None], *, has_policy: bool
) -> Iterator[tuple[Connection, Callable[[str], None]]]:
    """The ledger, made if need be, and a function to call with each fleet that is written to."""
    location = resolve_location(args.ledger)
    folder = folder_of(location)
    existed = folder and (folder / LOG_FILE).exists()
    policy = "" if has_policy else "; it starts on the default policy"
    with closing(connect(location, create=True)) as ledger:
        if folder and not existed:
            say(f"started a new ledger at {folder.absolute()}{policy}")
        others = fleet_names(ledger)
        seen = set(others)
        named = ", ".join(map(repr, others[:_NAMED])) + ", ..." * (len(others) > _NAMED)

        def note_fleet(fleet: str) -> None:
            if others and fleet not in seen:
                seen.add(fleet)
                say(f"fleet {fleet!r} is new to this ledger, which has {named}{policy}")

        yield ledger, note_fleet


def fleet_names(ledger: Connection) -> list[str]:
    """Empty where the sender may not list them, or on Kafka, where that takes a copy of the log."""
    if ledger.folder:
        return [head.fleet for head in ledger.reader().heads()]
    from tallystick.streams.client.http import HttpLedger

    if not isinstance(ledger, HttpLedger):
        return []
    try:
        with ledger.fresh_reader() as log:
            return [head.fleet for head in log.heads()]
    except TallystickError:
        return []
