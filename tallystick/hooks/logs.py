"""Follows a host's log for what it does not tell a hook: usage, exit codes and unhooked calls.

Usage gets the keys that the importers give it, so that a later import counts nothing twice.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from tallystick.hooks.link import Json

_EXITED = re.compile(r"^(?:Exit code:?|Process exited with code) (-?\d+)", re.MULTILINE)
_RUNNING = re.compile(r"^(?:Process running with session ID|Script running)", re.MULTILINE)
_TERMINAL = re.compile(r"""\btty["']?\s*:\s*(?!false)\S""")


class Spend(NamedTuple):
    key: str
    fields: Json
    """Of `usage.recorded`."""
    weight: int
    """What the importer multiplies the tokens by, for a rank."""


class Outcome(NamedTuple):
    call_id: str | None
    """None for the patch of a script that failed, which the log does not name."""
    tool: str
    fields: Json
    """Of `action.done`."""


class LogFollower:
    """`cursor` is all that it remembers. It holds where a call stands in the log, not its text."""

    def __init__(self, path: str, cursor: Json) -> None:
        self._path, self._cursor = path, cursor
        self._open_calls: dict[str, int] = cursor.setdefault("calls", {})

    def read(self, since: float = 0) -> Iterator[Spend | Outcome]:
        """What the whole lines since the last read hold, unless they are older than `since`."""
        with suppress(FileNotFoundError), open(self._path, "rb") as file:
            offset = self._cursor.get("offset", 0)
            file.seek(offset if offset <= file.seek(0, 2) else 0)
            while (line := file.readline()).endswith(b"\n"):
                self._cursor["offset"] = file.tell()
                # A line of an unknown shape is left to the importer, which can say what is wrong.
                with suppress(ValueError, LookupError, TypeError, AttributeError):
                    record = json.loads(line)
                    found = list(self._read_record(record, file.tell() - len(line)))
                    if found and datetime.fromisoformat(record["timestamp"]).timestamp() >= since:
                        yield from found

    def is_open(self, call_id: str) -> bool:
        """Whether the log has the call, and will therefore have its result."""
        return call_id in self._open_calls

    def opens_terminal(self, call_id: str) -> bool:
        return False

    def _read_record(self, record: Json, offset: int) -> Iterator[Spend | Outcome]:
        raise NotImplementedError

    def _record_at(self, offset: int) -> Any:
        with open(self._path, "rb") as file:
            file.seek(offset)
            return json.loads(file.readline())


class ClaudeCodeLog(LogFollower):
    def _read_record(self, record: Json, offset: int) -> Iterator[Spend | Outcome]:
        if record["type"] not in ("assistant", "user"):
            return
        message = record["message"]
        if usage := message.get("usage"):
            yield from _claude_spend(f"message:{message['id']}", message["model"], usage)
        for block in message["content"] if isinstance(message["content"], list) else ():
            if block["type"] == "tool_use":
                self._open_calls[block["id"]] = offset
            elif (id := block.get("tool_use_id")) in self._open_calls:
                blocks = self._record_at(self._open_calls.pop(id))["message"]["content"]
                call = next(other for other in blocks if other.get("id") == id)
                result = {"output": _text(block.get("content")), "ok": not block.get("is_error")}
                yield Outcome(id, call["name"], {"args": call["input"], **result})


def _claude_spend(key: str, model: str, usage: Json, weight: int = 2) -> Iterator[Spend]:
    yield Spend(
        key,
        {
            "model": model,
            "input_tokens": usage.get("input_tokens"),
            "output_tokens": usage.get("output_tokens"),
            "cache_read_tokens": usage.get("cache_read_input_tokens"),
            "cache_write_tokens": usage.get("cache_creation_input_tokens"),
            "hour_cache_write_tokens": _part(usage, "cache_creation", "ephemeral_1h_input_tokens"),
            "web_searches": _part(usage, "server_tool_use", "web_search_requests"),
            **{
                name: usage.get(name) or None for name in ("speed", "service_tier", "inference_geo")
            },
        },
        weight,
    )
    advice = (one for one in usage.get("iterations") or () if one["type"] == "advisor_message")
    for index, one in enumerate(advice):
        yield from _claude_spend(f"{key}:advisor-{index}", one.get("model") or model, one, 1)


