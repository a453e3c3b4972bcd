"""A worktree's own copies of the user's dependencies, through which no write reaches the user's."""

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from tallystick.supervisor.dependencies import is_dependency_folder, needed_from
from tallystick.supervisor.git import Repository
from tallystick.supervisor.relocation import Relocation
from tallystick.supervisor.shared_copies import SharedCopies

_NAMES_ITS_TREE = re.compile(
    r"(?:/\.?bin/[^/]+|\.pth|\.egg-link|/direct_url\.json|/__editable__[^/]*\.py)$"
)
_SMALL_BYTES = 1 << 20


def give(path: str, root: Path, worktree: Path, shared: SharedCopies, *, lasting: bool) -> None:
    """Copies a path to a worktree, sharing the large files of a dependency folder.

    Scripts and links that name the user's tree are made to name the worktree. So the copy of `pip`
    installs into the copy, and a link to a package of the project leads to the checkpoint's.
    """

    def copy_dependency(source: str, target: str) -> None:
        if not Path(source).is_file():
            return
        if Path(source).stat().st_size > _SMALL_BYTES:
            share(Path(source), Path(target))
        elif _NAMES_ITS_TREE.search(source) and b"\0" not in (text := Path(source).read_bytes()):
            Path(target).write_bytes(os.fsencode(relocation.script(os.fsdecode(text))))
            shutil.copymode(source, target)
        else:
            shutil.copy2(source, target)

    def share(source: Path, target: Path) -> None:
        copy = shared.copy_of(source, source.relative_to(root))
        try:
            os.link(copy, target)
        except OSError:  # It is on another file system.
            if lasting:
                shutil.copy2(source, target)
            else:
                target.symlink_to(copy)

    if is_dependency_folder(root / path):
        relocation = Relocation(root, worktree, path)
        _copy_folder(root / path, worktree / path, relocation, copy_dependency)
    else:
        copy_path(path, root, worktree)


def copy_path(path: str, root: Path, view: Path) -> None:
    """Copies a path, whole, to its place in another view of the tree."""
    source, target = root / path, view / path
    if source.is_dir():
        _copy_folder(source, target, Relocation(root, view, path), shutil.copy2)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # The job may be removing it just now.
            shutil.copy2(source, target)


def _copy_folder(
    source: Path, target: Path, relocation: Relocation, copy: Callable[[str, str], object]
) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    # The job may be installing or removing these files just now.
    with suppress(FileNotFoundError, shutil.Error):
        shutil.copytree(source, target, symlinks=True, copy_function=copy)
    for link in _links_in(target) if target.is_dir() else ():
        _relink(link, (source / link.parent.relative_to(target)).resolve(), relocation)


def _links_in(folder: Path) -> Iterator[Path]:
    for entry in list(os.scandir(folder)):
        if entry.is_symlink():
            yield Path(entry)
        elif entry.is_dir():
            yield from _links_in(Path(entry))


def _relink(link: Path, origin: Path, relocation: Relocation) -> None:
    """Makes a link that was copied from the folder `origin` lead where it did, or to the copy."""
    old = link.readlink()
    move = relocation.path_or_program if old.is_absolute() else relocation.path
    new = move(os.path.normpath(origin / old))
    if new != os.path.normpath(link.parent / old):
        with suppress(PermissionError):  # A folder that is read-only stays as it is.
            link.unlink()
            link.symlink_to(new)


def share_unchanged(worktree: Repository, root: Path, shared: SharedCopies) -> None:
    """Frees the room of the dependency files that a finished job left as it was given them."""
    for path in needed_from(worktree, {}, None):
        folder = worktree.root / path
        if folder.is_symlink() or not is_dependency_folder(folder):
            continue
        with suppress(OSError):  # They stay copies where they cannot be linked.
            for parent, _, names in os.walk(folder):
                for file in (Path(parent, name) for name in names):
                    shared.replace_if_same(file, root, file.relative_to(worktree.root))
