"""Writing to a ledger on a person's behalf."""

import fcntl
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, BinaryIO

from tallystick.ledger.errors import InputError, TallystickError
from tallystick.ledger.store.spare import put_back
from tallystick.ledger.store.sqlite_file import LOG_FILE
from tallystick.streams.client.connect import connect, folder_of
from tallystick.streams.client.connection import Connection, Receipt, Sender
from tallystick.streams.client.envelope import new_event
from tallystick.streams.client.pipeline import submit_batches
from tallystick.streams.text import CHUNK_BYTES, EventStream, Line

_FLEETS_NAMED = 10


def record(
    ledger: Connection, events: Sequence[dict[str, Any]], sender: Sender
) -> Sequence[Receipt]:
    """Submits events of which none should be refused, and raises the first refusal."""
    receipts = ledger.submit(events, sender)
    for receipt in receipts:
        if receipt.error:
            raise InputError(receipt.error)
    return receipts


def append_stream(
    location: str,
    stream: BinaryIO,
    sender: Sender,
    policy: dict[str, Any] | None,
    say: Callable[[str], None],
) -> Iterator[list[tuple[int, Receipt]]]:
    """Records events as they arrive, and yields each batch's receipts with their lines."""
    policy_waits = policy is not None
    with open_for_write(location, say, has_policy=policy_waits) as (ledger, note_fleet):
        _widen(stream)
        source = EventStream(stream)
        batches = (
            (lines, [line.data for line in lines if line.data is not None]) for lines in source
        )
        for lines, receipts in submit_batches(ledger, batches, sender, policy, source.has_more):
            policy_waits = policy_waits and not receipts
            for receipt in receipts:
                if receipt.status == "recorded" and receipt.fleet is not None:
                    note_fleet(receipt.fleet)
            yield list(by_line(lines, receipts))
        if policy_waits:
            note_fleet("default")
            record(ledger, [new_event("policy.set", policy=policy)], sender)


def _widen(pipe: BinaryIO) -> None:
    """Lets a fast sender run ahead during a commit, so that the next one is worth its sync."""
    if sys.platform == "linux":
        with suppress(OSError, ValueError):  # It may be no pipe.
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, CHUNK_BYTES)


def by_line(lines: Sequence[Line], receipts: Sequence[Receipt]) -> Iterator[tuple[int, Receipt]]:
    """Each line's number and receipt. `receipts` lacks the lines that held no value."""
    remaining = iter(receipts)
    for line in lines:
        if line.data is None:
            yield line.number, Receipt("refused", error=line.error, code="invalid")
        else:
            yield line.number, next(remaining)


@contextmanager
def open_for_write(
    location: str, say: Callable[[str], None], *, has_policy: bool
) -> Iterator[tuple[Connection, Callable[[str], None]]]:
    """The ledger, made if need be, and a function to call with each fleet that is written to.

    It says when the ledger or a fleet is new, since a misspelt one has none of the user's policy.
    """
    folder = folder_of(location)
    if folder and put_back(folder):
        say(f"the ledger at {folder} was removed, and has been put back from its spare links")
    existed = folder and (folder / LOG_FILE).exists()
    policy = "" if has_policy else "; it starts on the default policy"
    with closing(connect(location, create=True)) as ledger:
        if folder and not existed:
            say(f"started a new ledger at {folder.absolute()}{policy}")
        others = fleet_names(ledger)
        seen = set(others)
        named = ", ".join(map(repr, others[:_FLEETS_NAMED]))
        named += ", ..." * (len(others) > _FLEETS_NAMED)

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