class CodexLog(LogFollower):
    """A model call is written twice, in either order: on its own, and in the running total."""

    def opens_terminal(self, call_id: str) -> bool:
        """A script's calls have no line until they end, so the script itself is searched."""
        own = self._open_calls.get(call_id)
        for offset in self._open_calls.values() if own is None else [own]:
            call = self._record_at(offset)["payload"]
            if _TERMINAL.search(call.get("arguments") or call.get("input") or ""):
                return True
        return False

    def _read_record(self, record: Json, offset: int) -> Iterator[Spend | Outcome]:
        cursor, payload = self._cursor, record["payload"]
        kind = payload.get("type") or record["type"]
        if kind == "session_meta" and "turn" not in cursor:
            cursor["turn"], cursor["provider"] = payload["id"], payload.get("model_provider")
            cursor["own_from"] = payload.get("subagent_history_start_ordinal") or 0
        elif kind in ("turn_context", "task_started", "thread_settings_applied"):
            settings = payload.get("thread_settings", payload)
            cursor["turn"] = settings.get("turn_id") or cursor["turn"]
            cursor |= {
                name: settings[name] for name in ("model", "service_tier") if name in settings
            }
        elif kind == "token_count":
            total = _counts(payload["info"]["total_token_usage"])
            if total != cursor.get("total"):
                cursor["total"] = total
                yield from self._spend(kind, _counts(payload["info"]["last_token_usage"]), total)
        elif record.get("ordinal", 0) < cursor["own_from"]:
            return  # A subagent's log opens with a copy of its parent's.
        elif kind == "token_usage_record":
            counts = _counts(payload["usage"])
            total = [*map(sum, zip(cursor.get("total", [0] * 4), counts, strict=True))]
            yield from self._spend(kind, counts, total)
        elif kind in ("function_call", "custom_tool_call"):
            self._open_calls[payload["call_id"]] = offset
        elif kind in ("function_call_output", "custom_tool_call_output"):
            call = self._record_at(self._open_calls.pop(payload["call_id"]))["payload"]
            yield from _codex_outcomes(call, _text(payload["output"]))
        elif kind == "item_completed" and payload["item"]["type"] == "CommandExecution":
            item = payload["item"]
            seconds = item["duration"]["secs"] + item["duration"]["nanos"] / 1e9
            result = {"output": item.get("aggregated_output"), "seconds": seconds}
            result |= {"ok": item["status"] == "completed", "exit_code": item.get("exit_code")}
            yield Outcome(item["id"], "Bash", {"args": {"command": item["command"][-1]}, **result})

    def _spend(self, kind: str, counts: list[int], total: list[int]) -> Iterator[Spend]:
        cursor = self._cursor
        earlier_kind, earlier_counts = cursor.pop("unpaired", (kind, None))
        if earlier_kind != kind and earlier_counts == counts:
            return
        cursor["unpaired"] = kind, counts
        names = ("input_tokens", "cache_read_tokens", "output_tokens", "cache_write_tokens")
        terms = {name: cursor.get(name) for name in ("model", "provider", "service_tier")}
        key = f"usage:{cursor['turn']}:0:{total[0]}:{total[1]}:{total[2]}"
        yield Spend(key, dict(zip(names, counts, strict=True)) | terms, 1)


def _counts(usage: Json) -> list[int]:
    """Uncached input, cache reads, output and cache writes."""
    read, written = usage.get("cached_input_tokens", 0), usage.get("cache_write_input_tokens", 0)
    uncached = usage["input_tokens"] - read - written
    return [
        usage["input_tokens"] if uncached < 0 else uncached,
        read,
        usage["output_tokens"],
        written,
    ]


def _codex_outcomes(call: Json, output: str) -> Iterator[Outcome]:
    tool, given = call["name"], call.get("input")
    heading = output.partition("\nOutput:")[0]
    if tool == "exec":
        if "write_stdin" in (given or ""):
            yield Outcome(
                call["call_id"], "write_stdin", {"args": {"input": given}, "output": output}
            )
        if heading.startswith("Script failed"):
            yield Outcome(None, "apply_patch", {"output": output, "ok": False})
        return
    args = json.loads(call["arguments"]) if given is None else {"command": given}
    if tool == "write_stdin":
        yield Outcome(call["call_id"], tool, {"args": args, "output": output})
    elif not _RUNNING.search(heading):
        # Codex tells the hook of a tool's success, so a result that only the log has is a failure.
        code = exit_code(heading)
        result = {"output": output, "ok": code == 0, "exit_code": code}
        yield Outcome(call["call_id"], tool, {"args": args, **result})


def exit_code(heading: str) -> int | None:
    exited = _EXITED.search(heading)
    return int(exited[1]) if exited else None


def _part(holder: Json, name: str, field: str) -> Any:
    return (holder.get(name) or {}).get(field) or None


def _text(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(block.get("text", "") for block in content)
    return str(content or "")


FOLLOWERS = {"claude-code": ClaudeCodeLog, "codex": CodexLog}
