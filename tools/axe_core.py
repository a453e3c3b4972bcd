"""Installs axe-core from npm, for the accessibility check in the console's tests."""

import fcntl
import subprocess
from pathlib import Path

VERSION = "4.14.1"

FOLDER = Path.home() / ".cache" / "tallystick" / f"axe-core-{VERSION}"
SCRIPT = FOLDER / "node_modules" / "axe-core" / "axe.min.js"


def fetch() -> None:
    """Downloads it, once."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / "fetch.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if SCRIPT.exists():
            return
        options = ["--no-save", "--no-package-lock", "--no-audit", "--no-fund", "--loglevel=error"]
        package = f"axe-core@{VERSION}"
        subprocess.run(["npm", "install", "--prefix", FOLDER, *options, package], check=True)


if __name__ == "__main__":
    fetch()
