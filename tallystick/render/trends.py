"""Periods, groups and their differences in words, the same in the terminal, page and console."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tallystick.ledger.times import parse_time
from tallystick.queries.trends import MOST_TAGS
from tallystick.render import wording
from tallystick.render.text import counted
from tallystick.render.wording import Row

NOTHING = "-"

_ABOUT_NOISE = (
    "Each interval is for these runs alone. "
    "A change is within the noise if a chance mix of runs could explain it."
)
_STEP_NAMES = {60: "a minute", 3600: "an hour", 86400: "a day", 7 * 86400: "a week"}


class Amount(NamedTuple):
    figure: str
    interval: str = ""


class Change(NamedTuple):
    size: str
    verdict: str = ""
    tone: str = ""
    """`better` or `worse`, only for a difference beyond the noise that is one or the other."""


def _between(show: Callable[[float], str], low: float | None, high: float | None) -> str:
    if low is None:
        return ""
    if high is None:
        return f"{show(low)} or more"
    return "" if show(low) == show(high) else f"{show(low)} to {show(high)}"


def _spend(row: Row) -> Amount:
    is_empty = not row["runs"] and row["usd"] is None and not row["usd_incomplete"]
    return Amount(NOTHING if is_empty else wording.cost(row))


def _deliveries(row: Row) -> Amount:
    return Amount(f"{row['delivered']:,}")


def _per_correct(row: Row) -> Amount:
    each, low, high = (row[f"usd_per_correct{end}"] for end in ("", "_low", "_high"))
    if low is None:
        return Amount(NOTHING)
    figure = "unknown" if each is None else wording.cost(row | {"usd": each})
    return Amount(figure, _between(wording.money, low, None if row["usd_incomplete"] else high))


def _silent_errors(row: Row) -> Amount:
    if not (runs := row["delivered"]):
        return Amount(NOTHING)
    count, low, high = (row[f"silent_errors{end}"] for end in ("", "_low", "_high"))
    interval = _between(wording.percent, low / runs, high / runs)
    if count is None:
        return Amount("unknown", interval)
    return Amount(f"{'~' * (low < high)}{count:,.0f} ({wording.percent(count / runs)})", interval)


class Measure(NamedTuple):
    """One of the four things that are compared. `key` names its difference in the report."""

    key: str
    label: str
    amount: Callable[[Row], Amount]
    show_difference: Callable[[float], str]
    less_is_better: bool = False

    def change(self, differences: Row | None) -> Change:
        if (difference := differences and differences[self.key]) is None:
            return Change("")
        if (size := difference["estimate"]) is None:
            return Change("", "too few audits to tell")
        if abs(size) < 1e-12:
            return Change("", "the same")
        text = ("+" if size > 0 else "-") + self.show_difference(abs(size))
        if difference["within_noise"]:
            return Change(text, "within the noise")
        tone = ("worse" if size > 0 else "better") if self.less_is_better else ""
        return Change(text, tone or ("higher" if size > 0 else "lower"), tone)


def _points(share: float) -> str:
    return f"{100 * share:.{1 if share >= 0.001 else 3}f} points"


MEASURES = (
    Measure("usd", "Spend", _spend, wording.money),
    Measure("delivered", "Deliveries", _deliveries, "{:,.0f}".format),
    Measure("usd_per_correct", "Per correct delivery", _per_correct, wording.money, True),
    Measure("error_rate", "Silent errors", _silent_errors, _points, True),
)


def span(period: Row) -> str:
    since, until = (period[end] and wording.moment(period[end]) for end in ("since", "until"))
    if since and until:
        return f"{since.removesuffix(' UTC')} to {until}"
    return f"since {since}" if since else f"before {until}"


def step_name(seconds: int) -> str:
    if seconds in _STEP_NAMES:
        return _STEP_NAMES[seconds]
    return f"{seconds // 60} minutes" if seconds < 3600 else f"{seconds // 86400} days"


def describe(report: Row, fleet: Row) -> Row:
    """A fleet's comparisons as text: `measures`, `tables` of groups, and the `notes` on them."""
    period, by = report.get("period"), report.get("by")
    previous = period and fleet["totals"]["previous"] and period["previous"]
    tables = list(_tables(by, fleet["groups"])) if by else []
    return {
        "period": period and span(period),
        "previous": previous and span(previous),
        "notes": list(_notes(period, fleet)) if period else [],
        "measures": _measures(fleet["totals"]),
        "about_noise": _ABOUT_NOISE,
        "judges_title": "Judges (over all time)" if period else "Judges",
        "judges": [[row["judge"], wording.judge_text(row)] for row in fleet.get("judges", ())],
        "tables": tables,
        "group_notes": list(_group_notes(by, fleet["groups"], len(tables))) if by else [],
    }


