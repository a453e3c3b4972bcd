"""Tallystick: a tamper-evident ledger and risk governor for fleets of AI agents.

What is named here, in `tallystick.detectors`, in `tallystick.importers` and in the frameworks'
adapters is the public Python interface. Each name here is imported on first use, so that the
command line and the hooks start quickly.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tallystick.ledger.errors import (
        InputError,
        LedgerError,
        LedgerUnavailableError,
        PolicyError,
        TallystickError,
        UsageError,
    )
    from tallystick.sdk.async_run import AsyncRun
    from tallystick.sdk.errors import DeniedError, HaltedError, PendingError
    from tallystick.sdk.ledgers import AsyncLedger, Ledger
    from tallystick.sdk.sync_run import Run
    from tallystick.sdk.types import (
        CheckResult,
        Directive,
        ForkResult,
        RunOptions,
        Status,
        ToolOptions,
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
    "ledger.errors",
    "sdk.errors",
    "sdk.types",
    "sdk.async_run",
    "sdk.sync_run",
    "sdk.ledgers",
)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module in _LIGHTEST_FIRST if name in __all__ else ():
            if found := getattr(importlib.import_module(f"tallystick.{module}"), name, None):
                return found
        raise AttributeError(f"module 'tallystick' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
