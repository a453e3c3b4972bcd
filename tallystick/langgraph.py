"""Gates the tools of a LangGraph graph. Needs the `langgraph` extra.

A thread is a run, and a tool call is an action. On `ask` the graph is interrupted, so that no
worker is held while a person thinks; `graph.invoke(None, config)` resumes the thread.
"""

import asyncio
import functools
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar, Unpack

from langchain_core.messages import ToolMessage
from langgraph.prebuilt.tool_node import ToolCallRequest
from langgraph.types import Command, interrupt

from tallystick.ledger.errors import UsageError
from tallystick.sdk.async_run import AsyncRun
from tallystick.sdk.errors import DeniedError, PendingError
from tallystick.sdk.frameworks import action_id
from tallystick.sdk.ledgers import AsyncLedger, Ledger
from tallystick.sdk.sync_run import Run
from tallystick.sdk.types import RunOptions, Status, ToolOptions

__all__ = ["AsyncGate", "Gate"]

_Result = ToolMessage | Command[Any]
_R = TypeVar("_R", Run, AsyncRun)

_MOST_KEPT = 1024


class _Threads(Generic[_R]):
    def __init__(
        self, open_run: Callable[[str], _R], tools: Mapping[str, ToolOptions] | None
    ) -> None:
        self._open: Callable[[str], _R] = functools.lru_cache(_MOST_KEPT)(open_run)
        self._tools = tools or {}
        self._results: dict[tuple[str, ...], _Result] = {}
        self._lock = threading.Lock()

    def run(self, thread_id: str) -> _R:
        """The thread's run: report usage to it, and deliver it when the graph is done."""
        with self._lock:
            return self._open(str(thread_id))

    def _options(self, request: ToolCallRequest) -> ToolOptions:
        call = request.tool_call
        return {
            "reason": _last_words(request.state),
            "ok": lambda result: getattr(result, "status", None) != "error",
            "output": lambda result: getattr(result, "content", result),
            **self._tools.get(call["name"], {}),
            "tool": call["name"],
            "action": _action(request),
            "wait": 0,
        }

    def _keep(self, request: ToolCallRequest, result: _Result) -> _Result:
        """An interrupted node runs again from its start, with the calls that had finished."""
        with self._lock:
            self._results[_key(request)] = result
            if len(self._results) > _MOST_KEPT:
                del self._results[next(iter(self._results))]
        return result

    def _refusal(self, request: ToolCallRequest, denial: DeniedError) -> _Result:
        call, text = request.tool_call, str(denial)
        if denial.code == "already_done":
            if kept := self._results.get(_key(request)):
                return kept
            text = f"Call {call['id']} has already run, and its result is lost. Do not repeat it."
        return ToolMessage(text, name=call["name"], tool_call_id=call["id"], status="error")


class Gate(_Threads[Run]):
    """Pass it to `ToolNode(tools, wrap_tool_call=gate)`.

    `tools` holds each tool's `ToolOptions`; the other options are those of `Ledger.run`.
    """

    def __init__(
        self,
        ledger: Ledger,
        tools: Mapping[str, ToolOptions] | None = None,
        **options: Unpack[RunOptions],
    ) -> None:
        super().__init__(lambda thread: ledger.run(thread, **options), tools)
        self._ledger = ledger

    def __call__(
        self, request: ToolCallRequest, execute: Callable[[ToolCallRequest], _Result]
    ) -> _Result:
        run, args = self.run(_thread(request)), request.tool_call["args"]
        while True:
            try:
                tool = _with_args(request, execute)
                return self._keep(request, run.call(tool, args, **self._options(request)))
            except DeniedError as denial:
                return self._refusal(request, denial)
            except PendingError as pending:
                _interrupt(request, pending)

    def ready(self, thread_id: str) -> bool:
        """Whether resuming the thread would get further."""
        return _is_ready(self._ledger.status(str(thread_id)))


class AsyncGate(_Threads[AsyncRun]):
    """Pass it to `ToolNode(tools, awrap_tool_call=gate)`."""

    def __init__(
        self,
        ledger: AsyncLedger,
        tools: Mapping[str, ToolOptions] | None = None,
        **options: Unpack[RunOptions],
    ) -> None:
        super().__init__(lambda thread: ledger.run(thread, **options), tools)
        self._ledger = ledger
        self._in_flight: dict[asyncio.Future[_Result], tuple[str, object]] = {}
        """The calls under way, each with its thread and node."""

    async def __call__(
        self, request: ToolCallRequest, execute: Callable[[ToolCallRequest], Awaitable[_Result]]
    ) -> _Result:
        run, args = self.run(_thread(request)), request.tool_call["args"]
        node = run.name, request.runtime.config["configurable"].get("checkpoint_ns")

        async def attempt() -> _Result:
            tool = _with_args(request, execute)
            return self._keep(request, await run.call(tool, args, **self._options(request)))

        while True:
            try:
                call = asyncio.ensure_future(attempt())
                self._in_flight[call] = node
                call.add_done_callback(self._in_flight.pop)
                return await call
            except DeniedError as denial:
                return self._refusal(request, denial)
            except PendingError as pending:
                # An interrupt would abandon the node's other calls halfway.
                if others := [call for call, at in self._in_flight.items() if at == node]:
                    await asyncio.wait(others)
                _interrupt(request, pending)

    async def ready(self, thread_id: str) -> bool:
        return _is_ready(await self._ledger.status(str(thread_id)))


_T = TypeVar("_T")


def _with_args(
    request: ToolCallRequest, execute: Callable[[ToolCallRequest], _T]
) -> Callable[..., _T]:
    def tool(**allowed: Any) -> _T:
        return execute(request.override(tool_call={**request.tool_call, "args": allowed}))

    return tool


def _interrupt(request: ToolCallRequest, pending: PendingError) -> None:
    """The value that the graph is resumed with is ignored: only the ledger can approve."""
    call = request.tool_call
    waiting = {"run": pending.run, "action": _action(request), "tool": call["name"]}
    interrupt({**waiting, "args": call["args"], "reason": str(pending)})


def _thread(request: ToolCallRequest) -> str:
    thread = request.runtime.config.get("configurable", {}).get("thread_id")
    if thread is None:
        raise UsageError("give the graph a checkpointer, and a thread_id in its config")
    return str(thread)


def _action(request: ToolCallRequest) -> str:
    turns = (getattr(message, "tool_calls", ()) for message in _messages(request.state))
    return action_id(str(request.tool_call["id"]), ([c["id"] for c in calls] for calls in turns))


def _key(request: ToolCallRequest) -> tuple[str, ...]:
    call = request.tool_call
    return _thread(request), _action(request), call["name"], repr(call["args"])


def _messages(state: Any) -> Sequence[Any]:
    if isinstance(state, list):
        return state
    return state.get("messages", ()) if isinstance(state, dict) else getattr(state, "messages", ())


def _last_words(state: Any) -> str | None:
    """What the model said as it made the call is its reason."""
    messages = _messages(state)
    return str(getattr(messages[-1], "text", "")) or None if messages else None


def _is_ready(status: Status | None) -> bool:
    return status is None or status.ready
