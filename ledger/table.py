"""The base of every table of settings: it refuses unknown keys and numbers that are not finite."""

from pydantic import BaseModel, ConfigDict


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
