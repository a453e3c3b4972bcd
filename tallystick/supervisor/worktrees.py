"""The supervisor's own git worktrees, in which checks, forks and a campaign's jobs run."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from tallystick.git import GitError
from tallystick.supervisor import dependencies
from tallystick.supervisor.git import Repository, fields, run_git, terminated
from tallystick.supervisor.named_paths import worth_copying
from tallystick.supervisor.privacy import has_private_name
from tallystick.supervisor.private_copies import give
from tallystick.supervisor.shared_copies import SharedCopies
from tallystick.supervisor.store import Snapshot, Store


class Worktree:
    """A linked worktree that is filled from the store."""

    def __init__(
        self,
        store: Store,
        folder: Path,
        links: Sequence[str],
        env: Mapping[str, str],
        *,
        temporary: bool = True,
    ) -> None:
        """`env` is that of a job in the user's tree, and says which environments are active.

        A `temporary` one is locked, so that the job's git neither prunes nor removes it.
        """
        self._store, self._source, self.folder = store, store.repository, folder
        self._links, self._env, self._temporary = links, env, temporary
        self._shared = SharedCopies(self._source)
        self._repository: Repository | None = None
        self._installed: dict[str, list[int]] = {}

    def check_out(
        self,
        commit: str,
        files: Snapshot | None = None,
        protected: Callable[[str], bool] = lambda _: False,
    ) -> Repository:
        """Leaves it at `commit`, holding that checkpoint's files or `files`, and what they need.

        An ignored path that is `protected` and not a dependency or credential is not given.
        """
        files = files or self._store.snapshot(commit)
        if self._repository is None or not (self.folder / ".git").exists():
            self._repository, self._installed = self._add(commit), {}
        worktree = self._repository
        needed = self._needed(files, protected)
        self._installed = {
            path: times for path, times in self._installed.items() if needed.get(path) == times
        }
        index = worktree.git_dir / "tallystick.index"
        self._store.check_out(files, self.folder, index, spare=self._installed)
        _set_head(worktree, commit)
        for path, head in files.nested.items():
            self._nest(path, head)
        for path in self._links:
            if (self._source.root / path).exists() and self._is_free(path):
                (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / path).symlink_to(self._source.root / path)
        for path, times in needed.items():
            if self._is_free(path):
                self._give(path)
                self._installed |= {path: times} if times else {}
        # A campaign's job is the real work, so its results go where the variables say.
        named = worth_copying(self._source.root, self.folder, self._env) if self._temporary else ()
        for path in named:
            if self._is_free(path) and not protected(path):
                self._give(path)
        return worktree

    def _give(self, path: str) -> None:
        give(path, self._source.root, self.folder, self._shared, lasting=not self._temporary)

    def _is_free(self, path: str) -> bool:
        """Whether nothing is there, and no link or file stands in the place of its folders."""
        place = self.folder / path
        above = [self.folder / parent for parent in Path(path).parents]
        return not (os.path.lexists(place) or any(p.is_symlink() or p.is_file() for p in above))

    def _needed(self, files: Snapshot, protected: Callable[[str], bool]) -> dict[str, list[int]]:
        """Each path to give it, with the times of installation if it is a dependency folder."""
        inner = {f"{path}/": self._source.nested(path) for path in files.nested}
        needed: dict[str, list[int]] = {}
        for prefix, repository in ({"": self._source} | inner).items():
            if repository is None:
                continue
            left_out = [p.removeprefix(prefix) for p in files.installations if p.startswith(prefix)]
            installations = None if files.imported else left_out
            for name in dependencies.needed_from(repository, self._env, installations):
                path, source = prefix + name, repository.root / name
                if self.folder.is_relative_to(source):
                    continue
                if dependencies.is_dependency_folder(source):
                    with suppress(FileNotFoundError):
                        needed[path] = dependencies.last_installed(source)
                elif not protected(path) or has_private_name(path):
                    needed[path] = []
        return needed

    def _add(self, commit: str) -> Repository:
        remove_worktrees(self._source, self.folder)
        options = ["--force", "--detach", "--no-checkout", *["--lock"] * self._temporary]
        with _worktree_lock(self._source):
            self._source.git("worktree", "add", *options, str(self.folder), commit)
        self._shared.drop_unused()
        return Repository.containing(self.folder)

    def _nest(self, path: str, head: str | None) -> None:
        """Makes a submodule's folder a repository, with the user's history if that is there."""
        folder, source = self.folder / path, self._source.nested(path)
        if self._is_free(path):
            folder.mkdir(parents=True)
        if not folder.is_dir() or folder.resolve() != folder:
            return
        if not (folder / ".git").exists():
            with tempfile.TemporaryDirectory(dir=folder) as clone:
                run_git(["init", "-q", "--template="], Path(clone), {})
                if source is not None:
                    _borrow_history(source, Path(clone) / ".git")
                (Path(clone) / ".git").rename(folder / ".git")
        if head is not None:
            with suppress(GitError):  # The job may have removed that repository since.
                _set_head(Repository.containing(folder), head)


def _borrow_history(source: Repository, git_dir: Path) -> None:
    (git_dir / "objects/info/alternates").write_bytes(os.fsencode(source.common_dir / "objects"))
    tags = source.git("for-each-ref", "--format=%(objectname) %(refname)", "refs/tags")
    (git_dir / "packed-refs").write_bytes(os.fsencode(tags and f"{tags}\n"))
    for name in ("shallow", "info/exclude"):
        if (source.common_dir / name).exists():
            (git_dir / name).parent.mkdir(exist_ok=True)
            shutil.copy(source.common_dir / name, git_dir / name)


def _set_head(worktree: Repository, commit: str) -> None:
    """Points HEAD and the index at a commit.

    Files that the commit has and the tree lacks are outside a sparse checkout, not deleted.
    """
    worktree.git("update-ref", "--no-deref", "HEAD", commit)
    worktree.git("read-tree", commit)
    if absent := fields(worktree.git("ls-files", "-z", "--deleted")):
        worktree.git("update-index", "--skip-worktree", "-z", "--stdin", stdin=terminated(absent))


def linked_worktrees(repository: Repository) -> dict[Path, Path]:
    """The git folder of each linked worktree, by the folder that holds its files."""
    found = {}
    for pointer in repository.common_dir.glob("worktrees/*/gitdir"):
        with suppress(FileNotFoundError):
            target = pointer.parent / os.fsdecode(pointer.read_bytes()).rstrip("\n")
            found[target.resolve().parent] = pointer.parent
    return found


def remove_worktrees(repository: Repository, under: Path) -> None:
    """Removes the worktrees in a folder.

    By name, because `git worktree prune` would also drop the user's own missing ones.
    """
    with _worktree_lock(repository):
        shutil.rmtree(under, ignore_errors=True)
        for folder, git_dir in linked_worktrees(repository).items():
            if folder.is_relative_to(under.resolve()):
                shutil.rmtree(git_dir, ignore_errors=True)


@contextmanager
def _worktree_lock(repository: Repository) -> Iterator[None]:
    """Lets one supervisor at a time add or remove worktrees.

    Git fails if it lists the worktrees while another process is halfway through one.
    """
    from filelock import FileLock

    with FileLock(repository.state_folder / "worktrees.lock"):
        yield
