"""The two folders that a probe compares, and the interpreter that runs them."""

import os
import shutil
import sys
from pathlib import Path

from tallystick.git import GitError, as_text, git_bytes
from tallystick.ledger.errors import InputError, UsageError

_NEVER_SOURCE = {"__pycache__", "node_modules", "site-packages"}
_BUILT = (".py", ".so", ".pyd", ".mo")


def project_python(root: Path) -> str:
    """The project's own interpreter if it has one, else the `python` on the PATH."""
    for name in (".venv", "venv", "env", ".env"):
        if os.access(own := root / name / "bin" / "python", os.X_OK):
            return str(own)
    return shutil.which("python") or shutil.which("python3") or sys.executable


def _git(folder: Path, *words: str, index: Path | None = None) -> str:
    env = os.environ | ({"GIT_INDEX_FILE": str(index)} if index else {})
    return as_text(git_bytes(folder, words, env=env))


def repository_root(folder: Path) -> Path:
    try:
        return Path(_git(folder, "rev-parse", "--show-toplevel"))
    except FileNotFoundError:
        raise InputError("a probe needs git, which is not on the PATH") from None
    except GitError as error:
        raise UsageError(str(error)) from None


def export(root: Path, ref: str, folder: Path) -> None:
    """Writes the files of `ref` to a new folder, without touching the repository.

    What git ignores inside a package, such as a built extension or `_version.py`, is copied from
    the working tree, because the package may not import without it. So are submodules.
    """
    try:
        tree = _git(root, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{tree}}")
    except GitError:
        raise UsageError(f"{ref!r} names no commit in {root}") from None
    folder.mkdir(parents=True)
    index = folder.with_name(f"{folder.name}.index")
    _git(root, "read-tree", tree, index=index)
    _git(root, "checkout-index", "--all", f"--prefix={folder}/", index=index)
    for entry in _git(root, "ls-files", "-z", "--stage", index=index).split("\0"):
        name = entry.partition("\t")[2]
        if entry.startswith("160000") and (root / name).is_dir():
            skipped = shutil.ignore_patterns(".git")
            shutil.copytree(root / name, folder / name, True, skipped, dirs_exist_ok=True)
    index.unlink(missing_ok=True)
    for name in ignored(root):
        if (
            name.endswith(_BUILT)
            and (folder / name).parent.is_dir()
            and not (folder / name).exists()
        ):
            shutil.copy2(root / name, folder / name, follow_symlinks=False)


def ignored(root: Path) -> set[str]:
    """What git ignores in a working tree. A folder's name ends in a slash."""
    if not (root / ".git").exists():
        return set()
    words = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    return set(_git(root, *words).split("\0")[:-1])


def files_in(root: Path) -> list[str]:
    """A tree's files, without environments, caches, hidden and ignored folders."""
    skipped, found = ignored(root), []
    for folder, folders, names in os.walk(root):
        prefix = "" if folder == str(root) else f"{Path(folder).relative_to(root)}/"
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".")
            and name not in _NEVER_SOURCE
            and f"{prefix}{name}/" not in skipped
            and not Path(folder, name, "pyvenv.cfg").exists()
        ]
        found += [
            prefix + name
            for name in names
            if not name.startswith(".")
            and (prefix + name not in skipped or name.endswith(_BUILT))
            and Path(folder, name).is_file()
        ]
    return sorted(found)
