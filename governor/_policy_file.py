"""Reads a policy from TOML, and says what is wrong with one."""

import difflib
import re
import tomllib
from collections.abc import Mapping
from typing import Any

import orjson
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tallystick.governor._policy import Policy
from tallystick.ledger._errors import PolicyError
from tallystick.ledger._scrub import scrub


def parse_policy(text: str, source: str) -> Policy:
    try:
        tables = tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise PolicyError(f"{source}: not TOML: {error}") from None
    return resolve_policy(tables, source, text)


def resolve_policy(tables: Mapping[str, Any], source: str = "policy", text: str = "") -> Policy:
    try:
        policy = Policy.model_validate(tables)
    except ValidationError as error:
        known = Policy().model_dump()
        faults = [describe_fault(fault, source, text, known) for fault in error.errors()]
        raise PolicyError("\n".join(faults)) from None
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


def describe_fault(fault: ErrorDetails, source: str, text: str, known: dict[str, Any]) -> str:
    """`known` holds the tables and keys that the file may have."""
    path = [part for part in fault["loc"] if isinstance(part, str)]
    line = _line_of(path, text)
    where = f"{source}, line {line}" if line else source
    if fault["type"] != "extra_forbidden":
        return f"{where}: {'.'.join(path)}: {fault['msg'].removeprefix('Value error, ')}"
    for part in path[:-1]:
        known = known.get(part) or {}
    close = difflib.get_close_matches(path[-1].lower(), known, n=1)
    hint = f"; did you mean {close[0]}?" if close else ""
    return f"{where}: unknown key {'.'.join(path)}{hint}"


def _line_of(path: list[str], text: str) -> int | None:
    """tomllib keeps no positions, so look for each part of the path below the one before."""
    found = None
    lines = text.splitlines()
    for part in path:
        key = re.compile(rf"""^[^#]*?(?<![\w-])["']?{re.escape(part)}["']?\s*[=.\]]""")
        start = found or 0
        found = next((n for n in range(start, len(lines)) if key.match(lines[n])), found)
    return None if found is None else found + 1
