import json
from dataclasses import asdict
from pathlib import Path

from tallystick.cli.common import opened, progress, warn
from tallystick.cli.options import command, file_option, fleet_filter, format_option
from tallystick.ledger.errors import UsageError
from tallystick.render.replay import CAVEAT, print_comparison, print_trial


@command(epilog="With no --policy, it decides again under the recorded policies, and compares.")
@file_option("--policy", "file", help="show what this policy would have flagged and cost")
@fleet_filter
@format_option()
@file_option("--plot", help="with --policy: write a chart")
def main(file: Path | None, fleet: str | None, form: str, plot: Path | None) -> int:
    from tallystick.ledger.reader import unknown_fleet
    from tallystick.streams.policy_file import load_policy
    from tallystick.streams.replay import compare, try_policy

    policy = load_policy(file) if file else None
    if plot and policy is None:
        raise UsageError("--plot goes with --policy")
    with opened() as ledger:
        log = ledger.reader()
        heads = [head for head in log.heads() if fleet in (None, head.fleet)]
        if fleet and not heads:
            raise unknown_fleet(fleet, [head.fleet for head in log.heads()])
        with progress("Replaying", sum(head.size for head in heads)) as advance:
            if policy is None:
                results = [asdict(compare(log, head, advance)) for head in heads]
            else:
                results = [try_policy(log, head, policy, advance) for head in heads]

    if form == "json":
        print(json.dumps(results, indent=2))
    else:
        for result in results:
            (print_trial if policy else print_comparison)(result)
    if policy:
        (warn if form == "json" else print)(CAVEAT)
    if plot:
        from tallystick.lab.replay_plot import plot_flags

        plot_flags(results, plot)
    return 1 if any(result.get("difference") for result in results) else 0
