"""Takes content out of checkpoints: rewrites or deletes their refs, and removes the objects.

`git gc --prune=now` would also destroy what the user could still recover, so objects are removed
one by one. Nothing may use the store meanwhile.
"""

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from tallystick.supervisor.git import GITLINK, GitFolder, Repository, fields, run_git, terminated
from tallystick.supervisor.store import REFS, SNAPSHOT_REFS, Store
from tallystick.supervisor.worktrees import linked_worktrees

Mask = Callable[[bytes], bytes]
"""Returns content without the text that is being erased."""

_OBJECTS = ("rev-list", "--objects", "--no-object-names", "--missing=allow-any", "--stdin")


class Purge:
    """One redaction of some checkpoints in one repository."""

    def __init__(self, store: Store, refs: Mapping[str, str]) -> None:
        """`refs` are the checkpoints to purge: each commit by the full name of its ref."""
        self._store, self._repository, self._refs = store, store.repository, refs
        self._commits = set(refs.values())
        self._worktrees = [
            GitFolder(self._repository.root, git_dir)
            for git_dir in (
                self._repository.common_dir,
                *linked_worktrees(store.repository).values(),
            )
        ]
        self._ours = [tree for tree in self._worktrees[1:] if self._was_made_by_us(tree)]
        # `git rev-list --reflog` would count these, and our refs' own, as the user's history.
        for worktree in self._ours:
            shutil.rmtree(worktree.git_dir / "logs", ignore_errors=True)
        shutil.rmtree(self._repository.common_dir / "logs" / REFS, ignore_errors=True)
        self._users = self._users_objects()
        self._masked: dict[str, bytes] = {}
        self._masked_in_store: dict[str, bytes] = {}
        self._paths: dict[str, str] = {}

    @property
    def in_history(self) -> list[str]:
        """The paths whose erased content the user's own commits or index still hold."""
        return sorted({path for blob, path in self._paths.items() if blob in self._users})

    def _was_made_by_us(self, worktree: GitFolder) -> bool:
        """A fork's or a campaign's, as long as its job has made no commit of its own."""
        pointer = Path(os.fsdecode((worktree.git_dir / "gitdir").read_bytes()).rstrip("\n"))
        named = any(
            folder.name.startswith("tallystick-") or (folder / ".campaign").is_dir()
            for folder in pointer.parents[1:3]
        )
        return named and worktree.find("HEAD") in self._repository.refs(REFS).values()

    def _users_objects(self) -> set[str]:
        found: set[str] = set()
        for number, worktree in enumerate(self._worktrees):
            if worktree not in self._ours:
                shared = [f"--exclude={REFS}/*", "--all", "--reflog"] * (number == 0)
                head = terminated([commit] if (commit := worktree.find("HEAD")) else [], "\n")
                words = [*_OBJECTS, "--single-worktree", "--indexed-objects", *shared]
                found.update(worktree.git(*words, stdin=head).split())
        return found

    def _reachable(self, commits: Collection[str], *options: str) -> set[str]:
        return set(
            self._repository.git(*_OBJECTS, *options, stdin=terminated(commits, "\n")).split()
        )

    def find(self, mask: Mask) -> bool:
        """Whether any object that is ours, or that nothing refers to, holds the text."""
        present = _all_objects(self._repository)
        ours = present & self._reachable(self._commits, "--no-walk")
        self._masked = _masked(self._repository, (present - self._users) | ours, mask)
        self._masked_in_store = _masked(
            self._store.objects, _all_objects(self._store.objects), mask
        )
        return bool(self._masked or self._masked_in_store)

    def rewrite(self) -> dict[str, str]:
        """Masks what `find` found. Returns the new id of each commit that has one."""
        repository, store = self._repository, self._store
        saved, moved = store.objects.refs(SNAPSHOT_REFS), dict[str, str]()
        listing = terminated(self._commits, "\n")
        history = repository.git("rev-list", "--topo-order", "--reverse", "--stdin", stdin=listing)
        for commit in filter(self._commits.__contains__, history.split()):
            old = repository.git("cat-file", "commit", commit) + "\n"
            tree = old.split()[1]
            new = old.replace(tree, self._rewrite_tree(repository, tree, self._masked), 1)
            parent = old.split()[3]
            new = new.replace(parent, moved.get(parent, parent), 1)
            if new != old:
                moved[commit] = repository.write_object("commit", new)
            if commit in saved:
                files = store.snapshot(commit)
                tree = self._rewrite_tree(store.objects, files.tree, self._masked_in_store)
                store.save(moved.get(commit, commit), replace(files, tree=tree))
        self._update(
            f"update {ref} {moved[old]}" for ref, old in self._refs.items() if old in moved
        )
        for worktree in self._ours:
            head = str(worktree.find("HEAD"))
            worktree.git("update-ref", "--no-deref", "HEAD", moved.get(head, head))
            if head in moved or self._masked.keys() & _staged(worktree):
                worktree.git("read-tree", "HEAD")
        self._remove(self._masked.keys())
        return moved

    def _rewrite_tree(self, folder: GitFolder, tree: str, masked: Mapping[str, bytes]) -> str:
        entries = folder.entries(tree)
        hits = {path: entry for path, entry in entries.items() if entry.object in masked}
        for path, entry in hits.items():
            blob = folder.write_object("blob", os.fsdecode(masked[entry.object]))
            entries[path] = entry._replace(object=blob)
            self._paths[entry.object] = path
        return folder.write_tree(entries) if hits else tree

    def delete(self) -> bool:
        """Deletes the checkpoints. False if the user's own history goes through one of them."""
        doomed = self._reachable(self._commits)
        self._update(f"delete {ref}" for ref in self._refs)
        self._remove(doomed)
        return not self._commits & self._users

    def _update(self, orders: Iterable[str]) -> None:
        self._repository.git("update-ref", "--stdin", stdin=terminated(list(orders), "\n"))

    def _remove(self, objects: Iterable[str]) -> None:
        """Removes those of the objects that nothing needs any more."""
        heads = [str(worktree.find("HEAD")) for worktree in self._ours]
        needed = self._reachable([*self._repository.refs(REFS).values(), *heads])
        _remove_objects(self._repository, set(objects) - needed - self._users)
        self._store.prune()


