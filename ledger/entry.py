"""An entry: the stored bytes of one event or decision.

The bytes are one JSON object whose members are the fields of `Entry` and the format version
`v`; empty members are left out. They are hashed as stored and never serialised again.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

import orjson

from tallystick.ledger.errors import LedgerError

FORMAT_VERSION = 1
NANO = 10**9
OWN_ID_PREFIX = "tallystick:"
"""Entries that the ledger makes itself have this prefix and their `seq` as their id."""

TICK = "clock.ticked"
"""The type of the entry that tells the governor that a deadline has passed."""

CLOCK_STEP = "clock.stepped"
"""The type of the entry that tells the governor that the clock went back, or has caught up."""

Mode = Literal["live", "shadow", "imported"]

MONEY_FIELDS = {"usd": "nano_usd", "estimate_usd": "estimate_nano_usd"}
"""An event's dollars are an entry's whole nano-dollars, under these names."""


@dataclass(slots=True)
class Entry:
    fleet: str
    seq: int
    """The position in the fleet's log and Merkle tree, from 0."""
    id: str
    type: str
    recorded_at: int
    """Microseconds since the Unix epoch; never decreases within a fleet."""
    sender: str
    role: str
    """The sender's role, or `governor`."""
    mode: Mode
    run: str | None = None
    at: int | None = None
    """When the sender says that it happened, if it said."""
    data: dict[str, Any] = field(default_factory=dict)
    """The fields of the event that are not content, or of the decision. None is null."""
    facts: dict[str, Any] = field(default_factory=dict)
    """What was extracted from the content at intake; `extractor` is the extractor's version."""
    cause: str | None = None
    """For a decision, the id of the event that led to it."""
    reason: str | None = None
    fingerprint: str | None = None
    """Keyed, of the event as it was sent."""
    content: str | None = None
    """SHA-256, in hex, of the salt and content that lie beside the log."""
    counted: dict[str, float] | None = None
    """Set when earlier entries have this one's `key`: the most that they reported."""

    @property
    def written_at(self) -> int:
        """What the writer's clock read, which is `recorded_at` unless that clock had gone back."""
        clock: int = self.facts.get("clock", self.recorded_at)
        return clock

    @property
    def paths(self) -> list[str]:
        return written_paths(self.data, self.facts)

    @property
    def failed(self) -> bool:
        """Whether it reports a call, check, fork or job that went wrong.

        The column `failed` of `queries/sql/segment/entries.sql` repeats this, as a test shows.
        """
        if self.type == "action.done":
            return has_failed(self.data, self.facts)
        return self.type == "job.crashed" or self.data.get("passed") is False

    def encode(self) -> bytes:
        body: dict[str, Any] = {
            "v": FORMAT_VERSION,
            "fleet": self.fleet,
            "seq": self.seq,
            "id": self.id,
            "type": self.type,
            "recorded_at": self.recorded_at,
            "sender": self.sender,
            "role": self.role,
            "mode": self.mode,
        }
        if self.run is not None:
            body["run"] = self.run
        if self.at is not None:
            body["at"] = self.at
        if self.data:
            body["data"] = self.data
        if self.facts:
            body["facts"] = self.facts
        if self.cause is not None:
            body["cause"] = self.cause
            body["reason"] = self.reason
        if self.fingerprint is not None:
            body["fingerprint"] = self.fingerprint
        if self.content is not None:
            body["content"] = self.content
        if self.counted is not None:
            body["counted"] = self.counted
        return orjson.dumps(body)

    @staticmethod
    def decode(body: bytes) -> "Entry":
        try:
            members = orjson.loads(body)
            version = members.pop("v")
            if version > FORMAT_VERSION:
                raise newer_format(version)
            return Entry(**members)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise LedgerError("an entry is damaged; `tallystick verify` will name it") from error

    def as_decision(self) -> dict[str, Any]:
        """The flat form in which a decision is handed to its sender."""
        return {
            "type": self.type,
            "fleet": self.fleet,
            "run": self.run,
            "seq": self.seq,
            "cause": self.cause,
            **self.data,
            "reason": self.reason,
        }


def written_paths(data: dict[str, Any], facts: dict[str, Any]) -> list[str]:
    """The files that an action writes: those that its sender named, or else those found."""
    paths: list[str] = data.get("paths") or facts.get("paths") or []
    return paths


def has_failed(data: dict[str, Any], facts: dict[str, Any]) -> bool:
    """Whether an action went wrong. A search that merely found nothing did not."""
    status = data.get("exit_code", 0)
    if status == 1 and "asks" in facts:
        return False
    return not data.get("ok", status == 0)


def newer_format(version: object) -> LedgerError:
    return LedgerError(
        f"the ledger has format version {version}, and this Tallystick reads up to "
        f"{FORMAT_VERSION}; upgrade Tallystick"
    )
