"""A repository's files, and a suite that was found among them."""

import posixpath
import re
import shlex
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from tallystick.git import GitError, as_text, git_bytes
from tallystick.streams.text import read_text

JUNIT = '"$TALLYSTICK_JUNIT"'
_FOREIGN = re.compile(r"(?:^|/)(?:node_modules|vendor|third_party|site-packages|\.[^/]+)/")
_SAMPLES = re.compile(r"(?:^|/)(?:tests?|testdata|(?:__)?fixtures(?:__)?|examples?|docs?)/")
_TEST_FOLDER = re.compile(r"(?:.*?/)??(?:tests?|__tests__|specs?|e2e)/")


@dataclass
class Suite:
    runner: str
    language: str | None
    """None if it may test any."""
    folder: str
    """From the repository's root, and empty for the root itself."""
    local_command: str
    protected: list[str]
    junit: str | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def command(self) -> str:
        """To be run at the repository's root."""
        enter = f"cd {shlex.quote('./' + self.folder)} && " if self.folder else ""
        return enter + self.local_command


class Files:
    """The project's own files: those that git tracks, or would."""

    def __init__(self, root: Path) -> None:
        self.root = root
        listed = self._list("--cached", "--others")
        self.paths = sorted(p for p in listed if not _FOREIGN.search(p) and (root / p).is_file())

    @classmethod
    def around(cls, folder: Path) -> "Files | None":
        """None outside a repository. One that git refuses, such as another user's, raises."""
        try:
            return cls(Path(as_text(git_bytes(folder, ["rev-parse", "--show-toplevel"]))))
        except GitError:
            marks = (above / ".git" for above in (folder, *folder.parents))
            if any(mark.is_file() or (mark / "HEAD").is_file() for mark in marks):
                raise
            return None
        except FileNotFoundError:
            return None

    def _list(self, *options: str) -> set[str]:
        listing = as_text(git_bytes(self.root, ["ls-files", "-z", "--exclude-standard", *options]))
        return set(listing.split("\0")) - {""}

    @cached_property
    def ignored(self) -> list[str]:
        return sorted(self._list("--others", "--ignored", "--directory"))

    def named(self, pattern: str, folder: str = "") -> list[str]:
        """The paths under `folder` that match, from there."""
        prefix = f"{folder}/" if folder else ""
        inside = (path.removeprefix(prefix) for path in self.paths if path.startswith(prefix))
        return list(filter(re.compile(pattern).search, inside))

    def projects(self, manifest: str) -> list[str]:
        """The folders that hold such a file, outer ones first, but for samples and fixtures."""
        found = (p for p in self.named(rf"(?:^|/)(?:{manifest})$") if not _SAMPLES.search(p))
        return sorted({posixpath.dirname(path) for path in found})

    def text(self, folder: str, name: str) -> str:
        path = self.root / folder / name
        return read_text(path) if path.is_file() else ""


def is_inside(folder: str, outer: str) -> bool:
    return folder != outer and Path(folder).is_relative_to(outer)


def upwards(folder: str) -> list[str]:
    """The folder, and each one above it as far as the root."""
    return [folder, *upwards(posixpath.dirname(folder))] if folder else [""]


def at(folder: str, *names: str) -> list[str]:
    """Patterns for these names in the folder itself."""
    return [f"{folder}/{name}" for name in names]


def under(folder: str, *names: str) -> list[str]:
    """Patterns for these names at any depth."""
    return [f"{folder}/**/{name}" if folder else name for name in names]


def protecting(folder: str, tests: Iterable[str], *names: str) -> list[str]:
    """Each test's folder, with its data and helpers. A test among the source goes by its name."""
    patterns = []
    for path in tests:
        if match := _TEST_FOLDER.match(path):
            patterns.append(posixpath.join(folder, match[0], "**"))
        else:
            fitting = [name for name in names if Path(path).match(name)]
            patterns += under(folder, *fitting) or at(folder, path)
    return list(dict.fromkeys(patterns))


def missing(program: str) -> list[str]:
    return [] if shutil.which(program) else [f"{program} is not on PATH, so its suite will fail."]
