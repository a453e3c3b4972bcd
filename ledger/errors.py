"""Errors that a user can act on. The command line prints them without a traceback."""


class TallystickError(Exception):
    """The base of every error that Tallystick raises on purpose."""


class UsageError(TallystickError):
    """The request itself is wrong, so nothing was written."""


class PolicyError(UsageError):
    """A policy cannot be read, or holds a key or value that is not allowed."""


class InputError(TallystickError):
    """An event or a file was refused."""


class StaleAnswerError(InputError):
    """A reviewer answered something that has been answered, or has ended, since they saw it."""


class LedgerError(TallystickError):
    """The ledger is missing, damaged, closed or of a newer format."""


class LedgerUnavailableError(LedgerError):
    """The ledger cannot be reached or written just now. Sending the same events again is safe."""
