"""The ledger as a job under `tallystick run` reaches it: through its supervisor."""

import json
import os
import socket
from collections.abc import Mapping, Sequence
from typing import Any

from tallystick.ledger.errors import LedgerUnavailableError, UsageError
from tallystick.ledger.files import open_private
from tallystick.ledger.reader import LogReader
from tallystick.sdk.spool import Submit, append_lines
from tallystick.sdk.types import Json
from tallystick.streams.client.connection import RawEvent, Receipt, Sender
from tallystick.streams.spools import for_spool

GAVE_UP = "tallystick.gave_up"
"""A value that the job reports. While it is true, an exit status of 0 delivers nothing."""

_ANSWER_SECONDS = 300


class SupervisorSocket:
    """The supervisor sets the sender and the policy, so those given here count for nothing."""

    folder = None

    def __init__(self) -> None:
        self._address = os.environ.get("TALLYSTICK_SOCKET")

    def submit(
        self, events: Sequence[RawEvent], sender: Sender, policy: Mapping[str, Any] | None = None
    ) -> list[Receipt]:
        return [Receipt(**fields) for fields in self._ask({"submit": list(events)})["receipts"]]

    def status(self, fleet: str, run: str) -> Json | None:
        status: Json | None = self._ask({"status": run})["status"]
        return status

    def reader(self) -> LogReader:
        raise UsageError("a supervised job has an agent's rights, and cannot read the ledger")

    def seal(self) -> list[str]:
        raise UsageError("a supervised job has an agent's rights, and cannot seal the ledger")

    def close(self) -> None:
        """Each request has a connection of its own."""

    def _ask(self, request: Json) -> Json:
        if self._address is None:
            raise LedgerUnavailableError("a job on a cluster has no socket to its supervisor")
        try:
            with socket.socket(socket.AF_UNIX) as line:
                line.settimeout(_ANSWER_SECONDS)
                line.connect(self._address)
                line.sendall(json.dumps(request).encode() + b"\n")
                with line.makefile("rb") as replies:
                    reply: Json = json.loads(replies.readline())
        except (OSError, ValueError) as error:
            raise LedgerUnavailableError(f"the supervisor does not answer: {error}") from None
        if "error" in reply:
            raise LedgerUnavailableError(f"the supervisor says: {reply['error']}")
        return reply


class EventsFile:
    """A supervised job's spool. The supervisor reads it before each request on the socket."""

    def keep(self, events: Sequence[Json], sender: Sender) -> None:
        with open(os.environ["TALLYSTICK_EVENTS"], "ab", opener=open_private) as file:
            append_lines(file, [for_spool(event) for event in events])

    def send(self, submit: Submit) -> None:
        """That is the supervisor's work."""

    def close(self) -> None:
        """The file is not held open."""
