"""Numbers as options. Each can also be written as a percentage."""

import argparse
import math
from collections.abc import Callable


def number_between(least: float, most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not least <= (value := _parse(text)) <= most:
            raise argparse.ArgumentTypeError(
                f"{text!r} is not a number from {least:.12g} to {most:.12g}"
            )
        return value

    return number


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
