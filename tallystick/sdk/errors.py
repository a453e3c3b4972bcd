"""What the governor's answers become in an agent's code."""

from tallystick.ledger.errors import TallystickError


class DeniedError(TallystickError):
    """The gate refused a call, which did not run. `code` says why, and the text suits a model."""

    action: str
    code: str

    def __init__(self, message: str, action: str = "", code: str = "") -> None:
        super().__init__(message)
        self.action, self.code = action, code


class PendingError(TallystickError):
    """The time to wait is up while a call awaits a person, or the run is paused.

    Nothing is lost: the request stays open, and the same call takes it up again.
    """

    run: str
    action: str | None
    """None if no call was being put to the gate."""

    def __init__(self, message: str, run: str = "", action: str | None = None) -> None:
        super().__init__(message)
        self.run, self.action = run, action


class OpenRequestError(PendingError):
    """The run cannot be delivered, because one of its calls has an open request."""


class HaltedError(TallystickError):
    """The run was stopped for good."""
