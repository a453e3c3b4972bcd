"""Checks an event against its model, and says in plain words what is wrong with it."""

import difflib
from collections.abc import Callable
from functools import cache
from typing import Any, NotRequired

from pydantic import TypeAdapter, ValidationError, with_config
from pydantic_core import ErrorDetails
from typing_extensions import TypedDict

from tallystick.ledger.entry import OWN_ID_PREFIX
from tallystick.ledger.errors import InputError
from tallystick.ledger.events import EVENT_MODELS, EVENT_VERSION
from tallystick.ledger.scrub import scrub_text

_MOST_FAULTS = 3


def validate_event(sent: dict[str, Any]) -> dict[str, Any]:
    """The fields that were sent and are not null, each in the form that its model gives it."""
    kind = sent.get("type")
    if not isinstance(kind, str) or kind not in EVENT_MODELS:
        if kind is None:
            raise InputError("type: is missing")
        raise InputError(f"type: {_quoted(kind)} is not an event{_hint(str(kind), EVENT_MODELS)}")
    try:
        fields = _validator(kind)(sent)
    except ValidationError as error:
        known = EVENT_MODELS[kind].model_fields
        faults = dict.fromkeys(_describe(fault, known) for fault in error.errors())
        raise InputError("; ".join(list(faults)[:_MOST_FAULTS])) from None
    if fields["id"].startswith(OWN_ID_PREFIX):
        raise InputError(f"id: ids that start with {OWN_ID_PREFIX} are the ledger's own")
    if None in fields.values():
        return {name: value for name, value in fields.items() if value is not None}
    return fields


@cache
def _validator(kind: str) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """The model's rules over a plain dict, which takes half the time of making an instance."""
    types: dict[str, Any] = {}
    for name, field in EVENT_MODELS[kind].model_fields.items():
        annotation = field.rebuild_annotation()
        types[name] = annotation if field.is_required() else NotRequired[annotation]
    shape = with_config(extra="forbid")(TypedDict(kind, types))  # type: ignore[operator]
    return TypeAdapter(shape).validator.validate_python


def _describe(fault: ErrorDetails, known: dict[str, Any]) -> str:
    name = str(fault["loc"][0]) if fault["loc"] else "a field's name"
    if fault["type"] == "missing":
        return f"{name}: is missing"
    if fault["type"] == "extra_forbidden":
        return f"{_quoted(name)} is not a field of this event{_hint(name, known)}"
    if fault["type"] == "string_pattern_mismatch":
        return f"{name}: holds a control character"
    if name == "v":
        return f"v: this Tallystick reads events of version {EVENT_VERSION}"
    message = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{name}: {scrub_text(message)}"


def _quoted(value: object) -> str:
    return ascii(scrub_text(str(value))[:60])


def _hint(word: str, known: dict[str, Any]) -> str:
    close = difflib.get_close_matches(word[:60].strip().lower(), known, n=1)
    return f"; did you mean {close[0]}?" if close else ""
