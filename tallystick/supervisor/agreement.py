"""Tells which of a round's forks behave alike, and whether the paused run behaves as they do."""

import threading
from collections.abc import Callable

from tallystick.supervisor.checks import Checker
from tallystick.supervisor.state import digest


class Agreement:
    """The behaviours seen in one round of forks. Honest attempts differ in their code.

    Each behaviour is named for the first checkpoint that showed it. In a refactor that is the
    base, against which every fork has just been probed, so agreeing costs no further search.
    """

    def __init__(
        self, paused_at: str, base: str | None, probe_seconds: float, say: Callable[[str], None]
    ) -> None:
        self._paused_at, self._probe_seconds, self._say = paused_at, probe_seconds, say
        self._firsts = {base: "the base"} if base else {}
        self._like_the_run: dict[str, bool] = {}
        self._lock = threading.Lock()

    def place(
        self, checker: Checker, commit: str, label: str, fingerprint: str
    ) -> tuple[str, bool]:
        """A result that forks share if they agree, and whether the paused run behaves so too."""
        with self._lock:
            first = self._first_like(checker, commit, label)
            if first not in self._like_the_run:
                difference = checker.difference(first, self._paused_at, self._probe_seconds)
                self._like_the_run[first] = difference is None
            return digest(fingerprint, first)[:16], self._like_the_run[first]

    def _first_like(self, checker: Checker, commit: str, label: str) -> str:
        for first, whose in self._firsts.items():
            difference = checker.difference(first, commit, self._probe_seconds)
            if difference is None:
                return first
            self._say(f"{whose} (before) and {label} (after) disagree: {difference}")
        self._firsts[commit] = label
        return commit
