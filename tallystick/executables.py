"""Writes a script that is about to be run."""

import os
import subprocess
from pathlib import Path

from tallystick.ledger.errors import TallystickError


def write_script(path: Path, text: str) -> None:
    """Only its owner can read or run it.

    Another process writes it. If this one did, a child that some thread starts just then would
    inherit the open file, and Linux would refuse to run it as "Text file busy".
    """
    done = subprocess.run(
        ["/bin/sh", "-c", 'cat > "$0" && chmod 700 "$0"', path.absolute()],
        input=os.fsencode(text),
        capture_output=True,
        env={"PATH": f"{os.defpath}{os.pathsep}{os.environ.get('PATH', '')}"},
        start_new_session=True,
        umask=0o077,
    )
    if done.returncode:
        raise TallystickError(f"cannot write {path}: {os.fsdecode(done.stderr).strip()}")
