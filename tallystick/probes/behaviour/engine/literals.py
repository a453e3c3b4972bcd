"""Live values written as source, so that a program can make them again."""

from __future__ import annotations

import collections
import io
import itertools
import math
import re
import types
from collections.abc import Callable
from typing import Any

MODULES = frozenset(
    "asyncio collections contextlib copy datetime decimal fractions functools io ipaddress "
    "itertools operator pathlib pickle re types uuid zoneinfo".split()
)
"""A program may use these without importing them."""


class Unwritable(Exception):
    """No source is known for a value."""


def _refuse(value: Any) -> str:
    raise Unwritable


def source_of(value: Any, other: Callable[[Any], str] = _refuse, depth: int = 0) -> str:
    """An expression equal to `value`. `other` is asked about what the standard library lacks."""
    cls = type(value)
    if value is None or cls in (bool, complex, range, slice) or value is Ellipsis:
        return repr(value)
    if cls is int and value.bit_length() < 2000:
        return repr(value)
    if cls is float:
        return repr(value) if math.isfinite(value) else f"float('{value}')"
    if cls in (str, bytes, bytearray) and len(value) <= 6000:
        return repr(value)
    if depth > 6:
        raise Unwritable

    def inner(item: Any) -> str:
        return source_of(item, other, depth + 1)

    if cls in (list, tuple, set, frozenset, collections.deque):
        items = ", ".join(map(inner, itertools.islice(value, 40)))
        if cls is tuple:
            return f"({items}{',' * (len(value) == 1)})"
        prefix = "collections." * (cls is collections.deque)
        return f"[{items}]" if cls is list else f"{prefix}{cls.__name__}([{items}])"
    if cls in (dict, collections.OrderedDict, collections.Counter, collections.defaultdict):
        pairs = itertools.islice(value.items(), 40)
        text = "{" + ", ".join(f"{inner(k)}: {inner(v)}" for k, v in pairs) + "}"
        plain = cls in (dict, collections.defaultdict)
        return text if plain else f"collections.{cls.__name__}({text})"
    if cls in (io.StringIO, io.BytesIO) and not value.closed:
        return f"io.{cls.__name__}({inner(value.getvalue())})"
    if cls is re.Pattern:
        return f"re.compile({inner(value.pattern)}, {int(value.flags)})"
    if cls in (type, types.BuiltinFunctionType) and value.__module__ == "builtins":
        return str(value.__name__)
    module = cls.__module__.partition(".")[0]
    if module == "pathlib":
        return f"pathlib.Path({str(value)!r})"
    if module in ("datetime", "freezegun") and re.fullmatch(r"[\w.(), =-]+", repr(value)):
        return (
            repr(value)
            .replace("FakeDatetime", "datetime.datetime")
            .replace("FakeDate", "datetime.date")
        )
    if module in ("decimal", "fractions", "uuid", "ipaddress"):
        return f"{module}.{value!r}"
    if module == "numpy" and hasattr(value, "tolist") and value.size <= 200:
        return f"__import__('numpy').array({inner(value.tolist())})"
    return other(value)
