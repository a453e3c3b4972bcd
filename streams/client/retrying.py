"""Tries again through an outage. That is safe because events keep their ids."""

import time
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from tallystick.ledger.errors import LedgerUnavailableError

T = TypeVar("T")


def backoff(first: float, longest: float, growth: float = 2) -> Iterator[float]:
    """Pauses in seconds, without end, that grow from `first` to `longest`."""
    while True:
        yield first
        first = min(first * growth, longest)


def retried(
    call: Callable[[], T],
    pauses: Iterable[float],
    errors: tuple[type[Exception], ...] = (LedgerUnavailableError,),
    on_error: Callable[[Exception], None] = lambda _: None,
) -> T:
    """Calls again after each pause. Gives up when the pauses run out, or `on_error` raises."""
    remaining = iter(pauses)
    while True:
        try:
            return call()
        except errors as error:
            on_error(error)
            if (pause := next(remaining, None)) is None:
                raise
            time.sleep(pause)
