"""The policy's `[detectors]` table, and the bands' defaults, which suit the shipped weights."""

from typing import Literal

from pydantic import Field

from tallystick.ledger.table import Table

MEDIUM_UP = 0.50
MEDIUM_DOWN = 0.33
HIGH_UP = 0.85
HIGH_DOWN = 0.60
MIN_STAY_STEPS = 20


class OwnSignal(Table):
    """A number that runs send as `value.observed`, under the name that is this table's key."""

    direction: Literal["up", "down", "both"] = Field("up", description="Which way is worse.")
    weight: float = Field(1.0, ge=0, le=10, description="Multiplies its evidence.")
    mean: float | None = Field(None, description="Its healthy level; learned if not given.")
    sd: float | None = Field(None, gt=0, description="Its healthy spread; learned if not given.")
    shift: float = Field(
        1.0, gt=0, le=10, description="The lasting shift to look for, in units of `sd`."
    )


class DetectorSettings(Table):
    learn: bool = Field(True, description="Whether verdicts keep training the risk model.")
    precedents: bool = Field(
        True, description="Whether a result is held against other results of its task."
    )
    signals: dict[str, OwnSignal] = Field(
        default_factory=dict, description="Signals of your own, by the name of their value."
    )
