"""Gates the tools of a Pydantic AI agent, and records its usage. Needs the `pydantic-ai` extra.

A call that must wait is deferred, so the agent's output is a `DeferredToolRequests`.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_ai import ApprovalRequired, ModelResponse, RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from tallystick.sdk.async_run import AsyncRun
from tallystick.sdk.errors import DeniedError, PendingError
from tallystick.sdk.frameworks import FrameworkRun, action_id
from tallystick.sdk.sync_run import Run
from tallystick.sdk.types import ToolOptions

__all__ = ["Gate"]


class Gate(AbstractCapability[Any]):
    """Pass it to `agent.run(prompt, capabilities=[Gate(run)])`.

    `tools` holds each tool's `ToolOptions`.
    """

    def __init__(self, run: Run | AsyncRun, tools: Mapping[str, ToolOptions] | None = None) -> None:
        self._run = FrameworkRun(run, tools)

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        """A toolset sees a call after the hooks that may change its arguments."""
        return _GatedToolset(toolset, self._run)

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        usage = response.usage
        await self._run.usage(
            response.model_name,
            prompt=usage.input_tokens,
            output=usage.output_tokens,
            cache_read=usage.cache_read_tokens,
            cache_write=usage.cache_write_tokens,
        )
        return response


@dataclass
class _GatedToolset(WrapperToolset[Any]):
    run: FrameworkRun

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        """The framework's own approval is ignored: only the ledger can approve."""
        turns = [message for message in ctx.messages if isinstance(message, ModelResponse)]
        ids = ([call.tool_call_id for call in turn.tool_calls] for turn in turns)
        action = action_id(str(ctx.tool_call_id), ids)
        reason = turns[-1].text if turns else None
        try:
            call = await self.run.admit(name, tool_args, action, {"reason": reason})
        except DeniedError as denial:
            raise ToolFailed(str(denial)) from None
        except PendingError as pending:
            waiting = {"run": pending.run, "action": action, "reason": str(pending)}
            raise ApprovalRequired(waiting) from None
        return await self.run.execute(
            call, lambda allowed: self.wrapped.call_tool(name, allowed, ctx, tool)
        )
