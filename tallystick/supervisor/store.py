"""The exact files of every checkpoint, kept where only the user can read them.

The store is a git folder of our own inside the repository's. It converts no bytes, and no push,
clone or `git gc` of the repository reaches it. A checkpoint is named by its commit in the
repository, which shows the part of it that is fit to share.
"""

import fcntl
import json
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from tallystick.git import GitError
from tallystick.supervisor.git import (
    GITLINK,
    GitFolder,
    Repository,
    TreeEntry,
    fields,
    run_git,
    terminated,
)

REFS = "refs/tallystick"
"""Where the repository has the checkpoints' commits."""
SNAPSHOT_REFS = "refs/snapshots"
"""Where the store has the snapshot of each of those commits, under the commit's id."""

_NO_CONVERSION = "* -text -eol -crlf -filter -ident -working-tree-encoding !diff\n"
_SETTINGS = "[core]\nautocrlf = false\nfileMode = true\nsymlinks = true\n[gc]\nauto = 0\n"


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The files of a working tree at one moment."""

    tree: str
    modes: dict[str, int] = field(default_factory=dict)
    """The permissions of each file and folder that has other than 644 or 755."""
    private: dict[str, str] = field(default_factory=dict)
    """The files that the repository does not get, and why."""
    nested: dict[str, str | None] = field(default_factory=dict)
    """The HEAD of each submodule and nested repository."""
    empty_folders: list[str] = field(default_factory=list)
    installations: list[str] = field(default_factory=list)
    """The environments and `node_modules` that git neither ignored nor tracked as the run began."""
    imported: bool = False
    """Whether it was made from a plain commit, which has no private files."""


class Store:
    """The store of one repository, shared by all its runs."""

    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self.folder = repository.state_folder / "store"
        self.objects = self.at(self.folder)
        self._snapshots: dict[str, Snapshot] = {}
        if not self.folder.exists():
            self._create()

    def _create(self) -> None:
        """Under another name first, because many supervisors may start at once."""
        hashes = self.repository.git("rev-parse", "--show-object-format")
        with tempfile.TemporaryDirectory(dir=self.folder.parent) as parent:
            words = ["init", "-q", "--bare", "--template=", f"--object-format={hashes}", "new"]
            run_git(words, Path(parent), {})
            new = Path(parent) / "new"
            (new / "info").mkdir(exist_ok=True)
            (new / "info" / "attributes").write_text(_NO_CONVERSION)
            with (new / "config").open("a") as config:
                config.write(_SETTINGS)
            with suppress(OSError):
                new.rename(self.folder)

    def at(self, root: Path) -> GitFolder:
        """The store, with `root` as its working tree."""
        return GitFolder(root, self.folder)

    @contextmanager
    def in_use(self) -> Iterator["Store"]:
        """Keeps every object from being pruned. The last user to leave prunes."""
        with (self.folder / "users.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)
            yield self
        with self.alone() as alone, suppress(GitError):
            if alone:
                self.prune()

    @contextmanager
    def alone(self) -> Iterator[bool]:
        """Keeps other users out. False if one is at work."""
        with (self.folder / "users.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                alone = False
            else:
                alone = True
            yield alone

    def prune(self) -> None:
        """Drops the files of checkpoints whose refs are gone. Call it only when `alone`."""
        gone = self.objects.refs(SNAPSHOT_REFS).keys() - self.repository.refs(REFS).values()
        if gone:
            orders = terminated([f"delete {SNAPSHOT_REFS}/{commit}" for commit in gone], "\n")
            self.objects.git("update-ref", "--stdin", stdin=orders)
        self.objects.git("prune", "--expire=now")

    def time_of(self, commit: str) -> int:
        """When a checkpoint was taken, in whole seconds."""
        return int(self.repository.git("rev-list", "-1", "--timestamp", commit).split()[0])

    def save(self, commit: str, snapshot: Snapshot) -> None:
        record = self.write_commit(snapshot.tree, json.dumps(asdict(snapshot)), None)
        self.objects.git("update-ref", f"{SNAPSHOT_REFS}/{commit}", record)
        self._snapshots[commit] = snapshot

    def write_commit(self, tree: str, message: str, parent: str | None) -> str:
        """Unlike `git commit-tree`, it accepts a parent that only the repository has."""
        who = f"Tallystick <supervisor@tallystick.invalid> {int(time.time())} +0000"
        parents = f"parent {parent}\n" if parent else ""
        text = f"tree {tree}\n{parents}author {who}\ncommitter {who}\n\n{message}\n"
        return self.objects.write_object("commit", text)

    def snapshot(self, commit: str) -> Snapshot:
        """The files of a checkpoint, or of any other commit as git would check it out."""
        if commit not in self._snapshots:
            if record := self.objects.find(f"{SNAPSHOT_REFS}/{commit}"):
                message = self.objects.git("cat-file", "commit", record).partition("\n\n")[2]
                self._snapshots[commit] = Snapshot(**json.loads(message))
            else:
                self._snapshots[commit] = self._import(commit)
        return self._snapshots[commit]

    def _import(self, commit: str) -> Snapshot:
        with tempfile.TemporaryDirectory() as scratch:
            root, index = Path(scratch) / "tree", Path(scratch) / "index"
            nested = _export(self.repository, commit, root, index)
            self.at(root).git("add", "--all", "--force", index=index)
            tree = self.objects.git("write-tree", index=index)
        return Snapshot(tree, nested=nested, imported=True)

    def _diff(self, old: Snapshot | str, new: Snapshot | str, *options: str) -> list[str]:
        trees = [(self.snapshot(one) if isinstance(one, str) else one).tree for one in (old, new)]
        return fields(self.objects.git("diff-tree", "-r", "-z", "--no-renames", *options, *trees))

    def changes(self, old: Snapshot | str, new: Snapshot | str) -> dict[str, int]:
        """The lines that differ in each file of two snapshots or commits; 0 for a binary one."""
        rows = (row.split("\t", 2) for row in self._diff(old, new, "--numstat"))
        return {path: 0 if more == "-" else int(more) + int(less) for more, less, path in rows}

    def edits(self, old: Snapshot | str, new: Snapshot | str) -> dict[str, TreeEntry]:
        """What each differing path is in `new`; zeros if it is gone."""
        parts = self._diff(old, new)
        return {
            path: TreeEntry(*status.split(" ")[1:4:2])
            for status, path in zip(parts[::2], parts[1::2], strict=True)
        }

    def overlay(self, files: Snapshot, base: Snapshot, pinned: Callable[[str], bool]) -> Snapshot:
        """`files` with every pinned path as it is in `base`, or absent if it is absent there."""
        modes = {path: mode for path, mode in files.modes.items() if not pinned(path)}
        modes |= {path: mode for path, mode in base.modes.items() if pinned(path)}
        tree = files.tree
        if edits := {path: new for path, new in self.edits(files, base).items() if pinned(path)}:
            kept = {path: e for path, e in self.objects.entries(tree).items() if path not in edits}
            tree = self.objects.write_tree(kept | edits)
        folders = [path for path in files.empty_folders if not pinned(path)]
        folders += [path for path in base.empty_folders if pinned(path)]
        return replace(files, tree=tree, modes=modes, empty_folders=sorted(folders))

    def check_out(
        self, files: Snapshot, root: Path, index: Path, *, spare: Collection[str] | None = None
    ) -> None:
        """Turns the files in `root` that `index` lists into those of a snapshot.

        If `spare` is given, all else is removed but those paths.
        """
        self.at(root).git("read-tree", "--reset", "-u", files.tree, index=index)
        if spare is not None:
            kept = [f"--exclude=/{re.escape(path)}" for path in spare]
            self.at(root).git("clean", "-ffdxq", *kept, index=index)
        for path in files.empty_folders:
            if (root / path).resolve() == root / path:
                with suppress(FileExistsError, NotADirectoryError):
                    (root / path).mkdir(parents=True)
        for path, entry in self.objects.entries(files.tree, "-t").items():
            if entry.mode != "120000":
                mode = files.modes.get(path, 0o644 if entry.mode == "100644" else 0o755)
                # A folder that its owner cannot write to could be neither reset nor removed.
                mode |= 0o700 if entry.mode == "040000" else 0
                if (root / path).lstat().st_mode & 0o7777 != mode:
                    (root / path).chmod(mode)

    def publish(self, ref: str, commit: str, objects: Collection[str]) -> None:
        """Copies objects to the repository, and points `ref` at the commit among them.

        They go as one pack that is marked to be kept until the ref is there, so that a
        `git gc --prune=now` cannot take them in between.
        """
        packs = self.repository.common_dir / "objects" / "pack"
        packs.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.folder) as staging:
            listing = terminated(objects, "\n")
            name = self.objects.git("pack-objects", "-q", f"{staging}/pack", stdin=listing)
            keep = packs / f"pack-{name}.keep"
            keep.touch(mode=0o600)
            try:
                # Git finds a pack by its index, so that goes last.
                for file in (f"pack-{name}.pack", f"pack-{name}.idx"):
                    shutil.move(Path(staging) / file, packs / file)
                self.repository.git("update-ref", ref, commit)
            finally:
                keep.unlink(missing_ok=True)


def _export(repository: Repository, commit: str, root: Path, index: Path) -> dict[str, str | None]:
    """Writes a commit's files, and those of its submodules. Returns the submodules' commits."""
    root.mkdir(parents=True, exist_ok=True)
    GitFolder(root, repository.git_dir).git("read-tree", "--reset", "-u", commit, index=index)
    index.unlink()
    nested: dict[str, str | None] = {}
    for path, (mode, head) in repository.entries(commit).items():
        if mode == GITLINK and (inner := repository.nested(path)):
            below = _export(inner, head, root / path, index)
            nested |= {path: head} | {f"{path}/{name}": at for name, at in below.items()}
    return nested
