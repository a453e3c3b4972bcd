"""What an auditor or a judge is shown of a run: its task, what it delivered, and its steps.

All of it is derived from the events that a canary copies, so a canary reads as its original does.
"""

import re
from collections.abc import Iterator
from typing import Any

from tallystick.ledger.calls import diff_in, reads_as_error, submits
from tallystick.ledger.commands import shell_command
from tallystick.ledger.content import open_content
from tallystick.ledger.decisions import DELIVER_TOOL
from tallystick.ledger.entry import Entry, written_paths
from tallystick.ledger.reader import LogReader
from tallystick.queries.database import Database
from tallystick.queries.edits import Edits
from tallystick.queries.engine import read_sql

Step = dict[str, Any]

_SHOWN_FIELDS = {
    "run.started": ("agent", "model", "task_id", "tags"),
    "message.sent": ("speaker",),
    "action.proposed": ("action", "tool", "paths"),
    "action.done": ("action", "tool", "ok", "exit_code", "paths"),
    "value.observed": ("name",),
    "claim.made": ("name",),
    "check.done": ("suite", "passed", "findings", "tests", "failures", "sent_back"),
    "run.finished": ("outcome",),
}
"""With their content, all that an auditor sees and all that a canary copies. Times, costs, ids
and risks are left out, because they would give a canary away or sway the verdict."""

_LAST_OUTPUTS = 2
_CLOSING_TOOLS = ("finish", "final_answer", "attempt_completion", "task_complete")
# Where the prompts of SWE-agent and its descendants go on from the task to their own house rules.
_HARNESS_RULES = re.compile(
    r"^(?:<instructions>\s+# Task Instructions|You can execute bash commands and edit files"
    r"|INSTRUCTIONS:\s+Now, you're going to solve this issue)",
    re.MULTILINE,
)


def audit_material(reader: LogReader, database: Database, fleet: str, run: str) -> dict[str, Any]:
    """The parts of a run that a verdict rests on. docs/statistics.md describes each."""
    task, finish, redacted = None, dict[str, Any](), False
    steps: list[Step] = []
    actions: list[tuple[Step, dict[str, Any]]] = []
    proposed: dict[str, tuple[Any, dict[str, Any]]] = {}
    handed_in = None
    for entry, event in shown_events(reader, database, fleet, run):
        redacted |= event.pop("redacted")
        place = {"number": len(actions) + 1, "failed": entry.failed}
        match event["type"]:
            case "run.started":
                task = event.get("task", task)
            case "run.finished":
                finish = event
            case "action.proposed" if event["tool"] == DELIVER_TOOL:
                handed_in = event.get("evidence")
            case "action.proposed":
                proposed[event["action"]] = event.get("args"), entry.facts
            case "action.done":
                args, facts = proposed.pop(event.pop("action", ""), (None, {}))
                if "args" in event:
                    args, facts = event["args"], entry.facts
                step = {"args": args, **event, **place}
                if command := shell_command(facts, args):
                    step["command"] = command
                steps.append(step)
                actions.append((step, facts))
            case _:
                steps.append(event | place)
    requests = [step["text"] for step in steps if step.get("speaker") == "user" and "text" in step]
    if task is None and requests:
        task = requests[0]
    rules = _HARNESS_RULES.search(task) if isinstance(task, str) else None
    diff, effects = _change(handed_in, actions)
    return {
        "task": task,
        "harness_rules_at": rules.start() if rules and rules.start() else None,
        "requests": [text for text in requests if text != task],
        "outcome": finish.get("outcome"),
        "summary": _closing_answer(finish.get("summary"), steps, has_diff=bool(diff)),
        "result": None if diff else handed_in,
        "diff": diff,
        "effects": effects,
        "outputs": _last_outputs(actions, effects),
        "checks": _latest_checks(steps),
        "steps": steps,
        "redacted": redacted,
    }


