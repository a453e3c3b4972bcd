"""What happened to a run: its first signal, its last good checkpoint, and what is suspect since.

`explain` and the console's Run page both show this analysis. It names entries by their `seq`.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from tallystick.ledger.decisions import BANDS
from tallystick.ledger.entry import Entry
from tallystick.ledger.runs import OPINIONS, REVIEWS, latest_verdict
from tallystick.ledger.times import parse_time
from tallystick.queries.findings import findings_of
from tallystick.queries.incidents.history import History
from tallystick.queries.incidents.outline import Mask, Seqs

_LEFT_OUT = (
    "risk.scored",
    "check.drawn",
    "audit.drawn",
    "directive.acknowledged",
    "usage.recorded",
)


@dataclass(slots=True)
class Approval:
    """A request to a reviewer, and what became of it."""

    proposal: int
    action: str
    why: str | None
    policy: dict[str, Any] | None
    outcome: str = "waiting"
    reviewer: str | None = None
    edit: int | None = None
    """The review that changed the call."""
    allowed_at: int | None = None


class Incident:
    """The analysis of a history as it stands. Each part is worked out when it is first read."""

    def __init__(self, history: History) -> None:
        self.history = history
        self._outline = history.outline
        self._own = history.of(history.run)

    @cached_property
    def start(self) -> Entry | None:
        return next((entry for entry in self._own if entry.type == "run.started"), None)

    @property
    def simulated(self) -> bool:
        tags = self.start and self.start.data.get("tags")
        if isinstance(tags, dict):
            return tags.get("simulated") is True
        return "simulated" in (tags if isinstance(tags, list) else [tags])

    @property
    def mode(self) -> str:
        """That of the run's latest event. Only in `live` mode are decisions enforced."""
        outline = self._outline
        sent = outline.of(self.history.run) & outline["is_event"] & ~outline.typed(*REVIEWS)
        return self.history.entry(int(outline.seqs(sent)[-1])).mode if sent.any() else "live"

    @cached_property
    def first_signal(self) -> int | None:
        return next((entry.seq for entry in self._own if _is_signal(entry)), None)

    def evidence(self, seq: int | None) -> list[int]:
        """The events that a change of band cites."""
        cited = self.history.evidence.get(seq, []) if seq is not None else []
        return [seq for seq in cited if seq not in self._withheld]

    @cached_property
    def _withheld(self) -> set[int]:
        return self.history.withheld()

    @property
    def alarms(self) -> list[int]:
        """The run's moves to a higher band."""
        return [entry.seq for entry in filter(_is_alarm, self._own)]

    @cached_property
    def trouble(self) -> int | None:
        """Where it began: the earliest sign of the worst episode, or the onset in a verdict."""
        began = episode = None
        for entry in filter(_is_signal, self._own):
            band = entry.data.get("to_band")
            if band == "low":
                episode = None
                continue
            if episode is None:
                episode = min([entry.seq, *self._ours(self.history.evidence.get(entry.seq, []))])
            began = episode if began is None or band == "high" else began
            if band == "high":
                break
        if self.verdict is None or not self.verdict.data["wrong"]:
            return began
        onset = self._onset(self.verdict.data.get("onset"))
        known = [seq for seq in (began, onset) if seq is not None]
        # A wrong result that every check passed, with no signal or onset, could be from any step.
        return min(known) if known else self._first(self._outline.of(self.history.run))

    def _ours(self, seqs: list[int]) -> list[int]:
        return [seq for seq in seqs if self._outline.run_at(seq) == self.history.run]

    def _first(self, mask: Mask) -> int | None:
        return int(self._outline["seq"][mask.argmax()]) if mask.any() else None

    def _onset(self, onset: int | str | None) -> int | None:
        if onset is None:
            return None
        outline, own = self._outline, self._outline.of(self.history.run)
        if isinstance(onset, int):
            return self._first(own & outline["is_step"] & (outline["step"] >= onset))
        named = self._ours(self.history.seqs_of([onset]))
        if (checkpoint := self.history.checkpoints.get(onset)) and checkpoint.seq is not None:
            named.append(checkpoint.seq)
        if named:
            return min(named)
        with suppress(ValueError):
            return self._first(own & outline["is_event"] & (outline["micros"] >= parse_time(onset)))
        return None

    @cached_property
    def last_good_checkpoint(self) -> int | None:
        """The last one from before the trouble that was checked, and that passed every check."""
        clean = (c.seq for c in self.history.checkpoints.values() if c.clean and c.seq is not None)
        before = (seq for seq in clean if self.trouble is None or seq < self.trouble)
        return max(before, default=None)

    @property
    def _suspect_after(self) -> int | None:
        if self.trouble is None:
            return None
        return -1 if self.last_good_checkpoint is None else self.last_good_checkpoint

    @cached_property
    def suspect(self) -> Seqs:
        """What changed the world, failed or was delivered since then, in the whole family."""
        if (after := self._suspect_after) is None:
            return np.empty(0, np.int64)
        return self._outline.seqs(self._outline["consequential"] & (self._outline["seq"] > after))

    @property
    def suspect_files(self) -> list[str]:
        if (after := self._suspect_after) is None:
            return []
        writes = (write for files in self.history.writes.values() for write in files.items())
        return sorted({path for path, seq in writes if seq > after})

    @cached_property
    def recovery(self) -> int | None:
        """The order to adopt a fork's work, if nothing has gone wrong since."""
        if self.trouble is None or (self.verdict and self.verdict.data["wrong"]):
            return None
        for entry in reversed(self._own):
            if entry.failed or _is_alarm(entry):
                break
            if entry.type == "directive.issued" and entry.data["kind"] == "adopt":
                return entry.seq if entry.data["enforced"] else None
        return None

    @cached_property
    def doubted(self) -> range:
        """The stretch in which a passed check proves nothing.

        It runs from the trouble, or from the checkpoint after the last good one, to the recovery.
        """
        if self.trouble is None or (after := self._suspect_after) is None:
            return range(0)
        taken = (checkpoint.seq for checkpoint in self.history.checkpoints.values())
        start = min([self.trouble, *(seq for seq in taken if seq is not None and seq > after)])
        return range(start, self.recovery or int(self._outline["seq"][-1]) + 1)

    @property
    def suspect_checkpoints(self) -> list[int]:
        """Those that passed every check made of them, but were taken in that stretch."""
        doubted = self.doubted
        clean = (c.seq for c in self.history.checkpoints.values() if c.clean and c.seq is not None)
        return sorted(seq for seq in clean if seq in doubted)

    @property
    def findings(self) -> dict[int, str]:
        """For each suite, the last check that found something, with what it found."""
        latest: dict[str, tuple[int, str]] = {}
        for entry in reversed(self._own):
            if entry.type != "check.done" or entry.data["suite"] in latest:
                continue
            if text := findings_of(entry, self.history.content(entry)):
                latest[entry.data["suite"]] = entry.seq, text
        return dict(sorted(latest.values()))

    @property
    def stop(self) -> int | None:
        """The order by which the run is paused or halted, if it is."""
        kind = {"paused": "pause", "halted": "halt"}.get(self.history.fold(self.history.run).state)
        orders = (e for e in reversed(self._own) if e.type == "directive.issued")
        return next((e.seq for e in orders if e.data["kind"] == kind and e.data["enforced"]), None)

    @cached_property
    def verdict(self) -> Entry | None:
        return latest_verdict(self._own)

    @property
    def judgements(self) -> list[int]:
        """The verdict that stands, then each judge's latest opinion."""
        opinions = {e.data["judge"]: e.seq for e in self._own if e.type in OPINIONS}
        verdicts = [self.verdict.seq] if self.verdict else []
        return verdicts + sorted(set(opinions.values()) - self._withheld)

    @property
    def score(self) -> Entry | None:
        """The detectors' latest score. Opinions and precedents may have moved the risk since."""
        return self.history.latest("risk.scored")

    @property
    def risk_evidence(self) -> list[str]:
        """The ids of the events behind the risk. A precedent's are of another run."""
        types = ("risk.scored",) if self.verdict else ("risk.scored", "risk.revised")
        latest = self.history.latest(*types)
        return latest.data["evidence"] if latest else []

    @property
    def approvals(self) -> list[Approval]:
        approvals: list[Approval] = []
        latest: dict[tuple[str | None, str], Approval] = {}
        policy = None
        for entry in self.history.landmarks:
            data, key = entry.data, (entry.run, entry.data.get("action", ""))
            if entry.type == "policy.set" and entry.mode != "imported":
                gate = data["policy"]["gate"]["mode"]
                policy = {"seq": entry.seq, "by": entry.sender, "gate": gate}
            elif entry.type == "approval.requested":
                latest[key] = Approval(data["proposal"], data["action"], entry.reason, policy)
                approvals.append(latest[key])
            elif entry.type == "approval.resolved":
                latest[key].outcome = data["outcome"]
                if "reviewer" in data:
                    latest[key].reviewer, latest[key].policy = data["reviewer"], policy
                if data["outcome"] == "edited":
                    latest[key].edit = data["review"]
            elif entry.type == "gate.decided" and data["code"] == "approved":
                latest[key].allowed_at = entry.seq
        return approvals

    @cached_property
    def cited(self) -> set[int]:
        """The events that any change of band cites."""
        return {seq for seqs in self.history.evidence.values() for seq in seqs}

    @cached_property
    def _is_cited(self) -> Mask:
        return np.isin(self._outline["seq"], [*self.cited])

    @cached_property
    def timeline(self) -> Mask:
        """Every entry but the bookkeeping, unless that is evidence."""
        return (~self._outline.typed(*_LEFT_OUT) | self._is_cited) & self.history.disclosed()

    @property
    def notable(self) -> Mask:
        """The timeline without its routine entries."""
        mask: Mask = self.timeline & (self._outline["notable"] | self._is_cited)
        return mask


def _is_alarm(entry: Entry) -> bool:
    if entry.type != "band.changed":
        return False
    return BANDS.index(entry.data["to_band"]) > BANDS.index(entry.data["from_band"])


def _is_signal(entry: Entry) -> bool:
    return entry.type == "band.changed" or (entry.type == "check.done" and entry.failed)
