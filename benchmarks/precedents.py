"""How well precedents find wrong results, on public runs that repeat their tasks.

    python -m benchmarks.precedents

Runs come from the importers and go through the real intake and governor, in memory, in the order
of `labels.csv`. A run's verdict is sent only once its risk at finish has been read.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from benchmarks.detection import shown
from benchmarks.trace_sets import TAU2, TERMINAL_SETS, add_traces_option, labelled_runs
from tallystick.governor.policy.settings import Policy
from tallystick.queries.metrics import Bootstrap, Ranking
from tallystick.render.tables import write_table
from tallystick.streams.client.connection import Sender
from tallystick.streams.memory import MemoryFleet

Labelled = list[tuple[dict[str, str], list[dict[str, Any]]]]

_IMPORTER = Sender("import", mode="imported")
_SHARE_WITH_PRECEDENT = 0.3


class Scored(NamedTuple):
    task: str
    wrong: bool
    risk: float
    earlier: int
    """The delivered runs of its task that came before it."""
    has_precedent: bool


def held_out(task: str) -> bool:
    """The detector's constants were chosen on the other half of the tasks."""
    return crc32(task.encode()) % 2 == 1


def score(runs: Labelled, *, judge: bool = True, precedents: bool = True) -> list[Scored]:
    """The delivered runs. Each event has its task's id only if `runs` gives it one."""
    fleet = MemoryFleet(Policy.model_validate({"detectors": {"precedents": precedents}}))
    scored, earlier, linked = [], Counter[str](), Counter[str | None]()
    for label, events in runs:
        entries = [entry for event in events for entry in fleet.send(event, sender=_IMPORTER)]
        run, task, wrong = events[0]["run"], label["task_id"], label["bad"] == "1"
        if fleet.state.runs[run].outcome == "delivered":
            risk = [entry.data["risk"] for entry in entries if entry.type == "risk.scored"][-1]
            link = events[0].get("task_id", task)
            scored.append(Scored(task, wrong, risk, earlier[task], linked[link] > 0))
            earlier[task] += 1
            linked[link] += 1
        if judge:
            fleet.send({"id": f"{run}:v", "type": "verdict.given", "run": run, "wrong": wrong})
    return scored


def with_ids(runs: Labelled, share: float = 1.0) -> Labelled:
    """The runs with their tasks' ids. Below a `share` of 1, the others get an id of their own.

    Whole tasks keep their id, taken in the order of a hash until `share` of the delivered runs
    follow an earlier one of their task.
    """
    delivered = Counter(label["task_id"] for label, events in runs if _delivers(events))
    kept, room = set(), share * delivered.total()
    for task in sorted({label["task_id"] for label, _ in runs}, key=lambda t: crc32(t.encode())):
        if room > 0:
            kept.add(task)
            room -= max(0, delivered[task] - 1)
    return [
        (label, [start | {"task_id": task if task in kept else start["run"]}, *rest])
        for label, (start, *rest) in runs
        for task in [label["task_id"]]
    ]


def _delivers(events: list[dict[str, Any]]) -> bool:
    return any(event.get("outcome") == "delivered" for event in events)


def auroc(runs: list[Scored]) -> str:
    ranking = Ranking(np.array([run.risk for run in runs]), np.array([run.wrong for run in runs]))
    bootstrap = Bootstrap([run.task for run in runs], np.ones(len(runs)))
    return shown(bootstrap.figure(ranking.auroc), ".2f")


def measures(runs: Labelled) -> Iterator[tuple[str, str]]:
    named = with_ids(runs)
    without, judged = score(named, precedents=False), score(named)

    def later(scored: list[Scored]) -> list[Scored]:
        return [run for run in scored if run.earlier >= 2]

    count = f"{len(later(judged))} ({sum(run.wrong for run in later(judged))})"
    yield "Runs with two or more earlier verdicts (wrong)", count
    yield "  precedents off", auroc(later(without))
    yield "  precedents on", auroc(later(judged))
    yield "  held-out tasks only", auroc([run for run in later(judged) if held_out(run.task)])
    has_ids = all("task_id" in events[0] for _, events in runs)
    yield "  as imported", auroc(later(judged if has_ids else score(runs)))
    yield "  no verdicts, other attempts only", auroc(later(score(named, judge=False)))
    yield "All delivered runs, precedents off", auroc(without)
    yield "  precedents on", auroc(judged)
    some = score(with_ids(runs, _SHARE_WITH_PRECEDENT))
    share = sum(run.has_precedent for run in some) / len(some)
    yield "  when about 30% have a precedent", f"{auroc(some)} at {share:.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_traces_option(parser)
    names = [TAU2, *TERMINAL_SETS]
    parser.add_argument("--sets", nargs="+", choices=names, default=names)
    args = parser.parse_args()
    columns = [list(measures(labelled_runs(args.traces / name))) for name in args.sets]
    rows = ([cells[0][0], *(figure for _, figure in cells)] for cells in zip(*columns, strict=True))
    write_table(["AUROC for wrong runs (95% interval)", *args.sets], rows, sys.stdout)


if __name__ == "__main__":
    main()
