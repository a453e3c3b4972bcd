"""What the console's Run page reads: the analysis of `explain`, and a transcript by the page."""

from collections import OrderedDict
from collections.abc import Iterable

import numpy as np

from tallystick.governor.policy.settings import Bands
from tallystick.ledger.decisions import UNDISCLOSED
from tallystick.ledger.reader import LogReader, record_at
from tallystick.ledger.text import uncoloured
from tallystick.queries.database import Database
from tallystick.queries.incidents.history import History
from tallystick.queries.incidents.incident import Incident
from tallystick.queries.incidents.outline import Mask, Seqs
from tallystick.render import incident_wording as wording
from tallystick.server.entries import Row, as_text, parts, shown
from tallystick.server.page_sql import page_sql
from tallystick.server.replies import RefusalError
from tallystick.server.run_chart import chart

_WAITING = "SELECT seq, kind FROM inbox WHERE fleet = $fleet AND run = $run ORDER BY seq"
_KEPT_HISTORIES = 16
_LEAD_IN = 15
_ALARMS = 40
_LISTED = 20
_FILES = 200
_PART_CHARACTERS = 8000
_ENTRY_CHARACTERS = 2_000_000


class RunPages:
    """Answers the reads of the Run page. The caller has checked that it may read the fleet.

    It keeps the histories of the runs last looked at, so a refresh reads only what is new.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._histories = OrderedDict[tuple[str, str], History]()

    def _incident(self, fleet: str, run: str) -> Incident:
        if history := self._histories.pop((fleet, run), None):
            history.catch_up()
        else:
            require_run(self._database, fleet, run)
            history = History(self._database, fleet, run)
        self._histories[fleet, run] = history
        if len(self._histories) > _KEPT_HISTORIES:
            self._histories.popitem(last=False)
        return Incident(history)

    def page(self, fleet: str, run: str) -> Row:
        """Everything but the transcript. Its size does not grow with the run's."""
        scope = {"fleet": fleet, "run": run}
        found = self._database.rows("FROM runs WHERE fleet = $fleet AND run = $run", scope)
        if not found:
            raise _no_run(fleet, run)
        incident = self._incident(fleet, run)
        history = incident.history
        policy = self._database.policy(fleet, imported=found[0]["mode"] == "imported") or {}
        related = found[0]["parent"] is not None or len(history.outline.runs) > 1
        redactions = [entry.seq for entry in history.of(None) if entry.type == "content.redacted"]
        return _analysis(incident) | {
            "run": found[0],
            "task": self._task(incident, found[0]["root"]),
            "mode_note": wording.mode_text(incident.mode),
            "bands": Bands().model_dump() | policy.get("bands", {}),
            "chart": chart(incident),
            "family": self._family(fleet, run) if related else [],
            "costs": wording.cost_lines(history.spend()),
            "waiting": self._database.rows(_WAITING, scope),
            "descendants": len(history.outline.runs) - 1,
            "verifier_key": history.log.verifier_key,
            # What tells the page to read more of the transcript, or to read it again.
            "last": int(history.outline.seqs(history.outline.of(run))[-1]),
            "revision": f"{max(redactions, default='')} {run in history.awaiting_audit}",
        }

    def _family(self, fleet: str, run: str) -> list[Row]:
        log = self._database.reader
        rows = self._database.rows(page_sql("family"), {"fleet": fleet, "run": run})
        for row in rows:
            result = row["result_id"] and log.find(fleet, row["result_id"])
            row["summary"] = shown(log, result)["preview"] if result else ""
        return rows

    def _task(self, incident: Incident, root: str) -> Row | None:
        """The run's own, or for a fork that of its root."""
        history = incident.history
        if incident.start is None and root != history.run:
            rows = self._database.rows(
                "SELECT first_seq FROM staging.runs WHERE fleet = ? AND run = ?",
                [history.fleet, root],
            )
            starts = [history.entry(row["first_seq"]) for row in rows]
        else:
            starts = history.of(history.run)
        with_tasks = (e for e in starts if e.type == "run.started" and e.content is not None)
        start = next(with_tasks, None)
        if start is None:
            return None
        return shown(history.log, record_at(history.log, history.fleet, start.seq))

    def transcript(
        self,
        fleet: str,
        run: str,
        detail: str,
        direction: str,
        seq: int,
        most: int,
        wanted: int | None,
    ) -> Row:
        """A page of a run's entries, in order, with how many come `earlier` and `later`.

        The entry `wanted` is among the run's at any `detail`.
        """
        incident = self._incident(fleet, run)
        outline = incident.history.outline
        chosen = _chosen(incident, detail) | (outline["seq"] == wanted)
        seqs = outline.seqs(chosen & outline.of(run) & incident.history.disclosed())
        place = int(np.searchsorted(seqs, seq))
        if direction == "before":
            start, stop = max(place - most, 0), place
        else:
            start = max(place - _LEAD_IN, 0) if direction == "around" else place
            stop = min(start + most, len(seqs))
        return {
            "entries": _rows(incident, seqs[start:stop], _PART_CHARACTERS),
            "earlier": start,
            "later": len(seqs) - stop,
        }

    def entry(self, fleet: str, which: int | str) -> Row:
        """One entry whole, by its `seq` or its id. A decision has its cause and its evidence."""
        log = self._database.reader
        if isinstance(which, str):
            found = log.find(fleet, which)
        else:
            found = next(log.records(fleet, which, which + 1), None)
        if found is None:
            raise RefusalError(404, f"fleet {fleet} has no entry {which}")
        record = record_at(log, fleet, found.seq)
        row = shown(log, record, _ENTRY_CHARACTERS)
        withheld = set() if row["run"] is None else self._withheld(fleet, row["run"])
        if record.seq in withheld:
            raise RefusalError(403, "a judge's opinion is not shown until the run's audit is done")

        return row | {
            "parts": parts(record, _ENTRY_CHARACTERS),
            "leaf": record.leaf.hex(),
            "caused_by": _events(log, fleet, [row["cause"]] if row["cause"] else [], withheld),
            "evidence": _events(log, fleet, row["data"].get("evidence", []), withheld),
        }

    def _withheld(self, fleet: str, run: str) -> set[int]:
        try:
            return self._incident(fleet, run).history.withheld()
        except RefusalError:
            return set()


