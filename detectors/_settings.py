"""The policy's `[detectors]` table, and the bands' defaults, which suit the shipped weights."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

MEDIUM_UP = 0.50
MEDIUM_DOWN = 0.33
HIGH_UP = 0.85
HIGH_DOWN = 0.60
MIN_STAY_STEPS = 20

_Number = Annotated[float, Field(allow_inf_nan=False)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class OwnSignal(_Table):
    """A number that runs send as `value.observed`, under the name that is this table's key."""

    direction: Literal["up", "down", "both"] = Field("up", description="Which way is worse.")
    weight: _Number = Field(1.0, ge=0, le=10, description="Multiplies its evidence.")
    mean: _Number | None = Field(None, description="Its healthy level; learned if not given.")
    sd: _Number | None = Field(None, gt=0, description="Its healthy spread; learned if not given.")
    shift: _Number = Field(
        1.0, gt=0, le=10, description="The lasting shift to look for, in units of `sd`."
    )


class DetectorSettings(_Table):
    learn: bool = Field(True, description="Whether verdicts keep training the risk model.")
    signals: dict[str, OwnSignal] = Field(
        default_factory=dict, description="Signals of your own, by the name of their value."
    )
