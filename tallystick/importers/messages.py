"""One chat message, in the style of OpenAI (Chat or Responses) or of Anthropic."""

import json
from dataclasses import dataclass, field
from typing import Literal

from tallystick.importers.fields import Json, label, part, parts, text, wrong
from tallystick.importers.tools import Call, Result
from tallystick.ledger.errors import InputError

Speaker = Literal["user", "system", "agent"]

SPEAKERS: dict[str, Speaker] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "agent",
    "agent": "agent",
    "model": "agent",
    "ai": "agent",
}
_CALL_BLOCKS = ("tool_use", "server_tool_use", "mcp_tool_use")
_CALL_ITEMS = ("function_call", "custom_tool_call", "local_shell_call", "web_search_call")
_THOUGHT_BLOCKS = ("thinking", "reasoning", "redacted_thinking")


@dataclass(slots=True)
class Turn:
    """What one message holds: prose, tool calls and tool results."""

    speaker: Speaker | None = None
    """None for a tool's result."""
    text: str = ""
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)


def is_message(record: Json) -> bool:
    has_body = "content" in record or "tool_calls" in record
    return has_body and (label(record, "role") or "").lower() in SPEAKERS


def prose(content: object) -> str:
    """The text of a string or of a list of blocks. Pictures and other data are only named."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(map(_is_block, content)):
        return "\n".join(filter(None, map(_block_text, content)))
    return json.dumps(content, ensure_ascii=False)


def _is_block(block: object) -> bool:
    return isinstance(block, str) or (
        isinstance(block, dict) and ("type" in block or "text" in block)
    )


def _block_text(block: str | Json) -> str:
    if isinstance(block, str):
        return block
    kind = label(block, "type") or ""
    if kind.endswith(("image", "image_url", "audio", "document", "file")):
        return f"[{kind}]"
    if kind in _THOUGHT_BLOCKS or kind.endswith("tool_result"):
        return ""
    return label(block, "text", "content", "refusal") or ""


def read_turn(message: Json) -> Turn:
    role = (text(message, "role") or "").lower()
    if not role:
        return _read_item(message)
    if role in ("tool", "function"):
        return Turn(results=[_tool_message(message)])
    if role not in SPEAKERS:
        raise wrong("role", role, "system, user, assistant or tool")
    content = message.get("content")
    if not isinstance(content, str | list | None):
        raise wrong("content", content, "text or a list")
    if isinstance(content, list) and not all(map(_is_block, content)):
        raise InputError("`content` holds something that is neither text nor a block with a type")
    turn = Turn(SPEAKERS[role], prose(content), reasoning(message))
    for block in content if isinstance(content, list) else ():
        if isinstance(block, dict):
            _read_block(block, turn)
    turn.calls += map(read_call, parts(message, "tool_calls"))
    if not turn.calls and (old_style := part(message, "function_call")):
        turn.calls.append(read_call(old_style))
    return turn


def reasoning(message: Json) -> str:
    return label(message, "reasoning_content", "reasoning") or ""


def read_call(call: Json) -> Call:
    inner = call["function"] if isinstance(call.get("function"), dict) else part(call, "custom")
    fields = inner or call
    tool = text(fields, "name", "function", "function_name", "tool_name")
    if tool is None:
        raise InputError("a tool call has no name")
    args = next((fields[key] for key in ("arguments", "args", "input") if key in fields), None)
    return Call(tool, args, text(call, "call_id", "tool_call_id", "id"))


def _tool_message(message: Json) -> Result:
    error = message.get("error")
    cause = label(error, "message") if isinstance(error, dict) else label(message, "error")
    stated = [message[key] for key in ("error", "is_error") if key in message]
    return Result(
        "\n".join(filter(None, [prose(message.get("content")), cause])),
        text(message, "tool_call_id"),
        ok=not any(stated) if stated else None,
    )


def _read_block(block: Json, turn: Turn) -> None:
    kind = text(block, "type") or ""
    if kind in _CALL_BLOCKS:
        turn.calls.append(read_call(block))
    elif kind.endswith("tool_result"):
        output = prose(block.get("content"))
        turn.results.append(Result(output, text(block, "tool_use_id"), not block.get("is_error")))
    elif kind in _THOUGHT_BLOCKS and not block.get("redacted"):
        turn.reasoning += label(block, "thinking", "reasoning", "text") or ""


def _read_item(item: Json) -> Turn:
    """The Responses API has items with a type and no role."""
    kind = text(item, "type")
    if item.get("object") == "response":
        turns = [read_turn(output) for output in parts(item, "output")]
        return Turn(
            "agent",
            "\n".join(turn.text for turn in turns if turn.text),
            "\n".join(turn.reasoning for turn in turns if turn.reasoning),
            [call for turn in turns for call in turn.calls],
        )
    if kind is None:
        raise InputError("a message has no `role`")
    if kind == "reasoning":
        return Turn("agent", reasoning=prose(item.get("content") or item.get("summary")))
    if kind in _CALL_ITEMS:
        built_in = {"name": kind.removesuffix("_call"), "arguments": item.get("action")}
        return Turn("agent", calls=[read_call({**built_in, **item} if "action" in item else item)])
    if kind.endswith("_call_output"):
        return Turn(results=[Result(prose(item.get("output")), text(item, "call_id"))])
    return Turn()
