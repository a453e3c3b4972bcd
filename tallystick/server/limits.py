"""How much a server takes on, and how long it waits."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Limits:
    request_events: int = 250_000
    held_bytes: int = 256 * 2**20
    """Of all the request bodies that are in memory at once."""
    queued_requests: int = 1024
    read_seconds: float = 600
    """A read that takes longer is killed."""
    reader_niceness: int = 10
    tick_seconds: float = 1
    retention_seconds: float = 600
    """Between looks at whether the day's erasure of expired content is due."""
    quiet_seconds: float = 300
    """A run whose telemetry shows no end is over this long after its last answer."""
    stalled_seconds: float = 10
    """A tick that waits this long for the ledger makes the server unhealthy."""
    unhealthy_seconds: float = 30
    """After a failed write. It must pass, because a balancer sends an unhealthy server nothing."""
