"""The difference between two branches."""

import re
import subprocess
from typing import Any

from tallystick.ledger.entry import Entry
from tallystick.ledger.runs import RunSummary, summarise
from tallystick.queries.incidents.history import History

_COMMIT = re.compile(r"[0-9a-f]{7,64}")


def compare(one: History, other: History) -> dict[str, Any]:
    """What each of two branches did, and where they differ.

    Where one is the other's parent, only what the parent did after the fork's start counts.
    """
    sides = [_side(one, other), _side(other, one)]
    files = [set(side["files"]) for side in sides]
    return {
        "branches": sides,
        "files_only_in": [sorted(files[0] - files[1]), sorted(files[1] - files[0])],
        "files_in_both": sorted(files[0] & files[1]),
        "git_diff": _git_diff(sides[0]["ref"], sides[1]["ref"]),
    }


def _side(history: History, other: History) -> dict[str, Any]:
    entries = history.of(history.run)
    parted = _parting(entries, history.run, summarise(other.run, other.entries))
    since = summarise(history.run, [entry for entry in entries if entry.seq > parted])
    costs = [row["usd"] for row in history.spend if row["run"] == history.run]
    known = [usd for usd in costs if usd is not None]
    return history.summary(history.run) | {
        "steps": since.steps,
        "failed_steps": since.failed_steps,
        "files": since.files,
        "usd": round(sum(known), 9) if known else None,
    }


def _parting(entries: list[Entry], run: str, other: RunSummary) -> int:
    for entry in entries if other.parent == run else ():
        if entry.type == "checkpoint.taken" and entry.data["checkpoint"] == other.forked_from:
            return entry.seq
    return -1


def _git_diff(one: str | None, other: str | None) -> str | None:
    """The diff of the last checkpoints, if both are commits of the repository that we are in."""
    if not (one and other and _COMMIT.fullmatch(one) and _COMMIT.fullmatch(other)):
        return None
    command = [
        "git",
        "diff",
        "--no-ext-diff",
        "--no-textconv",
        "--stat",
        "--patch",
        one,
        other,
        "--",
    ]
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout
