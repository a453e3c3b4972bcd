"""The figures of the report. `render/report.py` puts their caveats into words."""

from collections import Counter, defaultdict
from datetime import datetime
from typing import Any

from tallystick.ledger.decisions import BANDS
from tallystick.queries.caveats import find_caveats
from tallystick.queries.database import Database
from tallystick.queries.engine import read_sql
from tallystick.queries.sample import Sample

Row = dict[str, Any]

_STANDINGS = ("delivered", "running", "paused", "halted", "failed", "forked")
_SPLITS = ("purpose", "model", "agent", "day")
_AMOUNTS = ("usd", "model_calls", "cpu_seconds", "gpu_seconds", "human_minutes")
_NO_SPEND = dict.fromkeys(
    (*_AMOUNTS, "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
) | {"estimated_usd": None, "usd_incomplete": False, "unpriced_calls": 0, "tool_calls": 0}
_NO_EVIDENCE: Row = {"unconfirmed": 0, "unweighted": 0, "to_audit": []}


def _sections() -> dict[str, str]:
    """The query of each section of the report. Each has a column `fleet`."""
    files = ("runs", "riskiest", "spend", "evidence", "auditors")
    return {name: read_sql(f"report/{name}") for name in files} | {
        "totals": "FROM fleets",
        "silent": "FROM silent_errors",
        "errors": "FROM error_counts ORDER BY kind NULLS LAST",
        "budgets": "FROM budgets ORDER BY scope DESC, spent / cap DESC NULLS LAST, resource, agent",
        "waiting": "SELECT fleet, kind, count(*) AS count FROM inbox GROUP BY ALL ORDER BY kind",
    }


def report_figures(database: Database, fleet: str | None = None) -> dict[str, list[Row]]:
    """Each fleet's figures. Fleets that cannot be read are listed as `damaged`."""
    found: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    with database.steady():
        if fleet is not None:
            database.require_fleet(fleet)
        damaged = database.damaged if fleet is None else {}
        for section, query in _sections().items():
            for row in database.rows(query):
                found[row.pop("fleet")][section].append({k: _plain(v) for k, v in row.items()})
        samples = database.samples()
    names = [name for name in samples if fleet in (None, name)]
    report = {"fleets": [_fleet(name, found[name], samples[name]) for name in names]}
    if damaged:
        report["damaged"] = [{"fleet": name, "error": why} for name, why in damaged.items()]
    return report


def _fleet(name: str, found: dict[str, list[Row]], sample: Sample) -> Row:
    [totals] = found["totals"]
    return {
        "fleet": name,
        "entries": totals["entries"],
        "runs": totals["runs"],
        "simulated_runs": totals["simulated_runs"],
        "standings": _tally(found["runs"], "standing", _STANDINGS),
        "bands": _tally(found["runs"], "band", BANDS),
        "peak_bands": _tally(found["runs"], "peak_band", BANDS),
        "riskiest": found["riskiest"],
        "waiting": {row["kind"]: row["count"] for row in found["waiting"]},
        "silent_errors": _silent_errors(found, sample),
        "errors": found["errors"],
        "spend": _spend(found["spend"])
        | {key: value for key, value in totals.items() if key.startswith("usd_per_correct")},
        "budgets": found["budgets"],
    }


def _tally(rows: list[Row], column: str, names: tuple[str, ...]) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for row in rows:
        counts[row[column]] += row["runs"]
    return {name: counts[name] for name in names}


def _silent_errors(found: dict[str, list[Row]], sample: Sample) -> Row:
    figures: Row = found["silent"][0] | (found["evidence"] or [_NO_EVIDENCE])[0]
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
