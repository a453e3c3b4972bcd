"""The policy's tables for the supervisor. The governor reads only the names of the suites."""

from pydantic import BaseModel, ConfigDict


class SuiteSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    command: str | None = None


class SupervisorSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)
