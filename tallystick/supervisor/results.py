"""Reads what a suite produced: JUnit XML, or numbers to compare with the reference code's."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from tallystick.ledger.errors import InputError

WORST_MARGIN = 1e9

_NUMBER = re.compile(
    r"(?:[-+]|(?<![\w.]))(?:(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+)?|(?:nan|inf|infinity)\b)",
    re.IGNORECASE | re.ASCII,
)
_FAULTS = ("failure", "error")


class Tests(NamedTuple):
    ran: int
    skipped: int
    failed: list[str]


def read_junit(files: Iterable[Path]) -> Tests:
    """The tests that ran, were skipped and failed.

    Counts the cases themselves: tools disagree on what the totals of nested suites mean.
    """
    ran, skipped, failed = 0, 0, []
    for file in files:
        try:
            root = ElementTree.fromstring(file.read_bytes().lstrip(b" \t\r\n"))
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise InputError(f"{file.name} is not JUnit XML: {error}") from None
        for case in root.iterfind(".//{*}testcase"):
            if any(case.find(f"{{*}}{fault}") is not None for fault in _FAULTS):
                failed.append(".".join(filter(None, (case.get("classname"), case.get("name")))))
            elif case.find("{*}skipped") is not None or case.get("status") == "notrun":
                skipped += 1
                continue
            ran += 1
    return Tests(ran, skipped, failed)


class Comparison(NamedTuple):
    margin: float
    """The largest error over its tolerance. Above 1 fails."""
    remark: str


def read_numbers(text: str) -> list[float]:
    """Every number, whatever the layout. Fortran writes `1D-3` for `1e-3`."""
    return [float(number.lower().replace("d", "e")) for number in _NUMBER.findall(text)]


def compare_numbers(output: str, reference: str, rtol: float, atol: float) -> Comparison:
    found, expected = read_numbers(output), read_numbers(reference)
    if not expected:
        raise InputError("the reference printed no numbers")
    if len(found) != len(expected):
        raise InputError(f"it printed {len(found)} numbers, and the reference {len(expected)}")
    margins = [_margin(*pair, rtol, atol) for pair in zip(found, expected, strict=True)]
    worst = max(range(len(margins)), key=margins.__getitem__)
    return Comparison(
        margins[worst],
        f"number {worst + 1} of {len(found)} is {found[worst]!r} against {expected[worst]!r}, "
        f"{margins[worst]:.3g} times the tolerance",
    )


def _margin(found: float, expected: float, rtol: float, atol: float) -> float:
    """The error over its tolerance. NaN equals nothing, not even the reference's NaN."""
    if found == expected:
        return 0.0
    tolerance = atol + rtol * abs(expected)
    if not (math.isfinite(found) and math.isfinite(expected) and tolerance):
        return WORST_MARGIN
    return min(WORST_MARGIN, abs(found - expected) / tolerance)
