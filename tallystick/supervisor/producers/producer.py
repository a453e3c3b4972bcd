"""What a producer of evidence is asked, and what it must offer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from tallystick.probes.reports import Case
from tallystick.supervisor.outcomes import Outcome


@dataclass(frozen=True, slots=True)
class Question:
    commit: str
    last: bool
    """Whether these files may be delivered."""
    refactor: bool
    """Whether the run must keep the base's behaviour."""
    probe_seconds: float
    seed: int
    cases: Callable[[], tuple[list[Case], list[Case]]]
    """What the command suites report at the base and at the commit. It may run the former."""


class Producer(Protocol):
    """Made from a suite's name and a workspace, and kept for as long as the base is the same."""

    def examine(self, question: Question) -> Outcome:
        """Gives findings and gaps. Whether they fail the check is not the producer's to say."""
