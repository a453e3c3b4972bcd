"""An incident in words, the same in the terminal and on the page."""

from typing import Any

from tallystick.queries.incidents.history import History
from tallystick.queries.incidents.incident import reconstruct
from tallystick.render.narration import UNITS, brief, narrate

Row = dict[str, Any]

_TASK_CHARACTERS = 300


def explain(history: History) -> Row:
    """What happened to a run, as plain data with each entry in words."""
    incident = reconstruct(history, narrate)
    task = incident["task"]
    return incident | {"task": None if task is None else brief(task, _TASK_CHARACTERS)}


def summary_text(run: Row) -> str:
    risk = "" if run["risk"] is None else f" at risk {run['risk']:.2f}"
    peak = "" if run["peak_band"] == run["band"] else f" (peak {run['peak_band']})"
    parts = [run["state"], f"{run['band']} band{risk}{peak}"]
    parts.append(f"{run['steps']:,} steps, {run['failed_steps']:,} failed")
    if run["wrong"] is not None:
        parts.append("judged wrong" if run["wrong"] else "judged right")
    if run["waiting"]:
        parts.append(f"waits for a reviewer on {', '.join(run['waiting'])}")
    return "; ".join(parts)


def origin_text(run: Row) -> str:
    if run["forked_from"]:
        return f"fork of {run['parent']} from {run['forked_from']}"
    return f"child of {run['parent']}" if run["parent"] else ""


def signal_heading(incident: Row) -> str:
    signal = incident["first_signal"]
    return f"First signal (UTC, on {signal['at'][:10]})" if signal else "First signal"


def no_signal_text(incident: Row) -> str:
    if incident["standing"]["wrong"]:
        return "None: the run is wrong, and no detector or check noticed."
    return "None: the run never left the low band, and no check failed."


def no_checkpoint_text(incident: Row) -> str:
    if incident["troubled"]:
        return "None is known to be good, so the whole run is suspect."
    return "No checkpoint has been checked."


def approval_text(approval: Row) -> str:
    by = f" by {approval['reviewer']}" if approval["reviewer"] else ""
    if approval["outcome"] in ("expired", "withdrawn") and by:
        by = f" after it was approved{by}"
    used = f", allowed at entry {approval['allowed_at']}" if approval["allowed_at"] else ""
    policy = approval["policy"]
    under = f"the policy of entry {policy['seq']} (set by {policy['by']}, gate {policy['gate']})"
    return f"{approval['outcome']}{by}{used}, under {under}"


def cost_lines(spend: list[Row]) -> list[tuple[str, str]]:
    """Each purpose with its cost, over the run and its descendants, then their total."""
    purposes = sorted({row["purpose"] for row in spend})
    lines = [(name, _cost([row for row in spend if row["purpose"] == name])) for name in purposes]
    return [*lines, ("in all", _cost(spend))] if len(lines) > 1 else lines


def _cost(rows: list[Row]) -> str:
    parts = [
        unit.format(sum(amounts))
        for name, unit in UNITS.items()
        if (amounts := [row[name] for row in rows if row[name] is not None])
    ]
    if any(row["usd_estimated"] for row in rows):
        parts.append("partly estimated")
    if any(row["usd_incomplete"] for row in rows):
        parts.append("plus calls of unknown cost")
    return ", ".join(parts) or "no amount recorded"
