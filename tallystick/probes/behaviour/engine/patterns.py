"""Texts that a regular expression matches."""

from __future__ import annotations

import functools
import importlib
import random
import re
import string
import sys
import warnings
from typing import Any

_parser = importlib.import_module("re._parser" if sys.version_info >= (3, 11) else "sre_parse")
_CATEGORIES = {
    "DIGIT": string.digits * 3 + "\u0663",
    "SPACE": "   \t\n",
    "WORD": "abcxyzABZ019_\xe9",
}
_ANYTHING = "abzAZ019 .-_/:@+,\xe9"


@functools.cache
def parse(pattern: str) -> Any:
    """None unless the text looks like a pattern."""
    if not any(sign in pattern for sign in ("[", "\\", "|", "^", "(?", ".*", ".+")):
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return _parser.parse(pattern, 64 if "\n " in pattern else 0)
    except Exception:
        return None


def sample(items: Any, rng: random.Random) -> str:
    return "".join(_one(str(operation), value, rng) for operation, value in items)[:400]


def _one(operation: str, value: Any, rng: random.Random) -> str:
    if operation == "LITERAL":
        return chr(value)
    if operation == "RANGE":
        return chr(rng.choice([*value, rng.randint(*value)]))
    if operation == "CATEGORY":
        return rng.choice(_CATEGORIES.get(str(value).removeprefix("CATEGORY_"), _ANYTHING))
    if operation == "IN" and str(value[0][0]) != "NEGATE":
        return sample([rng.choice(value)], rng)
    if operation in ("IN", "ANY", "NOT_LITERAL"):
        return rng.choice(_ANYTHING)
    if operation == "BRANCH":
        return sample(rng.choice(value[1]), rng)
    if operation == "SUBPATTERN":
        return sample(value[-1], rng)
    if operation.endswith("_REPEAT"):
        least, most, inner = value
        count = rng.choice([least, least + 1, least + rng.randrange(5), most if most < 300 else 2])
        return "".join(sample(inner, rng) for _ in range(min(count, most, 300)))
    return ""


def range_ends(pattern: str) -> list[str]:
    """The first and last character of each range in a pattern's sets."""
    ranges = re.findall(r"RANGE, \((\d+), (\d+)\)", str(parse(pattern)))
    return [chr(int(end)) for ends in ranges for end in ends]
