"""Fields of a log's JSON. One that is absent is empty; one of the wrong kind is refused."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import orjson

from tallystick.ledger.errors import InputError
from tallystick.ledger.json import parse_json
from tallystick.ledger.times import parse_time

Json = dict[str, Any]

_NOT_IN_NAMES = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_CHANGE_OF_KIND = re.compile(r"\d[A-Za-z]|[A-Za-z]\d|[a-z][A-Z]")
_LATEST_TIME = 253_000_000_000 * 10**6


def wrong(key: str, value: object, expected: str) -> InputError:
    kind = "an object" if isinstance(value, dict) else "a list"
    shown = kind if isinstance(value, dict | list) else json.dumps(value)[:40]
    return InputError(f"`{key}` should be {expected}, but is {shown}")


def part(parent: Json, *path: str) -> Json:
    for key in path:
        value = parent.get(key)
        if value is None:
            return {}
        if not isinstance(value, dict):
            raise wrong(key, value, "an object")
        parent = value
    return parent


def parts(parent: Json, key: str) -> list[Json]:
    values = parent.get(key)
    if values is None:
        return []
    if not isinstance(values, list):
        raise wrong(key, values, "a list")
    for value in values:
        if not isinstance(value, dict):
            raise wrong(f"{key}[]", value, "an object")
    return values


def text(parent: Json, *keys: str) -> str | None:
    """The first of the keys that holds any."""
    for key in keys:
        value = parent.get(key)
        if isinstance(value, dict | list):
            raise wrong(key, value, "text")
        if value is not None and value != "":
            return str(value)
    return None


def label(parent: Json, *keys: str) -> str | None:
    """Like `text`, for fields that no total depends on and that have no fixed form."""
    for key in keys:
        if isinstance(value := parent.get(key), (str, int, float)) and value != "":
            return str(value)
    return None


def amount(parent: Json, *keys: str, most: float = 1e9) -> float | None:
    for key in keys:
        value = parent.get(key)
        if value is None:
            continue
        if type(value) is int and 0 <= value <= most:
            return value
        if isinstance(value, str | int | float) and not isinstance(value, bool):
            with suppress(ValueError, OverflowError):
                if 0 <= (number := float(value)) <= most:
                    return number
        raise wrong(key, value, f"a number from 0 to {most:,.0f}")
    return None


def count(parent: Json, *keys: str) -> int | None:
    number = amount(parent, *keys, most=1e14)
    if number is not None and number % 1:
        raise wrong(keys[0], number, "a whole number")
    return None if number is None else int(number)


def exit_code(value: object) -> int | None:
    return value if type(value) is int and abs(value) < 2**63 else None


def moment(parent: Json, *keys: str) -> int | None:
    """A time with no zone is taken as UTC. One that cannot be read is left out."""
    for key in keys:
        value = parent.get(key)
        if value and (micros := _time(value) or _time(f"{value}Z")):
            return micros
    return None


def _time(value: object) -> int | None:
    try:
        micros = parse_time(value)
    except (ValueError, OverflowError):
        return None
    return micros if 0 < micros < _LATEST_TIME else None


def unquoted(value: object) -> Any:
    """The object inside a string of JSON; anything else as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        with suppress(InputError):
            return parse_json(value)
    return value


def _serialised(value: object) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    except TypeError:
        return json.dumps(value, sort_keys=True).encode()


def digest(*values: object) -> str:
    return hashlib.sha256(_serialised(values)).hexdigest()[:16]


def growing_digests(values: list[Any], items: list[Any]) -> Iterator[str]:
    """`digest(*values)` as the empty list that they end in takes each item, in linear time."""
    opening, _, closing = _serialised(values).rpartition(b"[")
    hasher, separator = hashlib.sha256(opening), b"["
    for item in items:
        hasher.update(separator + _serialised(item))
        closed, separator = hasher.copy(), b","
        closed.update(closing)
        yield closed.hexdigest()[:16]


def clean(value: str, longest: int) -> str:
    """Fit for an entry. Two values that differ still do."""
    if len(value) <= longest and not _NOT_IN_NAMES.search(value):
        return value
    return f"{_NOT_IN_NAMES.sub(' ', value[: longest - 17])}~{digest(value)}"


def is_random(value: str | None) -> bool:
    """Whether an id was drawn at random, and so names one thing. `get_weather:0` was not."""
    return value is not None and len(value) >= 16 and len(_CHANGE_OF_KIND.findall(value)) >= 4
