"""What a host's telemetry says, whichever host and signal it came from.

A report holds only the fields that are named here, so no e-mail address or account id goes on.
"""

from dataclasses import dataclass
from typing import Literal

from tallystick.importers.messages import Speaker
from tallystick.importers.signals import Signal
from tallystick.importers.tools import Call, Result
from tallystick.importers.usage import Usage


@dataclass(frozen=True, slots=True)
class Origin:
    host: str
    session: str
    thread: str
    """The session or one of its subagents, named as the importer names the run of its log."""
    signal: Signal
    id: str
    """The same whenever the record is sent again."""
    at: int


@dataclass(frozen=True, slots=True)
class Said:
    speaker: Speaker
    text: str | None


@dataclass(frozen=True, slots=True)
class ModelCall:
    usage: Usage
    model: str | None
    began: int
    is_aside: bool = False
    """Made beside the conversation, as for a title."""


@dataclass(frozen=True, slots=True)
class Total:
    """Usage that is not split into calls."""

    usage: Usage
    model: str | None


@dataclass(frozen=True, slots=True)
class CallBegan:
    id: str


@dataclass(frozen=True, slots=True)
class CallEnded:
    call: Call
    result: Result
    counts: Literal["by id", "provisionally", "not"] = "by id"
    """By its id if the host's log has it under that id."""


@dataclass(frozen=True, slots=True)
class TurnEnded:
    failed: bool
    is_certain: bool = True
    """If not, the turn is over only if nothing follows."""


@dataclass(frozen=True, slots=True)
class Spawned:
    thread: str


Fact = Said | ModelCall | Total | CallBegan | CallEnded | TurnEnded | Spawned
Report = tuple[Origin, Fact]
