"""Snapshots of a working tree, taken through an index of our own."""

import os
import stat
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from tallystick.governor.policy.globs import PathPatterns
from tallystick.governor.policy.supervision import SupervisorSettings
from tallystick.supervisor.git import GitError, Repository, fields

# Between checkpoints a larger file is only noted, or a growing log would be stored at every look.
_SCANNED_BYTES = 256 << 10
_TRIES = 5


class Snapshots:
    def __init__(
        self,
        repository: Repository,
        index: Path,
        settings: SupervisorSettings,
        outside: Sequence[str],
        warn: Callable[[str], None],
    ) -> None:
        """`outside` holds the paths that no snapshot contains and no rollback touches."""
        self.repository, self._index, self._settings = repository, index, settings
        self._outside, self._warn = outside, warn
        self._ignored = PathPatterns(settings.ignore).matches
        self._own_output = {_identity(os.fstat(descriptor)) for descriptor in (1, 2)}
        self._noted: dict[str, tuple[int, int]] = {}
        self._left_out: set[str] = set()
        index.with_name(f"{index.name}.lock").unlink(missing_ok=True)
        if not index.exists():
            self._start_from_tracked_files()
        self.tree = self._git("write-tree")

    def _git(self, *words: str, stdin: str = "") -> str:
        return self.repository.git(*words, stdin=stdin, index=self._index)

    def _start_from_tracked_files(self) -> None:
        """Entries are copied without their flags: `assume-unchanged` would hide an edit."""
        rows = (row.split("\t", 1) for row in fields(self.repository.git("ls-files", "-sz")))
        entries = (f"{entry[:-2]}\t{path}\0" for entry, path in rows if not self._is_outside(path))
        self._git("update-index", "-z", "--index-info", stdin="".join(entries))
        self._git("update-index", "-q", "--ignore-missing", "--refresh")

    def _is_outside(self, path: str) -> bool:
        # A file in the place of one of their folders would displace them in a rollback.
        inner = f"{path}/"
        return any(inner.startswith(f"{out}/") or out.startswith(inner) for out in self._outside)

    def take(self, *, whole: bool = True, also: Collection[str] = ()) -> list[str]:
        """Brings `tree` up to date. Unless `whole`, returns the large files that it only noted."""
        for _ in range(_TRIES - 1):
            try:
                return self._take(whole, also)
            except GitError:
                continue  # The job may remove or cut a file while git reads it.
        return self._take(whole, also)

    def _take(self, whole: bool, also: Collection[str]) -> list[str]:
        stored, dropped, noted = list(also), [], {}
        for path, tracked in self._candidates().items():
            try:
                status = (self.repository.root / path).lstat()
            except (FileNotFoundError, NotADirectoryError):
                stored.append(path)
                continue
            if tracked and path not in also and self._has_outgrown(path, status):
                dropped.append(path)
                tracked = False
            if not self._belongs(path, status, tracked):
                continue
            if whole or status.st_size <= _SCANNED_BYTES:
                stored.append(path)
            else:
                noted[path] = (status.st_size, status.st_mtime_ns)
        self._update(dropped, "--force-remove")
        self._update(stored, "--add", "--remove", "--replace")
        if stored or dropped:
            self.tree = self._git("write-tree")
        earlier, self._noted = self._noted, noted
        return [path for path in noted if noted[path] != earlier.get(path)]

    def _update(self, paths: list[str], *options: str) -> None:
        if paths:
            listing = "".join(f"{path}\0" for path in paths)
            self._git("update-index", *options, "-z", "--stdin", stdin=listing)

    def _is_too_large(self, status: os.stat_result) -> bool:
        return status.st_size > self._settings.max_file_megabytes * 1e6

    def _has_outgrown(self, path: str, status: os.stat_result) -> bool:
        """A log enters our index while it is small, but the user's git still does not track it."""
        return self._is_too_large(status) and not self.repository.git(
            "ls-files", "--", f":(literal){path}"
        )

    def _candidates(self) -> dict[str, bool]:
        """Each path that differs from the index, and whether the index has it; those first."""
        rows = fields(self._git("ls-files", "-zt", "--modified", "--others", "--exclude-standard"))
        if included := [f":(literal){path}" for path in self._settings.include]:
            rows += fields(self._git("ls-files", "-zt", "--others", "--", *included))
        rows.sort(key=lambda row: row[0] == "?")
        return {row[2:]: row[0] != "?" for row in rows if not self._is_outside(row[2:])}

    def _belongs(self, path: str, status: os.stat_result, tracked: bool) -> bool:
        if _identity(status) in self._own_output or (not tracked and self._ignored(path)):
            return False
        if path.endswith("/"):
            why = "it is a repository of its own"
        elif stat.S_ISREG(status.st_mode) and not os.access(self.repository.root / path, os.R_OK):
            why = "it cannot be read"
        elif not tracked and self._is_too_large(status):
            why = "it is larger than [supervisor] max_file_megabytes"
        else:
            return True
        if path not in self._left_out:
            self._left_out.add(path)
            self._warn(f"{path} is left out of checkpoints: {why}")
        return False

    def in_the_way(self, commit: str) -> list[str]:
        """The files, ignored ones too, that restoring `commit` would overwrite."""
        root, paths = self.repository.root, []
        for path in self.repository.edits(self.tree, commit):
            if (root / path).is_dir() and not (root / path).is_symlink():
                paths += fields(self._git("ls-files", "-z", "--others", "--", f":(literal){path}"))
            else:
                paths += [
                    str(at) for at in (Path(path), *Path(path).parents) if (root / at).is_file()
                ]
        return [path for path in paths if not path.endswith("/")]

    def restore(self, commit: str) -> None:
        """Makes the files those of `commit`. Take a snapshot first: what differs is overwritten."""
        self._git("read-tree", "--reset", "-u", commit)
        self.tree = self._git("write-tree")


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
