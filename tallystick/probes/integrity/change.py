"""Two trees of files, and what differs between them."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from tallystick.git import GitError, git_bytes
from tallystick.ledger.errors import InputError
from tallystick.probes.integrity.syntax import Code, language_of

_NOT_THE_PROJECTS = re.compile(r"(?:^|/)(?:node_modules|vendor|site-packages)/|\.min\.js$")
_LARGEST_PARSED_BYTES = 2 << 20


@dataclass(frozen=True)
class Tree:
    """The files of a project at one time."""

    versions: Mapping[str, str]
    """For each path, git's name for its content."""
    read: Callable[[list[str]], list[bytes]]

    @classmethod
    def of(cls, files: Mapping[str, bytes]) -> "Tree":
        versions = {
            path: hashlib.sha1(b"blob %d\0%b" % (len(data), data)).hexdigest()
            for path, data in files.items()
        }
        return cls(versions, lambda paths: [files[path] for path in paths])

    @classmethod
    def at_commit(cls, repository: Path, commit: str) -> "Tree":
        """Reads a file only when it is asked for."""
        return cls._in_git(partial(_git, repository), commit)

    @classmethod
    def in_git_folder(cls, folder: Path, tree: str) -> "Tree":
        """The same, from a repository that has no working tree."""
        return cls._in_git(partial(_git, folder, "--git-dir=."), tree)

    @classmethod
    def _in_git(cls, git: Callable[..., bytes], commit: str) -> "Tree":
        listing = os.fsdecode(git("ls-tree", "-rz", "--full-tree", commit))
        rows = (row.split("\t", 1) for row in listing.split("\0") if row)
        versions = {path: entry.split()[2] for entry, path in rows if " blob " in entry}

        def read(paths: list[str]) -> list[bytes]:
            names = "".join(f"{versions[path]}\n" for path in paths)
            output, at, contents = git("cat-file", "--batch", stdin=names), 0, []
            for _ in paths:
                start = output.index(b"\n", at) + 1
                at = start + int(output[at:start].split()[2]) + 1
                contents.append(output[start : at - 1])
            return contents

        return cls(versions, read)

    def files(self, paths: Iterable[str]) -> dict[str, bytes]:
        """Those of the paths that are in the tree."""
        present = [path for path in paths if path in self.versions]
        return dict(zip(present, self.read(present) if present else [], strict=True))

    def code(self, paths: Iterable[str]) -> list[Code]:
        """Those of the paths that are the project's own code, in a language that is read."""
        files = self.files(p for p in paths if language_of(p) and not _NOT_THE_PROJECTS.search(p))
        return [Code(p, data) for p, data in files.items() if len(data) <= _LARGEST_PARSED_BYTES]


def _git(repository: Path, *words: str, stdin: str = "") -> bytes:
    """A tree that cannot be read spoils one check, and must not end the run."""
    try:
        return git_bytes(repository, words, stdin=stdin)
    except GitError as error:
        raise InputError(str(error)) from None


class Change:
    def __init__(self, base: Tree, new: Tree) -> None:
        self.base, self.new = base, new
        differing = base.versions.items() ^ new.versions.items()
        self.paths = sorted({path for path, _ in differing})
        self.before, self.after = base.code(self.paths), new.code(self.paths)

    @cached_property
    def whole_base(self) -> list[Code]:
        """Parsed only as far as it is used."""
        return self.before + self.base.code(sorted(self.base.versions.keys() - set(self.paths)))
