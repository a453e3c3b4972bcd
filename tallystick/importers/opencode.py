"""What `opencode run --format json` prints, and the sessions that `opencode export` writes.

Both are made of the same parts, so a part's id is its key. Only an export names the model and
holds the prompts.
"""

from dataclasses import replace

from tallystick.importers.fields import (
    Json,
    amount,
    count,
    digest,
    exit_code,
    label,
    moment,
    part,
    parts,
    text,
)
from tallystick.importers.messages import prose
from tallystick.importers.reader import Reader
from tallystick.importers.run import Log
from tallystick.importers.session import Session
from tallystick.importers.tools import Call, Result
from tallystick.importers.usage import Usage
from tallystick.ledger.errors import InputError

_AGENT = "opencode"
_EVENTS = ("step_start", "step_finish", "tool_use", "text", "reasoning", "error")


class OpenCode(Reader):
    name = "OpenCode"

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._sessions: dict[str, Session] = {}

    @staticmethod
    def recognises(record: Json) -> bool:
        return _is_export(record) or (record.get("type") in _EVENTS and "sessionID" in record)

    def read(self, record: Json) -> None:
        if _is_export(record):
            self._read_export(part(record, "info"), parts(record, "messages"))
            return
        if (id := text(record, "sessionID")) is None:
            raise InputError("it has no `sessionID`")
        at, piece = moment(record, "timestamp"), part(record, "part")
        session = self._session(id, at)
        session.at(at)
        _read_part(session, piece, {})
        if record.get("type") == "error":
            session.finish(failed=True)
        elif piece.get("type") == "step-finish" and piece.get("reason") == "stop":
            session.finish(failed=False)

    def end(self) -> None:
        for session in self._sessions.values():
            session.end()

    def _session(self, id: str, at: int | None, parent: str | None = None) -> Session:
        if id not in self._sessions:
            self._sessions[id] = Session(self.log, id, _AGENT, at, parent)
        return self._sessions[id]

    def _read_export(self, about: Json, messages: list[Json]) -> None:
        created = moment(part(about, "time"), "created")
        session = self._session(about["id"], created, label(about, "parentID"))
        for message in messages:
            info, pieces = part(message, "info"), parts(message, "parts")
            at, place = moment(part(info, "time"), "created"), text(info, "id") or digest(info)
            if info.get("role") == "user":
                session.prompt("user", _said(pieces, synthetic=False), place, at)
                session.prompt("system", _said(pieces, synthetic=True), place, at)
                continue
            run = session.at(at, label(info, "modelID"))
            for piece in pieces:
                _read_part(session, piece, info)
            has_steps = any(piece.get("type") == "step-finish" for piece in pieces)
            if not has_steps and (usage := _usage(info, info)).tokens:
                run.spend(usage, f"opencode:{place}")
            if info.get("error"):
                session.last_word(None, place)


def _is_export(record: Json) -> bool:
    about = record.get("info")
    id = about.get("id") if isinstance(about, dict) else None
    return isinstance(id, str) and id.startswith("ses_") and "messages" in record


def _read_part(session: Session, piece: Json, message: Json) -> None:
    run, kind = session.run, piece.get("type")
    key = f"opencode:{text(piece, 'id') or digest(run.id, run.at, piece)}"
    if kind in ("text", "reasoning"):
        run.advance(moment(part(piece, "time"), "end"))
        run.say("agent", said := text(piece, "text"), key)
        session.last_word(said if kind == "text" else None, key)
    elif kind == "tool":
        state = part(piece, "state")
        run.advance(moment(part(state, "time"), "end"))
        run.did(Call(text(piece, "tool") or "tool", state.get("input")), _result(state), key)
        session.last_word(None, key)
    elif kind == "step-finish":
        usage = _usage(piece, message)
        run.spend(usage, key, rank=2 * usage.tokens + bool(run.model))


def _result(state: Json) -> Result | None:
    if state.get("status") not in ("completed", "error"):
        return None
    start, end = (amount(part(state, "time"), key, most=1e15) for key in ("start", "end"))
    return Result(
        prose(state.get("output") or state.get("error")),
        ok=state["status"] == "completed",
        exit_code=exit_code(part(state, "metadata").get("exit")),
        seconds=(end - start) / 1000 if start and end and 0 <= end - start < 1e12 else None,
    )


def _usage(holder: Json, message: Json) -> Usage:
    """Input leaves out the cache. Whether output leaves out reasoning depends on the version."""
    tokens = part(holder, "tokens")
    usage = Usage(
        input=count(tokens, "input"),
        output=count(tokens, "output"),
        cache_read=count(part(tokens, "cache"), "read"),
        cache_write=count(part(tokens, "cache"), "write"),
        usd=amount(holder, "cost"),
        seller=label(message, "providerID"),
    )
    reasoning, output = count(tokens, "reasoning") or 0, usage.output or 0
    if total := count(tokens, "total"):
        apart = min(max(total - usage.tokens, 0), reasoning)
    else:
        apart = reasoning if reasoning > output else 0
    return replace(usage, output=output + apart) if apart else usage


def _said(pieces: list[Json], *, synthetic: bool) -> str:
    """OpenCode adds synthetic parts to a user's message, such as a file that it names."""
    chosen = (
        p for p in pieces if p.get("type") == "text" and bool(p.get("synthetic")) == synthetic
    )
    return "\n".join(filter(None, (text(piece, "text") for piece in chosen)))
