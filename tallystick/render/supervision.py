"""What `bisect` and `campaign` found, as lines for a terminal."""

from collections.abc import Mapping
from typing import Any

_FILES_SHOWN = 20


def describe_bisection(answer: dict[str, Any]) -> str:
    lines = [f"{answer['checkpoint']} is the first bad checkpoint, at step {answer['step']}"]
    for suite, fault in answer["failed"].items():
        lines.append(f"  {suite} failed: {fault}")
        lines += [f"    {line}" for line in answer["found"].get(suite, "").splitlines()]
    if answer["last_good"] is None:
        return "\n".join([*lines, "The run began with these files, so the fault is older than it."])
    lines.append(f"Changed since {answer['last_good']}, at step {answer['last_good_step']}:")
    lines += [f"  {path}" for path in answer["paths"][:_FILES_SHOWN]]
    if len(answer["paths"]) > _FILES_SHOWN:
        lines.append(f"  and {len(answer['paths']) - _FILES_SHOWN} more")
    return "\n".join(
        [*lines, f"git diff {answer['last_good_commit'][:12]} {answer['commit'][:12]}"]
    )


def campaign_lines(results: Mapping[str, Any]) -> list[str]:
    width = max(map(len, results))
    return [f"{job:<{width}}  {end.outcome:<11}  {end.reason}" for job, end in results.items()]
