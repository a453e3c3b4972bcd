"""Tuning and plots need libraries that a plain install lacks."""

from collections.abc import Iterator
from contextlib import contextmanager

from tallystick.ledger._errors import UsageError


@contextmanager
def needing_extra(purpose: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(
            f"{purpose} needs {error.name}: install it with `pip install '.[lab]'`"
        ) from None
