"""`tallystick audit certify`."""

import json
from dataclasses import asdict

import click

from tallystick.cli.common import opened, show, warn
from tallystick.cli.options import command, flag, given, inherited, number_between, option


@command(
    help="Exit 0 if the audits show that the error rate is under a limit.",
    epilog="The rate is the share of wrong runs among all that a fleet has delivered so far. "
    "Confidence is 95%, however often you ask. Without --fleet, every fleet must pass.",
)
@option(
    "--below",
    required=True,
    type=number_between(1e-12, 1),
    metavar="RATE",
    help="the limit, such as 0.05 or 5%",
)
@flag("--draw", help="add the audits that are still needed to the queue")
@inherited("--fleet", help="only this fleet (default: all)")
@inherited("--format", type=click.Choice(["text", "json"]), help="default: text")
def certify(below: float, draw: bool) -> int:
    from tallystick.operations.certify import certify_fleets
    from tallystick.render.certificate import describe_certificate

    with opened() as ledger:
        results = certify_fleets(ledger, below, given("--fleet"), draw=draw)
    if given("--format") == "json":
        print(json.dumps([asdict(each) | {"drew": each.to_draw * draw} for each in results]))
    else:
        for result in results:
            show(describe_certificate(result, drew=draw))
    if not results:
        warn("not certified: no run has been delivered")
    return int(not results or not all(result.certified for result in results))
