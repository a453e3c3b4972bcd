"""The totals that Claude Code records, which take the place of estimates for the same responses.

A total is keyed by the first response that it pays for, so a stream and a transcript agree on it.
"""

import re
from dataclasses import dataclass, replace
from operator import itemgetter

from tallystick.importers.fields import Json, amount, count, label, part
from tallystick.importers.run import Run
from tallystick.importers.usage import Usage, provider_usage

# A transcript's total outranks a stream's, which does not say what an earlier process carried over.
_STREAM_RANK, _TRANSCRIPT_RANK = 2**50, 2**51
_CORRECTION_RANK = _STREAM_RANK + 2**49
_CARRIES_TOTALS_FROM = [2, 1, 277]
_PROMPT_COUNTS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")


@dataclass(slots=True)
class Response:
    """One response of the model, which a log may spread over several lines."""

    usage: Usage
    model: str | None
    owner_rank: int | None
    at: int | None
    is_copy: bool = False
    is_subagents: bool = False
    late_output: int = 0

    @property
    def prompt(self) -> int:
        return (self.usage.input or 0) + self.usage.cached

    @property
    def full_usage(self) -> Usage:
        output = (self.usage.output or 0) + self.late_output
        return replace(self.usage, usd=None, output=output or self.usage.output)


@dataclass(slots=True)
class _Bill:
    """The running total of one process, and the last stretch of responses that it paid for."""

    process: object
    total: float
    key: str | None = None
    before: float = 0
    """The total at the start of the stretch."""
    is_estimate: bool = False
    own: float | None = None
    """An estimate of its own responses, if only other logs can show what it carried over."""


class Bills:
    """Matches the totals of one session with the responses that they pay for."""

    def __init__(self, run: Run) -> None:
        self.unbilled: dict[str, Response] = {}
        """The responses since the last total."""
        self.has_delegated = False
        """Whether a subagent has worked since then."""
        self.has_compacted = False
        self._run = run
        self._bill: _Bill | None = None
        self._has_restarted = self._may_carry_over = False

    def read_init(self, init: Json) -> None:
        version = re.findall(r"\d{1,9}", label(init, "claude_code_version") or "")
        self._may_carry_over = list(map(int, version)) >= _CARRIES_TOTALS_FROM
        self._has_restarted = True

    def read_result(self, result: Json) -> None:
        """A process prints a running total after each turn. A file may hold several processes."""
        self._add_late_output(provider_usage(part(result, "usage")))
        if not (usd := amount(result, "total_cost_usd")):
            return
        bill = self._bill
        own = sum(self._run.estimate(r.full_usage, r.model) or 0 for r in self.unbilled.values())
        if bill and self._has_restarted and (usd < bill.total or usd - own < bill.total / 2):
            bill = None
        if bill is None and self.unbilled:
            bill = _Bill(None, usd, f"total:{next(iter(self.unbilled))}")
            if 0 < own < usd and self._is_carried_over(part(result, "modelUsage")):
                bill.before, bill.is_estimate = usd - own, True
            elif self._may_carry_over and (self.has_delegated or self.has_compacted):
                bill.own = 0
        if bill:
            self._bill, bill.total = bill, usd
            bill.own = None if bill.own is None else bill.own + own
            self._pay(bill, _STREAM_RANK)
            self._compare_logs(total=bill)

    def note_opening(self, key: str) -> None:
        """A transcript's first response. A stream that opens with another was resumed."""
        self._compare_logs(opening=f"total:{key}")

    def _compare_logs(self, opening: str | None = None, total: _Bill | None = None) -> None:
        """Takes out of each stream's total what other logs of the session show to be earlier.

        A subagent or a compaction spends more than a stream shows, which hides a resume.
        """
        run, name = self._run, f"bills:{self._run.id}"
        notes, fleet = run.log.notes, run.log.fleet
        with notes.transaction():
            note = notes.get(fleet, name) or {"openings": [], "totals": {}}
            if opening and opening not in note["openings"]:
                note["openings"].append(opening)
            if total and total.key:
                latest = note["totals"].get(total.key, [0])
                note["totals"][total.key] = max(latest, [total.total, total.own], key=itemgetter(0))
            notes.put(fleet, name, note)
        for key, (usd, own) in note["totals"].items():
            if not own or own >= usd:
                continue
            earlier = (other for other, _ in note["totals"].values() if other < usd - own / 2)
            before = max(earlier, default=0)
            is_estimate = bool(note["openings"]) and key not in note["openings"]
            if before := max(before, usd - own) if is_estimate else before:
                rank = _CORRECTION_RANK + round((usd + before) * 1e6)
                rest = Usage(usd=round(usd - before, 9), calls=0)
                run.spend(rest, key, rank=rank, is_estimate=is_estimate)

    def read_cost_state(self, record: Json) -> None:
        """A process leaves its total as it exits. One that resumes the session may take it up."""
        usd, process = amount(record, "totalCostUSD"), amount(record, "startTime", most=1e15)
        if not usd:
            return
        bill = self._bill
        if not (bill and bill.process == process and bill.total <= usd):
            self._bill = bill = _Bill(process, 0)
        # What was spent before the process started is not in its total.
        since = (process or 0) * 1000
        self.unbilled = {k: r for k, r in self.unbilled.items() if (r.at or since) >= since}
        if self.unbilled:
            bill.key, bill.before = f"total:{next(iter(self.unbilled))}", bill.total
        bill.total = usd
        # The calls of a subagent or of a fork's parent are in other files, with costs of their own.
        has_copies = any(response.is_copy for response in self.unbilled.values())
        if self.has_delegated or has_copies or record.get("hasUnknownModelCost"):
            bill.key, self.unbilled = None, {}
        self._pay(bill, _TRANSCRIPT_RANK)

    def _add_late_output(self, turn: Usage) -> None:
        """A stream prints a response before its output is counted. The result has the turn's count.

        The last response takes the rest, at a rank that a transcript's own count will beat.
        """
        own = [response for response in self.unbilled.values() if not response.is_subagents]
        rest = (turn.output or 0) - sum(response.usage.output or 0 for response in own)
        if own and rest > 0:
            own[-1].late_output = rest

    def _is_carried_over(self, by_model: Json) -> bool:
        """Whether a total counts whole prompts that nothing in this stream accounts for."""
        if not self._may_carry_over or self.has_delegated or self.has_compacted:
            return False
        responses = list(self.unbilled.values())
        shown = {response.model for response in responses}
        models = [part(by_model, name) for name in by_model if name.partition("[")[0] in shown]
        billed = sum(count(model, name) or 0 for model in models for name in _PROMPT_COUNTS)
        return billed - sum(response.prompt for response in responses) > responses[0].prompt / 4

    def _pay(self, bill: _Bill, rank: int) -> None:
        run = self._run
        now, owner_rank = run.at, run.owner_rank
        for key, response in self.unbilled.items():
            run.at, run.owner_rank = response.at, response.owner_rank
            own_rank = 2 * response.usage.tokens + 1
            usage = response.full_usage
            run.spend(usage, key, model=response.model, rank=own_rank, cost_elsewhere=True)
        run.at, run.owner_rank = now, owner_rank
        if bill.key:
            usd = round(bill.total - bill.before, 9)
            rank += round(usd * 1e6)
            run.spend(Usage(usd=usd, calls=0), bill.key, rank=rank, is_estimate=bill.is_estimate)
        self.unbilled = {}
        self._has_restarted = self.has_delegated = self.has_compacted = False
