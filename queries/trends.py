"""Spend, deliveries and silent errors beside the period before, by group and over time.

A cell is one set of runs and costs. Two queries give the figures of every cell of every fleet, and
one more gives their silent errors.
"""

import json
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from tallystick.ledger.times import DAY, HOUR, MINUTE, SECOND, format_time, parse_time
from tallystick.queries.counts import Tally, count_groups
from tallystick.queries.differences import Difference, compare, compare_costs, compare_totals
from tallystick.queries.engine import read_sql
from tallystick.queries.period import Grouping, Period
from tallystick.queries.scope import Row, Scope, within

ALL_FLEETS = ""
"""A name that no fleet can have."""

MOST_TAGS = 8
"""Grouping by tag takes so many names of tags, those that most runs have."""

_MOST_STEPS = 62
_WIDTHS = (MINUTE, 10 * MINUTE, HOUR, DAY, 7 * DAY, 28 * DAY, 364 * DAY)
_LONGEST_EMPTY_PLOT = 800 * DAY
_LEAST_COVERED = 0.9
"""How much of the period before the history must cover for its sums to be compared."""
_LAST_MOMENT = parse_time("9998-12-31T23:59:59Z")
_NO_SPEND: Row = {"usd": None, "estimated_usd": None, "usd_incomplete": False, "unpriced_calls": 0}


@dataclass(slots=True)
class Cell:
    """The runs and the costs of a period, of one group in it, or of one step of a plot."""

    runs: int = 0
    tally: Tally = field(default_factory=Tally)
    spend: Row = field(default_factory=_NO_SPEND.copy)
    paying_runs: int = 0
    usd_squared: float = 0

    def figures(self) -> Row:
        tally, usd = self.tally, self.spend["usd"]
        wrong = {"": tally.estimate, "_low": tally.low, "_high": tally.high}
        correct = {end: None if n is None else tally.delivered - n for end, n in wrong.items()}
        return {
            "runs": self.runs,
            **{name: getattr(tally, name) for name in ("delivered", "judged", "found")},
            "silent_errors": tally.estimate,
            "silent_errors_low": tally.low,
            "silent_errors_high": tally.high,
            **self.spend,
            **{
                f"usd_per_correct{end}": usd / count if count and usd is not None else None
                for end, count in correct.items()
            },
        }

    def minus(self, other: "Cell") -> Row:
        """Each difference with its interval, or None where the two cannot be compared.

        A sum that lacks the cost of some call could be anything, and so could the difference.
        """
        ours, theirs = self.tally.delivered, other.tally.delivered
        usd = per_correct = None
        if (mine := self._money()) and (others := other._money()):
            usd = compare_totals(mine[1:], others[1:])
            per_correct = compare_costs(self.tally, mine, other.tally, others)
        differences: dict[str, Difference | None] = {
            "usd": usd,
            "delivered": compare_totals((ours, ours), (theirs, theirs)),
            "usd_per_correct": per_correct,
            "error_rate": compare(self.tally, other.tally),
        }
        return {name: found and asdict(found) for name, found in differences.items()}

    def _money(self) -> tuple[int, float, float] | None:
        if self.spend["usd"] is None or self.spend["usd_incomplete"]:
            return None
        return max(self.runs, self.paying_runs), self.spend["usd"], self.usd_squared


class _Grid(NamedTuple):
    """A plot's steps, which are counted from `origin` and cover `start` up to `end`."""

    origin: int
    width: int
    start: int
    end: int


Cells = dict[tuple[Any, ...], Cell]
"""A fleet's, by `(side,)`, `(side, tag, name)` or `(step,)`. A side is `this` or `previous`."""


