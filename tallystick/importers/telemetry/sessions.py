"""Turns a session's reports into events, so that each call counts once however it is seen.

The hook and the host's log come first, then calls from log records or spans, and totals last.
"""

from dataclasses import asdict, dataclass, field, replace
from itertools import islice
from math import inf

from tallystick.importers.fields import Json, digest
from tallystick.importers.run import Log, ProvisionalEnd, Run
from tallystick.importers.telemetry import provisional
from tallystick.importers.telemetry.reports import (
    CallBegan,
    CallEnded,
    Fact,
    ModelCall,
    Origin,
    Report,
    Said,
    Spawned,
    Total,
    TurnEnded,
)
from tallystick.importers.tools import arguments
from tallystick.ledger import times
from tallystick.ledger.events import Outcome
from tallystick.streams import hook_ids

_ENTRIES_SEARCHED = 20
_CALLS_REMEMBERED = 200
_RECENT_CALLS = 1000

RecentCalls = dict[tuple[str, str], CallEnded]
"""By fleet and key, the latest tool calls. They hold content, so they stay out of the notes."""


@dataclass
class _Notes:
    """What is remembered of a session between two requests."""

    imported_until: int = 0
    """For a log that was imported where these notes are not kept."""
    hooked_since: int | None = None
    numbers: dict[str, int] = field(default_factory=dict)
    """By thread, that of its last provisional entry."""
    totals: list[str] = field(default_factory=list)
    """The keys of its totals."""
    has_calls: bool = False
    has_logs: bool = False
    calls: dict[str, bool] = field(default_factory=dict)
    """Whether each of the latest tool calls has ended."""
    last_at: int = 0
    last_word: str | None = None
    """How the run ends if nothing follows `last_at`."""
    ended_at: int = 0


def read_reports(log: Log, reports: list[Report], recent: RecentCalls) -> None:
    """Call this inside a transaction of the log's notes."""
    for origin, fact in reports:
        if isinstance(fact, Spawned):
            log.notes.put(log.fleet, f"spawned:{fact.thread}", _root(log, origin.session))
    sessions: dict[str, _Session] = {}
    for origin, fact in sorted(reports, key=lambda report: report[0].at):
        if (id := _root(log, origin.session)) not in sessions:
            sessions[id] = _Session(log, id, origin.host, recent)
        sessions[id].take(origin, fact)
    for session in sessions.values():
        session.close()


def _root(log: Log, thread: str) -> str:
    """Codex's subagents have ids of their own, and work in the run of their session."""
    return log.notes.get(log.fleet, f"spawned:{thread}") or thread


