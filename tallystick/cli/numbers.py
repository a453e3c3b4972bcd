"""Numbers as options. A share can also be written as a percentage."""

import argparse
import math
from collections.abc import Callable


def number_between(least: float, most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        value = _parse(text)
        if not least <= value <= most or (most > 1 and text.endswith("%")):
            raise argparse.ArgumentTypeError(
                f"{text!r} is not a number from {least:.12g} to {most:.12g}"
            )
        return value

    return number


amount = number_between(0, 1e9)
"""Money or time, as much as an event can hold."""


def share(text: str) -> float:
    """Neither none nor all."""
    if not 0 < (value := _parse(text)) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a share, such as 0.05 or 5%")
    return value


def _parse(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return math.nan
