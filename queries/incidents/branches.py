"""The difference between two branches."""

import re
import subprocess
from typing import Any

from tallystick.ledger.runs import RunSummary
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
    run, outline = history.run, history.outline
    parted = _parting(history, other.fold(other.run))
    steps = outline.of(run) & outline["is_step"] & (outline["seq"] > parted)
    known = [row["usd"] for row in history.spend() if row["run"] == run and row["usd"] is not None]
    return history.summary(run) | {
        "steps": int(steps.sum()),
        "failed_steps": int((steps & outline["failed"]).sum()),
        "files": sorted(path for path, seq in history.writes[run].items() if seq > parted),
        "usd": round(sum(known), 9) if known else None,
    }


def _parting(history: History, other: RunSummary) -> int:
    if other.parent != history.run or other.forked_from is None:
        return -1
    taken = history.checkpoints.get(other.forked_from)
    return -1 if taken is None or taken.seq is None else taken.seq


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
