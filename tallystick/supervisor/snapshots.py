"""Takes snapshots of a working tree, commits them as checkpoints, and restores them."""

import os
import posixpath
import shutil
import stat
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from tallystick.git import GitError
from tallystick.governor.policy.globs import PathPatterns
from tallystick.governor.policy.supervision import SupervisorSettings
from tallystick.supervisor import privacy
from tallystick.supervisor.dependencies import installations_among, is_installation
from tallystick.supervisor.git import GITLINK, Repository, TreeEntry, fields, terminated
from tallystick.supervisor.store import Snapshot, Store

# Between checkpoints a larger file is only noted, or a growing log would be stored at every look.
_SCANNED_BYTES = 256 << 10
_CLOCK_TICK_NS = 2 * 10**9
"""A file that changed this recently could change again and keep its times."""
_TRIES = 3
_PATHS_IN_A_COMMAND = 200

_Signature = tuple[int, int, int, int]


@dataclass(slots=True)
class _Listing:
    """What the user's git knows of a tree, with the repositories in it."""

    tracked: dict[str, TreeEntry] = field(default_factory=dict)
    untracked: set[str] = field(default_factory=set)
    flags: dict[str, str] = field(default_factory=dict)
    """`S` for skip-worktree, and lower case for assume-unchanged."""
    nested: dict[str, Repository] = field(default_factory=dict)
    installations: list[str] = field(default_factory=list)


