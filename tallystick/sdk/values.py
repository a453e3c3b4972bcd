"""Python values as the JSON that the ledger binds approvals to."""

import dataclasses
import inspect
import json
import subprocess
from collections.abc import Callable, Mapping
from typing import Any, TypeGuard

from pydantic import PydanticUserError, TypeAdapter
from pydantic_core import to_jsonable_python

from tallystick.ledger.errors import InputError
from tallystick.ledger.json import canonical, parse_json
from tallystick.sdk.types import Json

_MOST_OUTPUT_BYTES = 3_500_000
_MOST_BYTES_A_CHARACTER = 12
"""JSON may write one as two escapes."""
_CONTEXTS = {
    ("agents", "RunContextWrapper"),
    ("pydantic_ai", "RunContext"),
    ("langgraph", "ToolRuntime"),
    ("mcp", "Context"),
}
"""By package and class, so that none of them need be imported."""


def snapshot(value: object) -> Any:
    """A copy that later changes to the value cannot reach."""
    try:
        return parse_json(json.dumps(value, allow_nan=False, default=_convert))
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"cannot be recorded as JSON: {error}") from None


def _convert(value: object) -> object:
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if hasattr(value, "__next__"):
        raise TypeError("reading an iterator would use it up")
    if hasattr(value, "tolist"):
        return value.tolist()
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        # Field by field, because pydantic would use up an iterator among them.
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return to_jsonable_python(value)


def is_function(value: object) -> TypeGuard[Callable[..., Any]]:
    """The text of a LangChain message is a string that can also be called."""
    return callable(value) and not isinstance(value, str)


def is_context(value: object) -> bool:
    """Whether it is what a framework hands a tool beside the model's arguments."""
    kinds = type(value).__mro__
    return any((kind.__module__.partition(".")[0], kind.__name__) in _CONTEXTS for kind in kinds)


def same(left: object, right: object) -> bool:
    """Unlike `==`, this tells 1 from True and from 1.0, as the gate does."""
    return canonical(left) == canonical(right)


def recordable(value: object) -> Any:
    """Any result at all: the effect has happened, so its record must not be refused."""
    try:
        # Wrapped as deeply as an event will wrap it.
        [[kept]] = snapshot([[value]])
    except InputError:
        kept = repr(value)
    if len(written := json.dumps(kept)) <= _MOST_OUTPUT_BYTES:
        return kept
    text = kept if isinstance(kept, str) else written
    half = _MOST_OUTPUT_BYTES // _MOST_BYTES_A_CHARACTER // 2
    return f"{text[:half]}\n[{len(text) - 2 * half} characters cut]\n{text[-half:]}"


def plain(value: object) -> Any:
    """A NumPy number as Python's own."""
    return value.tolist() if hasattr(value, "tolist") else value


def outcome(result: object) -> Json:
    if not isinstance(result, subprocess.CompletedProcess):
        return {"ok": True, "output": result}
    output = "".join(snapshot(stream) for stream in (result.stdout, result.stderr) if stream)
    return {"ok": result.returncode == 0, "exit_code": result.returncode, "output": output}


def edited(args: Mapping[str, Any], edit: object) -> Json:
    """A reviewer's arguments, in the types that the tool was called with: a Path stays a Path."""
    if not isinstance(edit, dict):
        raise InputError("the reviewer's edit is not an object of arguments, or was redacted")
    return {name: _like(args[name], new) if name in args else new for name, new in edit.items()}


def _like(old: object, new: object) -> object:
    if same(snapshot(old), new):
        return old
    if old is None or type(old) in (str, int, float, bool, list, dict):
        return snapshot(new)
    try:
        return TypeAdapter(type(old)).validate_python(new)
    except (ValueError, PydanticUserError):
        raise InputError(f"the reviewer's edit is not a valid {type(old).__name__}") from None


class Parameters:
    """Turns a call into one dict of named arguments, and back."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._signature = function, inspect.signature(function)
        parameters = self._signature.parameters.values()
        self._rest = next((p.name for p in parameters if p.kind is p.VAR_KEYWORD), None)

    def named(self, args: tuple[Any, ...], kwargs: Json) -> Json:
        named = dict(self._signature.bind(*args, **kwargs).arguments)
        rest = named.pop(self._rest, {}) if self._rest else {}
        return named | rest

    def call(self, named: Json) -> Any:
        own = self._signature.parameters.keys() - {self._rest}
        bound = self._signature.bind_partial()
        bound.arguments.update({name: named[name] for name in named if name in own})
        rest = {name: named[name] for name in named if name not in own}
        return self._function(*bound.args, **bound.kwargs, **rest)
