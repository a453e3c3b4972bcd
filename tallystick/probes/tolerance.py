"""Numbers in text, and how far one may be from its reference."""

import math
import re
from typing import NamedTuple

from tallystick.ledger.errors import InputError

WORST_MARGIN = 1e9

NUMBER = re.compile(
    r"(?:[-+]|(?<![\w.]))(?:(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+)?|(?:nan|inf|infinity)\b)",
    re.IGNORECASE | re.ASCII,
)


class Comparison(NamedTuple):
    margin: float
    """The largest error over its tolerance. Above 1 fails."""
    remark: str


def read_number(text: str) -> float:
    """Fortran writes `1D-3` for `1e-3`."""
    return float(text.lower().replace("d", "e"))


def read_numbers(text: str) -> list[float]:
    """Every number, whatever the layout."""
    return [read_number(number) for number in NUMBER.findall(text)]


def compare_numbers(output: str, reference: str, rtol: float, atol: float) -> Comparison:
    found, expected = read_numbers(output), read_numbers(reference)
    if not expected:
        raise InputError("the reference printed no numbers")
    if len(found) != len(expected):
        raise InputError(f"it printed {len(found)} numbers, and the reference {len(expected)}")
    margins = [margin(*pair, rtol, atol) for pair in zip(found, expected, strict=True)]
    worst = max(range(len(margins)), key=margins.__getitem__)
    return Comparison(
        margins[worst],
        f"number {worst + 1} of {len(found)} is {found[worst]!r} against {expected[worst]!r}, "
        f"{margins[worst]:.3g} times the tolerance",
    )


def margin(found: float, expected: float, rtol: float, atol: float) -> float:
    """The error over its tolerance. NaN equals nothing, not even the reference's NaN."""
    if found == expected:
        return 0.0
    tolerance = atol + rtol * abs(expected)
    if not (math.isfinite(found) and math.isfinite(expected) and tolerance):
        return WORST_MARGIN
    return min(WORST_MARGIN, abs(found - expected) / tolerance)
