"""Codex's code mode, in which the model calls its tools from a script.

The rollout has the script as a call to `exec`, and each call that it made as a completed item.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tallystick.importers.fields import Json, amount, exit_code, label, part
from tallystick.importers.messages import prose
from tallystick.importers.run import Run
from tallystick.importers.tools import Call, Result


class _Made(NamedTuple):
    call: Call
    result: Result
    at: int | None


@dataclass(slots=True)
class _Script:
    call: Call
    key: str
    is_inherited: bool
    made: list[_Made] = field(default_factory=list)
    has_made_any: bool = False


class Scripts:
    """Of one rollout. A script counts as a call only for what its items do not show."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._open: dict[str | None, _Script] = {}
        self._counts_whole = False
        """Whether the ledger already has the last script as one call."""

    def begin(self, call: Call, key: str, *, is_inherited: bool) -> None:
        """A subagent inherits its parent's scripts, without their items."""
        self._open[call.id] = _Script(call, key, is_inherited)

    def read_item(self, item: Json, at: int | None) -> None:
        if not (id := label(item, "id") or "").startswith("exec-"):
            return
        made = _Made(*_call_of(item, id), at)
        if self._open:
            script = next(reversed(self._open.values()))
            script.made.append(made)
            script.has_made_any = True
        elif not self._counts_whole:
            self._report([made])

    def answer(self, results: list[Result]) -> None:
        for result in results:
            self._answer(result)

    def _answer(self, result: Result) -> None:
        run = self._run
        if (script := self._open.pop(result.id, None)) is None or script.is_inherited:
            return
        self._counts_whole = run.is_recorded(script.call, result, script.key)
        if self._counts_whole:
            run.did(script.call, result, script.key)
            return
        self._report(script.made)
        output = result.output or ""
        if "write_stdin" in prose(script.call.args):
            run.did(replace(script.call, tool="write_stdin"), result, script.key)
        elif run.hooked and run.hooked.run:
            return
        elif output.startswith("Script failed"):
            run.did(script.call, replace(result, ok=False), script.key)
        elif not (script.has_made_any or _is_still_running(output)):
            run.did(script.call, result, script.key)

    def pause(self) -> None:
        for script in self._open.values():
            self._report(script.made)
            script.made = []

    def _report(self, calls: list[_Made]) -> None:
        run, now = self._run, self._run.at
        for call, result, run.at in calls:
            run.did(call, result, f"call:{call.id}")
        run.at = now


def _is_still_running(output: str) -> bool:
    return output.startswith("Script running") or '"session_id"' in output


def _call_of(item: Json, id: str) -> tuple[Call, Result]:
    kind, status = label(item, "type"), label(item, "status")
    ok = None if status is None else status == "completed"
    if kind == "CommandExecution":
        took = part(item, "duration")
        seconds = (amount(took, "secs") or 0) + (amount(took, "nanos") or 0) / 1e9
        folder = (label(item, "cwd") or "").removeprefix("file://")
        code = exit_code(item.get("exit_code"))
        return (
            Call("exec_command", {"cmd": item.get("command"), "workdir": folder}, id),
            Result(label(item, "aggregated_output"), id, ok, code, seconds),
        )
    if kind == "FileChange":
        changes = part(item, "changes")
        output = label(item, "stdout") or label(item, "stderr")
        return Call("apply_patch", _patch(changes), id, list(changes)), Result(output, id, ok)
    if kind == "McpToolCall":
        tool = f"mcp__{label(item, 'server')}__{label(item, 'tool')}"
        output = prose(item.get("result") or item.get("error"))
        return Call(tool, item.get("arguments"), id), Result(output, id, ok)
    args = {name: value for name, value in item.items() if name not in ("type", "id", "status")}
    return Call("view_image" if kind == "ImageView" else kind or "exec", args, id), Result(ok=ok)


def _patch(changes: Json) -> str:
    """In the form that `apply_patch` takes."""
    lines = ["*** Begin Patch"]
    for path in changes:
        change = part(changes, path)
        kind = label(change, "type") or "update"
        lines.append(f"*** {kind.capitalize()} File: {path}")
        if kind == "add":
            lines += [f"+{line}" for line in (label(change, "content") or "").splitlines()]
        lines += (label(change, "unified_diff") or "").splitlines()
    return "\n".join([*lines, "*** End Patch"])
