"""The policy's `[tools]` table."""

import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, Field, model_validator

from tallystick.ledger.decisions import ToolClass
from tallystick.ledger.table import Table

RULE = re.compile(r"(?P<tool>[^()\s](?:[^()]*[^()\s])?)(?:\((?P<pattern>.*\S.*)\))?")
_LISTS = ("low", "reversible", "irreversible", "costly")


def _rule(text: str) -> str:
    if not RULE.fullmatch(text):
        raise ValueError(f'{text!r} is not a rule; write "tool" or "tool(pattern)"')
    return text


Rules = list[Annotated[str, AfterValidator(_rule)]]


class ToolSettings(Table):
    low: Rules = []
    reversible: Rules = []
    irreversible: Rules = []
    costly: Rules = []
    writable: list[Annotated[str, Field(min_length=1)]] = []
    unlisted: ToolClass = "irreversible"
    builtin: bool = True

    @model_validator(mode="before")
    @classmethod
    def _resolve_builtin(cls, table: Any) -> Any:
        """Someone who lists their tools allows those and no others, unless they ask for more."""
        if not isinstance(table, Mapping):
            return table
        return {"builtin": not any(table.get(name) for name in _LISTS), **table}
