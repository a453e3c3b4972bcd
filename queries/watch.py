"""An upper bound on a fleet's wrong deliveries that holds at every moment at once.

The queue is in the order of the draws' random numbers, so the audits up to any place in it are a
random sample, whatever an auditor picks or leaves. Only such starts of the queue are evidence, and
an audit that is pending within one is taken to be an error. docs/statistics.md has the method.
"""

import heapq
import math
from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from tallystick.queries.betting import STAKES

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

PASSED_AFTER = 32
"""A pending audit was passed over once this many that stand behind it in the queue are done."""
_NEARLY_ONE = 1 - 1e-15
_PRESENT = 2.0**62
_STAKES, _SHARES = np.array([*STAKES.items()]).T


@dataclass(frozen=True)
class Draws:
    """A fleet's delivered runs. Times are positions in its log."""

    seq: Floats
    """When the run was delivered."""
    base: Floats
    """Its probability of being drawn. With a reach of `r`, that is `r` times as much."""
    least: Floats
    """The lowest `base` at the time."""
    first_reach: Floats
    """1, or 0 if the run had no chance."""
    position: Floats
    """Its random number over `base`. It is drawn if this is under its reach."""
    settled: Floats
    """When it was audited or reported wrong, if ever."""
    wrong: Flags
    right: Flags
    top_ups: list[tuple[float, float]]
    """When the lowest probability was raised, and to what."""

    @classmethod
    def of_row(cls, row: dict[str, Any]) -> Self:
        """From the columns of sql/audit/draws.sql."""
        order = np.argsort(row["seq"])
        arrays = {each.name: np.array(row[each.name])[order] for each in fields(cls)[:-1]}
        return cls(**arrays, top_ups=row["top_ups"])

    def reaches(self) -> Iterator[tuple[Floats, Floats]]:
        """For the first draw and each top-up: when it came to each run, and the reach it gave."""
        yield self.seq, self.first_reach
        for seq, level in self.top_ups:
            yield np.maximum(self.seq, seq), np.where(self.seq < seq, level / self.least, 0)

    @cached_property
    def reach(self) -> Floats:
        return np.asarray(np.max([reach for _, reach in self.reaches()], axis=0))

    @cached_property
    def queued(self) -> Floats:
        """When each run was drawn, if ever."""
        times = [np.where(self.position < reach, at, np.inf) for at, reach in self.reaches()]
        return np.asarray(np.min(times, axis=0))

    @cached_property
    def open(self) -> Flags:
        return np.isinf(self.settled)


class Progress(NamedTuple):
    """How far the audits have come."""

    reach: Floats
    """For each run, the position up to which it would have been audited."""
    doubted: Flags
    """The pending audits within that reach."""


def progress(draws: Draws) -> list[Progress]:
    """How far the audits have come by now, and just before the audit that holds them up.

    A run counts as covered as far as the queue was ever worked after its delivery. Never giving
    that ground back is what keeps the bound valid while new runs join the queue.
    """
    times, fronts = _fronts(draws)
    now = _progress(draws, times, fronts)
    if math.isinf(fronts[-1]):
        return [now]
    moves = np.flatnonzero(fronts != fronts[-1])
    stop = moves[-1] + 2 if len(moves) else 1
    before = _progress(draws, times[:stop], fronts[:stop])
    return [now, before._replace(doubted=before.doubted & (draws.position != fronts[-1]))]


def unbroken_start(draws: Draws, open: Flags) -> Progress:
    """The queue up to its first `open` audit, whatever was picked from further back.

    Only the runs delivered before the first audit are covered. They are one fixed set, in which
    every start of the queue is a moment of the same bet.
    """
    early = draws.seq < draws.settled[draws.queued < draws.settled].min(initial=np.inf)
    head = draws.position[open & early & np.isfinite(draws.queued)].min(initial=np.inf)
    return Progress(np.where(early, np.minimum(draws.reach, head), 0), np.zeros_like(open))


