"""Claude Code's transcripts, and what `claude -p --output-format stream-json` prints.

A response is written a line a block, and resumed, forked and subagent logs repeat responses.
So a model call is keyed by its message id and a tool call by its own id, across the fleet.
"""

from collections import deque
from dataclasses import dataclass, field, replace

from tallystick.importers.claude_bills import Bills, Response
from tallystick.importers.fields import (
    Json,
    amount,
    digest,
    label,
    moment,
    part,
    text,
)
from tallystick.importers.hooked import Hooked
from tallystick.importers.messages import Turn, read_turn
from tallystick.importers.reader import Reader
from tallystick.importers.run import Log, ProvisionalEnd, Run, run_id
from tallystick.importers.telemetry.provisional import replace_telemetry
from tallystick.importers.usage import Usage, provider_usage
from tallystick.ledger.errors import InputError
from tallystick.ledger.times import SECOND
from tallystick.streams.hook_ids import is_numbered

_MOST_LINES_BEFORE_A_MODEL = 200
_REMEMBERED_RESPONSES = 50_000
_END_OF_TIME_SECONDS = 2**34 - 1
_SUBAGENT_TOOLS = ("Task", "Agent", "Workflow")
_INTERRUPTED = "[Request interrupted by user"


@dataclass(slots=True)
class _Session:
    run: Run
    bills: Bills
    parent: str | None
    opened: int | None
    """The time on its first line. A copy keeps the old times, but may follow a line of its own."""
    recent: deque[tuple["_Session", str]]
    """The responses that all the sessions of the file remember, oldest first."""
    held: list[tuple[Json, Turn]] | None = field(default_factory=list)
    """Lines that wait for the model's name, which `run.started` needs. None once it is known."""
    responses: dict[str, Response] = field(default_factory=dict)
    unreported: str | None = None
    last: ProvisionalEnd | None = None


class ClaudeCode(Reader):
    name = "Claude Code"

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._sessions: dict[str, _Session] = {}
        self._recent: deque[tuple[_Session, str]] = deque()
        self._main: str | None = None

    @staticmethod
    def recognises(record: Json) -> bool:
        is_turn = record.get("type") in ("user", "assistant")
        return is_turn and isinstance(record.get("message"), dict)

    def read(self, record: Json) -> None:
        kind = text(record, "type")
        if kind is None:
            raise InputError("it has no `type`")
        if kind == "result":
            self._conclude(self._session(record), record)
        elif kind == "cost-state":
            _start(session := self._session(record))
            _report(session)
            session.bills.read_cost_state(record)
        elif kind == "progress" and (relayed := _relayed(record)):
            self.read(relayed)
        elif record.get("subtype") == "init" and label(record, "session_id"):
            self._session(record).bills.read_init(record)
        elif record.get("subtype") == "compact_boundary" and label(record, "session_id"):
            self._session(record).bills.has_compacted = True
        if kind not in ("user", "assistant"):
            if label(record, "sessionId") and moment(record, "timestamp"):
                self._session(record)
            if isinstance(other := record.get("message"), dict) and "usage" in other:
                raise InputError(f"it has usage, but the unknown type {kind[:40]!r}")
            return
        if not (message := part(record, "message")):
            raise InputError("it has no `message`")
        session, turn = self._session(record), read_turn({**message, "role": kind})
        # A bad line is refused under its own number, not when it is let go.
        _usage(record)
        part(record, "forkedFrom")
        if session.held is None:
            _read_line(session, record, turn)
            return
        session.held.append((record, turn))
        if (kind == "assistant" and not _is_made_up(record)) or len(
            session.held
        ) > _MOST_LINES_BEFORE_A_MODEL:
            _start(session)

    def pause(self) -> None:
        for id, session in self._sessions.items():
            _report(session)
            replace_telemetry(session.run, session.parent or id, id)

    def end(self) -> None:
        for id, session in self._sessions.items():
            _start(session)
            _report(session)
            replace_telemetry(session.run, session.parent or id, id)
            session.run.leave_open(None if session.parent else session.last)

    def _session(self, record: Json) -> _Session:
        main = label(record, "sessionId", "session_id") or self._main or run_id(None, record)
        self._main = main
        subagent = text(record, "agentId") if record.get("isSidechain") is not False else None
        id = f"{main}:{subagent}" if subagent else main
        if id not in self._sessions:
            parent = main if subagent else None
            hooked = Hooked(self.log.notes, self.log.fleet, main, subagent)
            run = Run(self.log, id, streamed=True, hooked=hooked)
            opened = moment(record, "timestamp")
            self._sessions[id] = _Session(run, Bills(run), parent, opened, self._recent)
        return self._sessions[id]

    def _conclude(self, session: _Session, result: Json) -> None:
        _start(session)
        _report(session)
        run, session.last = session.run, None
        session.bills.read_result(result)
        run.finish("failed" if result.get("is_error") else "delivered", label(result, "result"))