def shown_events(
    reader: LogReader, database: Database, fleet: str, run: str
) -> Iterator[tuple[Entry, dict[str, Any]]]:
    """A run's entries, each with as much of its event as an auditor may see."""
    parameters = {"fleet": fleet, "run": run, "types": list(_SHOWN_FIELDS)}
    for row in database.rows(read_sql("audit/material"), parameters):
        [record] = reader.records(fleet, row["seq"], row["seq"] + 1, content=True)
        entry, content = Entry.decode(record.body), open_content(record.content)
        fields = {key: entry.data[key] for key in _SHOWN_FIELDS[entry.type] if key in entry.data}
        redacted = entry.content is not None and content is None
        yield entry, {"type": entry.type, **fields, **(content or {}), "redacted": redacted}


def _change(
    handed_in: Any, actions: list[tuple[Step, dict[str, Any]]]
) -> tuple[dict[str, Any] | None, list[int]]:
    """The run's diff, and the numbers of the side effects that the diff does not show."""
    diff = _recorded_diff(handed_in) or _submitted_diff([step for step, _ in actions[-2:]])
    edits, effects = Edits(), []
    for step, facts in actions:
        if step["failed"] or ("shell" not in facts and reads_as_error(step.get("output"))):
            continue
        if _writes(step, facts) and not ("shell" in facts and "does" in facts):
            if diff is None and not edits.add(step["args"]):
                effects.append(step["number"])
        elif "does" in facts or "deed" in facts or facts.get("effect") == "irreversible":
            effects.append(step["number"])
    if text := edits.diff():
        diff = _diff("edits", text)
    return diff, effects


def _writes(step: Step, facts: dict[str, Any]) -> bool:
    return bool(written_paths(step, facts))


def _diff(source: str, text: str, left_out: Any = (), command: str | None = None) -> dict[str, Any]:
    return {"source": source, "text": text, "left_out": list(left_out), "command": command}


def _recorded_diff(evidence: Any) -> dict[str, Any] | None:
    """What the supervisor, or the SDK's `deliver`, put to the gate."""
    match evidence:
        case str() if diff_in(evidence) == evidence.lstrip():
            return _diff("recorded", evidence)
        case {"show": str(command), "files": list(files)}:
            text, private = evidence.get("diff"), evidence.get("not_in_diff", [])
            large = files if text is None else evidence.get("too_large", [])
            return _diff("recorded", text or "", dict.fromkeys([*large, *private]), command)
    return None


def _submitted_diff(last: list[Step]) -> dict[str, Any] | None:
    for step in reversed(last):
        if submits(step["tool"], step["args"]) and (text := diff_in(step.get("output"))):
            return _diff("submitted", text.partition("\n</diff>")[0])
    return None


def _closing_answer(summary: Any, steps: list[Step], *, has_diff: bool) -> Any:
    """The run's summary or, for want of one, the last thing that the agent said."""
    said = None
    for step in reversed(steps):
        if step.get("speaker") == "agent":
            said = step.get("text")
        elif step.get("tool") in _CLOSING_TOOLS and isinstance(args := step["args"], dict):
            said = next((value for value in args.values() if isinstance(value, str)), None)
        if said:
            break
    match summary:
        case {"text": str(text), "base": base, "commit": commit}:  # The supervisor's own.
            text += "" if has_diff else f"\n`git diff {base} {commit}` shows what it changed."
            return f"{said}\n\n{text}" if said else text
    return said if summary is None else summary


def _last_outputs(actions: list[tuple[Step, dict[str, Any]]], effects: list[int]) -> list[int]:
    """The last test run, and the last few calls that printed something and changed nothing."""
    shown = set(effects)
    printed = [
        (step["number"], facts)
        for step, facts in actions
        if step.get("output") and not submits(step["tool"], step["args"])
        if step["number"] not in shown and ("shell" in facts or not _writes(step, facts))
    ]
    tested = [number for number, facts in printed if "tests" in facts]
    return sorted({*tested[-1:], *(number for number, _ in printed[-_LAST_OUTPUTS:])})


def _latest_checks(steps: list[Step]) -> list[Step]:
    """The last result of each suite and probe, failures first."""
    checks = (s for s in steps if s["type"] == "check.done" and not s.get("sent_back"))
    latest = {check["suite"]: check for check in checks}
    return sorted(latest.values(), key=lambda check: check["passed"])