def _all_objects(folder: GitFolder) -> set[str]:
    return set(folder.git("cat-file", "--batch-all-objects", "--batch-check=%(objectname)").split())


def _staged(worktree: GitFolder) -> set[str]:
    rows = fields(worktree.git("ls-files", "-sz"))
    return {row.split(" ")[1] for row in rows if not row.startswith(GITLINK)}


def _masked(folder: GitFolder, objects: Collection[str], mask: Mask) -> dict[str, bytes]:
    return {blob: new for blob, old in folder.blobs(objects) if (new := mask(old)) != old}


def _remove_objects(repository: Repository, doomed: set[str]) -> None:
    if not doomed:
        return
    objects = repository.common_dir / "objects"
    for index in list(objects.glob("pack/pack-*.idx")):
        rows = repository.git("show-index", stdin=os.fsdecode(index.read_bytes())).splitlines()
        packed = {row.split()[1] for row in rows}
        if packed & doomed:
            _repack(repository, index, packed - doomed)
    for name in doomed:
        (objects / name[:2] / name[2:]).unlink(missing_ok=True)
    # Caches that may name the objects. Git makes them again.
    for cache in (*objects.glob("pack/multi-pack-index*"), objects / "info" / "commit-graph"):
        shutil.rmtree(cache) if cache.is_dir() else cache.unlink(missing_ok=True)
    shutil.rmtree(objects / "info" / "commit-graphs", ignore_errors=True)


def _repack(repository: Repository, index: Path, kept: Collection[str]) -> None:
    """Replaces a pack with one that holds only `kept`, and has the same marks and permissions."""
    if kept:
        words = ["pack-objects", "-q", "--delta-base-offset", str(index.with_name("pack"))]
        name = run_git(words, repository.common_dir, {"GIT_DIR": "."}, terminated(kept, "\n"))
        new = index.with_name(f"pack-{name}.idx")
        for suffix in (".pack", ".idx"):
            shutil.copymode(index.with_suffix(suffix), new.with_suffix(suffix))
        for mark in (".promisor", ".keep"):
            if index.with_suffix(mark).exists():
                index.with_suffix(mark).rename(new.with_suffix(mark))
    for file in (index, *index.parent.glob(f"{index.stem}.*")):
        file.unlink(missing_ok=True)