def _relayed(progress: Json) -> Json | None:
    """A subagent's line in its parent's log, as the subagent's own log has it."""
    data = progress.get("data")
    line = data.get("message") if isinstance(data, dict) else None
    if not (isinstance(data, dict) and isinstance(line, dict) and ClaudeCode.recognises(line)):
        return None
    agent = label(data, "agentId") or label(progress, "parentToolUseID") or "subagent"
    inherited = {key: progress.get(key) for key in ("sessionId", "timestamp", "forkedFrom")}
    return {**inherited, **line, "isSidechain": True, "agentId": agent}


def _model(record: Json) -> str | None:
    return None if _is_made_up(record) else label(record["message"], "model")


def _is_made_up(record: Json) -> bool:
    """Claude Code writes its own notices and errors as replies that no model gave."""
    return label(record["message"], "model") == "<synthetic>"


def _usage(record: Json) -> Usage:
    usage = provider_usage(part(record, "message", "usage"))
    return replace(usage, usd=amount(record, "costUSD"))


def _start(session: _Session) -> None:
    held, session.held = session.held, None
    if not held:
        return
    run = session.run
    run.model = _model(held[-1][0])
    run.advance(moment(held[0][0], "timestamp"))
    asked = [t.text for line, t in held if t.speaker == "user" and not line.get("isMeta")]
    parent = session.parent or label(part(held[0][0], "forkedFrom"), "sessionId")
    run.start("claude-code", next(filter(None, asked), None), prompts=asked, parent=parent)
    for record, turn in held:
        _read_line(session, record, turn)


def _read_line(session: _Session, record: Json, turn: Turn) -> None:
    run, message = session.run, record["message"]
    place = label(record, "uuid") or digest(record)
    key = f"message:{label(message, 'id') or label(record, 'requestId') or place}"
    if turn.speaker == "agent" and key != session.unreported:
        _report(session)
    run.advance(moment(record, "timestamp"))
    run.owner_rank = _owner_rank(session, record)
    if not (record.get("isSidechain") or record.get("forkedFrom")):
        _note_last_word(session, record, turn, place)
    if _is_made_up(record) or record.get("isMeta") or record.get("isCompactSummary"):
        turn.speaker = "system"
    run.take(turn, place)
    for call in turn.calls:
        session.bills.has_delegated |= call.tool in _SUBAGENT_TOOLS
        id = call.id or digest(place, call.tool, call.args)
        run.call(call, f"call:{digest(label(message, 'id'), id) if is_numbered(id) else id}")
    if turn.speaker != "agent":
        return
    usage = _usage(record)
    if (known := session.responses.get(key)) is None:
        response = Response(usage, _model(record), run.owner_rank, run.at)
        response.is_copy = bool(record.get("forkedFrom"))
        response.is_subagents = bool(record.get("parent_tool_use_id"))
        if "sessionId" in record and not (session.responses or session.parent):
            session.bills.note_opening(key)
        session.responses[key] = session.bills.unbilled[key] = response
        _remember(session, key)
    else:
        known.usage = known.usage.largest(usage)
    session.unreported = key


def _note_last_word(session: _Session, record: Json, turn: Turn, place: str) -> None:
    """What the user types after an answer, such as `/exit`, does not take the answer back."""
    is_reply = turn.speaker == "agent" and not _is_made_up(record)
    is_interruption = turn.speaker == "user" and turn.text.startswith(_INTERRUPTED)
    goes_on = turn.calls or label(record["message"], "stop_reason") == "tool_use"
    if is_reply and turn.text.strip() and not goes_on:
        session.last = ProvisionalEnd("delivered", session.run.at, place, turn.text)
    elif is_reply or is_interruption or record.get("isApiErrorMessage") or not session.last:
        session.last = ProvisionalEnd("failed", session.run.at, place)


def _remember(session: _Session, key: str) -> None:
    session.recent.append((session, key))
    if len(session.recent) > _REMEMBERED_RESPONSES:
        holder, oldest = session.recent.popleft()
        if holder.unreported == oldest:
            _report(holder)
        del holder.responses[oldest]
        holder.bills.unbilled.pop(oldest, None)


def _owner_rank(session: _Session, record: Json) -> int:
    """An original outranks a marked copy or a subagent, and an older session a newer one.

    Among equals a digest decides, because the order of import must not.
    """
    is_subagent = record.get("isSidechain", "agentId" in record)
    standing = 0 if record.get("forkedFrom") else 1 if is_subagent else 2
    age = max(_END_OF_TIME_SECONDS - (session.opened or 0) // SECOND, 0)
    return standing << 50 | age << 16 | int(digest(session.run.id)[:4], 16)


def _report(session: _Session) -> None:
    key, session.unreported = session.unreported, None
    if key is None:
        return
    run, response = session.run, session.responses[key]
    now, run.at, run.owner_rank = run.at, response.at, response.owner_rank
    run.spend(response.usage, key, model=response.model, rank=2 * response.usage.tokens)
    run.at = now
