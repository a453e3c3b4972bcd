"""How much work it takes to see a rare error once."""

import math
from dataclasses import dataclass

from tallystick.queries.betting import clean_audits

_MINUTES_A_DAY = 24 * 60


@dataclass(frozen=True, slots=True)
class Search:
    rate: float
    """The share of tasks that have the error."""
    days: float
    task_minutes: float
    review_seconds: float
    catch_rate: float = 1.0
    """The chance that a review of a task with the error sees it."""
    confidence: float = 0.95
    triage_share: float = 1.0
    """The share of tasks that a filter passes on to people."""
    triage_recall: float = 1.0
    """The share of errors among those that it passes on."""
    hours_a_day: float = 7
    working_days: float = 20
    """Of every 30."""


@dataclass(frozen=True, slots=True)
class Plan:
    tasks: int
    parallel_agents: int
    review_hours: float
    reviewers: int
    reviews: int
    agent_hours: float
    audits_to_certify: int
    """Clean audits, without triage, after which `audit certify` accepts the rate as its limit."""


def plan_search(search: Search) -> Plan:
    seen = search.rate * search.triage_recall * search.catch_rate
    tasks = 1 if seen == 1 else _whole(math.log1p(-search.confidence) / math.log1p(-seen))
    agent_minutes = tasks * search.task_minutes
    reviews = _whole(tasks * search.triage_share)
    review_hours = reviews * search.review_seconds / 3600
    hours_each = search.hours_a_day * search.days * search.working_days / 30
    # A task cannot be split between agents, so each gets through a whole number of them.
    tasks_each = math.floor(round(search.days * _MINUTES_A_DAY / search.task_minutes, 9))
    return Plan(
        tasks=tasks,
        parallel_agents=_whole(tasks / tasks_each),
        review_hours=round(review_hours, 4),
        reviewers=_whole(review_hours / hours_each),
        reviews=reviews,
        agent_hours=round(agent_minutes / 60, 4),
        audits_to_certify=clean_audits(search.rate, search.catch_rate),
    )


def _whole(amount: float) -> int:
    """Rounds up, but not for an error in a float's last digit."""
    return math.ceil(amount * (1 - 1e-14))
