"""A chat written out as numbered turns inside a prompt, as tau2-bench's judges are given it.

The instructions around the turns, and the judges' answers beside them, are never read.
"""

import ast
import json
import re
from contextlib import suppress

from tallystick.importers.chat import read_chat
from tallystick.importers.fields import Json
from tallystick.importers.reader import Reader
from tallystick.ledger.errors import InputError

_OPENING = re.compile(r"^Conversation transcript:\n(?=1\. (?:Assistant|User)\b)", re.MULTILINE)
_CLOSING = "\n\nJudging instructions:"
_TURN = re.compile(
    r"^(?P<number>\d{1,6})\. (?:(?P<role>Assistant|User)(?:: ?|(?P<calls> TOOL CALL -> ))"
    r"|Tool (?P<call>\S*): ?)",
    re.MULTILINE,
)
_LONGEST_LITERAL = 100_000


class Transcript(Reader):
    name = "chat transcript"

    @staticmethod
    def recognises(record: Json) -> bool:
        return _turns(record) is not None

    def read(self, record: Json) -> None:
        if (turns := _turns(record)) is None:
            raise InputError("it holds no transcript")
        starts: list[re.Match[str]] = []
        for match in _TURN.finditer(turns):
            # A reply may hold a numbered list of its own.
            if not starts or int(match["number"]) >= int(starts[-1]["number"]):
                starts.append(match)
        ends = [match.start() for match in starts[1:]] + [len(turns)]
        messages = [
            _message(start, turns[start.end() : end].rstrip("\n"))
            for start, end in zip(starts, ends, strict=False)
        ]
        if not messages:
            raise InputError("its transcript has no turns")
        read_chat(self.log, {}, messages)


def _turns(record: Json) -> str | None:
    for key, value in record.items():
        if key.endswith("prompt") and isinstance(value, str) and (found := _OPENING.search(value)):
            return value[found.end() :].rsplit(_CLOSING, 1)[0]
    return None


def _message(start: re.Match[str], body: str) -> Json:
    if start["role"] is None:
        return {"role": "tool", "content": body}
    if not start["calls"]:
        return {"role": start["role"], "content": body}
    tool, _, written = body.partition(" ")
    args: object = written
    if len(written) < _LONGEST_LITERAL:
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            args = json.dumps(ast.literal_eval(written))
    return {"role": start["role"], "tool_calls": [{"name": tool, "arguments": args}]}
