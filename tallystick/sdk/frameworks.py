"""A run as a framework's adapter uses it: it never waits for a person, and its tools are async."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from tallystick.sdk.async_run import AsyncRun
from tallystick.sdk.errors import PendingError
from tallystick.sdk.gating import Call
from tallystick.sdk.sync_run import Run
from tallystick.sdk.types import Json, ToolOptions


class FrameworkRun:
    """Either kind of run, with each tool's options."""

    def __init__(self, run: Run | AsyncRun, tools: Mapping[str, ToolOptions] | None) -> None:
        self._run = run._run if isinstance(run, Run) else run
        self._tools = tools or {}

    async def admit(self, tool: str, args: Json, action: str, defaults: ToolOptions) -> Call:
        """The call, once allowed. Raises `PendingError` at once if it must wait."""
        fixed: ToolOptions = {"action": action, "wait": 0}
        call = Call(tool, args, defaults | self._tools.get(tool, {}) | fixed)
        self._run._suspended.discard(action)
        try:
            await self._run._admit(call)
        except PendingError:
            self._run._suspended.add(action)
            raise
        return call

    async def execute(self, call: Call, function: Callable[[Json], Awaitable[Any]]) -> Any:
        """Runs an admitted call with the arguments that were allowed, and records its result."""
        return await self._run._gating.execute(call, function)

    async def usage(
        self, model: str | None, *, prompt: int, output: int, cache_read: int, cache_write: int
    ) -> None:
        """Records one model call, whose `prompt` tokens include the cached ones.

        A halt is raised here. A pause is met at the next tool call, where a framework can stop.
        """
        self._run._suspended.clear()  # The agent has moved on.
        await self._run._record(
            "usage.recorded",
            model=model,
            input_tokens=max(0, prompt - cache_read - cache_write),
            output_tokens=output,
            cache_read_tokens=cache_read,
            cache_write_tokens=cache_write,
        )
        await self._run._steering.obey()


def action_id(call_id: str, turns: Iterable[Iterable[str | None]]) -> str:
    """A tool call's action. Some models number their calls afresh each turn, so repeats count."""
    uses = sum(call_id in turn for turn in turns)
    return f"{call_id}.{uses}" if uses > 1 else call_id