def _fronts(draws: Draws) -> tuple[Floats, Floats]:
    """The time of each audit and the present, and the position of the queue's head then."""
    waited = np.flatnonzero(draws.queued < draws.settled)
    columns = (draws.queued, draws.position, draws.settled)
    arrivals = sorted(zip(*(column[waited].tolist() for column in columns), strict=True))[::-1]
    audits = sorted((settled, position) for _, position, settled in arrivals if settled < math.inf)
    times, fronts = [*(at for at, _ in audits), _PRESENT], []
    waiting: list[tuple[float, float, float]] = []
    furthest = 0.0
    for done, (time, reached) in enumerate([*audits, (_PRESENT, 0)], 1):
        while arrivals and arrivals[-1][0] <= time:
            queued, position, settled = arrivals.pop()
            heapq.heappush(waiting, (position, queued, settled))
        furthest = max(furthest, reached)
        while waiting:
            position, queued, settled = waiting[0]
            if settled > time and position > furthest:
                break
            if settled > time:
                recent = audits[max(0, min(done, len(audits)) - 2 * PASSED_AFTER) : done]
                if sum(at > queued and other > position for at, other in recent) < PASSED_AFTER:
                    break
            heapq.heappop(waiting)
        fronts.append(waiting[0][0] if waiting else math.inf)
    return np.array(times), np.array(fronts)


def _progress(draws: Draws, times: Floats, fronts: Floats) -> Progress:
    furthest = np.append(np.maximum.accumulate(fronts[::-1])[::-1], 0)
    reach = np.max(
        [np.minimum(most, furthest[np.searchsorted(times, at)]) for at, most in draws.reaches()],
        axis=0,
    )
    return Progress(reach, draws.open & (draws.position <= reach) & (draws.queued <= times[-1]))


@dataclass(frozen=True)
class Bets:
    """Weighs the claim that a fleet has some number of wrong runs against its audits."""

    draws: Draws
    sensitivity: float
    risk: float
    perfect: bool
    """Whether a run that was judged right is certainly right."""

    def most_errors(self) -> int:
        """The largest number of wrong runs that the audits do not refute."""
        draws = self.draws
        suspects = self.suspects(draws.right)
        most = int(suspects.sum())
        if not draws.open.all():
            for stage in [*progress(draws), unbroken_start(draws, draws.open)]:
                won, gains = self._gains(stage, suspects)
                gains.sort()
                money = np.column_stack([won, gains]).cumsum(axis=1)
                evidence = np.exp(money.clip(-100, 100)).sum(axis=0)
                standing = np.flatnonzero(evidence * self.risk < 1)
                most = min(most, int(standing.max(initial=0)))
        return int(draws.wrong.sum()) + most

    def would_refute(self, errors: int, stage: Progress, more: Flags, error_rate: float) -> bool:
        """Whether auditing `more` refutes that many errors, if they turn up at this rate."""
        suspects = self.suspects(self.draws.right | more)
        unfound = errors - int(self.draws.wrong.sum())
        if unfound > suspects.sum() + error_rate * more.sum():
            return True
        unfound = min(unfound - round(error_rate * more.sum()), int(suspects.sum()))
        if unfound <= 0:
            return False
        won, gains = self._gains(stage, suspects, np.where(more, error_rate, 0.0))
        evidence = won + np.partition(gains, unfound - 1)[:, :unfound].sum(axis=1)
        return bool(np.logaddexp.reduce(evidence) >= -math.log(self.risk))

    def suspects(self, cleared: Flags) -> Flags:
        """The runs that may be wrong without anyone knowing."""
        return ~self.draws.wrong & ~(cleared & self.perfect)

    def _gains(
        self, stage: Progress, suspects: Flags, expected: Floats | float = 0
    ) -> tuple[Floats, Floats]:
        """For each bet, the log of its money from the known errors, and of each suspect's gain.

        `expected` is each run's chance of being found wrong by an audit that is yet to come.
        """
        draws = self.draws
        caught = (draws.wrong & (draws.position < stage.reach)) | stage.doubted | (expected > 0)
        chance = np.minimum(draws.base * np.where(caught, draws.position, stage.reach), 1)
        exposure = -np.log1p(-np.minimum(self.sensitivity * chance, _NEARLY_ONE))
        # A run with twice the chance of a draw gets half the stake, so that all count alike.
        scale = draws.least / draws.base
        known = np.where(draws.wrong, 1, expected)
        stakes = np.minimum(np.outer(_STAKES, scale), _NEARLY_ONE)
        gains = stakes * exposure
        gains[:, caught] += np.log1p(-stakes[:, caught])
        return np.log(_SHARES) + gains @ known, gains[:, suspects & (expected == 0)]
