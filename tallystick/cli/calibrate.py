import contextlib
import os
import sys
from pathlib import Path
from typing import Any

from tallystick.cli.common import queried, warn
from tallystick.cli.options import command, file_option, fleet_filter, option, share
from tallystick.ledger.errors import UsageError


@command(epilog="A SHARE is of healthy runs, such as 0.05 or 5%.")
@fleet_filter
@option("--high", type=share, default=0.01, help="that may ever reach the high band")
@option("--medium", type=share, default=0.2, help="that may ever leave the low band")
@file_option("--policy", help="print this policy with the new thresholds")
def main(fleet: str | None, high: float, medium: float, policy: Path | None) -> None:
    from tallystick.lab.calibration import calibrate
    from tallystick.lab.scope import scope_of
    from tallystick.streams.policy_file import load_policy

    if high > medium:
        raise UsageError("--high cannot be more than --medium: a high run has left the low band")
    tables: dict[str, Any] = {}
    if policy:
        if _is_standard_output(policy):
            raise UsageError(
                f"{policy} is also where the output goes, and `>` empties a file before it is "
                "read; restore it, and redirect to another"
            )
        tables = load_policy(policy).model_dump(mode="json", exclude_unset=True)
    with queried(fleet) as database:
        scope = scope_of(database, fleet)
        if scope.notice:
            warn(scope.notice)
        result = calibrate(database, scope, medium, high)
    print(result.policy_file(tables, scope, medium, high), end="")
    warn(*result.cautions())


def _is_standard_output(path: Path) -> bool:
    with contextlib.suppress(OSError):
        return path.is_file() and os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno()))
    return False
