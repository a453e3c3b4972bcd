"""Runs git in the user's repository. Nothing here writes their HEAD, index or stash."""

import os
import re
import subprocess
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tallystick.git import GIT, GitError, as_text, git_bytes
from tallystick.ledger.errors import UsageError

_TRIES = 5

LOCATING_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
"""Left in the environment, these would point git in a worktree at the user's own files."""
GITLINK = "160000"
"""The mode of a submodule in a tree or an index."""


class TreeEntry(NamedTuple):
    mode: str
    object: str


def _environment(added: Mapping[str, str]) -> dict[str, str]:
    kept = {name: os.environ[name] for name in os.environ if name not in LOCATING_VARIABLES}
    return {**kept, **added}


def run_git(
    words: Sequence[str], folder: Path, env: Mapping[str, str], stdin: str = "", tries: int = 1
) -> str:
    """What git prints. Whatever it writes is private to the user."""
    run = partial(git_bytes, folder, words, env=_environment(env), stdin=stdin, private=True)
    for _ in range(tries - 1):
        with suppress(GitError):
            return as_text(run())
    return as_text(run())


def fields(output: str) -> list[str]:
    """The output of a command that was given `-z`."""
    return output.split("\0")[:-1]


def terminated(items: Collection[str], end: str = "\0") -> str:
    """The input of a command that reads a list."""
    return "".join(f"{item}{end}" for item in items)


@dataclass(frozen=True, slots=True)
class GitFolder:
    """A git folder with its objects and refs, and the working tree that commands run in."""

    root: Path
    git_dir: Path

    def git(
        self, *words: str, stdin: str = "", index: Path | None = None, env: Mapping[str, str] = {}
    ) -> str:
        """Tries again after a failure: the job's own git may be packing or pruning just then."""
        added = {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.root), **env}
        if index is not None:
            added["GIT_INDEX_FILE"] = str(index)
        return run_git(words, self.root, added, stdin, 1 if "--verify" in words else _TRIES)

    def find(self, revision: str) -> str | None:
        try:
            return self.git("rev-parse", "--verify", "--quiet", "--end-of-options", revision)
        except GitError:
            return None

    def refs(self, prefix: str) -> dict[str, str]:
        """The commit of each ref under `prefix`, by the rest of its name."""
        lines = self.git("for-each-ref", "--format=%(refname) %(objectname)", prefix).splitlines()
        return dict(line.removeprefix(f"{prefix}/").split(" ") for line in lines)

    def entries(self, tree: str, *options: str) -> dict[str, TreeEntry]:
        """Every file of a tree or commit, by its path."""
        rows = (row.split("\t", 1) for row in fields(self.git("ls-tree", "-rz", *options, tree)))
        return {path: TreeEntry(*about.split(" ")[::2]) for about, path in rows}

    def write_tree(self, entries: Mapping[str, TreeEntry]) -> str:
        """Where a file and a folder have one name, the later entry wins."""
        listing = terminated([f"{mode} {blob}\t{path}" for path, (mode, blob) in entries.items()])
        with tempfile.TemporaryDirectory() as folder:
            index = Path(folder) / "index"
            self.git("update-index", "-z", "--index-info", stdin=listing, index=index)
            return self.git("write-tree", "--missing-ok", index=index)

    def write_object(self, kind: str, content: str) -> str:
        return self.git("hash-object", "-w", "-t", kind, "--stdin", stdin=content)

    def blobs(self, ids: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """The content of each of the objects that is a blob, one at a time."""
        if not ids:
            return
        with tempfile.TemporaryFile() as listing:
            listing.write(terminated(ids, "\n").encode())
            listing.seek(0)
            with subprocess.Popen(
                [*GIT, "cat-file", "--batch"],
                env=_environment({"GIT_DIR": str(self.git_dir)}),
                stdin=listing,
                stdout=subprocess.PIPE,
                start_new_session=True,
            ) as reader:
                while reader.stdout and (header := reader.stdout.readline().decode().split()):
                    if header[1] != "missing":
                        content = reader.stdout.read(int(header[2]) + 1)[:-1]
                        if header[1] == "blob":
                            yield header[0], content
        if reader.returncode:
            raise GitError(f"git cat-file cannot read the objects of {self.git_dir}")


@dataclass(frozen=True, slots=True)
class Repository(GitFolder):
    """One working tree of the user's repository."""

    common_dir: Path

    @staticmethod
    def containing(folder: Path) -> "Repository":
        words = ["rev-parse", "--show-toplevel", "--absolute-git-dir", "--git-common-dir"]
        try:
            root, git_dir, common_dir = run_git(words, folder, {}).split("\n")
        except FileNotFoundError:
            raise UsageError("checkpoints need git, which is not on the PATH") from None
        except GitError as error:
            raise UsageError(f"checkpoints need a git working tree ({error})") from None
        return Repository(Path(root), Path(git_dir), (folder / common_dir).resolve())

    def nested(self, path: str) -> "Repository | None":
        """The submodule or other repository whose top is at `path`, if it is checked out."""
        folder = self.root / path
        if folder.is_symlink() or not os.path.lexists(folder / ".git"):
            return None
        try:
            found = Repository.containing(folder)
        except UsageError:
            return None
        return found if found.root == folder else None

    @property
    def state_folder(self) -> Path:
        """The supervisor's own files, which only the user can read."""
        folder = self.common_dir / "tallystick"
        folder.mkdir(mode=0o700, exist_ok=True)
        if folder.stat().st_mode & 0o077:
            folder.chmod(0o700)
        return folder

    def differences(self, revision: str, commit: str) -> list[str]:
        """The paths that differ from `revision` in the checkpoint of the present files.

        A file that git would convert to what `revision` holds, as by its line ends, is the same.
        """
        paths = fields(self.git("diff-tree", "-r", "-z", "--name-only", revision, commit))
        with tempfile.TemporaryDirectory() as folder:
            index = Path(folder) / "index"
            self.git("read-tree", revision, index=index)
            same = set(fields(self.git("ls-files", "-z", index=index)))
            same -= set(fields(self.git("ls-files", "-z", "--modified", index=index)))
        return [path for path in paths if path not in same]

    def shield_from_clean(self, folder: Path) -> None:
        """Makes a folder in the tree an ignored repository, which `git clean -fdx` passes over."""
        path = folder.relative_to(self.root).as_posix()
        if (folder / ".git").exists() or self.git("ls-files", "--", f":(literal){path}"):
            return
        pattern = re.sub(r"[\\*?\[ ]", r"\\\g<0>", path)
        (self.common_dir / "info").mkdir(exist_ok=True)
        with (self.common_dir / "info" / "exclude").open("ab") as exclude:
            exclude.write(os.fsencode(f"\n/{pattern}/\n"))
        run_git(["init", "-q", "--template="], folder, {}, tries=_TRIES)
