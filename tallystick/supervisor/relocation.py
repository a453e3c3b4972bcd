"""Points paths in the user's tree at a worktree: in commands, variables, scripts and links."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from tallystick.git import GitError
from tallystick.supervisor.dependencies import is_dependency_folder
from tallystick.supervisor.git import run_git

_WRITTEN_TO = {
    *("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "GOBIN"),
    *("PIP_TARGET", "PIP_PREFIX", "UV_PROJECT_ENVIRONMENT", "COVERAGE_FILE"),
}
"""Variables that say where a tool puts what it makes."""
_BEFORE_A_PATH = r"(?:(?<![\w./})-])|(?<=file://)|(?<=\s-[IL]))"
_PYTHON_PATH = str(Path(__file__).with_name("python_path"))


class Relocation:
    """Where each path of a tree is in a worktree.

    A path may reach the tree through a symbolic link, so folders are known by their inodes.
    """

    def __init__(self, root: Path, worktree: Path, given: str = "") -> None:
        """`given` is a folder of the tree that is about to be copied."""
        self._root, self._worktree = root, worktree
        # A dependency folder that is a link has its scripts name the place that it leads to.
        linked = [
            path.name
            for path in root.glob("*")
            if path.is_symlink() and is_dependency_folder(worktree / path.name)
        ]
        names = ["", *linked, given]
        self._inodes: dict[str, tuple[int, int] | None] = {}
        self._places = {self._inode(str(root / name)): worktree / name for name in names}
        self._places[self._inode(str(worktree))] = worktree  # It may lie in the tree.
        known = sorted({re.escape(str((root / name).resolve())) for name in names}, reverse=True)
        self._absolute = re.compile(rf"{_BEFORE_A_PATH}(?:{'|'.join(known)}|/(?!/))[\w./+@~%-]*")

    def _inode(self, path: str) -> tuple[int, int] | None:
        if path not in self._inodes:
            self._inodes[path] = None
            with suppress(OSError):
                status = Path(path).stat()
                self._inodes[path] = status.st_dev, status.st_ino
        return self._inodes[path]

    def path(self, path: str) -> str:
        """The same place in the worktree, or `path` itself if that is not in the tree."""
        if not path.startswith("/") or path.startswith("//"):  # The latter is the rest of a URL.
            return path
        moved = path
        for part in re.finditer(r"/[^/]+", path):
            if (inode := self._inode(path[: part.end()])) is None:
                break
            rest = path[part.end() :]
            if inode in self._places and os.path.normpath(f".{rest}").split("/")[0] != "..":
                moved = f"{self._places[inode]}{rest}"
        return moved

    def path_or_program(self, path: str) -> str:
        """As `path`, but a program that the worktree lacks is still run from the tree."""
        moved = self.path(path)
        is_program = os.access(path, os.X_OK) and Path(path).is_file()
        return path if is_program and not os.path.lexists(moved) else moved

    def script(self, text: str) -> str:
        return self._absolute.sub(lambda found: self.path(found[0]), text)

    def argument(self, word: str) -> str:
        return self._absolute.sub(lambda found: self.path_or_program(found[0]), word)

    def variable(self, name: str, value: str) -> str:
        """An ignored path that only the tree has, such as a toolchain, is still read from there."""
        paths = value.split(os.pathsep)
        return os.pathsep.join(p if self._staying(name, p) else self.path(p) for p in paths)

    def left_behind(self, env: Mapping[str, str]) -> Iterator[Path]:
        """The paths, from the top of the tree, for which variables still lead there."""
        for name, value in _movable(env).items():
            yield from filter(None, (self._staying(name, p) for p in value.split(os.pathsep)))

    def _staying(self, name: str, path: str) -> Path | None:
        if name in _WRITTEN_TO or (moved := self.path(path)) == path:
            return None
        inner = Path(os.path.relpath(moved, self._worktree))
        return inner if self.is_only_in_tree(inner) else None

    def is_only_in_tree(self, path: Path) -> bool:
        """Whether the tree has this path and ignores it, and the worktree lacks it."""
        if os.path.lexists(self._root / path) and not os.path.lexists(self._worktree / path):
            with suppress(GitError):
                return bool(run_git(["check-ignore", "--", f"./{path}"], self._root, {}))
        return False


def _movable(env: Mapping[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in env.items()
        if name.isidentifier() and name != "HOME" and not name.startswith("TALLYSTICK_")
    }


def moved_variables(env: Mapping[str, str], move: Callable[[str], str]) -> dict[str, str]:
    return {
        name: os.pathsep.join(map(move, value.split(os.pathsep)))
        for name, value in _movable(env).items()
    }


def redirected(env: Mapping[str, str], root: Path, worktree: Path) -> dict[str, str]:
    """`env`, with its paths and Python's editable installs leading to the worktree."""
    relocation = Relocation(root, worktree)
    added = {name: relocation.variable(name, value) for name, value in _movable(env).items()}
    python_path = filter(None, [_PYTHON_PATH, added.get("PYTHONPATH")])
    added["PYTHONPATH"] = os.pathsep.join(python_path)
    added["TALLYSTICK_TREES"] = f"{env.get('TALLYSTICK_TREES', root)}\n{worktree}"
    return {**env, **added}
