"""Gates an agent of the OpenAI Agents SDK, and records its usage. Needs the `openai-agents` extra.

A call that must wait interrupts the runner, which goes on from `await recheck(state)`.
"""

import copy
import dataclasses
import json
import weakref
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import agents
from agents import Agent, AgentHooks, FunctionTool, Handoff, RunContextWrapper, ShellTool, Tool
from agents.models import get_default_model
from agents.sandbox import SandboxAgent
from agents.tool import (
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_needs_approval_setting

from tallystick.ledger.errors import UsageError
from tallystick.sdk import values
from tallystick.sdk.async_run import AsyncRun
from tallystick.sdk.errors import DeniedError, HaltedError, PendingError
from tallystick.sdk.frameworks import FrameworkRun
from tallystick.sdk.gating import Call
from tallystick.sdk.sync_run import Run
from tallystick.sdk.types import Json, ToolOptions

__all__ = ["gated", "recheck"]

_T = TypeVar("_T")
_State = TypeVar("_State", bound=agents.RunState[Any, Any])
_Context = RunContextWrapper[Any]
_HOSTED = (
    agents.CodeInterpreterTool,
    agents.FileSearchTool,
    agents.HostedMCPTool,
    agents.ImageGenerationTool,
    agents.ProgrammaticToolCallingTool,
    agents.ToolSearchTool,
    agents.WebSearchTool,
)
"""These run at the model's provider, where no gate can stand."""


def gated(
    agent: Agent[_T], run: Run | AsyncRun, tools: Mapping[str, ToolOptions] | None = None
) -> Agent[_T]:
    """A copy of the agent, and of those it hands off to, whose calls are actions of `run`.

    `tools` holds each tool's `ToolOptions`.
    """
    return _Copier(_Gate(FrameworkRun(run, tools))).agent(agent)


async def recheck(state: _State) -> _State:
    """Asks the gate again about each interruption, and releases those that it has answered.

    Pass the state straight to the runner, since the ledger allows each call only once.
    """
    context = state._context or RunContextWrapper(None)
    for item in state.get_interruptions():
        if isinstance(item.agent.hooks, _Hooks) and not await _still_waits(item, context):
            state.approve(item)
    return state


async def _still_waits(item: agents.ToolApprovalItem, context: _Context) -> bool:
    """True also of what the gate did not interrupt, such as a hosted tool."""
    raw = values.snapshot(item.raw_item)
    args: Json | agents.ShellActionRequest | None
    for tool in await item.agent.get_all_tools(context):
        if isinstance(tool, ShellTool) and raw["type"] == "shell_call":
            args = agents.ShellActionRequest(raw["action"]["commands"])
        elif isinstance(tool, FunctionTool) and raw["type"] == "function_call":
            if tool.qualified_name != item.qualified_name or tool._is_agent_tool:
                continue
            args = _parsed(raw["arguments"])
        else:
            continue
        # Arguments that cannot be read are released, to be refused to the model.
        return args is not None and await evaluate_needs_approval_setting(
            tool.needs_approval, context, args, item.call_id
        )
    return True


def _parsed(arguments: str) -> Json | None:
    try:
        args = json.loads(arguments or "{}")
    except ValueError:
        return None
    return args if isinstance(args, dict) else None


class _Gate:
    """The runner first asks whether a call needs approval, and invokes it later."""

    def __init__(self, run: FrameworkRun) -> None:
        self.run = run
        self.reason: str | None = None
        """What the model said as it made its latest calls."""
        self.run_model: str | agents.Model | None = None
        """The model that `RunConfig` puts in place of the agents'. Only a tool call shows it."""
        self.failures: dict[str, Exception] = {}
        """By call, the errors that the runner turned into text for the model."""
        self._answers: dict[str, tuple[Json, Call | DeniedError]] = {}

    async def must_wait(self, tool: str, args: Json, call_id: str) -> bool:
        with _unwrapped():
            try:
                self._answers[call_id] = args, await self._answer(tool, args, call_id)
            except PendingError:
                return True
        return False

    async def invoke(
        self, tool: str, args: Json, call_id: str, function: Callable[[Json], Awaitable[Any]]
    ) -> Any:
        """`state.approve` skips `must_wait`, so the ledger may be asked only now."""
        with _unwrapped():
            answer = await self._answer(tool, args, call_id)
        if isinstance(answer, DeniedError):
            return str(answer)
        try:
            return await self.run.execute(answer, function)
        finally:
            self.failures.pop(call_id, None)

    async def _answer(self, tool: str, args: Json, call_id: str) -> Call | DeniedError:
        asked, answer = self._answers.pop(call_id, (None, None))
        if answer is not None and asked == args:
            return answer
        options: ToolOptions = {
            "reason": self.reason,
            "ok": lambda result: call_id not in self.failures and not _exited_badly(result),
            "output": lambda result: (
                f"{type(error).__name__}: {error}"
                if (error := self.failures.get(call_id))
                else result
            ),
        }
        try:
            return await self.run.admit(tool, args, call_id, options)
        except DeniedError as denial:
            return denial


class _Copier:
    """Makes the gated copies of agents, each once, since hand-offs may form a cycle."""

    def __init__(self, gate: _Gate) -> None:
        self._gate = gate
        self._copies: dict[int, tuple[Agent[Any], Agent[Any]]] = {}

    def agent(self, original: Agent[_T]) -> Agent[_T]:
        if isinstance(original.hooks, _Hooks):
            raise UsageError(f"the agent {original.name} is gated already; pass the original")
        if isinstance(original, SandboxAgent):
            raise UsageError(f"cannot gate the tools that a sandbox gives {original.name}")
        if id(original) not in self._copies:
            agent = original.clone(
                tools=[self._tool(tool) for tool in original.tools],
                hooks=_Hooks(self._gate, original.hooks or AgentHooks()),
            )
            self._copies[id(original)] = original, agent
            agent.handoffs = [self._handoff(target) for target in original.handoffs]
            list_mcp_tools = agent.get_mcp_tools

            async def get_mcp_tools(run_context: _Context) -> list[Tool]:
                return [self._tool(tool) for tool in await list_mcp_tools(run_context)]

            agent.get_mcp_tools = get_mcp_tools  # type: ignore[method-assign]
        return self._copies[id(original)][1]

    def _handoff(self, original: Agent[Any] | Handoff[Any, Any]) -> Agent[Any] | Handoff[Any, Any]:
        if isinstance(original, Agent):
            return self.agent(original)

        async def hand_off(context: _Context, arguments: str) -> Agent[Any]:
            return self.agent(await original.on_invoke_handoff(context, arguments))

        handoff = copy.copy(original)
        handoff.on_invoke_handoff = hand_off
        # A saved state finds its current agent by this reference.
        if isinstance(target := original._agent_ref and original._agent_ref(), Agent):
            handoff._agent_ref = weakref.ref(self.agent(target))
        return handoff

    def _tool(self, tool: Tool) -> Tool:
        if isinstance(tool, FunctionTool) and tool._is_agent_tool:
            if not isinstance(getattr(tool._agent_instance, "hooks", None), _Hooks):
                raise UsageError(f"make the tool {tool.name} with gated(agent, run).as_tool(...)")
            return tool
        if isinstance(tool, FunctionTool):
            return _gated_function(tool, self._gate)
        if isinstance(tool, ShellTool):
            return _gated_shell(tool, tool.executor, self._gate) if tool.executor else tool
        if isinstance(tool, _HOSTED):
            return tool
        raise UsageError(f"cannot gate a {type(tool).__name__}: give it as a function tool")


def _gated_function(original: FunctionTool, gate: _Gate) -> FunctionTool:
    async def note_failure(context: Any, error: Exception) -> Any:
        gate.failures[context.tool_call_id] = error
        return await maybe_invoke_function_tool_failure_error_function(
            function_tool=original, context=context, error=error
        )

    watched = set_function_tool_failure_error_function(copy.copy(original), note_failure)
    name = original.qualified_name

    async def needs_approval(context: _Context, args: Json, call_id: str) -> bool:
        own = evaluate_needs_approval_setting(original.needs_approval, context, args, call_id)
        return await own or await gate.must_wait(name, args, call_id)

    async def invoke(context: ToolContext[Any], arguments: str) -> Any:
        gate.run_model = context.run_config.model if context.run_config else None
        if (args := _parsed(arguments)) is None:
            return f"{name} was not run: its arguments are not a JSON object"
        return await gate.invoke(
            name,
            args,
            context.tool_call_id,
            lambda allowed: watched.on_invoke_tool(context, json.dumps(allowed)),
        )

    tool = copy.copy(original)
    tool.needs_approval, tool.on_invoke_tool = needs_approval, invoke
    return tool


def _gated_shell(original: ShellTool, executor: Callable[..., Any], gate: _Gate) -> ShellTool:
    """The gate sees the commands as one script, in the argument that its shell rules read."""

    def script(action: agents.ShellActionRequest) -> Json:
        return {"command": "\n".join(action.commands)}

    async def needs_approval(context: _Context, action: Any, call_id: str) -> bool:
        own = evaluate_needs_approval_setting(original.needs_approval, context, action, call_id)
        return await own or await gate.must_wait(original.name, script(action), call_id)

    async def invoke(request: agents.ShellCommandRequest) -> Any:
        data = request.data

        async def execute(allowed: Json) -> Any:
            if allowed != script(data.action):
                data.action = dataclasses.replace(data.action, commands=[allowed["command"]])
            result = executor(request)
            return await result if isinstance(result, Awaitable) else result

        return await gate.invoke(original.name, script(data.action), data.call_id, execute)

    return dataclasses.replace(original, executor=invoke, needs_approval=needs_approval)


def _exited_badly(result: object) -> bool:
    return isinstance(result, agents.ShellResult) and any(
        command.exit_code or command.status == "timeout" for command in result.output
    )


class _Hooks(AgentHooks[Any]):
    """Records each model call, and passes every event on to the agent's own hooks."""

    def __init__(self, gate: _Gate, own: AgentHooks[Any]) -> None:
        self._gate, self._own = gate, own
        for name in vars(agents.lifecycle.AgentHooksBase):
            if name.startswith("on_") and name != "on_llm_end":
                setattr(self, name, getattr(own, name))

    async def on_llm_end(
        self, context: _Context, agent: Agent[Any], response: agents.ModelResponse
    ) -> None:
        said = filter(None, map(agents.ItemHelpers.extract_last_text, response.output))
        self._gate.reason = "\n".join(said) or None
        chosen = self._gate.run_model or agent.model or get_default_model()
        usage, model = response.usage, getattr(chosen, "model", chosen)
        await self._gate.run.usage(
            model if isinstance(model, str) else None,
            prompt=usage.input_tokens,
            output=usage.output_tokens,
            cache_read=usage.input_tokens_details.cached_tokens,
            cache_write=usage.input_tokens_details.cache_write_tokens,
        )
        await self._own.on_llm_end(context, agent, response)


class _RunnerHaltedError(HaltedError, agents.AgentsException):
    pass


class _RunnerPendingError(PendingError, agents.AgentsException):
    pass


@contextmanager
def _unwrapped() -> Iterator[None]:
    """Lets the governor's answers through the runner, which wraps any error but its own kind."""
    try:
        yield
    except HaltedError as halt:
        raise _RunnerHaltedError(str(halt)) from None
    except PendingError as pending:
        raise _RunnerPendingError(str(pending), pending.run, pending.action) from None
