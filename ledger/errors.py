"""Errors that a user can act on. The command line prints them without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class TallystickError(Exception):
    """The base of every error that Tallystick raises on purpose."""


class UsageError(TallystickError):
    """The request itself is wrong, so nothing was written."""


class PolicyError(UsageError):
    """A policy cannot be read, or holds a key or value that is not allowed."""


class InputError(TallystickError):
    """An event or a file was refused."""


class InvalidEventError(InputError):
    """An event is well formed, but names a fleet or an entry that it cannot."""


class StaleAnswerError(InputError):
    """A reviewer answered something that has been answered, or has ended, since they saw it."""


class LedgerError(TallystickError):
    """The ledger is missing, damaged, closed or of a newer format."""


class DamagedFleetError(LedgerError):
    """One fleet's log cannot be read whole. The other fleets are not affected."""


class ErasureHeldUpError(LedgerError):
    """A redaction is committed, but a reader of the log keeps the old content on disk."""


class LedgerUnavailableError(LedgerError):
    """The ledger cannot be reached or written just now. Sending the same events again is safe."""


@contextmanager
def noting_damage(fleet: str, damaged: dict[str, str]) -> Iterator[None]:
    """Work on one fleet. If it is damaged, `damaged` gets the reason and the caller goes on."""
    try:
        yield
    except LedgerUnavailableError:
        raise
    except DamagedFleetError as error:
        damaged[fleet] = str(error)
    except LedgerError as error:
        damaged[fleet] = f"the fleet {fleet!r} cannot be read: {error}"
