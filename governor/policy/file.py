"""Reads a policy or other settings from TOML, and says what is wrong with them."""

import difflib
import re
import tomllib
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any

import orjson
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tallystick.governor.policy.settings import Policy
from tallystick.ledger.errors import PolicyError, UsageError
from tallystick.ledger.scrub import scrub


def parse_policy(text: str, source: str) -> Policy:
    return resolve_policy(parse_toml(text, source, PolicyError), source, text)


def parse_toml(text: str, source: str, refusal: type[UsageError] = UsageError) -> dict[str, Any]:
    try:
        return tomllib.loads("\n".join(_lines(text)))
    except (ValueError, RecursionError) as error:
        raise refusal(f"{source}: not TOML: {error}") from None


def resolve_policy(tables: Mapping[str, Any], source: str = "policy", text: str = "") -> Policy:
    try:
        policy = Policy.model_validate(tables)
    except ValidationError as error:
        raise PolicyError(describe_faults(error, source, text, Policy().model_dump())) from None
    _check_recordable(policy, source)
    return policy


def _check_recordable(policy: Policy, source: str) -> None:
    """A policy is stored in an entry, which nothing can erase."""
    try:
        tables = policy_tables(policy)
        orjson.dumps(tables)
    except (TypeError, ValueError) as error:
        raise PolicyError(f"{source}: cannot be recorded: {error}") from None
    for name, table in tables.items():
        if scrub(table) != table:
            raise PolicyError(
                f"{source}: [{name}] holds what looks like a secret, and a policy is recorded for "
                "good; pass it in the environment instead"
            )


def policy_tables(policy: Policy) -> dict[str, Any]:
    """The policy as it is recorded: every default resolved."""
    return policy.model_dump(mode="json", exclude_none=True)


def describe_faults(error: ValidationError, source: str, text: str, known: dict[str, Any]) -> str:
    """`known` holds the tables and keys that the file may have."""
    return "\n".join(_describe(fault, source, text, known) for fault in error.errors())


def _describe(fault: ErrorDetails, source: str, text: str, known: dict[str, Any]) -> str:
    path = [part for part in fault["loc"] if isinstance(part, str)]
    line = _line_of(fault["loc"][:-1] if fault["type"] == "missing" else fault["loc"], text)
    where = f"{source}, line {line}" if line else source
    if fault["type"] != "extra_forbidden":
        return f"{where}: {'.'.join(path)}: {fault['msg'].removeprefix('Value error, ')}"
    for part in path[:-1]:
        known = known.get(part) or {}
    close = difflib.get_close_matches(path[-1].lower(), known, n=1)
    hint = f"; did you mean {close[0]}?" if close else ""
    return f"{where}: unknown key {'.'.join(path)}{hint}"


def _lines(text: str) -> list[str]:
    return re.split(r"\r\n?|\n", text)


def _line_of(path: Sequence[str | int], text: str) -> int | None:
    """The line of a key in a TOML file.

    tomllib keeps no positions, so look for each part of the path below the one before.
    """
    found = None
    lines = _lines(text)
    for part in path:
        start = found or 0
        if isinstance(part, str):
            name = re.escape(part)
            mark, skipped = re.compile(rf"""([^#]*?[\[.{{,])?\s*(["']?){name}\2\s*[=.\]]"""), 0
        elif header := re.match(r"\s*(\[\[.*?\]\])", lines[start]):
            mark, skipped = re.compile(rf"\s*{re.escape(header[1])}"), part
        elif re.match(r"[^=]*=\s*\[\s*\{", "".join(lines[start : start + 2])):
            mark, skipped = re.compile(r"([^#]*?=\s*\[)?\s*\{"), part
        else:
            break
        below = (n for n in range(start, len(lines)) if mark.match(lines[n]))
        found = next(islice(below, skipped, None), found)
    return None if found is None else found + 1
