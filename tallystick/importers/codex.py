"""Codex rollouts.

Usage is a running total that is often written twice. A fork copies its parent's history under new
times, so a model call is keyed by its turn and that total, which the copy keeps. A compaction is
left out of the total, and shows only as a `token_usage_record`.
"""

from collections import Counter
from dataclasses import dataclass, replace

from tallystick.importers.codex_scripts import Scripts
from tallystick.importers.fields import (
    Json,
    count,
    digest,
    is_random,
    label,
    moment,
    part,
    text,
)
from tallystick.importers.hooked import Hooked
from tallystick.importers.messages import Turn, read_turn
from tallystick.importers.reader import Reader
from tallystick.importers.run import Log, ProvisionalEnd, Run, run_id
from tallystick.importers.session import replace_printout
from tallystick.importers.telemetry.provisional import replace_telemetry
from tallystick.importers.tools import Call, Result
from tallystick.importers.usage import Usage, provider_usage
from tallystick.ledger.errors import InputError
from tallystick.streams.hook_ids import is_numbered

_MOST_LINES_BEFORE_A_MODEL = 200
_END_OF_TIME_MS = 2**48


@dataclass(slots=True)
class _Response:
    id: str
    usage: Usage
    at: int | None
    place: str
    """Where it would take the running total."""
    is_reported: bool = False


