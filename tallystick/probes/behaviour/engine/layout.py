"""Where a project keeps its modules and tests, and which names are private."""

from __future__ import annotations

import ast
import os
import re
import warnings

_TEST = re.compile(
    r"(^|/)(tests?/|testing/test|test_[^/]*$|[^/]*_tests?\.py$|(conftest|tests?)\.py$)"
)
_TOOLING = re.compile(r"^docs?/|(^|/)(setup|noxfile|fabfile)\.py$")
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


def is_test(path: str) -> bool:
    return _TEST.search(path) is not None


def is_source(path: str) -> bool:
    return path.endswith(".py") and not is_test(path) and not _TOOLING.search(path)


def is_private(dotted: str) -> bool:
    return any(part.startswith("_") and not part.endswith("__") for part in dotted.split("."))


class Tree:
    """One version of the project. Paths are relative to `root`."""

    def __init__(self, root: str, files: list[str]) -> None:
        self.root = root
        self.files = set(files)
        self.sources = sorted(filter(is_source, files))
        self._bytes: dict[str, bytes] = {}
        self._syntax: dict[str, ast.Module] = {}
        self.syntax_errors: dict[str, str] = {}

    def read(self, path: str) -> bytes:
        if path not in self.files:
            return b""
        if path not in self._bytes:
            with open(os.path.join(self.root, path), "rb") as stream:
                self._bytes[path] = stream.read()
        return self._bytes[path]

    def syntax(self, path: str) -> ast.Module:
        """The parsed file. One that is absent or does not parse is empty."""
        if path not in self._syntax:
            try:
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    self._syntax[path] = ast.parse(self.read(path), path)
            except (SyntaxError, ValueError) as error:
                self.syntax_errors[path] = f"{type(error).__name__}: {error}"
                self._syntax[path] = ast.Module([], [])
        return self._syntax[path]

    def import_root(self, path: str) -> str:
        """The folder that must be on `sys.path` to import this file."""
        folders = path.split("/")[:-1]
        prefixes = ["/".join(folders[: n + 1]) for n in range(len(folders))]
        packages = [f"{prefix}/__init__.py" in self.files for prefix in prefixes]
        outside = packages.index(True) if True in packages else len(folders)
        for n in reversed(range(outside)):
            if (
                folders[n] in ("src", "lib")
                or not folders[n].isidentifier()
                or any(f"{prefixes[n]}/{name}" in self.files for name in _PROJECT_FILES)
            ):
                return prefixes[n]
        if True in packages and outside:
            return prefixes[outside - 1]
        if packages[:1] == [True] and folders[0] == "src" and not self._imports_src():
            return "src"
        return ""

    def _imports_src(self) -> bool:
        pattern = re.compile(rb"^\s*(from|import) (src\b|\.)", re.MULTILINE)
        return any(pattern.search(self.read(path)) for path in self.files if path.endswith(".py"))

    def module(self, path: str) -> str:
        inside = path[len(self.import_root(path)) :].lstrip("/")
        return inside.removesuffix(".py").removesuffix("/__init__").replace("/", ".")

    def import_roots(self) -> list[str]:
        one_a_folder = {os.path.dirname(path): path for path in self.sources}
        return sorted({"", *map(self.import_root, one_a_folder.values())}, key=len)
