"""Gives a worktree what its code needs and git ignores: dependencies, and local credentials."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from tallystick.supervisor import privacy
from tallystick.supervisor.git import Repository, fields
from tallystick.supervisor.shared_copies import SharedCopies

_FOLDERS = {"node_modules", "bower_components", "vendor", "deps", "Pods", ".bundle", ".yarn"}
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_INSTALLED_IN_PLACE = re.compile(r"(?:\.(?:so|dylib|egg-info)|(?:^|/)(?:_version\.py|\.pnp\.\w+))$")
_NAMES_ITS_TREE = re.compile(
    r"(?:/\.?bin/[^/]+|\.pth|\.egg-link|/direct_url\.json|/__editable__[^/]*\.py)$"
)
_SMALL_BYTES = 1 << 20
_SEARCH_PATHS = ("PATH", "PYTHONPATH", "NODE_PATH", "VIRTUAL_ENV", "LD_LIBRARY_PATH")
_PYTHON_PATH = str(Path(__file__).with_name("python_path"))


def needed_from(repository: Repository, *, untracked_too: bool) -> Iterator[str]:
    """The ignored paths to give a worktree. With `untracked_too`, also the other private files."""
    listing = ["ls-files", "-zo", "--exclude-standard"]
    paths = fields(repository.git(*listing, "--ignored", "--directory"))
    paths += fields(repository.git(*listing)) if untracked_too else []
    habit, given = privacy.closed_by_habit(()), "\0"
    for path in sorted(paths):
        if not path.startswith(given):
            with suppress(OSError):
                if _is_needed(repository.root, path.rstrip("/"), habit):
                    given = f"{path.rstrip('/')}/"
                    yield path.rstrip("/")


def _is_needed(root: Path, path: str, habit: bool) -> bool:
    source = root / path
    if privacy.has_private_name(path) or _INSTALLED_IN_PLACE.search(path):
        return True
    if source.is_dir():
        return is_dependency_folder(source)
    status = source.stat()
    return (
        source.is_file()
        and status.st_size <= _SMALL_BYTES
        and (
            privacy.has_private_mode(status.st_mode, habit=habit)
            or privacy.holds_secret(source.read_bytes())
        )
    )


def is_dependency_folder(folder: Path) -> bool:
    marked = any((folder / mark).exists() for mark in _ENVIRONMENT_MARKS)
    return marked or (folder.name in _FOLDERS and folder.is_dir())


def last_installed(folder: Path) -> list[int]:
    """Times that change when a package is added to a dependency folder, or removed."""
    places = [folder, *folder.glob("*"), *folder.glob("lib/*/site-packages")]
    return [place.lstat().st_mtime_ns for place in places]


def give(path: str, root: Path, worktree: Path, shared: SharedCopies, *, lasting: bool) -> None:
    """Copies a path to a worktree, sharing the large files of a dependency folder.

    The folders are the worktree's own, so installing or removing a package there leaves the
    user's alone, and a link to a package of the project leads to the worktree's copy.
    """

    def link(source: str, target: str) -> None:
        small = Path(source).stat().st_size <= _SMALL_BYTES
        if small and _NAMES_ITS_TREE.search(source):
            content = Path(source).read_bytes()
            if b"\0" not in content:
                tree = re.escape(os.fsencode(root)) + rb"(?![\w.-])"
                Path(target).write_bytes(re.sub(tree, lambda _: os.fsencode(worktree), content))
                shutil.copymode(source, target)
                return
        if not Path(source).is_file():
            return
        if small:
            shutil.copy2(source, target)
            return
        copy = shared.copy_of(Path(source), Path(source).relative_to(root))
        try:
            os.link(copy, target)
        except OSError:  # It is on another file system.
            if lasting:
                shutil.copy2(source, target)
            else:
                Path(target).symlink_to(copy)

    source, target = root / path, worktree / path
    target.parent.mkdir(parents=True, exist_ok=True)
    # The job may be installing or removing these files just now.
    with suppress(FileNotFoundError, shutil.Error):
        if source.is_dir():
            copy = link if is_dependency_folder(source) else shutil.copy2
            shutil.copytree(source, target, symlinks=True, copy_function=copy)
        else:
            shutil.copy2(source, target)


def share_unchanged(worktree: Repository, root: Path, shared: SharedCopies) -> None:
    """Frees the room of the dependency files that a finished job left as it was given them."""
    for path in needed_from(worktree, untracked_too=False):
        folder = worktree.root / path
        if folder.is_symlink() or not is_dependency_folder(folder):
            continue
        with suppress(OSError):  # They stay copies where they cannot be linked.
            for parent, _, names in os.walk(folder):
                for file in (Path(parent, name) for name in names):
                    shared.replace_if_same(file, root, file.relative_to(worktree.root))


def redirected(env: Mapping[str, str], root: Path, worktree: Path) -> dict[str, str]:
    """`env`, with its search paths and Python's editable installs leading to the worktree."""

    def move(path: str) -> str:
        if not Path(path).is_relative_to(root):
            return path
        moved = worktree / Path(path).relative_to(root)
        return str(moved) if moved.exists() else path

    added = {
        name: os.pathsep.join(map(move, env[name].split(os.pathsep)))
        for name in _SEARCH_PATHS
        if env.get(name)
    }
    python_path = filter(None, [_PYTHON_PATH, added.get("PYTHONPATH")])
    added["PYTHONPATH"] = os.pathsep.join(python_path)
    added["TALLYSTICK_TREES"] = f"{env.get('TALLYSTICK_TREES', root)}\n{worktree}"
    return {**env, **added}
