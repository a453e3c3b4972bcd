"""Installs the real Claude Code and Codex from npm, at the versions that the tests are held to.

They go in `.hosts/`, or in the folder that `AGENT_HOSTS` names.
"""

import fcntl
import os
import subprocess
from pathlib import Path

VERSIONS = {"@anthropic-ai/claude-code": "2.1.358", "@openai/codex": "0.177.4"}

ROOT = Path(os.environ.get("AGENT_HOSTS") or Path(__file__).resolve().parent.parent / ".hosts")
FOLDER = ROOT / "-".join(VERSIONS.values())
BIN = FOLDER / "node_modules" / ".bin"
READY = FOLDER / "ready"


def fetch() -> None:
    """Downloads both programs, once."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    with (FOLDER / "fetch.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if READY.exists():
            return
        packages = [f"{name}@{version}" for name, version in VERSIONS.items()]
        options = ["--no-save", "--no-package-lock", "--no-audit", "--no-fund", "--loglevel=error"]
        subprocess.run(["npm", "install", "--prefix", FOLDER, *options, *packages], check=True)
        READY.touch()


if __name__ == "__main__":
    fetch()