class Codex(Reader):
    name = "Codex"

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._run: Run | None = None
        self._session = self._thread = ""
        self._parent: str | None = None
        self._family = ""
        """The oldest ancestor that the log names."""
        self._turn: str | None = None
        self._held: list[tuple[int | None, Turn]] | None = []
        self._copied: list[tuple[int | None, Usage, str]] = []
        """Calls of a fork that came before any turn, each with its place in the running total."""
        self._total = Usage()
        self._restarts = 0
        """How often the running total has begun again."""
        self._terms = Usage()
        """The seller and the service tier in force."""
        self._response: _Response | None = None
        """The last that was recorded, until the running total shows whether it holds it."""
        self._response_id: str | None = None
        self._counted: Usage | None = None
        """The last call in the running total, if no record of it has come yet."""
        self._unnamed: Counter[str] = Counter()
        self._is_subagent = False
        self._scripts: Scripts | None = None
        self._own_from = 0
        """The `ordinal` at which a subagent's copy of its parent's history ends."""
        self._is_inherited = False
        self._last: ProvisionalEnd | None = None

    @staticmethod
    def recognises(record: Json) -> bool:
        kinds = ("session_meta", "turn_context", "response_item", "event_msg")
        return record.get("type") in kinds and isinstance(record.get("payload"), dict)

    def read(self, record: Json) -> None:
        kind, payload, at = (
            text(record, "type"),
            part(record, "payload"),
            moment(record, "timestamp"),
        )
        if kind is None or "payload" not in record:
            raise InputError("it has no `type` or no `payload`")
        if kind == "session_meta":
            self._read_meta(payload, moment(payload, "timestamp") or at)
        run = self._run or self._open(run_id("codex", record), None, at, {})
        self._is_inherited = (count(record, "ordinal") or 0) < self._own_from
        if kind == "turn_context" or payload.get("type") == "task_started":
            self._begin_turn(run, payload)
        elif kind == "response_item":
            self._take(run, at, turn := read_turn(payload))
            if turn.speaker == "agent":
                goes_on = turn.calls or payload.get("phase") == "commentary"
                self._note_last_word(record, at, None if goes_on else turn.text.strip())
        elif kind == "event_msg" and _is_failure(payload):
            self._note_last_word(record, at, None)
        elif kind == "event_msg" and payload.get("type") == "token_count":
            self._count(run, at, part(payload, "info"))
        elif kind == "event_msg" and payload.get("type") == "item_completed" and self._scripts:
            self._scripts.read_item(part(payload, "item"), at)
        elif kind == "token_usage_record":
            self._read_response(run, at, payload)
        elif kind == "event_msg" and payload.get("type") == "thread_settings_applied":
            tier = label(part(payload, "thread_settings"), "service_tier")
            self._terms = replace(self._terms, service_tier=tier)

    def pause(self) -> None:
        if self._scripts:
            self._scripts.pause()
        if self._run:
            self._report_response(self._run)
            replace_telemetry(self._run, self._session, self._thread)
        copied, self._copied = self._copied, []
        if (run := self._run) is None:
            return
        for at, usage, place in copied:
            run.advance(at)
            run.spend(usage, f"usage:{self._family}:{place}")
            if run.id != self._family:
                # A fork of this fork may name no older ancestor, and so repeat the call as ours.
                run.void(f"usage:{run.id}:{place}")

    def end(self) -> None:
        if self._run:
            self._start(self._run)
            self.pause()
            last = self._last or ProvisionalEnd("failed", None, "")
            self._run.leave_open(None if self._is_subagent else last)

    def _note_last_word(self, record: Json, at: int | None, answer: str | None) -> None:
        self._last = ProvisionalEnd(
            "delivered" if answer else "failed", at, digest(record), answer or None
        )

    def _read_meta(self, meta: Json, created: int | None) -> None:
        if (id := text(meta, "id")) is None:
            raise InputError("`session_meta` has no `id`")
        parent = label({**_spawn(meta), **meta}, "forked_from_id", "parent_thread_id")
        if self._run is None:
            self._open(id, parent, created, meta)
        elif id == self._run.id:
            return
        elif id == self._family or self._held == []:
            # A fork repeats its ancestors' first lines. Early versions name them in no other way.
            self._parent, self._family = self._parent or id, parent or id
            self._run.owner_rank = (self._run.owner_rank or 0) % _END_OF_TIME_MS
        else:
            self.end()
            self._open(id, parent, created, meta)
        if self._run and id == self._run.id:
            self._terms = Usage(seller=label(meta, "model_provider"))

    def _open(self, id: str, parent: str | None, created: int | None, meta: Json) -> Run:
        self._is_subagent, self._last = _is_subagent(meta), None
        self._own_from = count(meta, "subagent_history_start_ordinal") or 0
        session = (self._is_subagent and label(meta, "session_id")) or id
        self._session, self._thread = session, id
        hooked = Hooked(self.log.notes, self.log.fleet, session, None if session == id else id)
        self._run = run = Run(self.log, id, streamed=True, hooked=hooked)
        self._scripts = Scripts(run)
        self._parent, self._family, self._turn = parent, parent or id, None
        self._held, self._total, self._restarts = [], Usage(), 0
        self._response = self._counted = None
        run.advance(created)
        # Of the sessions that hold a call, the oldest made it.
        age = _END_OF_TIME_MS - 1 - (created or 0) // 1000
        run.owner_rank = age + (_END_OF_TIME_MS if parent is None else 0)
        return run

    def _begin_turn(self, run: Run, context: Json) -> None:
        self._report_response(run)
        self._response = self._counted = None
        if "service_tier" in context:
            self._terms = replace(self._terms, service_tier=label(context, "service_tier"))
        if is_random(turn := label(context, "turn_id")):
            # Where turns have ids, a call outside any is the parent's, and is counted there.
            self._turn, self._copied = turn, []
        run.model = label(context, "model") or run.model

    def _start(self, run: Run) -> None:
        held, self._held = self._held, None
        if held is None:
            return
        asked = [turn.text for _, turn in held if turn.speaker == "user"]
        # Codex puts its own context in user messages before the user's.
        run.start("codex", asked[-1] if asked else None, prompts=asked[::-1], parent=self._parent)
        replace_printout(run)
        for at, turn in held:
            self._take(run, at, turn)

    def _take(self, run: Run, at: int | None, turn: Turn) -> None:
        if self._held is not None:
            if turn.speaker != "agent" and len(self._held) < _MOST_LINES_BEFORE_A_MODEL:
                self._held.append((at, turn))
                return
            self._start(run)
        run.advance(at)
        if self._is_inherited and run.hooked and run.hooked.run:
            return
        if self._scripts:
            self._scripts.answer(turn.results)
        run.take(turn)
        for call in turn.calls:
            key = call.id or self._name(call.args)
            if call.id and is_numbered(call.id):
                key = digest(call.id, call.tool, call.args, self._total.tokens)
            if call.tool == "web_search":
                run.did(call, Result(), f"call:{key}")
                if _is_billed_search(call):
                    fee = Usage(web_searches=1, calls=0, seller=self._terms.seller)
                    run.spend(fee, f"search:{key}")
            elif call.tool == "exec" and isinstance(call.args, str) and self._scripts:
                self._scripts.begin(call, f"call:{key}", is_inherited=self._is_inherited)
            else:
                run.call(call, f"call:{key}")

    def _name(self, args: object) -> str:
        """For a call with no id: the same in a fork's copy."""
        place = digest(self._key(), args)
        self._unnamed[place] += 1
        return f"{place}-{self._unnamed[place]}"

    def _key(self, place: str | None = None) -> str:
        return f"usage:{self._turn or self._family}:{place or self._place(self._total)}"

    def _place(self, total: Usage) -> str:
        restarts = 0 if self._turn else self._restarts
        return f"{restarts}:{total.input}:{total.cache_read}:{total.output}"

    def _read_response(self, run: Run, at: int | None, record: Json) -> None:
        """Keyed as the running total would key it, so that a log cut between the two agrees."""
        usage = provider_usage(part(record, "usage"))
        id = label(record, "response_id") or digest(record)
        counted, self._counted = self._counted, None
        if not usage.tokens or id == self._response_id:
            return
        self._response_id = id
        if counted and _is_same_call(usage, counted):
            return
        total = self._total
        place = self._place(
            Usage(
                _plus(total.input, usage.input),
                _plus(total.output, usage.output),
                _plus(total.cache_read, usage.cache_read),
            )
        )
        if self._response and self._response.place == place:
            self._response = replace(self._response, place=self._response.id, is_reported=False)
        self._report_response(run)
        self._response = _Response(id, usage, at, place)

    def _report_response(self, run: Run) -> None:
        if (response := self._response) and not response.is_reported:
            response.is_reported = True
            self._spend(run, response.at, response.usage, response.place)

    def _count(self, run: Run, at: int | None, info: Json) -> None:
        if not info:
            return
        # Codex also writes the size of the context as `total_tokens`.
        total = provider_usage({**part(info, "total_token_usage"), "total_tokens": None})
        last = provider_usage(part(info, "last_token_usage"))
        if not total.has_tokens:
            raise InputError("`token_count` has no `total_token_usage`")
        if not last.has_tokens:
            last = replace(total.beyond([self._total]), calls=1)
        if total == self._total:
            return
        self._restarts += total.tokens < self._total.tokens
        self._total = total
        if not last.tokens:
            return
        place, response = self._place(total), self._response
        if response and _is_same_call(response.usage, last):
            # An earlier import may have ended between the record and this line.
            if response.place != place:
                run.void(self._key(response.place))
            self._counted = None
        else:
            self._report_response(run)
            self._counted = last
        self._response = None
        self._spend(run, at, last, place)

    def _spend(self, run: Run, at: int | None, usage: Usage, place: str) -> None:
        usage = replace(usage, seller=self._terms.seller, service_tier=self._terms.service_tier)
        self._start(run)
        run.advance(at)
        if self._parent and self._turn is None:
            self._copied.append((at, usage, place))
        else:
            run.spend(usage, self._key(place))


def _is_billed_search(call: Call) -> bool:
    """Opening a page, or finding text in one, has no fee."""
    return not isinstance(call.args, dict) or call.args.get("type") in (None, "search")


def _is_same_call(one: Usage, other: Usage) -> bool:
    return (one.tokens, one.output) == (other.tokens, other.output)


def _plus(one: int | None, other: int | None) -> int | None:
    return one if other is None else (one or 0) + other


def _is_failure(event: Json) -> bool:
    kind = event.get("type")
    return kind in ("error", "turn_aborted") or (
        kind == "task_complete" and bool(event.get("error"))
    )


def _is_subagent(meta: Json) -> bool:
    source = meta.get("source")
    return (isinstance(source, dict) and "subagent" in source) or bool(meta.get("parent_thread_id"))


def _spawn(meta: Json) -> Json:
    """`source` is a word, except in a subagent that another session started."""
    value: object = meta
    for key in ("source", "subagent", "thread_spawn"):
        value = value.get(key) if isinstance(value, dict) else None
    return value if isinstance(value, dict) else {}
