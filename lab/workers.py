"""Spreads simulations over every core. Results never depend on how many there are."""

import gc
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from typing import Protocol, TypeVar

from tallystick.streams.cpus import available_cpus

_Job = TypeVar("_Job", bound="Sized")
_Result = TypeVar("_Result")

_MOST_WORKERS = 61  # Windows allows no more.


class Sized(Protocol):
    @property
    def runs(self) -> int: ...


class Workers:
    def __init__(self, pool: ProcessPoolExecutor, advance: Callable[[int], None]) -> None:
        self._pool, self.advance = pool, advance

    def map(self, work: Callable[[_Job], _Result], jobs: Sequence[_Job]) -> list[_Result]:
        results = []
        for job, result in zip(jobs, self._pool.map(work, jobs), strict=True):
            results.append(result)
            self.advance(job.runs)
        return results


def _prepare() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # The parent reports an interrupt.
    gc.freeze()


@contextmanager
def workers(advance: Callable[[int], None] = lambda _: None) -> Iterator[Workers]:
    """A pool of processes. `advance` is told of every batch of runs that is done."""
    pool = ProcessPoolExecutor(min(available_cpus(), _MOST_WORKERS), initializer=_prepare)
    try:
        yield Workers(pool, advance)
    finally:
        pool.shutdown(cancel_futures=True)
