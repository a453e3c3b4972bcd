"""`tallystick replay`: decide recorded history again, under its own policies or another."""

import argparse
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from tallystick.cli.common import opened, progress, warn
from tallystick.ledger.errors import InputError, UsageError
from tallystick.render.text import printable

_CAVEAT = (
    "Replay cannot know what an intervention would have changed: every run goes on as it was "
    "recorded, whatever was checked, paused or asked."
)
_RUNS_SHOWN = 15


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--policy",
        type=Path,
        metavar="FILE",
        help="show what this policy would have flagged and cost (default: decide again under the "
        "recorded policies, and compare)",
    )
    parser.add_argument("--fleet", help="only this fleet (default: all)")
    parser.add_argument("--format", choices=["text", "json"], default="text")
    parser.add_argument("--plot", type=Path, metavar="FILE", help="with --policy: write a chart")


def run(args: argparse.Namespace) -> int:
    from tallystick.streams.policy_file import load_policy
    from tallystick.streams.replay import compare, try_policy

    policy = load_policy(args.policy) if args.policy else None
    if args.plot and policy is None:
        raise UsageError("--plot goes with --policy")
    with opened(args) as ledger:
        log = ledger.reader()
        heads = [head for head in log.heads() if args.fleet in (None, head.fleet)]
        if args.fleet and not heads:
            known = ", ".join(repr(head.fleet) for head in log.heads()[:20]) or "none yet"
            raise InputError(f"the ledger has no fleet {args.fleet!r}; it has {known}")
        with progress("Replaying", sum(head.size for head in heads)) as advance:
            if policy is None:
                results = [asdict(compare(log, head, advance)) for head in heads]
            else:
                results = [try_policy(log, head, policy, advance) for head in heads]

    if args.format == "json":
        print(json.dumps(results, indent=2))
    else:
        for result in results:
            (_print_trial if policy else _print_comparison)(result)
    if policy:
        (warn if args.format == "json" else print)(_CAVEAT)
    if args.plot:
        from tallystick.lab.replay_plot import plot_flags

        plot_flags(results, args.plot)
    return 1 if any(result.get("difference") for result in results) else 0


def _print_comparison(result: dict[str, Any]) -> None:
    line = f"fleet {result['fleet']}: {result['decisions']:,} decisions came out the same"
    if result["difference"]:
        line += f", then {result['difference']}"
    elif result["other_version"] is not None:
        line += f"; governor version {result['other_version']} made the rest, which need not"
    elif result["other_detectors"]:
        line += f"; the rest were not compared: they were scored by {result['other_detectors']}"
    print(printable(line))


def _print_trial(result: dict[str, Any]) -> None:
    def cell(value: float | None) -> str:
        return "-" if value is None else f"{value:,.0f}"

    labels = {
        "runs": "runs",
        "flagged": "flagged (medium or high)",
        "reached_high": "reached high",
        "wrong_flagged": f"flagged, of {result['judged_wrong']} judged wrong",
        "right_flagged": f"flagged, of {result['judged_right']} judged right",
        "median_step_flagged": "median step of the first flag",
        "checks": "checks",
        "pauses": "pauses",
        "forks": "forks",
        "approvals_asked": "approvals asked",
        "audits": "audits drawn",
    }
    print(printable(f"{'fleet ' + result['fleet']:<36}{'recorded':>10}{'this policy':>13}"))
    for key, label in labels.items():
        print(
            f"  {label:<34}{cell(result['recorded'][key]):>10}{cell(result['replayed'][key]):>13}"
        )
    flagged = sorted(result["flagged"], key=lambda run: (run["high_at"] is None, run["flagged_at"]))
    for run in flagged[:_RUNS_SHOWN]:
        high = "" if run["high_at"] is None else f", high at {run['high_at']}"
        verdict = {True: ", judged wrong", False: ", judged right", None: ""}[run["wrong"]]
        when = f"flagged at step {run['flagged_at']} of {run['steps']}{high}{verdict}"
        print(printable(f"\n  {run['run']}: {when}\n    {run['reason']}"), end="")
    if len(flagged) > _RUNS_SHOWN:
        print(f"\n  and {len(flagged) - _RUNS_SHOWN:,} more; --format json lists them all", end="")
    print("\n")
