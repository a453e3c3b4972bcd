"""The git plumbing behind checkpoints. Nothing here writes the user's HEAD, index or stash."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tallystick.ledger.errors import TallystickError, UsageError

_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "core.ignoreStat": "false",
    "core.safecrlf": "false",
    "core.sparseCheckout": "false",
    "core.splitIndex": "false",
    "submodule.recurse": "false",
}
_OPTIONS = [word for key, value in _SETTINGS.items() for word in ("-c", f"{key}={value}")]
_IDENTITY = {
    f"GIT_{who}_{what}": value
    for who in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "Tallystick"), ("EMAIL", "supervisor@tallystick.invalid"))
}

LOCATING_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
"""Left in the environment, these would point git in a worktree at the user's own files."""


class GitError(TallystickError):
    """A git command failed."""


def _git(words: Sequence[str], folder: Path, added: dict[str, str], stdin: str = "") -> str:
    env = {name: os.environ[name] for name in os.environ if name not in LOCATING_VARIABLES}
    # In a session of its own, so that Ctrl-C cannot stop git halfway through a rollback.
    done = subprocess.run(
        ["git", *_OPTIONS, *words],
        cwd=folder,
        env=env | added,
        input=os.fsencode(stdin),
        capture_output=True,
        start_new_session=True,
    )
    if done.returncode:
        raise GitError(f"git {words[0]} in {folder}: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def fields(output: str) -> list[str]:
    """The output of a command that was given `-z`."""
    return output.split("\0")[:-1]


@dataclass(frozen=True, slots=True)
class Repository:
    """One working tree of a repository."""

    root: Path
    git_dir: Path
    common_dir: Path

    @staticmethod
    def containing(folder: Path) -> "Repository":
        words = ["rev-parse", "--show-toplevel", "--absolute-git-dir", "--git-common-dir"]
        try:
            root, git_dir, common_dir = _git(words, folder, {}).split("\n")
        except FileNotFoundError:
            raise UsageError("checkpoints need git, which is not on the PATH") from None
        except GitError as error:
            raise UsageError(f"checkpoints need a git working tree ({error})") from None
        return Repository(Path(root), Path(git_dir), (folder / common_dir).resolve())

    def git(self, *words: str, stdin: str = "", index: Path | None = None) -> str:
        env = _IDENTITY | {"GIT_DIR": str(self.git_dir), "GIT_WORK_TREE": str(self.root)}
        if index is not None:
            env["GIT_INDEX_FILE"] = str(index)
        return _git(words, self.root, env, stdin)

    def find(self, revision: str) -> str | None:
        try:
            return self.git("rev-parse", "--verify", "--quiet", "--end-of-options", revision)
        except GitError:
            return None

    def commit(self, tree: str, message: str, parent: str | None) -> str:
        flags = ["-p", parent] if parent else []
        return self.git("commit-tree", "--no-gpg-sign", *flags, "-m", message, tree)

    def refs(self, prefix: str) -> dict[str, str]:
        """The commit of each ref under `prefix`, by the rest of its name."""
        lines = self.git("for-each-ref", "--format=%(refname) %(objectname)", prefix).splitlines()
        return dict(line.removeprefix(f"{prefix}/").split(" ") for line in lines)

    def changes(self, old: str, new: str) -> dict[str, int]:
        """The lines that differ in each file; 0 for a binary one."""
        rows = fields(self.git("diff-tree", "-r", "-z", "--no-renames", "--numstat", old, new))
        return {
            path: 0 if added == "-" else int(added) + int(removed)
            for added, removed, path in (row.split("\t", 2) for row in rows)
        }

    def edits(self, old: str, new: str) -> dict[str, str]:
        """The mode and object that each differing path has in `new`; zeros if it is gone."""
        parts = fields(self.git("diff-tree", "-r", "-z", "--no-renames", old, new))
        return {
            path: " ".join(status.split(" ")[1:4:2])
            for status, path in zip(parts[::2], parts[1::2], strict=True)
        }

    def overlay(self, commit: str, base: str, pinned: Callable[[str], bool]) -> str:
        """`commit` with every pinned path as it is in `base`, or absent if it is absent there."""
        edits = self.edits(commit, base)
        entries = "".join(f"{entry}\t{path}\0" for path, entry in edits.items() if pinned(path))
        if not entries:
            return commit
        with tempfile.TemporaryDirectory() as folder:
            index = Path(folder) / "index"
            self.git("read-tree", commit, index=index)
            self.git("update-index", "-z", "--index-info", stdin=entries, index=index)
            tree = self.git("write-tree", index=index)
        return self.commit(tree, "Pin the protected files", commit)

    def add_worktree(self, folder: Path, commit: str, links: Sequence[str]) -> "Repository":
        with self._worktree_lock():
            self.git("worktree", "add", "--force", "--detach", "--no-checkout", str(folder), commit)
        worktree = Repository.containing(folder)
        self.reset_worktree(worktree, commit, links)
        return worktree

    def reset_worktree(self, worktree: "Repository", commit: str, links: Sequence[str]) -> None:
        """Leaves one of our own worktrees holding `commit`, the links to this tree, and no more."""
        worktree.git("update-ref", "--no-deref", "HEAD", commit)
        worktree.git("read-tree", "--reset", "-u", commit)
        worktree.git("clean", "-ffdxq")
        for path in links:
            link = worktree.root / path
            if (self.root / path).exists() and not os.path.lexists(link):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(self.root / path)

    def remove_worktrees(self, under: Path) -> None:
        """By name, because `git worktree prune` would also drop the user's own missing ones."""
        with self._worktree_lock():
            shutil.rmtree(under, ignore_errors=True)
            for pointer in self.common_dir.glob("worktrees/*/gitdir"):
                target = pointer.parent / os.fsdecode(pointer.read_bytes()).rstrip("\n")
                if target.resolve().is_relative_to(under.resolve()):
                    shutil.rmtree(pointer.parent)

    @property
    def state_folder(self) -> Path:
        folder = self.common_dir / "tallystick"
        folder.mkdir(exist_ok=True)
        return folder

    @contextmanager
    def _worktree_lock(self) -> Iterator[None]:
        """Git fails if it lists the worktrees while another process is halfway through one."""
        with (self.state_folder / "worktrees.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