def fleet_table(summary: Row) -> Row:
    """A summary's line for each fleet."""
    rows = []
    for fleet in summary["fleets"]:
        name = fleet["fleet"] + (" (simulated)" if fleet["simulated_runs"] else "")
        *figures, (errors, interval) = (measure.amount(fleet) for measure in MEASURES)
        rows.append(
            [
                name,
                f"{fleet['runs']:,}",
                *(amount.figure for amount in figures),
                errors,
                interval,
                *(f"{fleet[count]:,}" for count in ("high_runs", "waiting")),
            ]
        )
    labels = ["Spend", "Deliveries", "Per correct", "Silent errors", "Interval"]
    return {
        "title": "By fleet" + (f", {span(summary['period'])}" if "period" in summary else ""),
        "note": "`--fleet NAME` gives a fleet's whole report, with what its estimate assumes.",
        "columns": ["Fleet", "Runs", *labels, "Were high", "Waiting now"],
        "rows": rows,
    }


def _measures(row: Row) -> list[Row]:
    against = row.get("against_baseline")
    return [
        {
            "label": measure.label,
            "now": measure.amount(row)._asdict(),
            "before": row["previous"] and measure.amount(row["previous"])._asdict(),
            "change": _since_before(measure, row)._asdict(),
            "against": measure.change(against if measure.less_is_better else None)._asdict(),
        }
        for measure in MEASURES
    ]


def _since_before(measure: Measure, row: Row) -> Change:
    sides = (row, row["previous"]) if row["previous"] else ()
    if measure.key.startswith("usd") and any(side["usd_incomplete"] for side in sides):
        return Change("", "a price is missing")
    return measure.change(row["change"])


def _tables(by: str, groups: list[Row]) -> Iterator[Row]:
    """One for each way to split the fleet: by agent, by model, or by each name of a tag.

    A tag that all runs share splits nothing, and is left out if another does.
    """
    sizes = Counter(group["tag"] for group in groups)
    for tag in [tag for tag, size in sizes.items() if size > 1] or sizes:
        what = tag or by
        rows = [
            {
                "name": group["name"] or f"(no {what})",
                "baseline": group["baseline"],
                "measures": _measures(group),
            }
            for group in groups
            if group["tag"] == tag
        ]
        yield {"title": f"By {what}", "rows": rows}


def _group_notes(by: str, groups: list[Row], tables: int) -> Iterator[str]:
    tags = {group["tag"] for group in groups}
    if by == "model" and groups:
        yield "A run counts whole under its own model, even if it also called others."
    if tags == {None} and by == "tag":
        yield "No run here has a tag. `--tag team=NAME` on `run` or `import` gives one."
    if tables > 1:
        yield "Each table splits the same runs by one tag."
    if len(tags) == MOST_TAGS:
        yield f"These are the {MOST_TAGS} commonest tags. `--by tag:NAME` shows any other."
    if len(groups) > len(tags) + 2:
        yield "Of many comparisons, up to one in twenty passes the noise by chance."


def _notes(period: Row, fleet: Row) -> Iterator[str]:
    if undated := fleet["undated_runs"]:
        yield (
            f"The logs of {counted(undated, 'run')} give no times, so the time of their import "
            "puts them in this period."
        )
    if period["previous"] and (first := fleet["history_starts"]):
        starts = f"The history starts at {wording.moment(first)}"
        if fleet["totals"]["previous"] is None:
            yield f"{starts}, so there is nothing earlier to compare with."
        elif parse_time(first) > parse_time(period["previous"]["since"]):
            yield f"{starts}, so the totals for the period before cover only part of it."
