"""Erases the content of runs that ended long enough ago."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tallystick.ledger.times import DAY, format_time, now
from tallystick.operations.redact import erase_elsewhere, erase_entries
from tallystick.queries.database import Database
from tallystick.queries.engine import read_sql
from tallystick.render.text import counted
from tallystick.streams.client.connection import Connection
from tallystick.streams.redaction import Outcome, Redaction


def policy_cutoffs(database: Database, fleet: str | None) -> dict[str, int]:
    """For each fleet with `retention.content_days`, the time before which content has expired."""
    return {
        row["fleet"]: now() - round(row["days"] * DAY)
        for row in database.rows(read_sql("retention/periods"))
        if fleet in (None, row["fleet"])
    }


def erase_before(
    ledger: Connection,
    database: Database,
    cutoffs: Mapping[str, int],
    scope: Redaction,
    note: str | None,
) -> tuple[list[Outcome], list[str]]:
    """Erases each fleet's runs that ended before its cut-off, in the log and in every copy.

    Also returns a warning for each fleet with runs as old that never ended, and so keep theirs.
    """
    parameters = {"fleets": list(cutoffs), "befores": list(cutoffs.values())}
    old = database.rows(read_sql("retention/expired"), parameters)
    unfinished = Counter(row["fleet"] for row in old if row["kind"] == "unfinished" and row["seqs"])
    expired = [row for row in old if row["kind"] != "unfinished"]
    outcomes = _erase(ledger, expired, cutoffs, scope, note) if expired else []
    return outcomes, [
        f"fleet {fleet}: kept the content of {counted(count, 'run')} of that age that never "
        "finished. `import --finished` ends a session, and `redact --run` erases any run"
        for fleet, count in unfinished.items()
    ]


def _erase(
    ledger: Connection,
    expired: list[dict[str, Any]],
    cutoffs: Mapping[str, int],
    scope: Redaction,
    note: str | None,
) -> list[Outcome]:
    chosen = defaultdict[str, list[int]](list)
    runs, unaudited = Counter[str](), Counter[str]()
    for row in expired:
        if row["seqs"]:
            chosen[row["fleet"]] += row["seqs"]
            runs[row["fleet"]] += row["kind"] == "ended"
            unaudited[row["fleet"]] += row["awaits_audit"]
    redaction = replace(scope, runs=frozenset((row["fleet"], row["run"]) for row in expired))
    outcome = erase_entries(ledger, chosen, redaction, note)
    for fleet, count in runs.items():
        line = (
            f"fleet {fleet}: erased the content of {counted(count, 'run')} that ended before "
            f"{format_time(cutoffs[fleet] // 10**6 * 10**6)}"
        )
        if unaudited[fleet]:
            line += f", with {counted(unaudited[fleet], 'audit')} not yet done"
        outcome.erased.append(line)
    return [outcome, *erase_elsewhere(redaction)]
