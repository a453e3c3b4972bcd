"""The rows of a table become verdicts on the runs that they name."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from tallystick.importers.fields import Json
from tallystick.ledger.errors import InputError

_YES = {"yes", "y", "true", "t", "wrong", "ja", "oui", "si", "sí", "sim"}
_NO = {"no", "n", "false", "f", "right", "correct", "nein", "nee", "non", "não"}
# What spreadsheets write for TRUE and FALSE in other languages.
_YES |= {"wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"}
_NO |= {"falsch", "faux", "falso", "onwaar"}
_BLANK = {"", "-", "?", "na", "n/a", "#n/a", "nan", "none", "null", "\\n"}
_COMPRESSED = re.compile(r"\.(gz|bz2|xz|zst)$")
_NUMBER = re.compile(r"\+?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?")
_THOUSANDS_OR_DECIMALS = re.compile(r"\+?[1-9]\d{0,2}[.,]\d{3}")

RunName = tuple[str, str]
"""Fleet and run."""


@dataclass(frozen=True, slots=True)
class Verdict:
    line: int
    name: str
    wrong: bool
    minutes: float | None


def has_decimal_point(numbers: Iterable[str], *, is_localised: bool) -> bool:
    """Whether a column's other numbers, or else its table's separator, show how to read `1.250`."""
    plain = (n for n in numbers if _NUMBER.fullmatch(n) and not _THOUSANDS_OR_DECIMALS.fullmatch(n))
    marks = {mark for number in plain for mark in ".," if mark in number}
    return marks == {"."} if marks else not is_localised


def read_verdict(
    line: int, name: str, wrong: str, minutes: str = "", *, decimal_point: bool = False
) -> Verdict | None:
    """None for a blank."""
    if is_blank(wrong):
        return None
    if not name:
        raise InputError("it has a verdict but names no run")
    if (said := read_word(wrong)) is not None:
        return Verdict(line, name, said, _minutes(minutes, decimal_point))
    if (number := read_number(wrong.removeprefix("'"))) not in (0, 1):
        raise InputError(
            f"cannot tell from {wrong[:40]!r} whether the run is wrong; write yes or no"
        )
    return Verdict(line, name, number == 1, _minutes(minutes, decimal_point))


def is_blank(cell: str) -> bool:
    return cell.casefold().removeprefix("'") in _BLANK


def read_word(cell: str) -> bool | None:
    """Whether a word says that the run is wrong. None if the cell is no such word."""
    word = cell.casefold().removeprefix("'")
    return word in _YES if word in _YES or word in _NO else None


def _minutes(written: str, decimal_point: bool) -> float | None:
    if written.casefold() in _BLANK:
        return None
    if _THOUSANDS_OR_DECIMALS.fullmatch(written) and not (decimal_point and "." in written):
        # A fourth decimal, or fewer than three, leaves no doubt.
        decimals = written[:-1] if written.endswith("0") else f"{written}0"
        plain = f"{re.sub('[.,]', '', written)} or {decimals}"
        raise InputError(f"{written} minutes could be {plain}; write one of those")
    if (minutes := read_number(written)) is None:
        raise InputError(f"{written[:40]!r} is not a number of minutes")
    return minutes


def read_number(written: str) -> float | None:
    return float(written.replace(",", ".")) if _NUMBER.fullmatch(written) else None


def match_runs(names: Iterable[str], runs: Sequence[Json]) -> dict[str, list[RunName]]:
    """As written or, failing that, in NFC: macOS writes an accent apart from its letter."""
    matches = _match(names, runs, str)
    if unmatched := [name for name, found in matches.items() if not found]:
        matches |= _match(unmatched, runs, partial(unicodedata.normalize, "NFC"))
    return matches


def _match(
    names: Iterable[str], runs: Sequence[Json], spell: Callable[[str], str]
) -> dict[str, list[RunName]]:
    """The runs with each name as their id or, failing that, as the last parts of their source."""
    spellings = {name: (spell(name), spell(name).removeprefix("'")) for name in names}
    by_id: dict[str, list[RunName]] = {id: [] for ids in spellings.values() for id in ids}
    by_path: dict[tuple[str, ...], list[RunName]] = {_path_parts(id): [] for id in by_id}
    for run in runs:
        named = (run["fleet"], run["run"])
        by_id.get(spell(run["run"]), []).append(named)
        written = spell(run["source"] or "")
        for source in map(_path_parts, {written, _COMPRESSED.sub("", written)}):
            for start in range(len(source)):
                by_path.get(source[start:], []).append(named)
    return {
        name: by_id[whole] or by_id[unguarded] or by_path[_path_parts(unguarded)]
        for name, (whole, unguarded) in spellings.items()
    }


def _path_parts(path: str) -> tuple[str, ...]:
    return tuple(part for part in re.split(r"[\\/]", path) if part not in ("", ".", ".."))
