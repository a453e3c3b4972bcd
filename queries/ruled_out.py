"""The planner in reverse: the error rates that a ledger's audited runs rule out."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import Any

from scipy.special import betaincinv

from tallystick.ledger.content import open_content
from tallystick.ledger.reader import LogReader
from tallystick.queries.database import Database
from tallystick.queries.engine import read_sql

_ALIKE_BELOW = 0.8
"""With fewer distinct tasks than this share of the runs, the runs are not independent trials."""

_WORD = re.compile(r"[\w-]+")
_DIGIT = re.compile(r"\d")


@dataclass(frozen=True, slots=True)
class Bound:
    fleet: str
    kind: str | None
    """None is every delivered run of the fleet."""
    delivered: int
    audited: int
    """The runs that count as evidence: all if all are judged, else the audits of drawn runs."""
    found: int
    """Errors known by any verdict."""
    catch_rate: float
    rate_below: float | None
    distinct_tasks: int | None
    too_alike: bool
    rate_below_if_alike: float | None
    """The same bound, counting each distinct task once."""


def rule_out(
    database: Database,
    *,
    fleet: str | None,
    by: str,
    confidence: float,
    catch_rate: float | None,
) -> list[Bound]:
    @cache
    def wording(fleet: str, seq: int) -> str | None:
        return _task_wording(database.reader, fleet, seq)

    samples = database.samples()
    rows = database.rows(read_sql("audit/clean_runs"), {"fleet": fleet, "by": by})
    bounds = (
        _bound(list(runs), wording, confidence, catch_rate or samples[name].sensitivity.value)
        for (name, _), runs in groupby(rows, itemgetter("fleet", "kind"))
    )
    return [bound for bound in bounds if bound.kind is None or bound.audited]


def _bound(
    runs: list[dict[str, Any]],
    wording: Callable[[str, int], str | None],
    confidence: float,
    catch_rate: float,
) -> Bound:
    fleet, found = runs[0]["fleet"], sum(bool(run["wrong"]) for run in runs)
    if all(run["wrong"] is not None for run in runs):
        evidence, trials, failures = runs, float(len(runs)), float(found)
    else:
        # Runs were drawn with unequal chances. An audit is a whole trial only at the lowest one.
        evidence = [run for run in runs if run["audit_wrong"] is not None]
        least = min(run["probability"] for run in runs)
        trials = sum(least / run["probability"] for run in evidence)
        failures = sum(least / run["probability"] for run in evidence if run["audit_wrong"])

    def limit(independent: float) -> float | None:
        if not independent:
            return None
        seen = _upper_limit(failures * independent / trials, independent, confidence)
        return min(1.0, max(seen / catch_rate, found / len(runs)))

    distinct = _distinct(
        [run["task_id"] for run in evidence],
        [
            None if run["start_seq"] is None else wording(fleet, run["start_seq"])
            for run in evidence
        ],
    )
    too_alike = distinct is not None and distinct < _ALIKE_BELOW * len(evidence)
    return Bound(
        fleet=fleet,
        kind=runs[0]["kind"],
        delivered=len(runs),
        audited=len(evidence),
        found=found,
        catch_rate=catch_rate,
        rate_below=limit(trials),
        distinct_tasks=distinct,
        too_alike=too_alike,
        rate_below_if_alike=limit(min(trials, distinct or 0)) if too_alike else None,
    )


def _upper_limit(failures: float, trials: float, confidence: float) -> float:
    """The one-sided Clopper-Pearson upper limit of a rate."""
    if trials - failures < 1e-9:
        return 1.0
    return float(betaincinv(failures + 1, trials - failures, confidence))


def _distinct(*namings: list[str | None]) -> int | None:
    """The fewest tasks that any way of naming them finds. A run without a name is its own."""
    return min(
        (len(set(names) - {None}) + names.count(None) for names in namings if any(names)),
        default=None,
    )


def _task_wording(reader: LogReader, fleet: str, seq: int) -> str | None:
    """The task without its numbers and ids: what remains is the template that it came from."""
    [record] = reader.records(fleet, seq, seq + 1, content=True)
    task = (open_content(record.content) or {}).get("task")
    if task is None:
        return None
    text = task if isinstance(task, str) else json.dumps(task, sort_keys=True)
    return " ".join("#" if _DIGIT.search(word) else word for word in _WORD.findall(text.lower()))
