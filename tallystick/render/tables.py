"""A query's answer as a table for a terminal, as JSON or as CSV."""

import base64
import csv
import json
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, TextIO

from rich.cells import cell_len

from tallystick.render.text import printable, text_of

Rows = Iterable[Sequence[Any]]

_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_FORMULA_AFTER_SEPARATOR = re.compile(r"(?<=[;\t\r\n])(?=[ \"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_MEASURED_ROWS = 1000
_WIDEST_PADDING = 60


def plain(value: Any) -> Any:
    """The value as JSON can hold it. Numbers stay numbers; an interval is its seconds."""
    match value:
        case float():
            return value if math.isfinite(value) else None
        case None | bool() | int() | str():
            return value
        case Decimal():
            return int(value) if value.as_tuple().exponent == 0 else float(value)
        case datetime() | date() | time():
            return value.isoformat().replace("+00:00", "Z")
        case timedelta():
            return value.total_seconds()
        case bytes():
            return base64.b64encode(value).decode()
        case list() | tuple():
            return [plain(item) for item in value]
        case dict():
            return {str(key): plain(item) for key, item in value.items()}
    return str(value)


def write_json(columns: Sequence[str], rows: Rows, out: TextIO) -> None:
    separator = "[\n"
    for row in rows:
        out.write(separator + json.dumps(dict(zip(columns, plain(row), strict=True))))
        separator = ",\n"
    out.write("[]\n" if separator == "[\n" else "\n]\n")


def write_csv(columns: Sequence[str], rows: Rows, out: TextIO) -> None:
    writer = csv.writer(out)
    writer.writerow(map(_inert, columns))
    writer.writerows([_csv_cell(value) for value in plain(row)] for row in rows)


def _csv_cell(value: Any) -> object:
    if value is None or _is_number(value):
        return value
    return _inert(text_of(value))


def _inert(text: str) -> str:
    """An apostrophe makes a spreadsheet show a formula as text.

    Where the list separator is a semicolon or a tab, a cell can also start after one of those.
    """
    text = _FORMULA_AFTER_SEPARATOR.sub("'", text)
    return "'" + text if _FORMULA.match(text) else text


def write_table(columns: Sequence[str], rows: Rows, out: TextIO) -> None:
    """Nothing is cut. The first rows set the widths, so that a long answer streams."""
    remaining: Iterator[list[Any]] = map(plain, rows)
    first = [row for _, row in zip(range(_MEASURED_ROWS), remaining, strict=False)]
    numeric = [any(_is_number(row[place]) for row in first) for place in range(len(columns))]
    widths = [
        min(_WIDEST_PADDING, max(cell_len(_table_cell(value)) for value in column))
        for column in zip(columns, *first, strict=True)
    ]

    def write(row: Sequence[Any]) -> None:
        cells = map(_padded, map(_table_cell, row), widths, numeric)
        out.write("  ".join(cells).rstrip() + "\n")

    for row in (columns, ["-" * width for width in widths], *first):
        write(row)
    for row in remaining:
        write(row)


def _padded(text: str, width: int, right: bool) -> str:
    padding = " " * (width - cell_len(text))
    return padding + text if right else text + padding


def _table_cell(value: Any) -> str:
    if value is None:
        return "NULL"
    if isinstance(value, float):
        return f"{value:.12g}"
    return printable(text_of(value)).replace("\n", r"\n").replace("\t", r"\t")


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
