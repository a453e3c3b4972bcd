"""Small pieces of text: a value, a count with its noun, and users' text safe for a terminal."""

import json
import re
from decimal import ROUND_CEILING, Context

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out the characters that could move the cursor, recolour or reorder the screen."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def text_of(value: object) -> str:
    """Text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def percent_up(limit: float) -> str:
    """An upper limit to three digits. Rounded down, it would claim more than is known."""
    percent = Context(3, ROUND_CEILING).create_decimal(f"{limit * 100:.12g}")
    return f"{percent.normalize():f}%"


def counted(number: float, noun: str) -> str:
    plural = noun[:-1] + "ies" if noun.endswith("ry") else noun + "s"
    return f"{number:,} {noun if number == 1 else plural}"