class Trends:
    """The cells of every fleet in a scope, or if `pooled` of all together as `ALL_FLEETS`."""

    def __init__(
        self, scope: Scope, grouping: Grouping | None, *, pooled: bool = False, plotted: bool = True
    ) -> None:
        self._period, self._grouping = scope.period, grouping
        self._pool = ALL_FLEETS if pooled else None
        extents = scope.rows(read_sql("report/extents"), pool=self._pool)
        self._firsts = {row["fleet"]: row["first"] for row in extents}
        self._grids = {
            row["fleet"]: grid
            for row in extents
            if plotted and (grid := _grid(scope.period, row["first"], row["last"]))
        }
        self._cells: dict[str, Cells] = defaultdict(lambda: defaultdict(Cell))
        self._fill(scope)

    def total(self, fleet: str) -> Cell:
        return self._cells[fleet]["this",]

    def of(self, fleet: str) -> Row:
        """What the report says of one fleet, beyond its figures for the period."""
        first = self._firsts.get(fleet)
        found = {
            "history_starts": None if first is None else format_time(first),
            "totals": self._beside_previous(fleet),
            "series": self._series(fleet),
        }
        return found | ({"groups": self._groups(fleet)} if self._grouping else {})

    def _fill(self, scope: Scope) -> None:
        grouping = self._grouping
        by_tag = grouping is not None and grouping.by == "tag"
        values = {
            "label": grouping and (grouping.tag if by_tag else grouping.by),
            "pool": self._pool,
            "most_tags": MOST_TAGS,
            "grids": json.dumps([{"fleet": f, **g._asdict()} for f, g in self._grids.items()]),
        }

        def over(facts: str, sql: str) -> tuple[str, dict[str, object]]:
            groups = read_sql("report/by_tag" if by_tag else "report/by_field")
            steps = f"facts AS ({within(facts, '$start')})", groups, read_sql("report/cells")
            return scope.query(sql, *steps, **values)

        database = scope.database
        runs = "(SELECT fleet, run, moment FROM staging.dated_runs)"
        costs = scope.costs(by_run=grouping is not None)
        costs = f"(SELECT fleet, run, moment, nano_usd, pricing, model_calls FROM {costs})"
        for row in database.rows(*over(runs, "SELECT grp, count(*) AS n FROM cells GROUP BY grp")):
            self._cell(row["grp"]).runs = row["n"]
        members = over(runs, "SELECT fleet, run, grp FROM cells")
        for key, tally in count_groups(database, *members).items():
            self._cell(key).tally = tally
        for row in database.rows(*over(costs, read_sql("report/cell_costs"))):
            cell = self._cell(row.pop("grp"))
            cell.paying_runs, cell.usd_squared = row.pop("paying_runs"), row.pop("usd_squared")
            cell.spend = row

    def _cell(self, key: str) -> Cell:
        fleet, *rest = json.loads(key)
        return self._cells[fleet][tuple(rest)]

    def _beside_previous(self, fleet: str, *group: str | None) -> Row:
        """A period before that the history covers only in part would make any sum look like a rise.

        Only its rates are compared.
        """
        this, covered = self._cells[fleet]["this", *group], self._covered(fleet)
        if covered <= 0:
            return this.figures() | {"previous": None, "change": None}
        previous = self._cells[fleet]["previous", *group]
        change = this.minus(previous)
        if covered < _LEAST_COVERED:
            change |= {"usd": None, "delivered": None}
        return this.figures() | {"previous": previous.figures(), "change": change}

    def _covered(self, fleet: str) -> float:
        """The share of the period before that lies in the fleet's history."""
        previous, first = self._period.previous, self._firsts.get(fleet)
        if first is None or previous is None or previous.since is None or previous.until is None:
            return 0
        return (previous.until - max(first, previous.since)) / (previous.until - previous.since)

    def _groups(self, fleet: str) -> list[Row]:
        """Dearest first. Each is compared with the one, under its tag, that delivered most."""
        cells = self._cells[fleet]

        def order(group: tuple[Any, ...]) -> tuple[Any, ...]:
            (tag, name), cell = group, cells["this", *group]
            return tag or "", name is None, -(cell.spend["usd"] or 0), -cell.runs, name

        rows = []
        groups = sorted({key[1:] for key in cells if len(key) == 3}, key=order)
        for tag, same_tag in groupby(groups, lambda group: group[0]):
            these = {name: cells["this", tag, name] for _, name in same_tag}
            largest = max(these, key=lambda name: (name is not None, these[name].tally.delivered))
            for name, cell in these.items():
                against = None if name == largest else cell.minus(these[largest])
                rows.append(
                    {"tag": tag, "name": name}
                    | self._beside_previous(fleet, tag, name)
                    | {"baseline": name == largest, "against_baseline": against}
                )
        return rows

    def _series(self, fleet: str) -> Row | None:
        """Every step from the first to the last, the empty ones too."""
        if (grid := self._grids.get(fleet)) is None:
            return None
        cells, period = self._cells[fleet], self._period
        numbers = [key[0] for key in cells if isinstance(key[0], int)]
        numbers += [(moment - grid.origin) // grid.width for moment in (grid.start, grid.end - 1)]
        floor = (period.previous or period).since
        steps = []
        for number in range(min(numbers), max(numbers) + 1):
            since = grid.origin + number * grid.width
            until = min(since + grid.width, _LAST_MOMENT if period.until is None else period.until)
            steps.append(
                {
                    "since": format_time(since if floor is None else max(since, floor)),
                    "until": format_time(until),
                    "previous": number < 0 and period.since is not None,
                    **cells[number,].figures(),
                }
            )
        return {"step_seconds": grid.width // SECOND, "steps": steps}


def _grid(period: Period, first: int, last: int) -> _Grid | None:
    """The steps for a fleet whose history runs from `first` to `last`.

    One starts where the period does. Without such a start they are whole days.
    """
    start = (period.previous or period).since
    end = last + 1 if period.since is None else max(last + 1, period.present)
    end = end if period.until is None else min(end, period.until)
    least = 0
    if start is None:
        start, least = first - first % DAY, DAY
    elif end - start > _LONGEST_EMPTY_PLOT:
        start, end, least = max(start, first), min(end, last + 1), DAY
    if start >= end:
        return None
    least = max(least, -((start - end) // _MOST_STEPS))
    width = next((width for width in _WIDTHS if width >= least), least - least % DAY + DAY)
    return _Grid(start if period.since is None else period.since, width, start, end)
