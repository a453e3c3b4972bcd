"""Named columns of a table, as people save one: CSV in any dialect, or xlsx."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any, NamedTuple

from tallystick.ledger.errors import InputError, UsageError
from tallystick.streams.text import decode_text

MAX_TABLE_BYTES = 256 * 2**20

_ROWS_ABOVE_THE_HEADER = 100
_SEPARATORS = ",;\t|"
_END = "\0the end"

Cells = list[tuple[int, list[str]]]
"""Rows with their line numbers."""


class Row(NamedTuple):
    line: int
    values: list[str]
    """One for each column that was asked for."""
    error: str | None = None
    is_localised: bool = False
    """Whether its separator is one that tables with decimal commas use."""


def read_table(data: bytes, columns: list[str], sheet: str | None = None) -> list[Row]:
    if len(data) > MAX_TABLE_BYTES:
        raise InputError(f"it is over the limit of {MAX_TABLE_BYTES >> 20} MiB")
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("it is an old .xls or an encrypted workbook; save it as .xlsx or CSV")
    is_workbook = data.startswith(b"PK\x03\x04")
    readings = _sheets(data, sheet) if is_workbook else _dialects(decode_text(data))
    headers = {
        name: at for name, rows in readings.items() if (at := _header(rows, columns)) is not None
    }
    if not headers:
        raise UsageError(_no_header(list(readings.values()), columns))
    if is_workbook and len(headers) > 1:
        raise UsageError(f"the sheets {', '.join(headers)} all have these columns; use --sheet")
    name, at = next(iter(headers.items()))
    rows = readings[name][at:]
    if not is_workbook and rows.pop()[1] != [_END]:
        raise InputError("a quotation mark is never closed, so rows have run together")
    is_localised = not is_workbook and name != ","
    picked = _pick(rows, columns, ragged_is_error=not is_workbook)
    return [row._replace(is_localised=is_localised) for row in picked]


def _folded(header: str) -> str:
    return re.sub(r"[\s_\-\u200b\ufeff]+", " ", header).strip().casefold()


def _header(rows: Cells, columns: list[str]) -> int | None:
    wanted = set(map(_folded, columns))
    for index, (_, cells) in enumerate(rows[:_ROWS_ABOVE_THE_HEADER]):
        if wanted <= set(map(_folded, cells)):
            return index
    return None


def _no_header(readings: list[Cells], columns: list[str]) -> str:
    wanted = set(map(_folded, columns))
    rows = [cells for rows in readings for _, cells in rows[:_ROWS_ABOVE_THE_HEADER]]
    likeliest = max(
        (cells for cells in rows if cells != [_END]),
        key=lambda cells: (len(wanted & set(map(_folded, cells))), sum(map(bool, cells))),
        default=[],
    )
    missing = [name for name in columns if _folded(name) not in map(_folded, likeliest)]
    found = ", ".join(cell.strip()[:40] for cell in likeliest[:30] if cell.strip()) or "none"
    return f"there is no column {' or '.join(map(repr, missing))}; the columns are: {found}"


def _pick(rows: Cells, columns: list[str], *, ragged_is_error: bool) -> Iterator[Row]:
    header = [cell.strip() for cell in rows[0][1]]
    places = [_place(header, name) for name in columns]
    width = max(index for index, cell in enumerate(header) if cell) + 1
    for line, cells in rows[1:]:
        values = [cells[place].strip() if place < len(cells) else "" for place in places]
        if list(map(_folded, values)) == list(map(_folded, columns)):
            continue
        if ragged_is_error and len(cells) > len(header) and any(map(str.strip, cells[width:])):
            cause = f"it has {len(cells)} cells under {width} headers; is a comma not in quotes?"
            yield Row(line, values, cause)
        elif any(values):
            yield Row(line, values)


def _place(header: list[str], name: str) -> int:
    exact = [index for index, cell in enumerate(header) if cell == name]
    places = exact or [i for i, cell in enumerate(header) if _folded(cell) == _folded(name)]
    if len(places) > 1:
        raise UsageError(f"{len(places)} columns are named {name!r}; rename all but one")
    return places[0]


def _dialects(text: str) -> dict[str, Cells]:
    """The right separator is the one that shows the columns that the user named."""
    csv.field_size_limit(MAX_TABLE_BYTES)
    readings = {}
    for separator in _SEPARATORS:
        lines = io.StringIO(f"{text.rstrip(chr(0x1A))}\n{_END}", newline=None)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        readings[separator] = [(reader.line_num, cells) for cells in reader]
    return readings


def _sheets(data: bytes, only: str | None) -> dict[str, Cells]:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_TABLE_BYTES:
                raise InputError(f"it unpacks to over the limit of {MAX_TABLE_BYTES >> 20} MiB")
        with warnings.catch_warnings(action="ignore"):
            results, formulas = (
                load_workbook(io.BytesIO(data), read_only=True, data_only=computed)
                for computed in (True, False)
            )
            names = [sheet.title for sheet in results.worksheets if only in (None, sheet.title)]
            sheets = {name: _cells(results[name], formulas[name]) for name in names}
    except InputError:
        raise
    except Exception as error:  # openpyxl lets through whatever its parsers raise.
        raise InputError(f"it is not an xlsx workbook, or is damaged ({error})") from None
    if not sheets:
        raise UsageError(f"there is no sheet {only!r}; there are: {', '.join(results.sheetnames)}")
    return sheets


def _cells(results: Any, formulas: Any) -> Cells:
    # Some programs record a sheet's extent wrongly, which would hide rows.
    results.reset_dimensions()
    formulas.reset_dimensions()
    rows = zip(results.iter_rows(), formulas.iter_rows(values_only=True), strict=True)
    return [(line, list(map(_cell_text, *pair))) for line, pair in enumerate(rows, 1)]


def _cell_text(cell: Any, formula: object) -> str:
    """A formula that was never computed shows as itself, and so is not taken for a blank."""
    value = formula if cell.value is None and cell.data_type == "n" else cell.value
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)
