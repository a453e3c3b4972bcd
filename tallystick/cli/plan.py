import json
from collections.abc import Iterable
from dataclasses import asdict
from functools import partial
from typing import Any

from click import Choice

from tallystick.cli.common import queried, warn
from tallystick.cli.options import command, flag, format_option, number_between, option
from tallystick.ledger.errors import UsageError

_NEEDED = ("rate", "days", "task_minutes", "review_seconds")
_share = partial(option, type=number_between(1e-18, 1), metavar="SHARE")


@command(epilog="Sizing a search needs the first four options. --ruled-out works in reverse.")
@_share("--rate", help="of tasks that have the error, such as 1e-5")
@option("--days", type=number_between(1e-9, 1e9), help="the time allowed")
@option("--task-minutes", type=number_between(1e-9, 1e9), help="an agent's time for one task")
@option("--review-seconds", type=number_between(0, 1e9), help="a person's time for one review")
@_share("--triage-share", help="of tasks that a filter passes on to people")
@_share("--triage-recall", help="of errors that it passes on")
@option("--hours-a-day", type=number_between(0.01, 24), help="that a reviewer works (default: 7)")
@option("--working-days", type=number_between(0.01, 30), help="of every 30 (default: 20)")
@_share("--confidence", type=number_between(1e-9, 1 - 1e-12), default=0.95)
@_share(
    "--catch-rate",
    help="the chance that a review sees the error (default: 1; with --ruled-out, the fleet's "
    "audit sensitivity)",
)
@flag("--ruled-out", help="the error rates that a ledger's audited runs rule out")
@option("--fleet", help="with --ruled-out: only this fleet (default: all)")
@option(
    "--by",
    type=Choice(["tag", "agent", "model"]),
    help="with --ruled-out: what makes a kind of task (default: tag)",
)
@format_option()
def main(ruled_out: bool, fleet: str | None, by: str | None, form: str, **numbers: Any) -> None:
    given = {name: value for name, value in numbers.items() if value is not None}
    if ruled_out:
        _rule_out(fleet, by or "tag", form, **given)
    elif fleet or by:
        raise UsageError("--fleet and --by go with --ruled-out: sizing a search reads no ledger")
    else:
        _size_search(form, given)


def _size_search(form: str, given: dict[str, float]) -> None:
    from tallystick.queries.planner import Search, plan_search
    from tallystick.render.plan import describe_plan

    if missing := _flags(name for name in _NEEDED if name not in given):
        raise UsageError(f"plan needs {missing}; or --ruled-out, to read a ledger")
    if ("triage_share" in given) != ("triage_recall" in given):
        raise UsageError(
            "triage needs both --triage-share and --triage-recall: a filter loses some"
        )
    if given["task_minutes"] > given["days"] * 24 * 60:
        raise UsageError("one task takes longer than --days allows")
    plan = plan_search(search := Search(**given))
    print(json.dumps(asdict(plan)) if form == "json" else describe_plan(search, plan))


def _rule_out(fleet: str | None, by: Any, form: str, confidence: float, **given: float) -> None:
    from tallystick.queries.ruled_out import rule_out
    from tallystick.render.plan import likeness_warnings, print_bounds

    catch_rate = given.pop("catch_rate", None)
    if given:
        raise UsageError(f"--ruled-out finds the rate from the ledger: leave out {_flags(given)}")
    with queried(fleet) as database:
        bounds = rule_out(
            database, fleet=fleet, by=by, confidence=confidence, catch_rate=catch_rate
        )
    if form == "json":
        print(json.dumps([asdict(bound) for bound in bounds]))
    else:
        print_bounds(bounds, by, confidence)
    for bound in bounds:
        warn(*likeness_warnings(bound))


def _flags(names: Iterable[str]) -> str:
    return ", ".join(f"--{name.replace('_', '-')}" for name in names)
