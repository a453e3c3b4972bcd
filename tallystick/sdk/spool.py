"""Records that could not be sent, kept on disk until they can be."""

import contextlib
import fcntl
import itertools
import json
import logging
import os
import secrets
import time
from collections.abc import Callable, Sequence
from hashlib import sha256
from pathlib import Path
from typing import BinaryIO

from tallystick.ledger.errors import DamagedFleetError
from tallystick.ledger.files import open_private, private_folder, sync_folder
from tallystick.sdk.types import Json
from tallystick.streams.client.connection import Receipt, Sender
from tallystick.streams.home import home
from tallystick.streams.spools import for_spool

Submit = Callable[[Sequence[Json], Sender], list[Receipt]]

log = logging.getLogger("tallystick")

_BATCH = 200


def append_lines(file: BinaryIO, values: Sequence[Json]) -> None:
    """Each write starts a new line, so that a full disk tears one record and not the next."""
    file.write(b"".join(b"\n" + json.dumps(value).encode() for value in values) + b"\n")
    file.flush()
    os.fsync(file.fileno())


class Spool:
    """One file a writer, locked while it lives. Whoever next reaches the ledger sends the rest.

    A file is deleted only once all of it is acknowledged. If the sender dies before that, the
    events go again under the same ids, and the ledger counts them once.
    """

    def __init__(self, location: str, fleet: str, role: str) -> None:
        """A spool is taken over only by a process that has the right to send it."""
        name = sha256(json.dumps([location, fleet, role]).encode()).hexdigest()[:16]
        self.folder = home() / "spool" / name
        self._own: tuple[Path, BinaryIO] | None = None

    def keep(self, events: Sequence[Json], sender: Sender) -> None:
        self._own = self._own or self._create()
        who = [sender.name, sender.role, sender.mode]
        append_lines(self._own[1], [{"sender": who, "event": for_spool(event)} for event in events])

    def _create(self) -> tuple[Path, BinaryIO]:
        private_folder(self.folder)
        draft = self.folder / f"{time.time_ns():020}-{secrets.token_hex(4)}.new"
        file = open(draft, "ab", opener=open_private)  # noqa: SIM115
        # Locked before it has the name that others look for.
        fcntl.flock(file, fcntl.LOCK_EX)
        path = draft.rename(draft.with_suffix(".ndjson"))
        sync_folder(self.folder)
        return path, file

    def send(self, submit: Submit) -> None:
        for path in sorted(self.folder.glob("*.ndjson")):
            if self._own and path == self._own[0]:
                _send_file(path, submit)
                self.close()
                continue
            with contextlib.suppress(FileNotFoundError, BlockingIOError), path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _send_file(path, submit)

    def close(self) -> None:
        if self._own:
            self._own[1].close()
            self._own = None


def _send_file(path: Path, submit: Submit) -> None:
    with path.open("rb") as file:
        records = filter(None, (_read(line, path) for line in file if line.strip()))
        for who, group in itertools.groupby(records, lambda record: record["sender"]):
            events = (record["event"] for record in group)
            while batch := list(itertools.islice(events, _BATCH)):
                receipts = submit(batch, Sender(*who))
                for event, receipt in zip(batch, receipts, strict=True):
                    if receipt.code == "damaged":
                        raise DamagedFleetError(receipt.error)  # The file waits for the repair.
                    # Ids are random, so a conflict is this very event, sent before its scrubbing.
                    if receipt.error and receipt.code != "conflict":
                        _set_aside(path, event, receipt.error)
    path.unlink()


def _read(line: bytes, path: Path) -> Json | None:
    try:
        record: Json = json.loads(line)
    except ValueError:
        _set_aside(path, line.decode(errors="replace"), "it was not written whole")
        return None
    return record


def _set_aside(path: Path, event: object, why: str) -> None:
    kept = path.with_suffix(".refused")
    log.warning("a spooled event was refused, and is kept in %s: %s", kept, why)
    with open(kept, "ab", opener=open_private) as file:
        append_lines(file, [{"error": why, "event": event}])