def require_run(database: Database, fleet: str, run: str) -> None:
    if not database.rows("SELECT 1 FROM staging.runs WHERE fleet = ? AND run = ?", [fleet, run]):
        raise _no_run(fleet, run)


def _no_run(fleet: str, run: str) -> RefusalError:
    return RefusalError(404, f"fleet {fleet} has no run {run}")


def _chosen(incident: Incident, detail: str) -> Mask:
    outline = incident.history.outline
    if detail == "notable":
        landmark = outline["seq"] == incident.last_good_checkpoint
        mask: Mask = incident.notable | outline["failed"] | landmark
    elif detail == "transcript":
        routine = outline.typed("gate.decided", "directive.issued", "detector.reported")
        routine &= ~(outline["notable"] | outline["steers"])
        mask = incident.timeline & ~routine
    else:
        mask = np.ones_like(outline["failed"])
    return mask & ~outline.typed(*UNDISCLOSED - {"risk.scored", "risk.revised"})


def _rows(incident: Incident, seqs: Iterable[int], part_characters: int = 0) -> list[Row]:
    """Entries with their steps, and with their content if that is given room."""
    history, rows = incident.history, []
    for record in history.records(seqs):
        if (outlined := history.outline.row(record.seq)) is not None:
            row = shown(history.log, record) | {"step": int(outlined["step"])}
            if part_characters:
                row["parts"] = parts(record, part_characters)
            rows.append(row)
    return rows


def _events(log: LogReader, fleet: str, ids: Iterable[str], withheld: set[int]) -> list[Row]:
    """Events of any run, in the log's order."""
    found = sorted(filter(None, (log.find(fleet, name) for name in ids)))
    return [shown(log, record) for record in found if record.seq not in withheld]


def _ends(items: Seqs | list[int], most: int) -> list[int]:
    """All of them, or the first and the last."""
    return [*items] if len(items) <= most else [*items[: most // 2], *items[-(most // 2) :]]


def _analysis(incident: Incident) -> Row:
    history = incident.history

    def one(seq: int | None, part_characters: int = 0) -> Row | None:
        rows = [] if seq is None else _rows(incident, [seq], part_characters)
        return rows[0] | {"evidence": _rows(incident, incident.evidence(seq))} if rows else None

    def listed(seqs: Seqs | list[int], most: int) -> Row:
        return {"count": len(seqs), "rows": [one(seq) for seq in _ends(seqs, most)]}

    wrong = incident.verdict.data["wrong"] if incident.verdict else None
    score, approvals = incident.score, incident.approvals
    files, later = incident.suspect_files, incident.suspect_checkpoints
    ended = history.latest("run.finished", "fork.finished", "run.reopened")
    return {
        "first_signal": one(incident.first_signal),
        "no_signal": wording.no_signal_text(wrong),
        "trouble": incident.trouble,
        "doubted": [incident.doubted.start, incident.doubted.stop],
        "stop": one(incident.stop),
        "recovery": one(incident.recovery),
        "last_good": one(incident.last_good_checkpoint),
        "no_checkpoint": wording.no_checkpoint_text(incident.trouble is not None),
        "suspect_checkpoints": later and wording.suspect_checkpoints_text(len(later)),
        "suspect": listed(incident.suspect, _LISTED),
        "suspect_files": {"count": len(files), "rows": files[:_FILES]},
        "findings": [
            _rows(incident, [seq])[0] | {"found": as_text(uncoloured(text), _PART_CHARACTERS)}
            for seq, text in incident.findings.items()
        ],
        "judgements": [one(seq, _PART_CHARACTERS) for seq in incident.judgements],
        "result": one(ended.seq) if ended and ended.type != "run.reopened" else None,
        "alarms": listed(incident.alarms, _ALARMS),
        "score": score
        and {
            "risk": score.data["risk"],
            "signals": score.data["signals"],
            "evidence": _events(
                history.log, history.fleet, incident.risk_evidence, history.withheld()
            ),
        },
        "approvals": {
            "count": len(approvals),
            "rows": [
                _rows(incident, [approval.proposal])[0]
                | {"fate": wording.approval_text(wording.approval_row(incident, approval))}
                for approval in approvals[-_LISTED:]
            ],
        },
    }
