"""The user's own folder, outside every ledger: for keys, mirrors and spools."""

import os
from pathlib import Path


def home() -> Path:
    chosen = os.environ.get("TALLYSTICK_HOME")
    if chosen:
        return Path(chosen)
    state = os.environ.get("XDG_STATE_HOME") or Path("~/.local/state").expanduser()
    return Path(state) / "tallystick"
