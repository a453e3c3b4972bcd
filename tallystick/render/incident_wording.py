"""An incident in words, the same in the terminal and on the page."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from tallystick.ledger.content import open_content
from tallystick.ledger.entry import Entry
from tallystick.ledger.text import uncoloured
from tallystick.ledger.times import format_time
from tallystick.queries.incidents.incident import Approval, Incident
from tallystick.queries.incidents.outline import Seqs
from tallystick.render.narration import UNITS, brief, narrate
from tallystick.render.text import counted

Row = dict[str, Any]

_TASK_CHARACTERS = 300
_MODES = {
    "shadow": "Shadow mode: its decisions were recorded, and not enforced.",
    "imported": "Imported: it was scored afterwards, so its decisions were not enforced.",
}


@dataclass(frozen=True, slots=True)
class Rows:
    """Entries in words. They are read from the log one by one, so any number fits in memory."""

    incident: Incident
    seqs: Seqs | Sequence[int]

    def __len__(self) -> int:
        return len(self.seqs)

    def __getitem__(self, part: slice) -> "Rows":
        return Rows(self.incident, self.seqs[part])

    def __iter__(self) -> Iterator[Row]:
        history = self.incident.history
        for record in history.records(self.seqs):
            entry, outlined = Entry.decode(record.body), history.outline.row(record.seq)
            if outlined is None:
                continue
            content = {} if entry.content is None else open_content(record.content)
            cited = entry.seq in self.incident.cited
            yield {
                "seq": entry.seq,
                "id": entry.id,
                "type": entry.type,
                "run": entry.run,
                "at": format_time(int(outlined["micros"])),
                "step": int(outlined["step"]),
                "text": narrate(entry, content),
                "cited": cited,
                "notable": cited or bool(outlined["notable"]),
            }


def _row(incident: Incident, seq: int) -> Row:
    return next(iter(Rows(incident, [seq])))


def explain(incident: Incident) -> Row:
    """What happened to a run, with each entry in words. The lists that can be long are `Rows`."""
    history, outline = incident.history, incident.history.outline
    task = (history.content(incident.start) or {}).get("task") if incident.start else None
    signal, good = incident.first_signal, incident.last_good_checkpoint
    scores = outline.of(history.run) & outline.typed("risk.scored")
    risks = zip(
        outline["scored_step"][scores].tolist(), outline["risk"][scores].tolist(), strict=True
    )
    changes = [entry.data for entry in history.of(history.run) if entry.type == "band.changed"]
    begun = (outline.runs[number] for number in dict.fromkeys(outline["run"].tolist()))
    return {
        "fleet": history.fleet,
        "as_of": history.until,
        "simulated": incident.simulated,
        "mode": incident.mode,
        "task": None if task is None else brief(task, _TASK_CHARACTERS),
        "standing": history.summary(history.run),
        "risk_reason": history.risk(history.run)[1],
        "judgements": [_row(incident, seq) for seq in incident.judgements],
        "troubled": incident.trouble is not None,
        "first_signal": None if signal is None else _row(incident, signal),
        "evidence": [*Rows(incident, incident.evidence(signal))],
        "findings": [
            _row(incident, seq) | {"found": uncoloured(text)}
            for seq, text in incident.findings.items()
        ],
        "last_good_checkpoint": None
        if good is None
        else _row(incident, good) | {"ref": history.entry(good).data.get("ref")},
        "suspect_checkpoints": Rows(incident, incident.suspect_checkpoints),
        "suspect": Rows(incident, incident.suspect),
        "suspect_files": incident.suspect_files,
        "approvals": [approval_row(incident, approval) for approval in incident.approvals],
        "spend": history.spend(),
        "relatives": [history.summary(run) for run in begun if run != history.run],
        "risks": [[step, risk] for step, risk in risks],
        "bands": [[change["step"], change["to_band"]] for change in changes],
        "timeline": Rows(incident, outline.seqs(incident.timeline)),
    }


def notable_rows(incident: Incident) -> Rows:
    return Rows(incident, incident.history.outline.seqs(incident.notable))


def approval_row(incident: Incident, approval: Approval) -> Row:
    told = asdict(approval)
    edit = None if approval.edit is None else _row(incident, approval.edit)["text"]
    return _row(incident, told.pop("proposal")) | told | {"edit": edit}


def mode_text(mode: str) -> str | None:
    return _MODES.get(mode)


def suspect_checkpoints_text(count: int) -> str:
    """A later checkpoint with green checks must not pass for the good one."""
    if count == 1:
        return "1 checkpoint passed its checks, but is suspect: the trouble had begun by then."
    return f"{count:,} checkpoints passed their checks, but are suspect: the trouble had begun."


def summary_text(run: Row) -> str:
    risk = "" if run["risk"] is None else f" at risk {run['risk']:.2f}"
    peak = "" if run["peak_band"] == run["band"] else f" (peak {run['peak_band']})"
    parts = [run["state"], f"{run['band']} band{risk}{peak}"]
    parts.append(f"{counted(run['steps'], 'step')}, {run['failed_steps']:,} failed")
    if run["wrong"] is not None:
        parts.append("judged wrong" if run["wrong"] else "judged right")
    if run["waiting"]:
        parts.append(f"waits for a reviewer on {', '.join(run['waiting'])}")
    return "; ".join(parts)


def origin_text(run: Row) -> str:
    if run["forked_from"]:
        return f"fork of {run['parent']} from {run['forked_from']}"
    return f"child of {run['parent']}" if run["parent"] else ""


def first_day(incident: Row) -> str:
    return next((row["at"][:10] for row in incident["timeline"][:1]), "its start")


def signal_heading(incident: Row) -> str:
    signal = incident["first_signal"]
    return f"First signal (UTC, on {signal['at'][:10]})" if signal else "First signal"


def no_signal_text(wrong: bool | None) -> str:
    if wrong:
        return "None: the run is wrong, and no detector or check noticed."
    return "None: the run never left the low band, and no check failed."


def no_checkpoint_text(troubled: bool) -> str:
    if troubled:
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
