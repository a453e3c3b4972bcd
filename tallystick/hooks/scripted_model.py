"""A model on loopback that answers Claude Code or Codex from a script, and costs nothing."""

import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class ToolCall:
    tool: str
    args: Json | str
    """Text, for a tool that takes no JSON, such as Codex's `exec`."""
    id: str | None = None
    namespace: str | None = None


Reply = ToolCall | str | int
"""A call, a final answer, or the HTTP status of an error."""
Step = Reply | Callable[[Json], Reply]
"""A function is given the request."""


class ScriptedModel(ThreadingHTTPServer):
    """Each script answers the conversations in which a user message holds its key."""

    def __init__(
        self, scripts: Mapping[str, Iterable[Step]], input_tokens: int = 0, output_tokens: int = 0
    ) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.usage = {"input_tokens": input_tokens, "output_tokens": output_tokens}
        """Of every reply to a request that offers tools."""
        self.requests: list[Json] = []
        self._scripts = {key: iter(steps) for key, steps in scripts.items()}

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def reply_to(self, request: Json) -> Reply:
        """A subagent may inherit its parent's messages, so the last key that fits is taken."""
        self.requests.append(request)
        said = json.dumps([*_user_texts(request)])
        keys = [key for key in self._scripts if key in said]
        step = next(self._scripts[keys[-1]], "Done.") if keys else "Done."
        return step(request) if callable(step) else step


def _user_texts(request: Json) -> Iterator[object]:
    for message in request.get("messages") or request.get("input", ()):
        if message.get("role") == "user" or message.get("type") == "agent_message":
            content = message["content"]
            blocks = content if isinstance(content, list) else [{"text": content}]
            yield from (block.get("text") or block.get("encrypted_content") for block in blocks)


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedModel

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        stream = _STREAMS.get(self.path.partition("?")[0])
        if stream is None:
            self.send_error(404)
            return
        request = json.loads(body)
        # Claude Code asks for such things as a title on the side, with no tools.
        is_aside = stream is _messages and not request.get("tools")
        reply = "Done." if is_aside else self.server.reply_to(request)
        if isinstance(reply, int):
            self.send_error(reply)
            return
        usage = dict.fromkeys(self.server.usage, 0) if is_aside else self.server.usage
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for event in stream(request["model"], reply, usage):
            self.wfile.write(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not logged."""


def _new_id(kind: str) -> str:
    return f"{kind}_{os.urandom(12).hex()}"


def _messages(model: str, reply: ToolCall | str, usage: dict[str, int]) -> list[Json]:
    """Anthropic's Messages API."""
    block: Json
    if isinstance(reply, str):
        block, stop = {"type": "text", "text": ""}, "end_turn"
        delta = {"type": "text_delta", "text": reply}
    else:
        id, stop = reply.id or _new_id("toolu"), "tool_use"
        block = {"type": "tool_use", "id": id, "name": reply.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.args)}
    message = {"id": _new_id("msg"), "type": "message", "role": "assistant", "model": model}
    so_far = usage | {"output_tokens": min(usage["output_tokens"], 1)}
    return [
        {"type": "message_start", "message": {**message, "content": [], "usage": so_far}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def _responses(model: str, reply: ToolCall | str, usage: dict[str, int]) -> list[Json]:
    """OpenAI's Responses API."""
    item: Json
    if isinstance(reply, str):
        content = [{"type": "output_text", "text": reply}]
        item = {"type": "message", "id": _new_id("msg"), "role": "assistant", "content": content}
    else:
        item = {"call_id": reply.id or _new_id("call"), "name": reply.tool}
        item |= {"namespace": reply.namespace} if reply.namespace else {}
        if isinstance(reply.args, str):
            item |= {"type": "custom_tool_call", "input": reply.args}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(reply.args)}
    response = {"id": _new_id("resp"), "model": model}
    counted = usage | {"total_tokens": sum(usage.values())}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {**response, "usage": counted}},
    ]


_STREAMS = {"/v1/messages": _messages, "/v1/responses": _responses}
