"""Carries the ignored or large files that a fork wrote, its results, to the tree that adopts it."""

import filecmp
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

from tallystick.supervisor.dependencies import (
    is_build_folder,
    is_dependency_folder,
    is_installation,
)
from tallystick.supervisor.git import Repository, fields


def keep_outputs(
    worktree: Repository, since_ns: int, wanted: Callable[[str], bool], kept: Path, largest: float
) -> None:
    """Copies to `kept` the files written since a time that no checkpoint holds.

    They are ignored, or untracked and over the `largest` size in bytes.
    A cache or a build system's folder names the worktree, and would not work anywhere else.
    """
    root = worktree.root
    listing = worktree.git("ls-files", "-zoi", "--directory", "--exclude-standard")
    ignored = set(map(Path, fields(listing)))
    untracked = map(Path, fields(worktree.git("ls-files", "-zo", "--exclude-standard")))
    large = {name for name in untracked if (root / name).lstat().st_size > largest}
    for name in sorted(ignored | large):
        # Git also lists the parts of a folder that ignores itself, as an environment does.
        if any(above in ignored or is_installation(root / above) for above in name.parents[:-1]):
            continue
        if is_build_folder(root / name):
            continue
        written = [
            file
            for file in _files(root / name)
            if file.stat().st_mtime_ns >= since_ns and wanted(file.relative_to(root).as_posix())
        ]
        for file in written:
            target = kept / file.relative_to(root)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target)


def adopt_outputs(kept: Path, root: Path, aside: Path) -> None:
    """Puts the kept files in the tree. Whatever they replace is moved to `aside`."""
    for file in _files(kept):
        path = file.relative_to(kept)
        if (root / path).is_file() and filecmp.cmp(file, root / path, shallow=False):
            continue
        blocking = [at for at in path.parents if (root / at).is_file()]
        for old in blocking or [path] * os.path.lexists(root / path):
            (aside / old).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(root / old, aside / old)
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, root / path)


def _files(top: Path) -> Iterator[Path]:
    if not top.is_symlink():
        if top.is_file():
            yield top
        elif top.is_dir() and not is_dependency_folder(top):
            for child in sorted(top.iterdir()):
                yield from _files(child)