class _Session:
    def __init__(self, log: Log, id: str, host: str, recent: RecentCalls) -> None:
        self._log, self._id, self._host = log, id, host
        hook = self._log.notes.find(log.fleet, hook_ids.session_event_id(id))
        self._run = Run(log, (hook and hook.run) or id, streamed=True)
        self._is_started = bool(hook) or self._has(provisional.start_id(id))
        self._recent = recent
        noted = self._log.notes.get(log.fleet, f"session:{id}")
        self._notes = _Notes(**noted or {})
        is_known = noted or self._is_started or provisional.imported_until(log, id)
        if not is_known and self._log.notes.is_recorded(log.fleet, self._run.id):
            self._notes.imported_until = times.now()
        if hook and self._notes.hooked_since is None:
            self._give_way_to_hook(hook.seq)

    def _has(self, event_id: str) -> bool:
        return self._log.notes.find(self._log.fleet, event_id) is not None

    def _give_way_to_hook(self, start: int) -> None:
        """A hook that meets a session at a prompt records what follows. Any other reads it all."""
        following = islice(
            self._log.notes.entries(self._log.fleet, start + 1, b""), _ENTRIES_SEARCHED
        )
        first = next((e for e in following if e.run == self._run.id and e.cause is None), None)
        is_prompt = first and first.data.get("speaker") in ("user", "system")
        since = self._notes.hooked_since = (first and is_prompt and first.at) or 0
        for thread in self._notes.numbers:
            for entry in provisional.entries(self._log, thread):
                if (entry.at or 0) >= since:
                    provisional.withdraw(self._run, entry)

    def take(self, origin: Origin, fact: Fact) -> None:
        notes, run = self._notes, self._run
        began = fact.began if isinstance(fact, ModelCall) else origin.at
        imported = max(notes.imported_until, provisional.imported_until(self._log, origin.thread))
        hooked = inf if notes.hooked_since is None else notes.hooked_since
        notes.has_logs |= origin.signal == "logs"
        if origin.signal == "metrics" and (notes.has_calls or imported):
            return
        if isinstance(fact, Spawned) or origin.at >= hooked:
            return
        is_news = began > imported and not isinstance(fact, TurnEnded | CallBegan)
        if isinstance(fact, Total):
            is_news = not (notes.has_calls or imported)
        elif isinstance(fact, Said):
            is_news = is_news and bool(fact.text) and notes.hooked_since is None
        if is_news and not self._is_started:
            self._is_started, run.at = True, None
            run.start(self._host, id=provisional.start_id(self._id))
        if notes.hooked_since is None:
            self._follow_turn(origin, fact, began)
        run.at = origin.at
        match fact:
            case Said() if is_news and (origin.signal == "logs" or not notes.has_logs):
                run.say(fact.speaker, fact.text, origin.id)
            case ModelCall() if is_news:
                self._count_call(origin, fact)
            case Total() if is_news:
                self._count_total(origin, fact)
            case CallEnded() if is_news and fact.counts != "not":
                self._count_tool(origin, fact)

    def _follow_turn(self, origin: Origin, fact: Fact, began: int) -> None:
        notes, run = self._notes, self._run
        if isinstance(fact, CallBegan):
            notes.calls.setdefault(digest(fact.id), False)
        elif isinstance(fact, CallEnded):
            notes.calls[digest(fact.call.id)] = True
        is_aside = isinstance(fact, ModelCall) and fact.is_aside
        is_subagents_end = origin.thread != self._id and isinstance(fact, TurnEnded)
        if is_aside or is_subagents_end or origin.at < notes.last_at:
            return
        if isinstance(fact, TurnEnded) and fact.is_certain:
            failed = fact.failed or notes.last_word == "failed"
            notes.ended_at = origin.at
            if self._is_started:
                run.at = origin.at
                run.finish("failed" if failed else "delivered")
            return
        if origin.at > notes.ended_at and self._is_started and self._was_finished(began):
            run.at, notes.ended_at = origin.at, 0
            run.start(self._host)
        notes.last_at, notes.last_word = origin.at, None
        if isinstance(fact, TurnEnded):
            notes.last_word = "failed" if fact.failed else "delivered"
        elif isinstance(fact, Said) and fact.speaker == "user":
            notes.calls = dict.fromkeys(notes.calls, True)
        elif isinstance(fact, Said | ModelCall):
            notes.last_word = "delivered"

    def _was_finished(self, began: int) -> bool:
        """Whether the run ended before something that began at this time."""
        notes = self._notes
        if notes.ended_at:
            return began > notes.ended_at
        return bool(notes.last_word) and began > notes.last_at and self._has(self._ending_id())

    def _ending_id(self) -> str:
        return f"telemetry:end:{digest(self._id, self._notes.last_at)}"

    def _provisional_key(self, origin: Origin, *likeness: object) -> tuple[str, bool]:
        """The key of a call, and whether this record was the first to report it.

        The nth log record of calls that are alike is the same call as the nth span of them.
        """
        fleet, name = self._log.fleet, f"alike:{digest(origin.thread, *likeness)}"
        calls: list[Json] = self._log.notes.get(fleet, name) or []
        call = next((c for c in calls if c.get(origin.signal) == origin.id), None)
        call = call or next((c for c in calls if origin.signal not in c), None)
        if call is None:
            number = self._notes.numbers.get(origin.thread, 0) + 1
            while self._has(provisional.key(origin.thread, number)):
                number += 1
            self._notes.numbers[origin.thread] = number
            calls.append(call := {"number": number, "first": origin.signal})
        call[origin.signal] = origin.id
        self._log.notes.put(fleet, name, calls)
        return provisional.key(origin.thread, call["number"]), call["first"] == origin.signal

    def _count_call(self, origin: Origin, call: ModelCall) -> None:
        run, usage, self._notes.has_calls = self._run, call.usage, True
        # Said again with each call, since the request that said it first may not have committed.
        run.at = None
        for total in self._notes.totals:
            run.void(total)
        run.at = call.began
        counts = (usage.input, usage.output, usage.cache_read, usage.cache_write)
        key, is_first = self._provisional_key(origin, [count or 0 for count in counts])
        if is_first:
            run.spend(usage, key, model=call.model, id=key)

    def _count_total(self, origin: Origin, total: Total) -> None:
        key, _ = self._provisional_key(origin, origin.id)
        if key not in self._notes.totals:
            self._notes.totals.append(key)
        # A counter of tokens stands beside one of money.
        elsewhere = origin.signal == "metrics"
        self._run.spend(total.usage, key, model=total.model, cost_elsewhere=elsewhere, id=key)

    def _count_tool(self, origin: Origin, ended: CallEnded) -> None:
        """A log record has a call's arguments and a span its output, so each adds to the other."""
        call_id, id = ended.call.id, None
        if call_id and ended.counts == "by id" and not hook_ids.is_numbered(call_id):
            key = f"call:{call_id}"
        else:
            key, is_first = self._provisional_key(origin, call_id or ended.call.tool)
            id = key if is_first and not self._has(key) else None
        if earlier := self._recent.pop((self._log.fleet, key), None):
            ended = _merged(earlier, ended)
        self._recent[self._log.fleet, key] = ended
        if len(self._recent) > _RECENT_CALLS:
            del self._recent[next(iter(self._recent))]
        self._run.did(ended.call, ended.result, key, rank=0, id=id)

    def close(self) -> None:
        notes, run = self._notes, self._run
        is_open = self._is_started and notes.hooked_since is None and not notes.ended_at
        if is_open and notes.last_word and all(notes.calls.values()):
            outcome: Outcome = "failed" if notes.last_word == "failed" else "delivered"
            run.leave_open(ProvisionalEnd(outcome, notes.last_at, ""), id=self._ending_id())
        else:
            self._log.endings.pop(run.id, None)
        self._log.heard.add(run.id)
        notes.calls = dict([*notes.calls.items()][-_CALLS_REMEMBERED:])
        self._log.notes.put(self._log.fleet, f"session:{self._id}", asdict(notes))


def _merged(earlier: CallEnded, later: CallEnded) -> CallEnded:
    """The fuller arguments and output of two reports of one call. A failure in either holds."""
    one, other = earlier.result, later.result
    args = max(arguments(earlier.call), arguments(later.call), key=lambda args: len(args or ()))
    result = replace(
        one,
        output=max(one.output, other.output, key=lambda output: len(output or "")),
        ok=other.ok if one.ok is None else one.ok and other.ok is not False,
        seconds=other.seconds if one.seconds is None else one.seconds,
    )
    return replace(earlier, call=replace(earlier.call, args=args), result=result)
