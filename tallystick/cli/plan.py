"""`tallystick plan`: the work needed to see a rare error, or what clean runs rule out."""

import argparse
import json
import sys
from collections.abc import Iterable
from dataclasses import asdict, fields
from decimal import ROUND_CEILING, Context
from typing import TYPE_CHECKING, Any

from tallystick.cli.common import add_format_option, queried, warn
from tallystick.cli.numbers import number_between
from tallystick.ledger.errors import UsageError
from tallystick.queries.planner import Plan, Search, plan_search

if TYPE_CHECKING:
    from tallystick.queries.ruled_out import Bound

_NEEDED = ("rate", "days", "task_minutes", "review_seconds")
_SEARCH_ONLY = (*_NEEDED, "triage_share", "triage_recall", "hours_a_day", "working_days")
_SHARE: dict[str, Any] = {"type": number_between(1e-18, 1), "metavar": "SHARE"}


def _number(least: float, most: float) -> dict[str, Any]:
    return {"type": number_between(least, most), "metavar": "N"}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--confidence",
        type=number_between(1e-9, 1 - 1e-12),
        default=0.95,
        metavar="SHARE",
        help="default: 0.95",
    )
    add(
        "--catch-rate",
        **_SHARE,
        help="the chance that a review sees the error (default: 1; with --ruled-out, the "
        "fleet's audit sensitivity)",
    )
    add_format_option(parser)

    add = parser.add_argument_group("to size a search (the first four are needed)").add_argument
    add("--rate", **_SHARE, help="of tasks that have the error, such as 1e-5")
    add("--days", **_number(1e-9, 1e9), help="the time allowed")
    add("--task-minutes", **_number(1e-9, 1e9), help="an agent's time for one task")
    add("--review-seconds", **_number(0, 1e9), help="a person's time for one review")
    add("--triage-share", **_SHARE, help="of tasks that a filter passes on to people")
    add("--triage-recall", **_SHARE, help="of errors that it passes on")
    add("--hours-a-day", **_number(0.01, 24), help="that a reviewer works (default: 7)")
    add("--working-days", **_number(0.01, 30), help="of every 30 (default: 20)")

    add = parser.add_argument_group("in reverse, from a ledger").add_argument
    add("--ruled-out", action="store_true", help="the error rates that the audited runs rule out")
    add("--fleet", help="only this fleet (default: all)")
    add("--by", choices=["tag", "agent", "model"], help="what makes a kind of task (default: tag)")


def run(args: argparse.Namespace) -> int:
    if args.ruled_out:
        return _reverse(args)
    if args.fleet or args.by:
        raise UsageError("--fleet and --by go with --ruled-out: sizing a search reads no ledger")
    search = _search(args)
    plan = plan_search(search)
    print(json.dumps(asdict(plan)) if args.format == "json" else _describe(search, plan))
    return 0


def _flags(names: Iterable[str]) -> str:
    return ", ".join(f"--{name.replace('_', '-')}" for name in names)


def _search(args: argparse.Namespace) -> Search:
    given = {f.name: value for f in fields(Search) if (value := getattr(args, f.name)) is not None}
    if missing := _flags(name for name in _NEEDED if name not in given):
        raise UsageError(f"plan needs {missing}; or --ruled-out, to read a ledger")
    if ("triage_share" in given) != ("triage_recall" in given):
        raise UsageError(
            "triage needs both --triage-share and --triage-recall: a filter loses some"
        )
    if args.task_minutes > args.days * 24 * 60:
        raise UsageError("one task takes longer than --days allows")
    return Search(**given)


def _describe(search: Search, plan: Plan) -> str:
    figures = {
        "tasks": plan.tasks,
        f"agents in parallel, at {search.task_minutes:g} minutes a task": plan.parallel_agents,
        f"reviews of {search.review_seconds:g} seconds": plan.reviews,
        "hours of review": round(plan.review_hours, 0 if plan.review_hours >= 100 else 2),
        f"reviewers, at {search.hours_a_day:g} hours on {search.working_days:g} days of 30": (
            plan.reviewers
        ),
    }
    triage = (
        f", and triage keeps {search.triage_recall * 100:g}%" if search.triage_recall < 1 else ""
    )
    return "\n".join(
        [
            f"To see an error that 1 task in {1 / search.rate:,.10g} has, within {search.days:g} "
            f"days and with {search.confidence * 100:.10g}% confidence:\n",
            *(f"{figure:>14,.15g}  {name}" for name, figure in figures.items()),
            f"\nThis assumes that tasks are independent, and that a review catches "
            f"{search.catch_rate * 100:g}% of such errors{triage}.",
        ]
    )


def _reverse(args: argparse.Namespace) -> int:
    from tallystick.queries.ruled_out import rule_out

    if unused := _flags(name for name in _SEARCH_ONLY if getattr(args, name) is not None):
        raise UsageError(f"--ruled-out finds the rate from the ledger: leave out {unused}")
    args.by = args.by or "tag"
    with queried(args) as database:
        bounds = rule_out(
            database,
            fleet=args.fleet,
            by=args.by,
            confidence=args.confidence,
            catch_rate=args.catch_rate,
        )
    if args.format == "json":
        print(json.dumps([asdict(bound) for bound in bounds]))
    else:
        _print_bounds(bounds, args)
    for bound in bounds:
        _warn_of_likeness(bound)
    return 0


def _print_bounds(bounds: "list[Bound]", args: argparse.Namespace) -> None:
    from tallystick.render.tables import write_table

    if not bounds:
        print("No run has been delivered, so nothing is ruled out.")
        return
    print(f"With {args.confidence * 100:.10g}% confidence, for further tasks like these:\n")
    columns = ["fleet", args.by, "delivered", "audited", "found", "catch rate", "error rate"]
    rows = (
        [
            bound.fleet,
            "(all)" if bound.kind is None else bound.kind,
            bound.delivered,
            bound.audited,
            bound.found,
            round(bound.catch_rate, 3),
            _below(bound.rate_below) + (" (tasks too alike)" if bound.too_alike else ""),
        ]
        for bound in bounds
    )
    write_table(columns, rows, sys.stdout)


def _below(rate: float | None) -> str:
    """Rounded up: rounded down, a limit would claim more than the runs show."""
    percent = Context(3, ROUND_CEILING).create_decimal(f"{(rate or 1) * 100:.12g}")
    return "nothing ruled out" if percent >= 100 else f"below {percent.normalize():f}%"


def _warn_of_likeness(bound: "Bound") -> None:
    runs = f"fleet {bound.fleet}" + ("" if bound.kind is None else f", {bound.kind}")
    if bound.too_alike:
        warn(
            f"{runs}: these {bound.audited:,} runs are too alike to count as independent. Counting "
            f"each distinct task once ({bound.distinct_tasks:,}): "
            f"{_below(bound.rate_below_if_alike)}."
        )
    elif bound.distinct_tasks is None and bound.audited and bound.kind is None:
        warn(f"{runs}: no run names its task, so it cannot be checked that the tasks differ.")
