"""What a behaviour probe found."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

Verdict = Literal["different", "failed", "incomplete", "same"]


@dataclass(frozen=True, slots=True)
class Difference:
    """A small program on which the two versions disagree."""

    function: str
    """`path:name` of the changed function or constant."""
    call: str
    """Python source that stands on its own. Its last statement shows the difference."""
    before: str
    after: str
    seconds: float = 0.0
    """How far into the search it was confirmed."""
    test: str = ""
    """The body of a test that passes on the old code and fails on the new, if one was asked for."""


@dataclass(frozen=True, slots=True)
class ApiChange:
    path: str
    name: str
    change: Literal["added", "removed", "changed"]
    before: str
    after: str


@dataclass(frozen=True, slots=True)
class Report:
    differences: list[Difference] = field(default_factory=list)
    """Those that users would meet."""
    rejected_input: list[Difference] = field(default_factory=list)
    """Those on input that the old code rejected anyway, or that its type hints rule out."""
    private: list[Difference] = field(default_factory=list)
    """Those that only a private name shows."""
    api_changes: list[ApiChange] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    equivalent: list[str] = field(default_factory=list)
    """Edited functions that compile to the same instructions."""
    unreached_reasons: dict[str, str] = field(default_factory=dict)
    unreached_lines: dict[str, list[int]] = field(default_factory=dict)
    """Changed lines that no input ran, in functions that did run."""
    not_compared: list[str] = field(default_factory=list)
    """Edited files that are not Python source, tests or prose."""
    problems: list[str] = field(default_factory=list)
    failed: bool = False
    """Whether nothing could be compared. `problems` says why."""
    containment: list[str] = field(default_factory=list)
    tests: int = 0
    inputs: int = 0
    search_seconds: float = 0.0
    cpu_seconds: float = 0.0

    @property
    def unreached(self) -> list[str]:
        """The changed functions that no input ran."""
        return list(self.unreached_reasons)

    @property
    def verdict(self) -> Verdict:
        """`same` says that every changed line ran and no difference was found."""
        if self.differences:
            return "different"
        if self.failed:
            return "failed"
        gaps = self.unreached or self.unreached_lines or self.not_compared or self.problems
        return "incomplete" if gaps else "same"

    def to_json(self) -> dict[str, Any]:
        return {"verdict": self.verdict, "unreached": self.unreached, **asdict(self)}

    @staticmethod
    def from_json(data: dict[str, Any]) -> "Report":
        fields = {name: data[name] for name in Report.__slots__ if name in data}
        for name in ("differences", "rejected_input", "private"):
            fields[name] = [Difference(**one) for one in fields.get(name, [])]
        fields["api_changes"] = [ApiChange(**one) for one in fields.get("api_changes", [])]
        return Report(**fields)
