"""JSON on the way in: only what every parser reads the same way, with numbers kept exact."""

import json
import math
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from typing import Any, NoReturn

import orjson

from tallystick.ledger.errors import InputError

MAX_EVENT_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 100

_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"


def unique_members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An `object_pairs_hook` that refuses a repeated key."""
    members = dict(pairs)
    if len(members) != len(pairs):
        [(twice, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"the key {twice[:60]!r} appears twice in one object")
    return members


def _not_finite(text: str) -> NoReturn:
    raise InputError(f"{text[:30]} is not a finite number")


def _float(text: str) -> float:
    number = float(text)
    return number if math.isfinite(number) else _not_finite(text)


def _exact(text: str) -> float | Decimal:
    if len(text) <= 15 and 1e-4 <= abs(number := float(text)) < 1e15:
        return number
    number = _float(text)
    written, shortest = Decimal(text), repr(number)
    return number if "e" not in shortest and written == Decimal(shortest) else written


def _decoder(number: Callable[[str], object]) -> json.JSONDecoder:
    return json.JSONDecoder(
        object_pairs_hook=unique_members, parse_constant=_not_finite, parse_float=number
    )


_PLAIN = _decoder(_float)
_EXACT = _decoder(_exact)


def parse_json(text: bytes | str, *, exact: bool = False) -> Any:
    """Parses JSON strictly.

    With `exact`, a fraction is a float only if that holds all its digits and needs no exponent,
    which libraries spell differently. Otherwise it is a Decimal.
    """
    try:
        if isinstance(text, bytes):
            text = text.decode("utf-8", "surrogatepass")
        value = (_EXACT if exact else _PLAIN).decode(text.removeprefix("\ufeff"))
    except UnicodeDecodeError as error:
        raise InputError(f"not UTF-8 at byte {error.start + 1}") from None
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if error.lineno > 1 else ""
        cause = error.msg.removesuffix(" at").lower()
        raise InputError(f"not JSON: {cause} at {line}column {error.colno}") from None
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except (ValueError, ArithmeticError):
        raise InputError("a number has too many digits") from None
    if text.count("{") + text.count("[") > MAX_DEPTH:
        _check_depth(value)
    return value


def _check_depth(value: object) -> None:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if isinstance(child, dict | list)
        ]
        if not level:
            return
    raise InputError(_TOO_DEEP)


def dump_event(event: object) -> str:
    """An event given as Python values, as the JSON text that another sender would have sent."""
    try:
        return _STRICT.encode(event)
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except (TypeError, ValueError) as error:
        raise InputError(f"cannot be written as JSON: {error}") from None


def dump_json(value: object) -> bytes:
    """A value as JSON, even with lone surrogates or integers past 64 bits, which orjson refuses."""
    try:
        return orjson.dumps(value)
    except TypeError:
        text = json.dumps(value, separators=(",", ":"), default=float, ensure_ascii=False)
        return text.encode(errors="backslashreplace")


def dump_exact(value: Any) -> tuple[bytes, Any]:
    """The JSON of a value that was parsed as `exact`, and the value with floats for Decimals."""
    try:
        return orjson.dumps(value), value
    except TypeError:
        pass
    try:
        serialised = orjson.dumps(value, default=lambda number: orjson.Fragment(str(number)))
    except TypeError:
        serialised = dump_json(value)
    return serialised, json.loads(serialised)


def _tag_decimal(number: Decimal) -> list[object]:
    """NaN is refused on the way in, so no other value has this form."""
    sign, digits, exponent = number.as_tuple()
    significant = "".join(map(str, digits)).rstrip("0")
    return [math.nan, sign, significant, int(exponent) + len(digits) - len(significant)]


_STRICT = json.JSONEncoder(allow_nan=False, separators=(",", ":"), ensure_ascii=False)
_CANONICAL = json.JSONEncoder(
    sort_keys=True, separators=(",", ":"), ensure_ascii=False, default=_tag_decimal
)


def canonical(value: object) -> bytes:
    """The form that fingerprints are taken of. It is part of the stored format.

    RFC 8785 would not do: it rounds integers past 2^53, and an approval must not. Of a value that
    was parsed as `exact`, both encoders give the same bytes.
    """
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    except TypeError:
        return _CANONICAL.encode(value).encode("utf-8", "surrogatepass")
