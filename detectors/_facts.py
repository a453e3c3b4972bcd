"""Reduces an event's content to facts at intake, because the governor reads entries alone."""

import math
from collections.abc import Callable
from typing import Any

EXTRACTOR = 1


def extract(
    type: str, data: dict[str, Any], content: dict[str, Any], digest: Callable[[str], str]
) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    if type == "run.started" and isinstance(content.get("task"), str):
        facts["task"] = digest(content["task"].encode(errors="replace").decode())
    elif type in ("value.observed", "claim.made"):
        value = content.get("value")
        if isinstance(value, int | float) and abs(value) < 1e18 and math.isfinite(value):
            facts["number"] = float(value)
    return facts
