"""Tuning and plots need libraries that a plain install lacks."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tallystick.ledger.errors import UsageError


@contextmanager
def needing_extra(purpose: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise UsageError(f"{purpose} needs {error.name}: {_how_to_install()}") from None


def _how_to_install() -> str:
    """The command that installs the missing libraries.

    Names this interpreter, since the `pip` on the PATH may be another's.
    """
    pip = [sys.executable, "-m", "pip", "install"]
    clone = Path(__file__).resolve().parents[1]
    if (clone / "pyproject.toml").is_file():
        return f"run `{shlex.join([*pip, '-e', f'{clone}[lab]'])}`"
    return f"in your clone of Tallystick, run `{shlex.join([*pip, '.[lab]'])}`"