class Snapshots:
    """Follows one working tree through an index of the store's."""

    def __init__(
        self,
        store: Store,
        repository: Repository,
        index: Path,
        settings: SupervisorSettings,
        outside: Sequence[str],
        warn: Callable[[str], None],
        start: str | None = None,
    ) -> None:
        """`outside` holds the paths that no snapshot contains and no rollback touches.

        The files of the commit `start` are followed even if git ignores them.
        """
        self._store, self._repository, self._index = store, repository, index
        self._settings, self._outside, self._warn = settings, outside, warn
        self._root, self._ignored = repository.root, PathPatterns(settings.ignore).matches
        self._own_output = {_identity(os.fstat(descriptor)) for descriptor in (1, 2)}
        self._listing = _Listing()
        self._stored: dict[str, _Signature | None] = {}
        """Each file in our index, and how it looked then, if that can be trusted."""
        self._modes: dict[str, int] = {}
        self._noted: dict[str, _Signature] = {}
        self._warned: set[str] = set()
        self._secret_blobs: dict[str, bool] = {}
        self._cleaned: dict[tuple[str, str], str] = {}
        self._habit: bool | None = None
        self._entries = lru_cache(maxsize=1)(store.objects.entries)
        for stale in (index, index.with_name(f"{index.name}.lock")):
            stale.unlink(missing_ok=True)
        self._installations: list[str] | None = None
        """Settled at the run's start, so that no job can move files into or out of checkpoints."""
        if start is not None:
            self._installations = store.snapshot(start).installations
            self._git("read-tree", store.snapshot(start).tree)
            self._stored = dict.fromkeys(fields(self._git("ls-files", "-z")))
        self.tree = self._git("write-tree")

    def _git(self, *words: str, stdin: str = "") -> str:
        return self._store.at(self._root).git(*words, stdin=stdin, index=self._index)

    def take(self, *, whole: bool = True, also: Collection[str] = ()) -> list[str]:
        """Brings `tree` up to date. Unless `whole`, returns the large files that it only noted."""
        for _ in range(_TRIES - 1):
            try:
                return self._take(whole, also)
            except GitError:
                continue  # The job may remove or cut a file while git reads it.
        return self._take(whole, also)

    def _take(self, whole: bool, also: Collection[str]) -> list[str]:
        self._listing = listing = _Listing(installations=[*(self._installations or ())])
        self._list(self._repository, "")
        if self._installations is None:
            self._installations = listing.installations
            for folder in listing.installations:
                self._warn(f"{folder} is left out of checkpoints as installed dependencies")
        included = [f":(literal){path}" for path in self._settings.include]
        if included:
            listing.untracked.update(fields(self._repository.git("ls-files", "-zo", *included)))
        settled = time.time_ns() - _CLOCK_TICK_NS
        changed: dict[str, _Signature | None] = {}
        modes: dict[str, int] = {}
        noted, present = {}, set()
        for path in {*listing.tracked, *listing.untracked, *self._stored, *also}:
            status = self._status(path, modes)
            if status is None:
                continue
            signature = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            if signature != self._stored.get(path):
                if not self._belongs(path, status, wanted=path in also):
                    continue
                if whole or status.st_size <= _SCANNED_BYTES:
                    changed[path] = signature if status.st_ctime_ns < settled else None
                else:
                    noted[path] = signature
            present.add(path)
            modes[path] = status.st_mode
        gone = self._stored.keys() - present
        self._stored |= dict.fromkeys(changed)
        self._update(gone, "--force-remove")
        self._update(changed, "--add", "--remove", "--replace")
        if gone or changed:
            self.tree = self._git("write-tree")
        self._stored = {p: seen for p, seen in (self._stored | changed).items() if p not in gone}
        earlier, self._noted, self._modes = self._noted, noted, modes
        return [path for path in noted if noted[path] != earlier.get(path)]

    def _list(self, repository: Repository, prefix: str) -> None:
        listing, folders = self._listing, []
        rows = fields(repository.git("ls-files", "-zvsco", "--exclude-standard"))
        if self._installations is None:
            found = installations_among(repository, [row[2:] for row in rows if row[0] == "?"])
            listing.installations += sorted(prefix + folder for folder in found)
        installed = tuple(f"{folder}/" for folder in listing.installations)
        for row in rows:
            about, path = ("", row[2:]) if row[0] == "?" else row.split("\t", 1)
            if f"{prefix}{path}/".startswith(installed):
                continue
            if about:
                flag, mode, blob, _ = about.split(" ")
                listing.tracked[prefix + path] = TreeEntry(mode, blob)
                if flag == "S" or flag.islower():
                    listing.flags[prefix + path] = flag
                folders += [path] if mode == GITLINK else []
            elif path.endswith("/"):
                folders.append(path[:-1])
            else:
                listing.untracked.add(prefix + path)
        for path in folders:
            inner = None if is_outside(prefix + path, self._outside) else repository.nested(path)
            # Another worktree of this repository is somebody else's work.
            if inner is not None and inner.common_dir != self._repository.common_dir:
                listing.nested[prefix + path] = inner
                self._list(inner, f"{prefix}{path}/")

    def _status(self, path: str, modes: dict[str, int]) -> os.stat_result | None:
        """None unless a file or link is there, in real folders. Notes those folders' modes."""
        try:
            for folder in _parents(path):
                if folder not in modes:
                    modes[folder] = os.lstat(f"{self._root}/{folder}").st_mode
                if not stat.S_ISDIR(modes[folder]):
                    return None
            status = os.lstat(f"{self._root}/{path}")
        except OSError:
            return None
        return status if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode) else None

    def _update(self, paths: Collection[str], *options: str) -> None:
        if paths:
            self._git("update-index", *options, "-z", "--stdin", stdin=terminated(sorted(paths)))

    def _belongs(self, path: str, status: os.stat_result, *, wanted: bool) -> bool:
        kept = wanted or path in self._listing.tracked
        if is_outside(path, self._outside) or _identity(status) in self._own_output:
            return False
        if not kept and self._ignored(path):
            return False
        if stat.S_ISREG(status.st_mode) and not os.access(self._root / path, os.R_OK):
            why = "it cannot be read"
        elif not kept and status.st_size > self._settings.max_file_megabytes * 1e6:
            why = "it is larger than [supervisor] max_file_megabytes"
        else:
            return True
        self._warn_once(f"{path} is left out of checkpoints: {why}")
        return False

    def _warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._warn(text)

    def current(self) -> Snapshot:
        """The files as they were last taken."""
        modes = {
            path: stat.S_IMODE(mode)
            for path, mode in self._modes.items()
            if not stat.S_ISLNK(mode) and stat.S_IMODE(mode) not in (0o644, 0o755)
        }
        nested = {path: inner.find("HEAD") for path, inner in self._listing.nested.items()}
        private, empty = self._private(), self._empty_folders()
        return Snapshot(self.tree, modes, private, nested, empty, self._listing.installations)

    def _empty_folders(self) -> list[str]:
        """Git keeps no empty folder, yet a job may expect one for its output."""
        words = ["ls-files", "-zo", "--directory", "--exclude-standard"]
        tops = fields(self._repository.git(*words, index=self._index))
        folders = []
        for top in (path[:-1] for path in tops if path.endswith("/")):
            for folder, inner, files in os.walk(self._root / top):
                path = os.path.relpath(folder, self._root)
                left_out = self._ignored(path) or is_outside(path, self._outside)
                if files or left_out or is_installation(Path(folder)):
                    inner.clear()
                elif not inner:
                    folders.append(path)
        return sorted(folders)

    def _private(self) -> dict[str, str]:
        """Untracked files, and local secrets in a tracked file that is kept from commits."""
        tracked, flags = self._listing.tracked, self._listing.flags
        if self._habit is None:
            modes = [self._modes[path] for path in tracked if path in self._modes]
            self._habit = privacy.closed_by_habit(modes)
        private, suspects = {}, {}
        for path, entry in self._entries(self.tree).items():
            if path in tracked:
                if entry != tracked[path] and (path in flags or privacy.has_private_name(path)):
                    suspects[path] = entry.object
            elif privacy.has_private_name(path):
                private[path] = privacy.BY_NAME
            elif any(
                privacy.has_private_mode(self._modes.get(part, 0o644), habit=self._habit)
                for part in (path, *_parents(path))
            ):
                private[path] = privacy.BY_MODE
            else:
                suspects[path] = entry.object
        unread = set(suspects.values()) - self._secret_blobs.keys()
        for blob, content in self._store.objects.blobs(unread):
            self._secret_blobs[blob] = privacy.holds_secret(content)
        return private | {
            path: privacy.BY_CONTENT for path, blob in suspects.items() if self._secret_blobs[blob]
        }

    def commit(self, files: Snapshot, ref: str, message: str, parent: str | None) -> str:
        """Makes a checkpoint of the current files. `ref` may hold `{commit}`, for its short id."""
        store = self._store
        for path, why in files.private.items():
            self._warn_once(f"{path} stays out of git because of {why}; checks and forks get it")
        entries = self._shareable(files)
        is_exact = entries == self._entries(files.tree)
        tree = files.tree if is_exact else store.objects.write_tree(entries)
        commit = store.write_commit(tree, message, parent)
        objects = {commit}
        if not parent or tree != self._repository.find(f"{parent}^{{tree}}"):
            objects |= self._new_objects(files, tree, parent)
        store.save(commit, files)
        store.publish(ref.replace("{commit}", commit[:12]), commit, objects)
        return commit

    def _new_objects(self, files: Snapshot, tree: str, parent: str | None) -> set[str]:
        """Those of a shareable tree that the repository may lack."""
        objects, tracked = {tree}, self._listing.tracked
        own = {entry.object for entry in self._entries(files.tree).values()}
        own.update(self._cleaned.values())
        for path, (mode, name) in self._store.objects.entries(tree, "-t").items():
            if mode != GITLINK and (name in own or path not in tracked or mode == "040000"):
                objects.add(name)
        if parent:
            objects -= {entry.object for entry in self._repository.entries(parent, "-t").values()}
        return objects

    def _shareable(self, files: Snapshot) -> dict[str, TreeEntry]:
        """What the repository gets: no private file, and a submodule only as its commit."""
        tracked, flags = self._listing.tracked, self._listing.flags
        exact = self._entries(files.tree)
        unseen = {
            path: TreeEntry(entry.mode, files.nested.get(path) or entry.object)
            for path, entry in tracked.items()
            if path in files.private
            or (path not in exact and flags.get(path, "").upper() == "S")
            or (entry.mode == GITLINK and (self._root / path).is_dir())
        }
        shown = {path: entry for path, entry in exact.items() if path not in files.private}
        return self._clean(
            {
                path: entry
                for path, entry in (unseen | shown).items()
                if not (files.nested and any(part in files.nested for part in _parents(path)))
            },
            shown,
        )

    def _clean(self, entries: dict[str, TreeEntry], shown: Collection[str]) -> dict[str, TreeEntry]:
        """Applies the repository's clean filters, which keep large or encrypted files out of it."""
        files = [path for path in entries if path in shown and entries[path].mode != "120000"]
        words = ["check-attr", "-z", "--stdin", "filter"]
        found = fields(self._repository.git(*words, stdin=terminated(files)))
        filtered = {
            (path, entries[path].object)
            for path, value in zip(found[::3], found[2::3], strict=True)
            if value not in ("unspecified", "unset")
        }
        new = sorted(filtered - self._cleaned.keys())
        for start in range(0, len(new), _PATHS_IN_A_COMMAND):
            self._run_filters(new[start : start + _PATHS_IN_A_COMMAND])
        for path, blob in filtered:
            mode = entries.pop(path).mode
            if (path, blob) in self._cleaned:
                entries[path] = TreeEntry(mode, self._cleaned[path, blob])
            elif path in self._listing.tracked:
                entries[path] = self._listing.tracked[path]
        return entries

    def _run_filters(self, files: list[tuple[str, str]]) -> None:
        env = {
            "GIT_OBJECT_DIRECTORY": str(self._store.folder / "objects"),
            "GIT_INDEX_FILE": str(self._index),
        }
        try:
            blobs = self._repository.git("hash-object", "-w", "--", *dict(files), env=env).split()
        except GitError as error:
            self._warn_once(f"git does not show the changes to filtered files: {error}")
        else:
            self._cleaned.update(zip(files, blobs, strict=True))

    def in_the_way(self, commit: str) -> list[str]:
        """The files, ignored ones too, that restoring `commit` would overwrite."""
        root, paths = self._root, []
        for path in self._store.edits(Snapshot(self.tree), commit):
            if (root / path).is_dir() and not (root / path).is_symlink():
                paths += fields(self._git("ls-files", "-z", "--others", "--", f":(literal){path}"))
            else:
                paths += [at for at in (path, *_parents(path)) if (root / at).is_file()]
        return [path for path in paths if not path.endswith("/")]

    def restore(self, commit: str, origin: str, aside: Path) -> None:
        """Makes the files those of a fork's `commit`. Take a snapshot first.

        No private file is deleted. Credentials that the fork left as they were in `origin` stay
        as they are, and any other private file that is replaced is first copied to `aside`.
        """
        store, present, target = self._store, self.current(), self._store.snapshot(commit)
        forks_own, wanted = store.edits(origin, commit), store.objects.entries(target.tree, "-t")

        def stays(path: str) -> bool:
            if path not in present.private:
                return False
            if path in wanted:
                return path not in forks_own and present.private[path] != privacy.BY_CONTENT
            return all(wanted[at].mode == "040000" for at in _parents(path) if at in wanted)

        target = store.overlay(target, present, stays)
        for path in present.private:
            if stays(path):  # A folder may be all that keeps it private.
                target.modes.update(
                    {p: present.modes[p] for p in _parents(path) if p in present.modes}
                )
        for path in store.edits(present, target).keys() & present.private.keys():
            (aside / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(self._root / path, aside / path, follow_symlinks=False)
            self._warn(f"{path} is replaced; what it held is in {aside / path}")
        store.check_out(target, self._root, self._index)
        self._stored = dict.fromkeys(fields(self._git("ls-files", "-z")))
        self.tree = target.tree
        self.take()


def is_outside(path: str, outside: Sequence[str]) -> bool:
    """Whether it is in one of those paths, or would displace one by standing for its folder."""
    inner = f"{path}/"
    return any(inner.startswith(f"{out}/") or out.startswith(inner) for out in outside)


def _parents(path: str) -> Iterator[str]:
    while path := posixpath.dirname(path):
        yield path


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
