"""From a suspicion to a difference: it is repeated, shrunk, and confirmed in new processes."""

from __future__ import annotations

import contextlib
import itertools
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from .domain import unknown_arguments
from .knowledge import Knowledge
from .processes import RECURSION_LIMIT, Worker
from .programs import Program, tidied
from .shrinking import smaller
from .verdicts import REJECTED, VISIBLE, Finding, audience, first_difference

_CONFIRM_SECONDS = 1.5
_SHRINK_SECONDS = 1.5
_PAIRS_IN_DOUBT = 10
_CONTROL_SEED = 1000

Pair = tuple[Worker, Worker]


class Proof(NamedTuple):
    program: Program
    finding: Finding
    old: dict[str, Any]
    new: dict[str, Any]


def run_both(pair: Pair, programs: list[Program], seconds: float) -> list[tuple[Any, Any]]:
    for worker in pair:
        worker.submit(programs, seconds)
    return list(zip(pair[0].collect(), pair[1].collect()))


class Prover:
    def __init__(
        self, pair: Pair, fresh_pair: Callable[[int], Pair], knowledge: Knowledge, uses_sets: bool
    ) -> None:
        self._pair, self._fresh_pair, self._knowledge = pair, fresh_pair, knowledge
        self._uses_sets = uses_sets
        self._met_chance = False
        self._control: Pair | None = None

    def judge(self, program: Program, olds: list[Any], news: list[Any]) -> Finding | None:
        finding = first_difference(olds, news)
        if finding is None:
            return None
        kind = audience(
            finding, _ending_at(program, finding), self._knowledge, olds[0]["variables"]
        )
        return finding._replace(kind=kind)

    def prove(self, suspicion: Proof, seconds: float) -> Proof | None:
        program, suspected, old, _ = suspicion
        short = _ending_at(program, suspected)
        if suspected.after[0] == "hangs":
            if not self._repeats(self._pair, short, _CONFIRM_SECONDS / 5):
                return None
            return self._confirmed(self._shrunk(short, suspected, old, seconds))
        if not self._repeats(self._pair, short, seconds):
            # State that outlives a call may hide a difference from every run but the first.
            return self._confirmed(short, 3)
        shrunk = self._shrunk(short, suspected, old, seconds)
        for attempt in dict.fromkeys([shrunk, short, tidied(shrunk + shrunk)]):
            if proof := self._confirmed(attempt):
                return proof
        for worker in self._pair:
            worker.restart()
        return None

    def without_noise(self, suspicion: Proof, seconds: float) -> Finding | None:
        """What is left of a suspicion once the parts that vary from run to run are left out."""
        program, finding, old, new = suspicion
        if finding.after[0] == "hangs":
            return finding
        # Other processes, so that what depends on a process's id or addresses varies too.
        control = self._control = self._control or self._fresh_pair(_CONTROL_SEED)
        again = control[0].run(program, seconds, 1)
        if again["outcomes"].get(finding.where) == old["outcomes"].get(finding.where):
            return finding
        new_again = control[1].run(program, seconds, 1)
        return self.judge(program, [old, again], [new, new_again])

    def close(self) -> None:
        for worker in self._control or ():
            worker.close()
        self._control = None

    def _repeats(self, pair: Pair, program: Program, seconds: float) -> bool:
        olds, news = [], []
        for seed in (1, 2, 3):
            olds.append(pair[0].run(program, seconds, seed))
            news.append(pair[1].run(program, seconds, seed))
            finding = first_difference(olds, news)
            if finding is None or finding.after[0] == "hangs":
                break
        return finding is not None

    def _shrunk(
        self, program: Program, finding: Finding, run: dict[str, Any], seconds: float
    ) -> Program:
        deadline = time.monotonic() + _SHRINK_SECONDS / (1 if finding.kind == VISIBLE else 5)
        candidates = smaller(program)
        tried: set[Program] = set()
        while time.monotonic() < deadline:
            batch = list(itertools.islice((one for one in candidates if one not in tried), 4))
            if not batch:
                break
            for candidate, (old, new) in zip(batch, run_both(self._pair, batch, seconds)):
                tried.add(candidate)
                found = self.judge(candidate, [old], [new])
                if (
                    found
                    and found.kind in (finding.kind, VISIBLE)
                    and _shape(found) == _shape(finding)
                    # Putting a variable's expression in its place can hide its wrong type.
                    and (
                        finding.kind != REJECTED
                        or self._unknown(candidate, old) <= self._unknown(program, run)
                    )
                ):
                    program, finding, run = _ending_at(candidate, found), found, old
                    candidates = smaller(program)
                    break
        return program

    def _unknown(self, program: Program, run: dict[str, Any]) -> int:
        return unknown_arguments(program, self._knowledge, run["variables"])

    def _confirmed(self, program: Program, pairs: int = 2) -> Proof | None:
        """Old and new take turns, so that the clock cannot tell them apart.

        Each pair of processes has its own hash seed, and each run its own random seed.
        """
        olds: list[dict[str, Any]] = []
        news: list[dict[str, Any]] = []
        while True:
            seed = 10 * len(olds) + 1
            old, new = self._fresh_pair(seed)
            with contextlib.closing(old), contextlib.closing(new):
                olds.append(old.run(program, _CONFIRM_SECONDS, seed))
                news.append(new.run(program, _CONFIRM_SECONDS, seed))
                finding = self.judge(program, olds, news)
                if finding is None or self._is_chance(program, finding, old, seed):
                    self._met_chance |= len(olds) > 1 or finding is not None
                    return None
                if not self._is_fair(finding, program, old, olds[-1]):
                    return None
            varies = any(run["outcomes"].get(finding.where) != finding.before for run in olds)
            if finding.kind == VISIBLE and (varies or self._may_be_order(finding)):
                pairs = _PAIRS_IN_DOUBT
            if len(olds) >= pairs or finding.after[0] == "hangs":
                return Proof(program, finding, olds[0], news[0])

    def _may_be_order(self, finding: Finding) -> bool:
        """Whether the order of a set could explain it, which a few hash seeds might not show."""
        before, after = finding.before[1], finding.after[1]
        reordered = sorted(before) == sorted(after) and finding.before[0] == "returns"
        return reordered or self._met_chance or self._uses_sets

    def _is_fair(
        self, finding: Finding, program: Program, old: Worker, run: dict[str, Any]
    ) -> bool:
        """Reaching a limit counts only where the old code stays far from it."""
        if finding.after[0] == "hangs" or "MemoryError" in finding.after[1]:
            return bool(run["seconds"] < _CONFIRM_SECONDS / 50)
        if "RecursionError" in finding.after[1]:
            shallow = old.run(program, _CONFIRM_SECONDS, 1, RECURSION_LIMIT // 5)
            return "RecursionError" not in str(shallow["outcomes"])
        return True

    def _is_chance(self, program: Program, finding: Finding, old: Worker, seed: int) -> bool:
        """Whether the old code, run again, ever does what the new code did."""
        again = (old.run(program, _CONFIRM_SECONDS, seed + n) for n in range(1, 9))
        return any(run["outcomes"].get(finding.where) == finding.after for run in again)


def _shape(finding: Finding) -> tuple[str, ...]:
    ends = (finding.before, finding.after)
    return tuple(text.partition(":")[0] if kind == "raises" else kind for kind, text, _ in ends)


def _ending_at(program: Program, finding: Finding) -> Program:
    """The program up to the difference. A variable that differs is shown by a last statement."""
    if isinstance(finding.where, int):
        kept = program[: finding.where + 1]
        return tidied(kept) if kept[-1].partition(" ")[0] not in ("from", "import") else kept[-1:]
    return program if finding.where == "<files>" else (*program, finding.where)
