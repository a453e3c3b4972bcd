"""Whether two versions differ on a program, and whether a user would meet the difference."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from .domain import is_out_of_domain
from .knowledge import Knowledge, Variables
from .programs import Program
from .snapshot import END, FIELD

VISIBLE, PRIVATE, REJECTED = "visible", "private", "rejected"

Outcome = tuple[str, str, Any]

_ACCIDENTS = {"TypeError", "AttributeError", "NameError", "ArithmeticError", "StopIteration"}
_LIMITS = {"RecursionError", "MemoryError"}
_TOKEN = re.compile(r"-?\d+\.\d+(?:e[-+]?\d+)?|-?\d+e-\d+|\w+|\W")
_FLOAT = re.compile(r"-?\d+(\.\d+|(?=e))(e[-+]?\d+)?")
_FIELD_NAME = re.compile(f"{FIELD}(\\w+)=")


class Finding(NamedTuple):
    kind: str
    where: int | str
    """The statement that differs, or the variable that is left different."""
    before: Outcome
    after: Outcome
    after_accident: bool = False
    """Whether an earlier statement failed by accident, which may be all that is wrong."""


def _close(left: str, right: str) -> bool:
    """Floats at full precision may differ by rounding. Those that were formatted may not."""
    if left == right:
        return True
    if not (_FLOAT.fullmatch(left) and _FLOAT.fullmatch(right)) or max(len(left), len(right)) < 13:
        return False
    return math.isclose(float(left), float(right), rel_tol=1e-9, abs_tol=1e-12)


def only_shared_fields(text: str, other: str) -> str:
    """Leaves out public attributes that `other` lacks: they may be new, or be properties there."""
    for name in set(_FIELD_NAME.findall(text)) - set(_FIELD_NAME.findall(other)):
        while (start := text.find(f" {FIELD}{name}=")) >= 0:
            depth, end = 1, start + 2
            while depth and end < len(text):
                depth += (text[end] == FIELD) - (text[end] == END)
                end += 1
            text = text[:start] + text[end:]
    return text


def _texts_differ(olds: list[str], news: list[str]) -> bool:
    """Where the old code varies, only the parts that neither version varies are compared."""
    if any(old == new for old, new in zip(olds, news)):
        return False
    before = [_TOKEN.findall(only_shared_fields(text, news[0])) for text in olds]
    after = [_TOKEN.findall(only_shared_fields(text, olds[0])) for text in news]
    if len(set(olds)) == 1:
        first = before[0]
        return all(len(one) != len(first) or not all(map(_close, first, one)) for one in after)
    if len({len(tokens) for tokens in before + after}) > 1:
        return False
    return any(
        len(set(old)) == len(set(new)) == 1 and not _close(old[0], new[0])
        for old, new in zip(zip(*before), zip(*after))
    )


def _is_accident(outcome: Outcome) -> bool:
    return outcome[0] == "raises" and not (outcome[2] and outcome[2][2])


def _kind(olds: list[Outcome], news: list[Outcome]) -> str | None:
    old, new = olds[0], news[0]
    if any(one[0] != old[0] for one in olds) or any(one[0] != new[0] for one in news):
        return None
    if old[0] == new[0] == "raises" and old[2] and new[2] and old[2][2] and old[2][3] and new[2][3]:
        same_fields = re.findall(r"\w+=", old[2][3]) == re.findall(r"\w+=", new[2][3])
        if same_fields and _texts_differ(
            *([o[2][3] if o[2] else "" for o in s] for s in (olds, news))
        ):
            return VISIBLE
    if old[0] == new[0] and not _texts_differ([o[1] for o in olds], [n[1] for n in news]):
        return None
    if old[0] == "returns":
        return VISIBLE
    classes, inside, deliberate, _ = old[2] or ([], False, False, "")
    if not inside:
        return None  # the call itself was malformed, or the new code offers more
    if new[0] == "raises":
        public = next(name for name in classes if not name.startswith("_"))
        still_caught = not new[2] or public in new[2][0]
        return VISIBLE if deliberate and not still_caught else REJECTED
    if deliberate or (new[0] == "returns" and not _ACCIDENTS & set(classes)):
        return VISIBLE
    return REJECTED


def _is_put_off(before: Outcome, after: Outcome, old: dict[str, Any], new: dict[str, Any]) -> bool:
    """Whether one version raises at the call, and the other when its lazy result is read."""
    for eager, lazy, run in ((before, after, new), (after, before, old)):
        if eager[0] == "raises" and lazy[:2] == ("returns", ""):
            ends = (end for where, end in run["outcomes"].items() if isinstance(where, str))
            return any(end[1].partition(":")[0] == eager[1].partition(":")[0] for end in ends)
    return False


def first_difference(
    olds: Sequence[dict[str, Any]], news: Sequence[dict[str, Any]]
) -> Finding | None:
    """Judges runs of one program, as many of the old code as of the new."""
    no_files = ("returns", "{}", None)
    reworded, accident = None, False
    for where in {**olds[0]["outcomes"], **news[0]["outcomes"]}:
        missing = no_files if where == "<files>" else None
        before = [run["outcomes"].get(where, missing) for run in olds]
        after = [run["outcomes"].get(where, missing) for run in news]
        for outcome in filter(None, before):
            if outcome[0] not in ("returns", "raises") or (
                outcome[2] and _LIMITS & set(outcome[2][0])
            ):
                return reworded  # what the old code would have done is not known
        if None in before or None in after:
            continue
        if before != after and (kind := _kind(before, after)):
            if _is_put_off(before[0], after[0], olds[0], news[0]):
                return Finding(REJECTED, where, before[0], after[0])
            if kind == REJECTED and after[0][0] == "raises":
                reworded = reworded or Finding(kind, where, before[0], after[0])
            else:
                return Finding(REJECTED if accident else kind, where, before[0], after[0], accident)
        accident = accident or _is_accident(before[0])
    return reworded


def audience(finding: Finding, program: Program, knowledge: Knowledge, variables: Variables) -> str:
    """The finding's kind, given what the program had to do to get it."""
    if finding.kind == REJECTED:
        return REJECTED
    type_error = finding.after[1].startswith(("raises TypeError", "raises AttributeError"))
    # Code that rejects a wrong type on purpose has made that part of its behaviour.
    accepted = (
        finding.before[0] == "returns"
        or _is_accident(finding.before)
        or finding.after[0] == "raises"
    )
    if accepted and is_out_of_domain(program, knowledge, variables, type_error):
        return REJECTED
    return PRIVATE if knowledge.uses_private_names(program) else VISIBLE
