"""What a supervisor's checks found, in the words that a person is shown."""

import textwrap
from typing import Any

from tallystick.ledger.content import open_content
from tallystick.ledger.decisions import DELIVER_TOOL
from tallystick.ledger.entry import Entry
from tallystick.ledger.reader import record_at
from tallystick.queries.database import Database

_LATEST = """
    SELECT run, max(seq) AS seq
    FROM segments.entries
    WHERE type = 'check.done' AND role = 'supervisor' AND fleet = $fleet
        AND list_contains($runs, run)
    GROUP BY run, suite
    ORDER BY 2 DESC
"""


def findings_of(check: Entry, content: dict[str, Any] | None) -> str | None:
    """A failed command's log is left out: its first line says what failed."""
    output = (content or {}).get("output")
    if check.type != "check.done" or check.role != "supervisor" or not isinstance(output, str):
        return None
    whole = check.data["passed"] or "findings" in check.data
    return output if whole else output.partition("\n")[0]


def add_findings(database: Database, items: list[dict[str, Any]]) -> None:
    """Gives each inbox item `findings`: for a delivery or a pause, those of the latest checks."""
    judged = [i for i in items if i["kind"] == "escalation" or i["tool"] == DELIVER_TOOL]
    found: dict[tuple[str, str], list[str]] = {}
    for fleet in {item["fleet"] for item in judged}:
        runs = [item["run"] for item in judged if item["fleet"] == fleet]
        for row in database.rows(_LATEST, {"fleet": fleet, "runs": runs}):
            record = record_at(database.reader, fleet, row["seq"])
            check = Entry.decode(record.body)
            if text := findings_of(check, open_content(record.content)):
                title = check.data["suite"] + " failed" * check.failed
                lines = found.setdefault((fleet, row["run"]), [])
                lines.append(f"{title}:\n{textwrap.indent(text, '  ')}")
    for item in items:
        item["findings"] = None
    for item in judged:
        item["findings"] = "\n".join(found.get((item["fleet"], item["run"]), ())) or None
