"""`tallystick calibrate`: band thresholds from pilot runs, printed as a policy."""

import argparse
import contextlib
import os
import sys
from pathlib import Path
from typing import Any

from tallystick.cli.common import opened, warn
from tallystick.cli.numbers import share
from tallystick.ledger.errors import UsageError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--fleet", help="only this fleet's runs (default: all)")
    parser.add_argument(
        "--high",
        type=share,
        default=0.01,
        metavar="SHARE",
        help="the share of healthy runs that may ever reach the high band (default: 0.01)",
    )
    parser.add_argument(
        "--medium",
        type=share,
        default=0.2,
        metavar="SHARE",
        help="the share that may ever leave the low band (default: 0.2)",
    )
    parser.add_argument(
        "--policy", type=Path, metavar="FILE", help="print this policy with the new thresholds"
    )


def run(args: argparse.Namespace) -> int:
    import tomli_w

    from tallystick.lab.calibration import calibrate
    from tallystick.lab.scope import scope_of
    from tallystick.queries.database import Database
    from tallystick.streams.policy_file import load_policy

    if args.high > args.medium:
        raise UsageError("--high cannot be more than --medium: a high run has left the low band")
    tables: dict[str, Any] = {}
    if args.policy:
        if _is_standard_output(args.policy):
            raise UsageError(
                f"{args.policy} is also where the output goes, and `>` empties a file before it is "
                "read; restore it, and redirect to another"
            )
        tables = load_policy(args.policy).model_dump(mode="json", exclude_unset=True)
    with opened(args) as ledger, Database(ledger.reader()) as database:
        database.require_fleet(args.fleet)
        scope = scope_of(database, args.fleet)
        if scope.notice:
            warn(scope.notice)
        result = calibrate(database, scope, args.medium, args.high)
    tables["bands"] = tables.get("bands", {}) | result.bands
    print(
        f"# Calibrated on {result.runs} {'simulated' if scope.simulated else 'pilot'} runs, "
        f"for {100 * args.medium:g}% of healthy runs "
        f"leaving low and {100 * args.high:g}% reaching high.\n"
        f"# Of those runs, {result.reaching_medium} would have left low and "
        f"{result.reaching_high} reached high."
    )
    print(tomli_w.dumps(tables), end="")
    if result.unjudged:
        warn(
            f"{result.unjudged} of the {result.runs} pilot runs have no verdict and were taken as "
            "healthy; any wrong ones among them make the thresholds too lax"
        )
    return 0


def _is_standard_output(path: Path) -> bool:
    with contextlib.suppress(OSError):
        return path.is_file() and os.path.samestat(path.stat(), os.fstat(sys.stdout.fileno()))
    return False
