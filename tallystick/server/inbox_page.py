"""The Inbox page: what waits for a reviewer, and the answers that they can still correct."""

from collections import Counter, defaultdict

from tallystick.ledger.content import open_content
from tallystick.ledger.reader import record_at
from tallystick.queries.answers import answered
from tallystick.queries.audit import audit_queue
from tallystick.queries.database import Database
from tallystick.queries.findings import add_findings
from tallystick.queries.forks import failing_checks, forks_of
from tallystick.server.entries import Row, as_text, evidence_parts, shown
from tallystick.server.page_sql import page_sql

_ITEMS = 100
_CHARACTERS = 20_000

_WAITING = f"""
    SELECT inbox.*, runs.reason AS risk_reason
    FROM inbox JOIN staging.runs USING (fleet, run)
    WHERE fleet = $fleet
    QUALIFY row_number() OVER (ORDER BY inbox.risk DESC, seq) <= {_ITEMS} OR seq::VARCHAR = $opened
    ORDER BY inbox.risk DESC, seq
"""


def inbox_page(
    database: Database, fleets: list[str], fleet: str, reviewer: str, opened: str | None
) -> Row:
    """The item that the reviewer has `opened` stays listed, however many come before it."""
    here = {"fleet": fleet}
    audits = audit_queue(database, fleet, reviewer)
    [load] = database.rows(page_sql("load"), {"reviewer": reviewer, "fleets": fleets})
    [errors] = database.rows("FROM silent_errors WHERE fleet = $fleet", here)
    kinds = database.rows("SELECT kind FROM inbox WHERE fleet = $fleet", here)
    items = database.rows(_WAITING, here | {"opened": opened})
    add_findings(database, items)
    _add_forks(database, fleet, [item for item in items if item["kind"] == "escalation"])
    answers = answered(database, fleet, reviewer, opened)
    for item in (*items, *answers):
        if item["proposal"] is not None:
            item["request"] = _request(database, fleet, item["proposal"])
    for answer in answers:
        answer["content"] = _entry(database, fleet, answer["seq"])["content"]
    return {
        "items": items,
        "audits": [
            {"ticket": audit["ticket"], "name": audit["name"]}
            for place, audit in enumerate(audits)
            if place < _ITEMS or audit["ticket"] == opened
        ],
        "answers": answers,
        "counts": {**Counter(row["kind"] for row in kinds), "audit": len(audits)},
        "load": load,
        "silent_errors": errors,
    }


def _entry(database: Database, fleet: str, seq: int) -> Row:
    return shown(database.reader, record_at(database.reader, fleet, seq), _CHARACTERS)


def _request(database: Database, fleet: str, seq: int) -> Row:
    record = record_at(database.reader, fleet, seq)
    request = shown(database.reader, record, _CHARACTERS)
    request["content"].pop("evidence", None)
    return request | {"evidence": evidence_parts(record, _CHARACTERS)}


def _add_forks(database: Database, fleet: str, paused: list[Row]) -> None:
    """Gives each paused run its forks, and each of these runs the checks that it fails."""
    if not paused:
        return
    names = [item["run"] for item in paused]
    forks = forks_of(database, fleet, names)
    failing = defaultdict(list)
    runs = names + [fork["run"] for fork in forks]
    for row in failing_checks(database, fleet, runs):
        check = _entry(database, fleet, row["seq"])
        output = check["content"].get("output")
        failing[row["run"]].append(
            {"id": check["id"], "suite": check["data"]["suite"], "output": output}
        )
    for fork in forks:
        fork |= {"failing": failing[fork["run"]], **_result(database, fleet, fork["ended"])}
    for item in paused:
        item["failing"] = failing[item["run"]]
        item["forks"] = [fork for fork in forks if fork["parent"] == item["run"]]


def _result(database: Database, fleet: str, seq: int | None) -> Row:
    """What a fork said as it ended. A supervisor's summary has a sentence, a commit and a log."""
    if seq is None:
        return {"said": {}}
    record = record_at(database.reader, fleet, seq)
    entry = shown(database.reader, record)
    summary = (open_content(record.content) or {}).get("summary")
    said = summary if isinstance(summary, dict) else {"text": summary}
    return {
        "id": entry["id"],
        "result": entry["data"].get("result"),
        "said": {name: as_text(value, _CHARACTERS) for name, value in said.items() if value},
    }
