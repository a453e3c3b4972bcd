"""A search for a rare error, and what clean runs rule out, for a terminal."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from tallystick.queries.planner import Plan, Search
from tallystick.render.tables import write_table
from tallystick.render.text import percent_up

if TYPE_CHECKING:
    from tallystick.queries.ruled_out import Bound


def describe_plan(search: Search, plan: Plan) -> str:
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
            f"If none is found, about {plan.audits_to_certify:,} audits let `tallystick audit "
            "certify` show, at 95%, that the rate is lower, however often it is asked.",
        ]
    )


def print_bounds(bounds: "list[Bound]", by: str, confidence: float) -> None:
    if not bounds:
        print("No run has been delivered, so nothing is ruled out.")
        return
    print(f"With {confidence * 100:.10g}% confidence, for further tasks like these:\n")
    columns = ["fleet", by, "delivered", "audited", "found", "catch rate", "error rate"]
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
    percent = percent_up(rate or 1)
    return "nothing ruled out" if percent == "100%" else f"below {percent}"


def likeness_warnings(bound: "Bound") -> Iterator[str]:
    runs = f"fleet {bound.fleet}" + ("" if bound.kind is None else f", {bound.kind}")
    if bound.too_alike:
        yield (
            f"{runs}: these {bound.audited:,} runs are too alike to count as independent. Counting "
            f"each distinct task once ({bound.distinct_tasks:,}): "
            f"{_below(bound.rate_below_if_alike)}."
        )
    elif bound.distinct_tasks is None and bound.audited and bound.kind is None:
        yield f"{runs}: no run names its task, so it cannot be checked that the tasks differ."
