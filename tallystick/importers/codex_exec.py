"""What `codex exec --json` prints.

It names no model, prompt or time, and shows turns rather than model calls. Its usage is the
thread's running total, which a resumed process carries on. Each process numbers its items afresh.
"""

from collections import Counter
from dataclasses import replace

from tallystick.importers.fields import Json, digest, exit_code, label, part, parts, text
from tallystick.importers.hooked import Hooked
from tallystick.importers.messages import prose
from tallystick.importers.reader import Reader
from tallystick.importers.run import Log, run_id
from tallystick.importers.session import Printout, Session
from tallystick.importers.tools import Call, Result
from tallystick.importers.usage import Usage, provider_usage
from tallystick.ledger.errors import InputError

_OPENINGS = ("thread.started", "session.created")


class CodexExec(Reader):
    name = "codex exec"

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._thread: _Thread | None = None
        self._threads: dict[str, _Thread] = {}

    @staticmethod
    def recognises(record: Json) -> bool:
        if record.get("type") in _OPENINGS:
            return bool(label(record, "thread_id", "session_id"))
        return record.get("type") == "item.completed" and isinstance(record.get("item"), dict)

    def read(self, record: Json) -> None:
        if (kind := text(record, "type")) is None:
            raise InputError("it has no `type`")
        if kind in _OPENINGS or self._thread is None:
            id = text(record, "thread_id", "session_id") or run_id("codex", record)
            if id not in self._threads:
                self._threads[id] = _Thread(self.log, id)
            self._thread = self._threads[id]
            self._thread.begin_process()
        self._thread.read(kind, record)

    def pause(self) -> None:
        for thread in self._threads.values():
            thread.printout.save()

    def end(self) -> None:
        self.pause()
        for thread in self._threads.values():
            thread.session.end()


class _Thread:
    """One Codex thread, over all the processes that the file holds of it."""

    def __init__(self, log: Log, id: str) -> None:
        self.session = Session(log, Hooked(log.notes, log.fleet, id).run or id, "codex", None)
        self.printout = Printout(self.session.run)
        self._history = ""
        """A digest of what this process has printed, which tells its items from another's."""
        self._started: dict[str | None, str] = {}
        self._repeats: Counter[str] = Counter()
        self._total = self._restarts = 0

    def begin_process(self) -> None:
        self._history, self._started = "", {}

    def read(self, kind: str, record: Json) -> None:
        if self.printout.is_replaced:
            # A rollout does not show that the process has ended.
            if kind in ("turn.completed", "turn.failed"):
                self.session.run.finish("failed" if kind == "turn.failed" else "delivered")
        elif kind in ("item.started", "item.completed"):
            self._read_item(part(record, "item"), is_done=kind == "item.completed")
        elif kind == "turn.completed":
            self._read_total(provider_usage(part(record, "usage")))
            self.session.finish(failed=False)
        elif kind == "turn.failed":
            self.session.finish(failed=True)

    def _read_item(self, item: Json, *, is_done: bool) -> None:
        run, id, kind = self.session.at(None), text(item, "id"), text(item, "type", "item_type")
        call = _call(kind, item)
        if (key := self._started.pop(id, None)) is None:
            place = digest(self._history, id, kind, call and call.args)
            self._repeats[place] += 1
            key = f"exec:{run.id}:{place}-{self._repeats[place]}"
        if is_done:
            self._history = digest(self._history, item)
        else:
            self._started[id] = key
        if call:
            self.printout.did(call, _result(item) if is_done else None, key)
            self.session.last_word(None, key)
        elif is_done and kind in ("agent_message", "assistant_message", "reasoning"):
            run.say("agent", said := text(item, "text"), key)
            self.session.last_word(None if kind == "reasoning" else said, key)

    def _read_total(self, total: Usage) -> None:
        # Early versions began again from nothing in each process.
        self._restarts += total.tokens < self._total
        self._total, key = total.tokens, f"exec:{self.session.at(None).id}"
        self.printout.spend(replace(total, calls=0), f"{key}:total-{self._restarts}")
        self.printout.spend(Usage(), f"{key}:turn-{total.tokens}", cost_elsewhere=True)


def _call(kind: str | None, item: Json) -> Call | None:
    match kind:
        case "command_execution":
            return Call("shell", {"command": text(item, "command")})
        case "file_change":
            changes = parts(item, "changes")
            paths = [path for change in changes if (path := text(change, "path"))]
            return Call("apply_patch", {"changes": changes}, paths=paths)
        case "mcp_tool_call":
            return Call(f"mcp__{text(item, 'server')}__{text(item, 'tool')}", item.get("arguments"))
        case "collab_tool_call":
            return Call(text(item, "tool") or kind, {"prompt": item.get("prompt")})
        case "web_search":
            return Call(kind, {"query": item.get("query")})
        case "todo_list":
            return Call("update_plan", {"plan": item.get("items")})
    return None


def _result(item: Json) -> Result:
    output = text(item, "aggregated_output") or prose(part(item, "result").get("content"))
    return Result(
        output or label(part(item, "error"), "message"),
        ok=item.get("status") not in ("failed", "declined"),
        exit_code=exit_code(item.get("exit_code")),
    )
