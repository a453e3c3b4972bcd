"""The policy's `[tools]` table."""

from pydantic import BaseModel, ConfigDict

from tallystick.ledger._decisions import ToolClass


class ToolSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    low: list[str] = []
    reversible: list[str] = []
    irreversible: list[str] = []
    costly: list[str] = []
    unlisted: ToolClass = "irreversible"
