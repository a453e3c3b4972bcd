"""The step that all formats share: what a reader found becomes native events.

An event's id is a digest of its body and its place in the run, so the same log gives the same
ids from any path, and a log that grew gives new ids for its new part alone.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple

from tallystick.importers.fields import Json, clean, digest, growing_digests
from tallystick.importers.hooked import Hooked
from tallystick.importers.messages import Speaker, Turn, prose
from tallystick.importers.notes import ImportNotes
from tallystick.importers.tools import Call, Result, arguments, with_status
from tallystick.importers.usage import Usage
from tallystick.ledger.events import DEFAULT_FLEET, Outcome
from tallystick.ledger.json import MAX_DEPTH, MAX_EVENT_BYTES, dump_json
from tallystick.ledger.times import format_time
from tallystick.streams.injected import is_injected
from tallystick.streams.prices import Prices
from tallystick.streams.sellers import model_name

VOID = 2**53
"""The rank of a report which says that its key is counted under another."""

_CONTENT = ("task", "text", "args", "output", "summary")
_MOST_WAITING = 1000
_ROOM_FOR_ENVELOPE = 1 << 16
# JSON spends up to 12 bytes on a character, and an event has at most two fields of content.
_KEPT_CHARACTERS = MAX_EVENT_BYTES // 32

_formatted = lru_cache(maxsize=4)(format_time)


class Event(NamedTuple):
    data: bytes
    identity: bytes
    """The same whichever file and fleet the event came from."""
    at: int | None
    is_native: bool = False


class ProvisionalEnd(NamedTuple):
    """How a session that can still be resumed has ended so far."""

    outcome: Outcome
    at: int | None
    place: str
    summary: str | None = None
    steps: int = 0
    """How long the session is, if its log has no times to tell that."""


class OpenEnding(NamedTuple):
    """The `run.finished` of an open session. Of two for one run, the greater is the later."""

    at: int
    steps: int
    event: Event


@dataclass(slots=True)
class Log:
    """One file as its reader sees it, and what the reader has made of it so far."""

    source: str | None
    fleet: str = DEFAULT_FLEET
    prices: Prices = field(default_factory=Prices)
    beside: Callable[[str], Any] = lambda _: None
    """The JSON at a path relative to the file, or None."""
    notes: ImportNotes = field(default_factory=ImportNotes)
    events: list[Event] = field(default_factory=list)
    """Of a log that is read line by line."""
    runs: list["Run"] = field(default_factory=list)
    """Of a log that holds whole runs, each to be taken in its own turn."""
    endings: dict[str, OpenEnding] = field(default_factory=dict)
    """By run, in case the user says that the sessions are over."""
    heard: set[str] = field(default_factory=set)
    """Runs of which an ending from an earlier request no longer holds."""
    unpriced: Counter[str] = field(default_factory=Counter)
    estimated: Counter[str] = field(default_factory=Counter)


class _Waiting(NamedTuple):
    call: Call
    key: str
    owner_rank: int | None
    at: int | None


def run_id(name: str | None, *identity: object) -> str:
    """Readable, yet different for two runs of one task."""
    return f"{clean(name or 'run', 120)}-{digest(*identity)[:12]}"


def growing_run_id(
    log: Log,
    name: str | None,
    identity: Callable[[list[Any]], list[Any]],
    history: list[Any],
    *,
    final: bool,
    own: str | None = None,
) -> str:
    """For a run that only its history tells from others, so that a longer log is the same run.

    `identity` puts a history last in the values for `run_id`. `own` is the id for a new run,
    if not that one. A run that is `final` cannot go on.
    """
    stem = clean(name or "run", 120)
    stages = [f"{stem}-{mark[:12]}" for mark in growing_digests(identity([]), history)]
    own = own or run_id(name, *identity(history))
    return log.notes.run_with_history(log.fleet, own, stages, final=final) if stages else own


class Run:
    """Turns what a reader finds of one run into events, with their ids, keys and prices.

    A `streamed` run hands its events over as they are made. Any other does so at `close`.
    """

    def __init__(
        self, log: Log, id: str, *, streamed: bool = False, hooked: Hooked | None = None
    ) -> None:
        """With `hooked`, it joins the run that a hook reported to, less the hook's calls."""
        self.id = (hooked and hooked.run) or clean(id, 200)
        self.hooked = hooked
        self.events = log.events if streamed else []
        self.ending: str | None = None
        """The id of its `run.finished`, if no later version of the log can end otherwise."""
        self.model: str | None = None
        self.owner_rank: int | None = None
        self.total: Usage | None = None
        """What the log says that the whole run spent. Set it before the first `spend`."""
        self.at: int | None = None
        self.log = log
        self._streamed = streamed
        self._waiting: list[_Waiting] = []
        self._spent: list[Usage] = []
        self._numbers: Counter[str] = Counter()

    def advance(self, at: int | None) -> None:
        """Events with no time of their own get the last one that the log gave."""
        self.at = self.at if at is None else at

    def start(
        self,
        agent: str | None,
        task: str | None = None,
        *,
        prompts: Iterable[str] = (),
        task_id: str | None = None,
        parent: str | None = None,
        id: str | None = None,
    ) -> None:
        """If `task` turns out to be the host's text, the task is looked for among `prompts`."""
        if parent and self.hooked and self.hooked.run and self.hooked.subagent:
            return  # It works in its session's run.
        model = self.model and self.model.rpartition("/")[2]
        name = "/".join(dict.fromkeys(filter(None, [agent, model])))
        add = partial(
            self._add,
            "run.started",
            "",
            id=id,
            agent=_name(name),
            model=_model(self.model),
            task=task or None,
            task_id=_name(task_id),
            parent=parent and clean(parent, 200),
        )
        add()
        if task and is_injected(task) and self._take_back():
            add(task=next((text for text in prompts if text and not is_injected(text)), None))

    def say(self, speaker: Speaker, text: str | None, place: str | None = None) -> None:
        if text and not text.isspace():
            place = place or self._number("message")
            self._add("message.sent", place, speaker=speaker, text=text)
            if speaker == "user" and is_injected(text) and self._take_back():
                self._add("message.sent", place, speaker="system", text=text)

    def _take_back(self) -> bool:
        """Drops the last event, unless the ledger has it: its correction would count it twice."""
        if self.log.notes.find(self.log.fleet, self.events[-1].identity.decode()):
            return False
        self.events.pop()
        return True

    def take(self, turn: Turn, place: str | None = None) -> None:
        """A message's results and prose. Its calls need keys, so they go through `call`."""
        for result in turn.results:
            self.answer(result)
        if turn.speaker:
            self.say(turn.speaker, turn.reasoning, place)
            self.say(turn.speaker, turn.text, place)

    def call(self, call: Call, key: str | None = None) -> None:
        """A tool was called. With no `key`, the call is known by its position in the run."""
        key = key or f"{self.id}:{self._number('call')}"
        if all(waiting.key != key for waiting in self._waiting):
            self._waiting.append(_Waiting(call, key, self.owner_rank, self.at))
        if len(self._waiting) > _MOST_WAITING:
            self.leave_unanswered(keep=_MOST_WAITING // 2)

    def answer(self, result: Result) -> None:
        """For the oldest call with its id. A result whose call is not in the log is dropped."""
        for index, waiting in enumerate(self._waiting):
            if None in (result.id, waiting.call.id) or result.id == waiting.call.id:
                self._done(self._waiting.pop(index), result)
                return

    def is_waiting_for(self, call_id: str) -> bool:
        return any(waiting.call.id == call_id for waiting in self._waiting)

    def did(
        self,
        call: Call,
        result: Result | None,
        key: str | None = None,
        *,
        rank: int | None = None,
        id: str | None = None,
    ) -> None:
        """A call with its result, or with None if it has not ended."""
        key = key or f"{self.id}:{self._number('call')}"
        self._done(_Waiting(call, key, self.owner_rank, self.at), result, rank, id)

    def is_recorded(self, call: Call, result: Result, key: str) -> bool:
        """Whether the ledger has the very event that `did` would make."""
        count = len(self.events)
        self.did(call, result, key)
        made = [event.identity.decode() for event in self.events[count:]]
        del self.events[count:]
        return any(self.log.notes.find(self.log.fleet, id) for id in made)

    def leave_unanswered(self, keep: int = 0) -> None:
        """Count the calls that have no result. One that comes later outranks this."""
        now = self.at
        while len(self._waiting) > keep:
            waiting = self._waiting.pop(0)
            self.at = waiting.at
            self._done(waiting, None)
        self.at = now

    def spend(
        self,
        usage: Usage,
        key: str | None = None,
        *,
        model: str | None = None,
        rank: int | None = None,
        purpose: Literal["check"] | None = None,
        cost_elsewhere: bool = False,
        is_estimate: bool = False,
        is_partial: bool = False,
        id: str | None = None,
    ) -> None:
        """A model call. Under one key, the report with the most tokens counts.

        `is_partial` says that the log leaves out some kinds of token, so the cost is unknown.
        """
        model = model or self.model
        if not self._streamed:
            self._spent.append(usage)
        cost_elsewhere = cost_elsewhere or bool(self.total and self.total.usd)
        usd, pricing = (None, "unknown") if is_partial else self._cost(usage, model, cost_elsewhere)
        key = key or f"{self.id}:{self._number('usage')}"
        self._add(
            "usage.recorded",
            "",
            id=id,
            key=_name(key),
            rank=usage.tokens if rank is None else rank,
            owner_rank=self.owner_rank,
            model=_model(model),
            calls=usage.calls,
            input_tokens=usage.input,
            output_tokens=usage.output,
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            usd=usd,
            pricing="estimated" if is_estimate else pricing,
            purpose=purpose,
        )
        for index, (advisor, advice) in enumerate(usage.advisors):
            self.spend(
                replace(advice, calls=1),
                f"{key}:advisor-{index}",
                model=advisor,
                purpose=purpose,
                cost_elsewhere=cost_elsewhere or bool(usage.usd),
            )

    def estimate(self, usage: Usage, model: str | None) -> float | None:
        return self.log.prices.estimate(model, usage, self.at) if model else None

    def void(self, key: str, rank: int = VOID) -> None:
        """Whatever is reported under the key at a lower rank is counted elsewhere."""
        self._add("usage.recorded", "", key=_name(key), rank=rank, calls=0)

    def void_call(self, key: str, tool: str) -> None:
        """The tool call with this key is counted under another."""
        self._add("action.done", "", key=_name(key), rank=VOID, tool=_name(tool))

    def finish(self, outcome: Outcome, summary: str | None = None, *, whole: object = None) -> None:
        """`whole` is the log's history, for a run that cannot go on from here."""
        self._settle()
        self.ending = f"end:{digest(self.id, whole)}" if whole else None
        self._add("run.finished", "", id=self.ending, outcome=outcome, summary=summary or None)

    def leave_open(self, last: ProvisionalEnd | None, id: str | None = None) -> None:
        """The log stops here, but may grow. With no `last`, the run is never finished for that."""
        self._settle()
        if last:
            self.advance(last.at)
            self._add("run.finished", last.place, id, outcome=last.outcome, summary=last.summary)
            self.log.endings[self.id] = OpenEnding(self.at or 0, last.steps, self.events.pop())

    def close(self) -> None:
        """Hand over a run that was read whole."""
        self._settle()
        self.log.runs.append(self)

    def _settle(self) -> None:
        self.leave_unanswered()
        total, self.total = self.total, None
        if total is None:
            return
        rest = total.beyond(self._spent)
        # Rounding alone can leave a nano-dollar a call.
        has_cost = (rest.usd or 0) > len(self._spent) * 1e-9
        if rest.calls or rest.tokens or has_cost:
            known = bool(total.usd) and not has_cost
            rest = replace(rest, usd=None) if known else rest
            rank = 2 * total.calls + total.has_tokens
            self.spend(rest, f"{self.id}:total", rank=rank, cost_elsewhere=known)

    def _cost(
        self, usage: Usage, model: str | None, elsewhere: bool
    ) -> tuple[float | None, str | None]:
        # Harnesses write a cost of 0 for a model whose price they do not know.
        if usage.usd or (usage.usd == 0 and usage.has_tokens and not usage.tokens):
            return usage.usd, None
        if elsewhere:
            return None, "elsewhere"
        if not (usage.has_tokens or usage.web_searches):
            return None, "unknown"
        usd = self.estimate(usage, model)
        if usd is None:
            self.log.unpriced[model or "(not named)"] += 1
            return None, "unknown"
        self.log.estimated[model or ""] += 1
        return round(usd, 9), "estimated"

    def _done(
        self,
        waiting: _Waiting,
        result: Result | None,
        rank: int | None = None,
        id: str | None = None,
    ) -> None:
        call = waiting.call
        if self.hooked and self.hooked.covers(call, waiting.key, result):
            return
        known = with_status(call, result or Result())
        args = arguments(call)
        self._add(
            "action.done",
            "",
            id=id,
            key=_name(waiting.key),
            rank=int(result is not None) if rank is None else rank,
            owner_rank=waiting.owner_rank,
            tool=_name(call.tool),
            args={"input": prose(args)} if _is_too_deep(args) else args,
            ok=known.ok,
            exit_code=known.exit_code,
            output=known.output,
            paths=call.paths and [clean(path, 4096) for path in call.paths],
            seconds=known.seconds,
        )

    def _number(self, kind: str) -> str:
        self._numbers[kind] += 1
        return f"{kind}-{self._numbers[kind]}"

    def _add(self, type: str, place: str, id: str | None = None, **fields: object) -> None:
        event: Json = {"type": type, "run": self.id}
        if self.at is not None:
            event["at"] = _formatted(self.at)
        event.update((name, value) for name, value in fields.items() if value is not None)
        body = dump_json(event)
        if len(body) > MAX_EVENT_BYTES - _ROOM_FOR_ENVELOPE:
            body = dump_json({k: _cut(v) if k in _CONTENT else v for k, v in event.items()})
        id = id or hashlib.sha256(dump_json(place) + body).hexdigest()[:32]
        envelope = {"id": id, "fleet": self.log.fleet}
        if type == "run.started" and self.log.source:
            envelope["source"] = self.log.source
        self.events.append(Event(dump_json(envelope)[:-1] + b"," + body[1:], id.encode(), self.at))


def _name(value: str | None) -> str | None:
    return clean(value, 400) if value else None


def _model(written: str | None) -> str | None:
    return _name(written and model_name(written))


def _is_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH - 2):
        nested = (
            v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)
        )
        if not (level := [child for children in nested for child in children]):
            return False
    return True


def _cut(value: object) -> object:
    text = prose(value)
    if len(text) <= _KEPT_CHARACTERS:
        return value
    half = _KEPT_CHARACTERS // 2
    kept = f"{text[:half]}\n[tallystick: cut {len(text) - 2 * half:,} characters]\n{text[-half:]}"
    return kept if isinstance(value, str) else {"input": kept}
