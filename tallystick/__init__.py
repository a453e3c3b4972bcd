"""Tallystick: a tamper-evident ledger and risk governor for fleets of AI agents.

What is named here, and `tallystick.langgraph`, is the whole public Python interface. Each name is
imported on first use, so that the command line and the hooks start quickly.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tallystick._sdk.async_run import AsyncRun
    from tallystick._sdk.errors import DeniedError, HaltedError, PendingError
    from tallystick._sdk.ledgers import AsyncLedger, Ledger
    from tallystick._sdk.sync_run import Run
    from tallystick._sdk.types import (
        CheckResult,
        Directive,
        ForkResult,
        RunOptions,
        Status,
        ToolOptions,
    )
    from tallystick.ledger._errors import (
        InputError,
        LedgerError,
        LedgerUnavailableError,
        PolicyError,
        TallystickError,
        UsageError,
    )

__all__ = [
    "AsyncLedger",
    "AsyncRun",
    "CheckResult",
    "DeniedError",
    "Directive",
    "ForkResult",
    "HaltedError",
    "InputError",
    "Ledger",
    "LedgerError",
    "LedgerUnavailableError",
    "PendingError",
    "PolicyError",
    "Run",
    "RunOptions",
    "Status",
    "TallystickError",
    "ToolOptions",
    "UsageError",
]

_LIGHTEST_FIRST = (
    "ledger._errors",
    "_sdk.errors",
    "_sdk.types",
    "_sdk.async_run",
    "_sdk.sync_run",
    "_sdk.ledgers",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module in _LIGHTEST_FIRST if name in __all__ else ():
            if found := getattr(importlib.import_module(f"tallystick.{module}"), name, None):
                return found
        raise AttributeError(f"module 'tallystick' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
