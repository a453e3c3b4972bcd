"""Suggested rules, as TOML to paste into a policy."""

from collections.abc import Iterator

import tomli_w

from tallystick.governor.tools.settings import ToolSettings
from tallystick.operations.suggestions import Suggestions


def suggested_table(tools: ToolSettings, found: Suggestions, least_approvals: int) -> Iterator[str]:
    """The whole of `[tools]`, since a first rule alone would turn the shipped classes off."""
    if not found.rules:
        yield (
            f"# No rule to suggest. Of {found.requests:,} recorded requests, none could have been "
            f"saved by a rule\n# with {least_approvals:,} or more approvals and no refusal."
        )
        return
    yield f"# The new rules would have saved {found.saved:,} of {found.requests:,} requests."
    yield "# This table replaces the policy's [tools]."
    yield "[tools]"
    yield tomli_w.dumps(tools.model_dump(exclude={"reversible"})).removesuffix("\n")
    yield "reversible = ["
    for rule in tools.reversible:
        yield f"    {_string(rule)},"
    for one in found.rules:
        scope = "" if one.rule.endswith(")") else "; allows any arguments"
        yield f"    {_string(one.rule)},  # saves {one.saved:,}; approved {one.approved:,}{scope}"
    yield "]"


def _string(text: str) -> str:
    return tomli_w.dumps({"rule": text}).removeprefix("rule = ").removesuffix("\n")
