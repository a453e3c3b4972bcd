"""Says why a job's program cannot be run, before anything is recorded."""

import os
import shlex
import shutil
from pathlib import Path

from tallystick.ledger.errors import UsageError


def require_program(program: str) -> None:
    if shutil.which(program) is None:
        raise UsageError(f"cannot run {program!a}: {_why_not(program)}")


def _why_not(program: str) -> str:
    found = shutil.which(program, os.F_OK) or program
    if not os.access(found, os.F_OK):
        return "there is no such program"
    if Path(found).is_dir():
        return "it is a folder"
    if os.access(found, os.X_OK):
        return f"it is not on the PATH; write {shlex.quote(f'./{program}')}"
    return (
        f"it is not executable; run `chmod +x {shlex.quote(found)}`, "
        "or put its interpreter before it"
    )
