"""The figures of the report. `render/report.py` puts their caveats into words."""

from collections import Counter, defaultdict
from datetime import datetime

from tallystick.ledger.decisions import BANDS
from tallystick.ledger.times import format_time, to_datetime
from tallystick.queries.caveats import find_caveats
from tallystick.queries.database import Database
from tallystick.queries.engine import read_sql
from tallystick.queries.period import Grouping, Period
from tallystick.queries.sample import Sample
from tallystick.queries.scope import Row, Scope, within
from tallystick.queries.trends import Cell, Trends

_STANDINGS = ("delivered", "running", "paused", "halted", "failed", "forked")
_SPLITS = ("purpose", "model", "agent", "day")
_AMOUNTS = ("usd", "model_calls", "cpu_seconds", "gpu_seconds", "human_minutes")
_NO_SPEND = dict.fromkeys(
    (*_AMOUNTS, "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
) | {"estimated_usd": None, "usd_incomplete": False, "unpriced_calls": 0, "tool_calls": 0}
_NOT_OF_PERIOD = ("waiting", "budgets", "judges")
_NO_EVIDENCE: Row = {"unconfirmed": 0, "unweighted": 0, "to_audit": []}


def _sections(scope: Scope) -> dict[str, list[Row]]:
    """The rows of each section of the report. Each has a column `fleet`."""
    of_runs = ("runs", "riskiest", "evidence", "errors")
    found = {name: scope.rows(read_sql(f"report/{name}")) for name in of_runs}
    costs = f"chosen_costs AS ({within(scope.costs())})"
    found["spend"] = scope.rows(read_sql("report/spend"), costs)
    found["entries"] = period_entries(scope)
    of_no_period = {
        "auditors": read_sql("report/auditors"),
        "judges": "FROM judges",
        "silent": "FROM silent_errors",
        "budgets": "FROM budgets ORDER BY scope DESC, spent / cap DESC NULLS LAST, resource, agent",
        "waiting": "SELECT fleet, kind, count(*) AS count FROM inbox GROUP BY ALL ORDER BY kind",
    }
    return found | {name: scope.database.rows(query) for name, query in of_no_period.items()}


def period_entries(scope: Scope) -> list[Row]:
    if not scope.period.bounded:
        return scope.database.rows("FROM segments.heads")
    dated = "(SELECT *, epoch_us(occurred_at) AS moment FROM segments.entries)"
    return scope.rows(read_sql("report/entries"), f"chosen_entries AS ({within(dated)})")


def report_figures(
    database: Database, fleet: str | None, period: Period, grouping: Grouping | None
) -> Row:
    """Each fleet's figures. Fleets that cannot be read are listed as `damaged`."""
    found: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    scope = Scope(database, fleet, period)
    with database.steady():
        if fleet is not None:
            database.require_fleet(fleet)
        damaged = damaged_fleets(database) if fleet is None else {}
        for section, rows in _sections(scope).items():
            for row in rows:
                found[row.pop("fleet")][section].append({k: _plain(v) for k, v in row.items()})
        trends = Trends(scope, grouping)
        if period.bounded:
            samples = database.samples_between(*map(_datetime, (period.since, period.until)))
        else:
            samples = database.samples()
    fleets = [
        _fleet(name, found[name], sample, trends.total(name)) | trends.of(name)
        for name, sample in samples.items()
        if fleet in (None, name)
    ]
    return report_heading(period, grouping) | {"fleets": fleets} | damaged


def report_heading(period: Period, grouping: Grouping | None) -> Row:
    heading: Row = {"period": _period(period)} if period.bounded else {}
    return heading | ({"by": str(grouping)} if grouping else {})


def damaged_fleets(database: Database) -> Row:
    damaged = [{"fleet": name, "error": why} for name, why in database.damaged.items()]
    return {"damaged": damaged} if damaged else {}


def _datetime(moment: int | None) -> datetime | None:
    return None if moment is None else to_datetime(moment)


def _period(period: Period) -> Row:
    def bounds(of: Period) -> Row:
        ends = {"since": of.since, "until": of.until}
        return {name: None if end is None else format_time(end) for name, end in ends.items()}

    previous = period.previous and bounds(period.previous)
    return bounds(period) | {"previous": previous, "not_of_period": list(_NOT_OF_PERIOD)}


def _fleet(name: str, found: dict[str, list[Row]], sample: Sample, total: Cell) -> Row:
    [entries] = found["entries"] or [{"entries": 0, "undated_runs": 0}]
    return {
        "fleet": name,
        **entries,
        "runs": total.runs,
        "simulated_runs": sum(row["simulated"] for row in found["runs"]),
        "standings": _tally(found["runs"], "standing", _STANDINGS),
        "bands": _tally(found["runs"], "band", BANDS),
        "peak_bands": _tally(found["runs"], "peak_band", BANDS),
        "riskiest": found["riskiest"],
        "waiting": {row["kind"]: row["count"] for row in found["waiting"]},
        "silent_errors": _silent_errors(found, sample, total),
        "errors": found["errors"],
        "spend": _spend(found["spend"])
        | {k: value for k, value in total.figures().items() if k.startswith("usd_per_correct")},
        "budgets": found["budgets"],
        "judges": found["judges"],
    }


def _tally(rows: list[Row], column: str, names: tuple[str, ...]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for row in rows:
        counts[row[column]] += row["runs"]
    return {name: counts[name] for name in names}


def _silent_errors(found: dict[str, list[Row]], sample: Sample, total: Cell) -> Row:
    """The counts are those of the period. What is known of the auditors is from all time."""
    figures = {key: getattr(total.tally, key, whole) for key, whole in found["silent"][0].items()}
    figures |= (found["evidence"] or [_NO_EVIDENCE])[0]
    auditors = [row for row in found["auditors"] if row["reviewer"] is not None]
    if len(auditors) < len(found["auditors"]):
        # Canaries wait in the queue, and naming the real runs would give them away.
        figures["to_audit"] = []
    estimate = figures["estimate"]
    return figures | {
        "remaining": None if estimate is None else round(estimate - figures["found"], 6),
        "caveats": find_caveats(sample, auditors),
    }


def _spend(rows: list[Row]) -> Row:
    splits = defaultdict(list)
    for row in rows:
        splits[row.pop("split")].append(row)
    [total] = splits[None] or [dict(_NO_SPEND)]
    total.pop("name", None)
    return total | {
        f"by_{split}": [row for row in splits[split] if _has_cost(row, split)] for split in _SPLITS
    }


def _has_cost(row: Row, split: str) -> bool:
    """Whether a row belongs in a split of the spend.

    Tool calls alone are no cost, and machine or human time belongs to no model.
    """
    amounts = _AMOUNTS[:2] if split == "model" else _AMOUNTS
    return any(row[amount] is not None for amount in amounts)


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds").replace("+00:00", "Z")
    return value
